/* Any bytes are left alone, or become a module whose instructions fill it exactly. */
#include "plugins/level_zero/range_parameters.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  offload_ze_words words = {0};
  if (offload_ze_add_range_parameters(bytes, size, &words) == OFFLOAD_OK && words.count) {
    size_t at = 5;
    while (at < words.count && words.items[at] >> 16) at += words.items[at] >> 16;
    if (at != words.count) abort();
  }
  free(words.items);
  return 0;
}
