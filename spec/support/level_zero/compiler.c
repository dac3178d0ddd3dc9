/* SPIR-V to host code: spirv-val, then offload-cc, behind a cache in the build folder. */
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/process.h"
#include "driver.h"
#include "language/protocol.h"
#include "plugins/host/processor.h"

/* FNV-1a. */
uint64_t offload_driver_hash(const void *bytes, size_t size) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
  return hash;
}

static char compiler[PATH_MAX + 32], cache[PATH_MAX + 32], validator[PATH_MAX];

/* The application may change its folder and its PATH later. */
__attribute__((constructor)) static void find_tools(void) {
  Dl_info library;
  char folder[PATH_MAX];
  REQUIRE(dladdr(compiler, &library) && realpath(library.dli_fname, folder), "cannot find itself");
  *strrchr(folder, '/') = 0;
  snprintf(compiler, sizeof compiler, "%s/../bin/offload-cc", folder);
  snprintf(cache, sizeof cache, "%s/cache", folder);
  if (!offload_find_executable("spirv-val", validator)) validator[0] = 0;
}

static bool run(const char *const *arguments, const void *spirv, size_t size,
                offload_buffer *output, offload_buffer *log) {
  offload_process process = {
      .arguments = arguments, .input = spirv, .input_size = size, .output = output, .log = log};
  if (offload_run_process(&process)) {
    offload_buffer_print(log, "%s", offload_error_message());
    return false;
  }
  return process.wait_status == 0 || process.wait_status == -1;
}

static bool is_valid(const void *spirv, size_t size, offload_buffer *log) {
  if (!validator[0]) return true;
  offload_buffer output = {0};
  bool valid = run((const char *[]){validator, "-", NULL}, spirv, size, &output, log);
  offload_buffer_free(&output);
  return valid;
}

static bool translate(const char *target, const void *spirv, size_t size, offload_buffer *reply,
                      offload_buffer *log) {
  /* As with a real driver, a kernel has the parameters of its SPIR-V and no others. */
  run((const char *[]){compiler, "--reply", "--no-polls", "--quick", "--target", target, "-", NULL},
      spirv, size, reply, log);
  offload_reader reader = {.next = reply->bytes, .left = reply->size};
  if (offload_read_u32(&reader) != OFFLOAD_REPLY_VERSION) return false;
  if (offload_read_u32(&reader) == OFFLOAD_OK) return true;
  offload_buffer_print(log, "%s", offload_read_string(&reader));
  return false;
}

/* An entry is its whole key, then the reply. */
static bool read_entry(const char *path, const offload_buffer *key, offload_buffer *reply) {
  offload_buffer entry = {0};
  bool found = !offload_read_file(path, OFFLOAD_MAX_PROGRAM_BYTES, &entry) &&
               entry.size > key->size && memcmp(entry.bytes, key->bytes, key->size) == 0;
  if (found) offload_buffer_add(reply, entry.bytes + key->size, entry.size - key->size);
  offload_buffer_free(&entry);
  return found;
}

bool offload_driver_compile(const void *spirv, size_t size, offload_buffer *reply,
                            offload_buffer *log) {
  const char *processor = NULL;
  struct stat version;
  REQUIRE(!offload_host_processor(&processor), "%s", offload_error_message());
  REQUIRE(stat(compiler, &version) == 0, "%s is missing", compiler);
  char target[64], path[sizeof cache + 32];
  snprintf(target, sizeof target, "host:%s", processor);
  offload_buffer entry = {0};
  offload_buffer_add_string(&entry, target);
  offload_buffer_add(&entry, &version.st_mtim, sizeof version.st_mtim);
  offload_buffer_add_block(&entry, spirv, size);
  REQUIRE(!entry.failed, "out of host memory");
  snprintf(path, sizeof path, "%s/%016" PRIx64, cache,
           offload_driver_hash(entry.bytes, entry.size));
  bool built = read_entry(path, &entry, reply);
  if (!built && is_valid(spirv, size, log) && translate(target, spirv, size, reply, log)) {
    built = true;
    offload_buffer_add(&entry, reply->bytes, reply->size);
    mkdir(cache, 0777);
    if (!entry.failed) offload_write_file(path, entry.bytes, entry.size, 0);
  }
  offload_buffer_free(&entry);
  return built;
}
