/* A cache entry's frame, and the program in it, take any bytes, even behind a right checksum. */
#include "core/program/cache.h"
#include "core/program/compile.h"

enum { KEY_OFFSET = 12 };

static void read_entry(const void *bytes, size_t size) {
  offload_hash key = {0};
  if (size >= KEY_OFFSET + sizeof key) memcpy(&key, (const char *)bytes + KEY_OFFSET, sizeof key);
  offload_reader value;
  if (!offload_cache_parse(bytes, size, key, &value)) return;
  offload_artifact artifact = {0};
  offload_artifact_read(&artifact, &value);
  offload_artifact_free(&artifact);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_entry(data, size);
  offload_buffer sealed = {0};
  offload_buffer_add(&sealed, data, size);
  offload_seal(&sealed, 0);
  read_entry(sealed.bytes, sealed.size);
  offload_buffer_free(&sealed);
  return 0;
}
