#include "base/buffer.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *offload_buffer_reserve(offload_buffer *buffer, size_t size) {
  if (size > SIZE_MAX / 4 - buffer->size) buffer->failed = true;
  if (buffer->failed) return NULL;
  size_t needed = buffer->size + size + 1;
  if (needed > buffer->capacity) {
    size_t capacity = needed > 2 * buffer->capacity ? needed + 63 : 2 * buffer->capacity;
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes) {
      buffer->failed = true;
      return NULL;
    }
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    bytes[buffer->size] = 0;
  }
  return buffer->bytes + buffer->size;
}

void offload_buffer_add(offload_buffer *buffer, const void *bytes, size_t size) {
  char *room = offload_buffer_reserve(buffer, size);
  if (!room) return;
  if (size) memcpy(room, bytes, size);
  room[size] = 0;
  buffer->size += size;
}

void offload_buffer_print(offload_buffer *buffer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *room = offload_buffer_reserve(buffer, length < 0 ? SIZE_MAX : (size_t)length);
  if (!room) return;
  va_start(arguments, format);
  vsnprintf(room, (size_t)length + 1, format, arguments);
  va_end(arguments);
  buffer->size += (size_t)length;
}

void offload_buffer_add_u32(offload_buffer *buffer, uint32_t value) {
  value = htole32(value);
  offload_buffer_add(buffer, &value, sizeof value);
}

void offload_buffer_add_u64(offload_buffer *buffer, uint64_t value) {
  value = htole64(value);
  offload_buffer_add(buffer, &value, sizeof value);
}

void offload_buffer_add_block(offload_buffer *buffer, const void *bytes, size_t size) {
  offload_buffer_add_u64(buffer, size);
  offload_buffer_add(buffer, bytes, size);
  offload_buffer_add(buffer, "", 1);
}

void offload_buffer_add_string(offload_buffer *buffer, const char *string) {
  offload_buffer_add_block(buffer, string, string ? strlen(string) : 0);
}

offload_status offload_buffer_receive(void *context, const void *bytes, size_t size) {
  offload_buffer_add(context, bytes, size);
  return offload_buffer_status(context);
}

offload_status offload_buffer_status(const offload_buffer *buffer) {
  return buffer->failed ? offload_out_of_memory() : OFFLOAD_OK;
}

void offload_buffer_free(offload_buffer *buffer) {
  free(buffer->bytes);
  *buffer = (offload_buffer){0};
}

const char *offload_read_bytes(offload_reader *reader, size_t size) {
  if (size > reader->left) reader->failed = true;
  if (reader->failed) return NULL;
  const char *bytes = reader->next;
  reader->next += size;
  reader->left -= size;
  return bytes;
}

uint32_t offload_read_u32(offload_reader *reader) {
  uint32_t value = 0;
  const char *bytes = offload_read_bytes(reader, sizeof value);
  if (bytes) memcpy(&value, bytes, sizeof value);
  return le32toh(value);
}

uint64_t offload_read_u64(offload_reader *reader) {
  uint64_t value = 0;
  const char *bytes = offload_read_bytes(reader, sizeof value);
  if (bytes) memcpy(&value, bytes, sizeof value);
  return le64toh(value);
}

const char *offload_read_block(offload_reader *reader, size_t *size) {
  uint64_t length = offload_read_u64(reader);
  if (length >= reader->left || reader->next[length] != 0) reader->failed = true;
  *size = reader->failed ? 0 : (size_t)length;
  return reader->failed ? "" : offload_read_bytes(reader, *size + 1);
}

const char *offload_read_string(offload_reader *reader) {
  size_t size;
  const char *string = offload_read_block(reader, &size);
  if (strlen(string) != size) reader->failed = true;
  return string;
}
