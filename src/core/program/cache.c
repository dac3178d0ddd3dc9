#include "core/program/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "core/program/job.h"

#define SUFFIX ".entry"

enum {
  VERSION = 1,
  DIGITS = 2 * sizeof(offload_hash),
  NAME_BYTES = DIGITS + sizeof SUFFIX,
  MAX_ENTRY_BYTES = 512 << 20,
  DEFAULT_CAP = 1 << 30,
  BLOCK_BYTES = 4096,
  CHECKS_PER_CAP = 256
};

static const char magic[8] = "\x89OFCAC\r\n";

static const char *setting(const char *name) {
  const char *value = secure_getenv(name);
  return value && value[0] ? value : NULL;
}

static uint64_t size_cap(void) {
  const char *text = setting("OFFLOAD_CACHE_SIZE");
  if (!text || text[0] < '0' || text[0] > '9') return DEFAULT_CAP;
  char *unit;
  uint64_t cap = strtoull(text, &unit, 10);
  static const char units[] = "KkMmGg";
  const char *found = *unit ? strchr(units, *unit) : NULL;
  if (*unit && !found) return DEFAULT_CAP;
  unsigned shift = found ? 10 * ((unsigned)(found - units) / 2 + 1) : 0;
  return cap > UINT64_MAX >> shift ? UINT64_MAX : cap << shift;
}

static bool find_folder(char *path) {
  const char *chosen = setting("OFFLOAD_CACHE_DIR"), *base = setting("XDG_CACHE_HOME");
  int length = PATH_MAX;
  if (chosen)
    length = snprintf(path, PATH_MAX, "%s", chosen);
  else if (base && base[0] == '/')
    length = snprintf(path, PATH_MAX, "%s/lua-offload", base);
  else if (setting("HOME"))
    length = snprintf(path, PATH_MAX, "%s/.cache/lua-offload", setting("HOME"));
  return length < PATH_MAX - NAME_BYTES - 1;
}

static void make_folders(char *path) {
  if (mkdir(path, 0700) == 0 || errno != ENOENT) return;
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, 0700);
    *slash = '/';
  }
  mkdir(path, 0700);
}

/* Entries are code that will run, so no one else may have been able to write them. */
static bool is_private(int descriptor, struct stat *about) {
  return fstat(descriptor, about) == 0 && about->st_uid == geteuid() &&
         !(about->st_mode & (S_IWGRP | S_IWOTH));
}

/* -1 when there is no cache to use. */
static int open_folder(offload_runtime *runtime, bool create, char *path) {
  if (!size_cap() || !find_folder(path)) return -1;
  if (create) make_folders(path);
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct stat about;
  if (folder >= 0 && is_private(folder, &about)) return folder;
  if (create)
    offload_build_log(runtime, false, "the cache %s is not used: %s", path,
                      folder < 0 ? "it cannot be opened" : "other users can write to it");
  if (folder >= 0) close(folder);
  return -1;
}

static void name_entry(offload_hash key, char *name) {
  for (size_t i = 0; i < sizeof key.bytes; i++) snprintf(name + 2 * i, 3, "%02x", key.bytes[i]);
  memcpy(name + DIGITS, SUFFIX, sizeof SUFFIX);
}

bool offload_cache_parse(const void *bytes, size_t size, offload_hash key, offload_reader *value) {
  if (!offload_unseal(bytes, size, value)) return false;
  const char *found_magic = offload_read_bytes(value, sizeof magic);
  uint32_t version = offload_read_u32(value);
  const char *found_key = offload_read_bytes(value, sizeof key.bytes);
  return !value->failed && memcmp(found_magic, magic, sizeof magic) == 0 && version == VERSION &&
         memcmp(found_key, key.bytes, sizeof key.bytes) == 0;
}

