/* A faulty kernel may leave any words in a record. */
#include <stdlib.h>
#include <string.h>

#include "core/program/channel_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  size_t count = size / sizeof(offload_word);
  offload_word *words = count ? malloc(count * sizeof *words) : NULL;
  if (!words) return 0;
  memcpy(words, data, count * sizeof *words);
  offload_buffer text = {0};
  offload_format_record(&text, words, count);
  /* Most inputs have no valid first item, so try each as a format's text too. */
  words[0] = OFFLOAD_ITEM_TAG(OFFLOAD_ITEM_TEXT, 8, count / 2);
  offload_format_record(&text, words, count);
  offload_buffer_free(&text);
  free(words);
  return 0;
}
