/* The prelude takes any text, and keeps the number of each of its lines. */
#include <stdlib.h>
#include <string.h>

#include "language/prelude/prelude.h"

static size_t count_lines(const char *text, const char *end) {
  size_t count = 0;
  for (; text < end; text++) count += *text == '\n';
  return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  offload_buffer source = {0};
  offload_buffer_add(&source, data, size);
  if (offload_add_prelude(&source) == OFFLOAD_OK && source.size != size) {
    const char *own = strstr(source.bytes, "#line 1\n") + strlen("#line 1\n");
    if (count_lines(own, source.bytes + source.size) !=
        count_lines((const char *)data, (const char *)data + size))
      abort();
  }
  offload_buffer_free(&source);
  return 0;
}
