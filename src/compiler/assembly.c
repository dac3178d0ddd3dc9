/* Inline PTX, in source that clang compiles for spir64. */
#include <string.h>

#include "compiler/front_end.h"

static bool has_assembly(const char *text) {
  for (text = strstr(text, "asm"); text; text = strstr(text + 1, "asm")) {
    const char *next = text + strlen("asm");
    next += strspn(next, " \t\n\\_");
    if (strncmp(next, "volatile", strlen("volatile")) == 0 ||
        (*next == '(' && next[1 + strspn(next + 1, " \t\n\\")] == '"'))
      return true;
  }
  return false;
}

/* The length of a constraint such as "=f", without its closing quote, or 0. */
static size_t output_length(const char *text) {
  if (text[1] != '=' && text[1] != '+') return 0;
  size_t letter = 2 + (text[2] == '&');
  if (!text[letter] || !strchr("cdfhl", text[letter]) || text[letter + 1] != '"') return 0;
  const char *rest = text + letter + 2;
  return rest[strspn(rest, " \t\n\\")] == '(' ? letter + 1 : 0;
}

/* clang refuses an output unless it knows of a register for it, and for spir64 it knows only "r".
 * So "=f" becomes "=fr", of which LLVM takes the first. */
bool offload_cc_accept_assembly(offload_buffer *source) {
  if (!has_assembly(source->bytes)) return false;
  offload_buffer result = {0};
  const char *copied = source->bytes;
  for (const char *quote = strchr(copied, '"'); quote; quote = strchr(quote + 1, '"')) {
    size_t length = output_length(quote);
    if (!length) continue;
    offload_buffer_print(&result, "%.*sr", (int)(quote + length - copied), copied);
    copied = quote + length;
  }
  offload_buffer_print(&result, "%s", copied);
  offload_buffer_free(source);
  *source = result;
  return true;
}
