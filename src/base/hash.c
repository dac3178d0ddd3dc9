#include "base/hash.h"

/* Compiled in, so that the library is not needed at run time. */
#define XXH_INLINE_ALL
#include <string.h>
#include <xxhash.h>

offload_hash offload_hash_bytes(const void *bytes, size_t size) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes ? bytes : "", bytes ? size : 0));
  offload_hash hash;
  memcpy(hash.bytes, canonical.digest, sizeof hash.bytes);
  return hash;
}

void offload_seal(offload_buffer *buffer, size_t start) {
  if (buffer->failed) return;
  offload_hash hash = offload_hash_bytes(buffer->bytes + start, buffer->size - start);
  offload_buffer_add(buffer, hash.bytes, sizeof hash.bytes);
}

bool offload_unseal(const void *bytes, size_t size, offload_reader *reader) {
  if (size < sizeof(offload_hash)) return false;
  *reader = (offload_reader){.next = bytes, .left = size - sizeof(offload_hash)};
  offload_hash hash = offload_hash_bytes(bytes, reader->left);
  return memcmp(hash.bytes, reader->next + reader->left, sizeof hash.bytes) == 0;
}
