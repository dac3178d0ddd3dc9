/* Growing and reading runs of bytes. Stored integers are little-endian.
 *
 * Failure is sticky in both directions, so a run of calls needs one check at its end. */
#ifndef OFFLOAD_BASE_BUFFER_H
#define OFFLOAD_BASE_BUFFER_H

#include "base/error.h"

/* Starts zeroed. Once anything has been added, `bytes` has a NUL after its `size` bytes. */
typedef struct offload_buffer {
  char *bytes;
  size_t size, capacity;
  bool failed; /* memory ran out, and later additions were dropped */
} offload_buffer;

/* Room for `size` more bytes, not yet counted; NULL on failure. */
char *offload_buffer_reserve(offload_buffer *buffer, size_t size);
void offload_buffer_add(offload_buffer *buffer, const void *bytes, size_t size);
void offload_buffer_print(offload_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void offload_buffer_add_u32(offload_buffer *buffer, uint32_t value);
void offload_buffer_add_u64(offload_buffer *buffer, uint64_t value);
/* A 64-bit size, the bytes, and a NUL. */
void offload_buffer_add_block(offload_buffer *buffer, const void *bytes, size_t size);
/* A block; NULL is stored as the empty string. */
void offload_buffer_add_string(offload_buffer *buffer, const char *string);
/* An offload_receive_bytes that adds to the buffer `context`. */
offload_status offload_buffer_receive(void *context, const void *bytes, size_t size);
offload_status offload_buffer_status(const offload_buffer *buffer);
/* Leaves the buffer empty and usable. */
void offload_buffer_free(offload_buffer *buffer);

/* Reading past the end sets `failed`, and gives zeros and empty strings. */
typedef struct offload_reader {
  const char *next;
  size_t left;
  bool failed;
} offload_reader;

/* NULL past the end. */
const char *offload_read_bytes(offload_reader *reader, size_t size);
uint32_t offload_read_u32(offload_reader *reader);
uint64_t offload_read_u64(offload_reader *reader);
/* These point into the reader's bytes, and end in a NUL. */
const char *offload_read_block(offload_reader *reader, size_t *size);
const char *offload_read_string(offload_reader *reader);

#endif
