/* The system's loader searches all that it has loaded each time that it loads more, so thousands
 * of programs would be slow. It is used only for images of version 1, which are shared objects. */
#include "plugins/host/loader.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "plugins/host/image.h"

/* Code is mapped from a file, since some systems forbid making plain memory executable. */
static offload_status hold_code(const char *bytes, size_t size, int *file) {
  *file = memfd_create("offload-kernels", MFD_CLOEXEC);
  if (*file < 0) return offload_fail_errno("cannot hold the program's code");
  offload_status status = offload_write_descriptor(*file, "a program's code", bytes, size);
  if (status != OFFLOAD_OK) close(*file);
  return status;
}

/* The loader hands back an object that it already has under the same path, and descriptors
 * are reused, so the path spells the file's inode in slashes and dots. A debugger opens the
 * path too, and would take "thread-self" for itself. "self" has no descriptors once the main
 * thread has ended. */
static void unique_path(int file, char path[static 256]) {
  struct stat identity = {0};
  fstat(file, &identity);
  char thread[40] = "";
  if (readlink("/proc/thread-self", thread, sizeof thread - 1) <= 0) memcpy(thread, "self", 5);
  int length = snprintf(path, 64, "/proc/%s/fd", thread);
  for (uint64_t number = identity.st_ino; number; number >>= 1) {
    path[length++] = '/';
    if (number & 1) path[length++] = '.';
  }
  snprintf(path + length, 16, "/%d", file);
}

static offload_status open_shared_object(offload_host_library *library, const char *bytes,
                                         size_t size) {
  int file;
  OFFLOAD_TRY(hold_code(bytes, size, &file));
  char path[256];
  unique_path(file, path);
  library->shared_object = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  close(file);
  if (library->shared_object) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_FAILED, "cannot load host code: %s", dlerror());
}

static void *find_import(const char *name) {
  static const char *const paths[] = {"libm.so.6", "libc.so.6", "libmvec.so.1", "libgcc_s.so.1"};
  static void *_Atomic opened[OFFLOAD_LENGTH(paths)];
  void *found = NULL;
  for (size_t i = 0; i < OFFLOAD_LENGTH(paths) && !found; i++) {
    if (!opened[i]) opened[i] = dlopen(paths[i], RTLD_LAZY | RTLD_LOCAL);
    if (opened[i]) found = dlsym(opened[i], name);
  }
  return found;
}

static offload_status damaged(void) {
  return offload_fail(OFFLOAD_INVALID, "the host code is damaged");
}

static offload_status write_addresses(char *base, uint64_t data, uint64_t end,
                                      offload_reader *reader) {
  for (uint32_t left = offload_read_u32(reader); left; left--) {
    uint64_t place = offload_read_u64(reader);
    const char *name = offload_read_string(reader);
    uint64_t address = offload_read_u64(reader);
    if (reader->failed || place < data || place > end - sizeof address) return damaged();
    void *target = name[0] ? find_import(name) : base;
    if (!target)
      return offload_fail(OFFLOAD_FAILED, "cannot load host code: the C libraries lack '%s'", name);
    address += (uintptr_t)target;
    memcpy(base + place, &address, sizeof address);
  }
  return reader->failed ? damaged() : OFFLOAD_OK;
}

static offload_status map_code(char *base, const char *code, size_t size) {
  int file;
  OFFLOAD_TRY(hold_code(code, size, &file));
  offload_status status = OFFLOAD_OK;
  if (mmap(base, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED)
    status = offload_fail_errno("cannot map the program's code");
  close(file);
  return status;
}

offload_status offload_host_open_library(offload_host_library *library, uint32_t version,
                                         const char *bytes, size_t size) {
  if (version == 1) return open_shared_object(library, bytes, size);
  offload_reader reader = {.next = bytes, .left = size};
  size_t code_size, data_size, exports_size;
  uint64_t end = offload_read_u64(&reader), alignment = offload_read_u64(&reader);
  const char *code = offload_read_block(&reader, &code_size);
  uint64_t data_place = offload_read_u64(&reader), page = (uint64_t)getpagesize();
  const char *data = offload_read_block(&reader, &data_size);
  const char *exports = offload_read_block(&reader, &exports_size);
  if (reader.failed || end > INT64_MAX / 2 || alignment < page || alignment > INT64_MAX / 2 ||
      data_place % page || !code_size || code_size > data_place || data_place > end ||
      data_size > end - data_place)
    return damaged();
  size_t mapping_size = end + alignment - page;
  void *mapping =
      mmap(NULL, mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return offload_fail_errno("cannot map the program's variables");
  library->mapping = mapping;
  library->mapping_size = mapping_size;
  library->base =
      (char *)mapping + (offload_host_round_up((uintptr_t)mapping, alignment) - (uintptr_t)mapping);
  memcpy(library->base + data_place, data, data_size);
  OFFLOAD_TRY(write_addresses(library->base, data_place, end, &reader));
  OFFLOAD_TRY(offload_buffer_receive(&library->exports, exports, exports_size));
  return map_code(library->base, code, code_size);
}

const void *offload_host_find_export(const offload_host_library *library, const char *name) {
  if (library->shared_object) return dlsym(library->shared_object, name);
  offload_reader reader = {.next = library->exports.bytes, .left = library->exports.size};
  while (reader.left && !reader.failed) {
    bool found = strcmp(offload_read_string(&reader), name) == 0;
    uint64_t place = offload_read_u64(&reader);
    if (found) return library->base + place;
  }
  return NULL;
}

void offload_host_close_library(offload_host_library *library) {
  if (library->shared_object) dlclose(library->shared_object);
  if (library->mapping) munmap(library->mapping, library->mapping_size);
  offload_buffer_free(&library->exports);
}