bool offload_cache_get(offload_runtime *runtime, offload_hash key, offload_buffer *value) {
  char path[PATH_MAX], name[NAME_BYTES];
  int folder = open_folder(runtime, false, path);
  if (folder < 0) return false;
  name_entry(key, name);
  int entry = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  close(folder);
  if (entry < 0) return false;
  struct stat about;
  offload_reader reader;
  bool found = is_private(entry, &about) && S_ISREG(about.st_mode) &&
               offload_read_descriptor(entry, name, MAX_ENTRY_BYTES, value) == OFFLOAD_OK &&
               offload_cache_parse(value->bytes, value->size, key, &reader);
  if (found) {
    futimens(entry, NULL); /* the least recently used go first */
    memmove(value->bytes, reader.next, reader.left);
    value->size = reader.left;
    value->bytes[value->size] = 0;
  } else {
    offload_build_log(runtime, false, "ignoring the bad cache entry %s/%s", path, name);
    offload_buffer_free(value);
  }
  close(entry);
  return found;
}

typedef struct listed_entry {
  struct timespec used;
  uint64_t size;
  char name[NAME_BYTES];
} listed_entry;

static int compare_ages(const void *left, const void *right) {
  struct timespec a = ((const listed_entry *)left)->used, b = ((const listed_entry *)right)->used;
  if (a.tv_sec != b.tv_sec) return a.tv_sec < b.tv_sec ? -1 : 1;
  return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* The folder may hold the user's own files too. */
static bool is_entry(const char *name) {
  return strspn(name, "0123456789abcdef") == DIGITS && strcmp(name + DIGITS, SUFFIX) == 0;
}

static uint64_t space_taken(uint64_t size) {
  return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

/* Takes over the descriptor. */
static void trim(int folder, uint64_t cap) {
  DIR *listing = fdopendir(folder);
  if (!listing) {
    close(folder);
    return;
  }
  OFFLOAD_LIST(listed_entry) entries = {0};
  uint64_t total = 0;
  for (struct dirent *item; (item = readdir(listing));) {
    struct stat about;
    if (!is_entry(item->d_name) || fstatat(folder, item->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    listed_entry entry = {.used = about.st_mtim, .size = space_taken((uint64_t)about.st_size)};
    memcpy(entry.name, item->d_name, NAME_BYTES);
    if (OFFLOAD_APPEND(&entries, entry) != OFFLOAD_OK) break;
    total += entry.size;
  }
  /* Stopping short of the cap leaves room for what comes before the next check. */
  uint64_t goal = cap - cap / 16;
  if (total > goal && entries.items)
    qsort(entries.items, entries.count, sizeof *entries.items, compare_ages);
  for (size_t i = 0; i < entries.count && total > goal; i++) {
    unlinkat(folder, entries.items[i].name, 0);
    total -= entries.items[i].size;
  }
  free(entries.items);
  closedir(listing);
}

/* Listing a large cache is slow, so a write does it with a chance in proportion to its
 * size. The key is the random number, so that processes need share no counter. */
static bool is_time_to_trim(offload_hash key, uint64_t size, uint64_t cap) {
  uint64_t chance;
  memcpy(&chance, key.bytes, sizeof chance);
  return chance % cap < space_taken(size) * CHECKS_PER_CAP;
}

void offload_cache_put(offload_runtime *runtime, offload_hash key, const void *value, size_t size) {
  char path[PATH_MAX];
  uint64_t cap = size_cap();
  int folder = size < cap ? open_folder(runtime, true, path) : -1;
  if (folder < 0) return;
  size_t length = strlen(path);
  path[length] = '/';
  name_entry(key, path + length + 1);
  offload_buffer entry = {0};
  offload_buffer_add(&entry, magic, sizeof magic);
  offload_buffer_add_u32(&entry, VERSION);
  offload_buffer_add(&entry, key.bytes, sizeof key.bytes);
  offload_buffer_add(&entry, value, size);
  offload_seal(&entry, 0);
  if (offload_buffer_status(&entry) != OFFLOAD_OK ||
      offload_write_file(path, entry.bytes, entry.size, OFFLOAD_FILE_PRIVATE) != OFFLOAD_OK)
    offload_build_log(runtime, false, "not cached: %s", offload_error_message());
  if (is_time_to_trim(key, entry.size, cap))
    trim(folder, cap);
  else
    close(folder);
  offload_buffer_free(&entry);
}
