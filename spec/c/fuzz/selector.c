/* Any text is a selector within its limits, or is refused with a message. */
#include "core/device/selector.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup(size ? (const char *)data : "", size);
  if (!text) return 0;
  offload_selector selector;
  if (offload_parse_selector(text, &selector) != OFFLOAD_OK) {
    if (!strstr(offload_error_message(), "bad device selector")) abort();
    selector.count = 0;
  }
  if (selector.count > OFFLOAD_MAX_SELECTOR_TERMS) abort();
  for (size_t i = 0; i < selector.count; i++) {
    const offload_selector_term *term = &selector.terms[i];
    if (term->depth < 1 || term->depth > OFFLOAD_LENGTH(term->path)) abort();
    if (i > 0 && term[-1].discards && !term->discards) abort();
    for (uint32_t level = 0; level < term->depth; level++)
      if (term->path[level] < OFFLOAD_ANY) abort();
  }
  free(text);
  return 0;
}
