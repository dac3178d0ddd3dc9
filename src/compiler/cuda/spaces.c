/* spir64's global and local spaces have NVPTX's numbers. Its generic space becomes NVPTX's 0, and
 * constant memory becomes global, since a `constant` argument is any array. LLVM's C interface
 * cannot change a value's type, so this goes through the module's text. */
#include <llvm-c/IRReader.h>
#include <string.h>

#include "compiler/cuda/cuda.h"

static const char SPACE[] = "addrspace(", CAST[] = "addrspacecast ";

static bool starts(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Quotes within strings and names are written as \22. */
static const char *past_string(const char *quote) {
  const char *end = strchr(quote + 1, '"');
  return end ? end + 1 : quote + strlen(quote);
}

static char mapped(char digit) {
  if (digit == '0' + OFFLOAD_CC_CONSTANT) return '0' + OFFLOAD_CC_GLOBAL;
  if (digit == '0' + OFFLOAD_CC_GENERIC) return '0';
  return digit;
}

/* The new space of the pointer type that `type` starts with. */
static char space_of(const char *type) {
  const char *after = strstr(type, "ptr");
  if (!after || after[3] != ' ' || !starts(after + 4, SPACE)) return '0';
  return mapped(after[4 + strlen(SPACE)]);
}

/* `operand` is what follows the name of an instruction, or of a constant expression. */
static bool stays_in_space(const char *operand) {
  if (*operand == '(') operand++;
  int depth = 0;
  const char *at = operand;
  while (*at && (depth || !starts(at, " to "))) {
    depth += (*at == '(') - (*at == ')');
    at = *at == '"' ? past_string(at) : at + 1;
  }
  return space_of(operand) == space_of(at);
}

static void rewrite(const char *at, offload_buffer *text) {
  while (*at) {
    const char *end = *at == '"' ? past_string(at) : at + 1 + strcspn(at + 1, "\" (");
    bool word = *at == ' ' || *at == '(';
    if (word && starts(at + 1, SPACE)) {
      end = at + 1 + strlen(SPACE) + 1;
      offload_buffer_print(text, "%c%s%c", *at, SPACE, mapped(end[-1]));
    } else if (word && starts(at + 1, CAST) && stays_in_space(at + 1 + strlen(CAST))) {
      offload_buffer_print(text, "%cbitcast", *at);
    } else {
      offload_buffer_add(text, at, (size_t)(end - at));
    }
    at = end;
  }
}

offload_status offload_cc_map_cuda_spaces(offload_cc_unit *unit) {
  offload_buffer text = {0};
  rewrite(LLVMPrintModuleToString(unit->module), &text);
  OFFLOAD_TRY(offload_buffer_status(&text));
  LLVMMemoryBufferRef memory =
      LLVMCreateMemoryBufferWithMemoryRange(text.bytes, text.size, unit->name, true);
  char *message;
  if (LLVMParseIRInContext(unit->context, memory, &unit->module, &message))
    return offload_fail(OFFLOAD_FAILED, "cannot move the program to NVPTX: %s", message);
  return OFFLOAD_OK;
}
