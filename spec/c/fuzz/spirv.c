/* The SPIR-V reader takes any bytes, and what it accepts can be stored and read back. */
#include "core/program/spirv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  /* An exact copy is aligned, and lets a sanitizer see any read past the end. */
  void *words = malloc(size ? size : 1);
  if (!words) return 0;
  memcpy(words, data, size);
  offload_interface found = {0}, copy = {0};
  if (offload_spirv_describe("input", words, size, &found) == OFFLOAD_OK) {
    offload_buffer stored = {0};
    offload_interface_write(&found, &stored);
    offload_reader reader = {.next = stored.bytes, .left = stored.size};
    if (offload_interface_read(&copy, &reader) != OFFLOAD_OK || reader.left) abort();
    offload_buffer_free(&stored);
  }
  offload_interface_free(&found);
  offload_interface_free(&copy);
  free(words);
  return 0;
}
