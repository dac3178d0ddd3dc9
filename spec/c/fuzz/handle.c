/* The handle parser takes any bytes, even behind a right checksum, and what it accepts
 * is written back as it was. */
#include "core/share/handle.h"
#include "base/hash.h"

static void parse(const char *text, size_t size) {
  offload_share_handle handle;
  char again[OFFLOAD_HANDLE_BYTES];
  if (offload_parse_handle(text, size, &handle) == OFFLOAD_OK &&
      offload_write_handle(&handle, again) == OFFLOAD_OK &&
      !memmem(text, size, again, strlen(again)))
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  parse((const char *)data, size);
  offload_buffer fields = {0}, text = {0};
  offload_buffer_add(&fields, data, size);
  offload_seal(&fields, 0);
  offload_buffer_print(&text, "offload1-");
  for (size_t i = 0; i < fields.size; i++)
    offload_buffer_print(&text, "%02x", (unsigned char)fields.bytes[i]);
  parse(text.bytes, text.size);
  offload_buffer_free(&fields);
  offload_buffer_free(&text);
  return 0;
}
