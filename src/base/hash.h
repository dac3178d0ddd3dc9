/* Hashes that name contents and find damage. They are no defence against forgery. */
#ifndef OFFLOAD_BASE_HASH_H
#define OFFLOAD_BASE_HASH_H

#include "base/buffer.h"

/* XXH3's 128 bits in its canonical order, the same on every machine. */
typedef struct offload_hash {
  unsigned char bytes[16];
} offload_hash;

offload_hash offload_hash_bytes(const void *bytes, size_t size);

/* Appends the hash of all that the buffer holds from `start`. */
void offload_seal(offload_buffer *buffer, size_t start);

/* Whether the bytes end in their own hash; if so `reader` gets what precedes it. */
bool offload_unseal(const void *bytes, size_t size, offload_reader *reader);

#endif
