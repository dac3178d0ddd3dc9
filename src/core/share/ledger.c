#include "core/share/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LEDGER_VERSION = 1, SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

/* The bytes that are locked. Importers share theirs, and the exporter takes it to end. */
enum { EXPORTER_BYTE, IMPORTERS_BYTE };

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

bool offload_ledger_has_exporter(const offload_ledger *ledger) {
  return is_locked(ledger->descriptor, EXPORTER_BYTE);
}

bool offload_ledger_has_importers(const offload_ledger *ledger) {
  return is_locked(ledger->descriptor, IMPORTERS_BYTE);
}

/* The seals rule out a fault from a file that has shrunk. */
static offload_status map_page(offload_ledger *ledger) {
  struct stat file;
  int seals = fcntl(ledger->descriptor, F_GET_SEALS);
  if (seals < 0 || (seals & SEALS) != SEALS || fstat(ledger->descriptor, &file) != 0 ||
      file.st_size < (off_t)sizeof *ledger->page)
    return offload_refuse_stale_handle();
  if (file.st_uid != geteuid())
    return offload_fail(OFFLOAD_INVALID, "the handle belongs to another user");
  void *page =
      mmap(NULL, sizeof *ledger->page, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->descriptor, 0);
  if (page == MAP_FAILED) return offload_fail_errno("cannot map shared memory");
  ledger->page = page;
  ledger->inode = file.st_ino;
  return OFFLOAD_OK;
}

static offload_status open_new(offload_ledger *ledger) {
  if (ftruncate(ledger->descriptor, sizeof *ledger->page) != 0 ||
      fcntl(ledger->descriptor, F_ADD_SEALS, SEALS) != 0 ||
      !take_lock(ledger->descriptor, EXPORTER_BYTE, F_WRLCK))
    return offload_fail_errno("cannot prepare shared memory");
  offload_status status = map_page(ledger);
  if (!ledger->page) return status;
  ledger->page->version = LEDGER_VERSION;
  return offload_make_token(&ledger->page->token);
}

offload_status offload_ledger_create(offload_ledger *ledger) {
  *ledger = (offload_ledger){.descriptor =
                                 memfd_create("offload-ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (ledger->descriptor < 0) return offload_fail_descriptor("cannot make shared memory");
  offload_status status = open_new(ledger);
  if (status != OFFLOAD_OK) offload_ledger_close(ledger);
  return status;
}

static offload_status open_existing(offload_ledger *ledger, offload_token token) {
  offload_status status = map_page(ledger);
  offload_ledger_page *page = ledger->page;
  if (!page) return status;
  if (page->version != LEDGER_VERSION)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the exporter runs another version of offload");
  if (!offload_same_token(page->token, token) ||
      !take_lock(ledger->descriptor, IMPORTERS_BYTE, F_RDLCK) || page->ended ||
      !offload_ledger_has_exporter(ledger))
    return offload_refuse_stale_handle();
  page->imports++;
  return OFFLOAD_OK;
}

offload_status offload_ledger_join(int descriptor, offload_token token, offload_ledger *ledger) {
  *ledger = (offload_ledger){.descriptor = descriptor};
  offload_status status = open_existing(ledger, token);
  if (status != OFFLOAD_OK) offload_ledger_close(ledger);
  return status;
}

bool offload_ledger_end(const offload_ledger *ledger) {
  if (!take_lock(ledger->descriptor, IMPORTERS_BYTE, F_WRLCK)) return false;
  ledger->page->ended = true;
  return true;
}

void offload_ledger_close(const offload_ledger *ledger) {
  if (ledger->page) munmap(ledger->page, sizeof *ledger->page);
  close(ledger->descriptor);
}
