#include "core/share/handle.h"

#include <stdio.h>
#include <sys/random.h>

#include "base/hash.h"

static const char family[] = "offload", prefix[] = "offload1-", digits[] = "0123456789abcdef";
enum { PREFIX_LENGTH = sizeof prefix - 1 };

offload_status offload_make_token(offload_token *token) {
  return getentropy(token, sizeof *token) == 0 ? OFFLOAD_OK
                                               : offload_fail_errno("cannot get random bytes");
}

static void add_token(offload_buffer *fields, offload_token token) {
  offload_buffer_add_u64(fields, token.words[0]);
  offload_buffer_add_u64(fields, token.words[1]);
}

static offload_token read_token(offload_reader *fields) {
  offload_token token;
  token.words[0] = offload_read_u64(fields);
  token.words[1] = offload_read_u64(fields);
  return token;
}

offload_status offload_write_handle(const offload_share_handle *handle,
                                    char text[OFFLOAD_HANDLE_BYTES]) {
  offload_buffer fields = {0};
  add_token(&fields, handle->address.token);
  add_token(&fields, handle->address.server);
  offload_buffer_add_u32(&fields, handle->address.process);
  offload_buffer_add_u32(&fields, handle->address.descriptor);
  offload_buffer_add_u64(&fields, handle->address.inode);
  offload_buffer_add_u32(&fields, handle->address.entry);
  offload_buffer_add_string(&fields, handle->backend);
  offload_buffer_add_u32(&fields, handle->is_event);
  if (!handle->is_event) {
    offload_buffer_add_u32(&fields, handle->type);
    offload_buffer_add_u64(&fields, handle->offset);
    offload_buffer_add_u32(&fields, handle->rank);
    for (uint32_t axis = 0; axis < handle->rank; axis++) {
      offload_buffer_add_u64(&fields, (uint64_t)handle->axes[axis].size);
      offload_buffer_add_u64(&fields, (uint64_t)handle->axes[axis].stride);
    }
  }
  offload_seal(&fields, 0);
  offload_status status = offload_buffer_status(&fields);
  char *next = stpcpy(text, prefix);
  for (size_t i = 0; i < fields.size; i++) {
    *next++ = digits[(unsigned char)fields.bytes[i] >> 4];
    *next++ = digits[fields.bytes[i] & 15];
  }
  *next = 0;
  offload_buffer_free(&fields);
  return status;
}

static bool read_layout(offload_reader *fields, offload_share_handle *handle) {
  uint32_t type = offload_read_u32(fields);
  handle->offset = offload_read_u64(fields);
  handle->rank = offload_read_u32(fields);
  if (!offload_is_element_type(type) || handle->rank > OFFLOAD_MAX_RANK) return false;
  handle->type = (offload_type)type;
  for (offload_axis *axis = handle->axes; axis < handle->axes + handle->rank; axis++) {
    axis->size = (int64_t)offload_read_u64(fields);
    axis->stride = (int64_t)offload_read_u64(fields);
    if (axis->size < 0 || axis->stride < 0) return false;
  }
  return true;
}

static bool read_fields(offload_reader *fields, offload_share_handle *handle) {
  *handle = (offload_share_handle){0};
  handle->address.token = read_token(fields);
  handle->address.server = read_token(fields);
  handle->address.process = offload_read_u32(fields);
  handle->address.descriptor = offload_read_u32(fields);
  handle->address.inode = offload_read_u64(fields);
  handle->address.entry = offload_read_u32(fields);
  size_t length = 0;
  const char *backend = offload_read_block(fields, &length);
  uint32_t is_event = offload_read_u32(fields);
  if (fields->failed || length >= sizeof handle->backend || memchr(backend, 0, length) ||
      is_event > 1)
    return false;
  memcpy(handle->backend, backend, length);
  handle->is_event = is_event;
  return (handle->is_event || read_layout(fields, handle)) && !fields->failed && fields->left == 0;
}

static int digit_value(char digit) {
  if (digit >= '0' && digit <= '9') return digit - '0';
  return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static bool decode(const char *text, size_t size, offload_share_handle *handle) {
  char bytes[OFFLOAD_HANDLE_BYTES / 2];
  size_t count = size / 2;
  if (size % 2 || count > sizeof bytes) return false;
  for (size_t i = 0; i < count; i++) {
    int high = digit_value(text[2 * i]), low = digit_value(text[2 * i + 1]);
    if (high < 0 || low < 0) return false;
    bytes[i] = (char)(high << 4 | low);
  }
  offload_reader fields;
  return offload_unseal(bytes, count, &fields) && read_fields(&fields, handle);
}

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static bool begins(const char *text, size_t size, const char *start) {
  return size >= strlen(start) && memcmp(text, start, strlen(start)) == 0;
}

offload_status offload_parse_handle(const char *text, size_t size, offload_share_handle *handle) {
  size_t skipped = begins(text, size, "\xEF\xBB\xBF") ? 3 : 0;
  while (skipped < size && is_space(text[skipped])) skipped++;
  text += skipped;
  size -= skipped;
  while (size && is_space(text[size - 1])) size--;
  if (!begins(text, size, family))
    return offload_fail(OFFLOAD_INVALID, "the string is not a handle: one begins with '%s'",
                        prefix);
  if (size > PREFIX_LENGTH && !begins(text, size, prefix))
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "the handle is damaged, or comes from another version of offload");
  if (size <= PREFIX_LENGTH || !decode(text + PREFIX_LENGTH, size - PREFIX_LENGTH, handle))
    return offload_fail(OFFLOAD_INVALID, "the handle is damaged or cut short");
  return OFFLOAD_OK;
}
