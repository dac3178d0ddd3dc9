#include "core/share/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { LEDGER_VERSION = 2, ENTRIES = 65536, MOST_UNUSED = 8 };
enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

/* Importers share a lock on the byte at their entry's index, and the exporter takes it to end.
 * Seats have the bytes after those, and the first is the exporter's. */
enum { EXPORTER_BYTE = ENTRIES };

/* Only the pages that are used take memory. */
struct offload_ledger_file {
  uint32_t version;
  offload_token name;
  _Atomic uint64_t last_seat;
  offload_ledger_entry entries[ENTRIES];
};

static offload_ledger *foreign; /* a list, the newest first */

offload_status offload_refuse_stale_handle(void) {
  return offload_fail(OFFLOAD_NOT_FOUND,
                      "the handle is stale: its exporter has ended, or has closed what it names");
}

offload_status offload_fail_descriptor(const char *action) {
  bool exhausted = errno == EMFILE || errno == ENFILE;
  offload_status status = offload_fail_errno("%s", action);
  return exhausted ? OFFLOAD_NO_MEMORY : status;
}

static bool take_lock(int descriptor, off_t byte, short type) {
  struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
  return fcntl(descriptor, F_SETLK, &lock) == 0;
}

static bool is_locked(int descriptor, off_t byte) {
  struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
  return fcntl(descriptor, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

bool offload_ledger_is_seated(const offload_ledger *ledger, uint64_t seat) {
  return seat == ledger->seat || is_locked(ledger->descriptor, (off_t)(EXPORTER_BYTE + seat));
}

bool offload_ledger_has_exporter(const offload_ledger *ledger) {
  return is_locked(ledger->descriptor, EXPORTER_BYTE);
}

bool offload_ledger_has_importers(const offload_ledger *ledger, uint32_t index) {
  return is_locked(ledger->descriptor, index);
}

static void discard(offload_ledger *ledger) {
  if (ledger->file) munmap(ledger->file, sizeof *ledger->file);
  close(ledger->descriptor);
  free(ledger);
}

/* The seals rule out a fault from a file that has shrunk. */
static offload_status map_file(offload_ledger *ledger) {
  struct stat file;
  int seals = fcntl(ledger->descriptor, F_GET_SEALS);
  if (seals < 0 || (seals & SEALS) != SEALS || fstat(ledger->descriptor, &file) != 0 ||
      file.st_size < (off_t)sizeof *ledger->file)
    return offload_refuse_stale_handle();
  if (file.st_uid != geteuid())
    return offload_fail(OFFLOAD_INVALID, "the handle belongs to another user");
  void *bytes =
      mmap(NULL, sizeof *ledger->file, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->descriptor, 0);
  if (bytes == MAP_FAILED) return offload_fail_errno("cannot map shared memory");
  ledger->file = bytes;
  ledger->inode = file.st_ino;
  return OFFLOAD_OK;
}

static offload_status wrap(int descriptor, offload_token name,
                           offload_status (*prepare)(offload_ledger *), offload_ledger **ledger) {
  offload_ledger *made = malloc(sizeof *made);
  if (!made) {
    close(descriptor);
    return offload_out_of_memory();
  }
  *made = (offload_ledger){.name = name, .descriptor = descriptor};
  offload_status status = prepare(made);
  if (status == OFFLOAD_OK)
    *ledger = made;
  else
    discard(made);
  return status;
}

void offload_ledger_forget_all(const offload_ledger *own) {
  if (own) close(own->descriptor);
  for (; foreign; foreign = foreign->next) close(foreign->descriptor);
}

/* ---- The exporter's side ---- */

static offload_status prepare_new(offload_ledger *ledger) {
  if (!offload_resize_descriptor(ledger->descriptor, sizeof *ledger->file) ||
      fcntl(ledger->descriptor, F_ADD_SEALS, SEALS) != 0 ||
      !take_lock(ledger->descriptor, EXPORTER_BYTE, F_WRLCK))
    return offload_fail_errno("cannot prepare shared memory");
  offload_status status = map_file(ledger);
  if (!ledger->file) return status;
  ledger->file->version = LEDGER_VERSION;
  ledger->file->name = ledger->name;
  ledger->process = (uint32_t)getpid();
  return offload_make_token(&ledger->last_token);
}

offload_status offload_ledger_create(offload_ledger **ledger) {
  offload_token name;
  OFFLOAD_TRY(offload_make_token(&name));
  int descriptor = memfd_create("offload-ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (descriptor < 0) return offload_fail_descriptor("cannot make shared memory");
  return wrap(descriptor, name, prepare_new, ledger);
}

offload_status offload_ledger_add(offload_ledger *ledger, offload_ledger_entry **entry,
                                  uint32_t *index) {
  offload_ledger_entry *entries = ledger->file->entries;
  while (ledger->first_free < ENTRIES && entries[ledger->first_free].live) ledger->first_free++;
  if (ledger->first_free == ENTRIES)
    return offload_fail(OFFLOAD_NO_MEMORY, "a process can have at most %d exports at once",
                        ENTRIES);
  offload_ledger_entry *added = &entries[ledger->first_free];
  ledger->last_token.words[0]++;
  added->token = ledger->last_token;
  added->imports = added->reserved = added->submitted = added->run_count = 0;
  memset(added->words, 0, sizeof added->words);
  added->live = true; /* last, so that no old handle finds its token in a live entry */
  *entry = added;
  *index = ledger->first_free;
  return OFFLOAD_OK;
}

bool offload_ledger_end(offload_ledger *ledger, uint32_t index) {
  if (!take_lock(ledger->descriptor, index, F_WRLCK)) return false;
  ledger->file->entries[index].live = false;
  take_lock(ledger->descriptor, index, F_UNLCK);
  if (index < ledger->first_free) ledger->first_free = index;
  return true;
}

/* ---- The importer's side ---- */

offload_ledger *offload_ledger_find(offload_token name) {
  offload_ledger *ledger = foreign;
  while (ledger && !offload_same_token(ledger->name, name)) ledger = ledger->next;
  if (ledger) ledger->users++;
  return ledger;
}

static offload_status prepare_existing(offload_ledger *ledger) {
  offload_status status = map_file(ledger);
  if (!ledger->file) return status;
  if (ledger->file->version != LEDGER_VERSION)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the exporter runs another version of offload");
  if (!offload_same_token(ledger->file->name, ledger->name)) return offload_refuse_stale_handle();
  ledger->seat = ++ledger->file->last_seat;
  if (!take_lock(ledger->descriptor, (off_t)(EXPORTER_BYTE + ledger->seat), F_WRLCK))
    return offload_fail_errno("cannot lock shared memory");
  ledger->users = 1;
  ledger->next = foreign;
  foreign = ledger;
  return OFFLOAD_OK;
}

offload_status offload_ledger_open(int descriptor, offload_token name, offload_ledger **ledger) {
  return wrap(descriptor, name, prepare_existing, ledger);
}

void offload_ledger_release(offload_ledger *ledger) {
  if (--ledger->users) return;
  unsigned unused = 0;
  for (offload_ledger **link = &foreign; *link;) {
    offload_ledger *other = *link;
    if (other->users || (offload_ledger_has_exporter(other) && ++unused <= MOST_UNUSED)) {
      link = &other->next;
    } else {
      *link = other->next;
      discard(other);
    }
  }
}

static bool is_export(const offload_ledger_entry *entry, offload_token token) {
  return entry->live && offload_same_token(entry->token, token);
}

offload_status offload_ledger_join(const offload_ledger *ledger,
                                   const offload_export_address *address,
                                   offload_ledger_entry **entry) {
  if (address->entry >= ENTRIES) return offload_refuse_stale_handle();
  offload_ledger_entry *found = &ledger->file->entries[address->entry];
  /* Looking first keeps a stale handle off the lock that this process may hold for a successor. */
  if (!is_export(found, address->token) || !take_lock(ledger->descriptor, address->entry, F_RDLCK))
    return offload_refuse_stale_handle();
  if (!is_export(found, address->token) || !offload_ledger_has_exporter(ledger)) {
    offload_ledger_leave(ledger, address->entry);
    return offload_refuse_stale_handle();
  }
  found->imports++;
  *entry = found;
  return OFFLOAD_OK;
}

void offload_ledger_leave(const offload_ledger *ledger, uint32_t index) {
  take_lock(ledger->descriptor, index, F_UNLCK);
}
