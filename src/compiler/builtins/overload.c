/* Reads and writes the part of Itanium name mangling that built-ins use. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "builtins.h"

static const char *const CODES[] = {
    [OFFLOAD_I8] = "c",    [OFFLOAD_U8] = "h",  [OFFLOAD_I16] = "s", [OFFLOAD_U16] = "t",
    [OFFLOAD_I32] = "i",   [OFFLOAD_U32] = "j", [OFFLOAD_I64] = "l", [OFFLOAD_U64] = "m",
    [OFFLOAD_F16] = "Dh",  [OFFLOAD_F32] = "f", [OFFLOAD_F64] = "d", [OFFLOAD_BOOL] = "b",
    [OFFLOAD_OPAQUE] = "v"};

typedef struct parser {
  const char *next;
  /* Each compound type, in order, for later mentions as S_, S0_, ... */
  offload_cc_operand seen[16];
  unsigned seen_count;
} parser;

bool offload_cc_skip(const char **text, const char *prefix) {
  size_t length = strlen(prefix);
  if (strncmp(*text, prefix, length) != 0) return false;
  *text += length;
  return true;
}

static size_t read_number(parser *state) {
  char *end;
  size_t number = strtoul(state->next, &end, 10);
  state->next = end;
  return number;
}

/* Reads a length and that many characters; 0 if they are not there. */
static size_t read_identifier(parser *state) {
  size_t length = read_number(state);
  if (length > strlen(state->next)) return 0;
  state->next += length;
  return length;
}

static bool read_qualifiers(parser *state) {
  const char *start = state->next;
  if (offload_cc_skip(&state->next, "U3AS") && *state->next) state->next++;
  state->next += strspn(state->next, "rVK");
  return state->next != start;
}

static bool remember(parser *state, const offload_cc_operand *operand) {
  if (state->seen_count == OFFLOAD_LENGTH(state->seen)) return false;
  state->seen[state->seen_count++] = *operand;
  return true;
}

static bool read_type(parser *state, offload_cc_operand *operand) {
  for (size_t type = 0; type < OFFLOAD_LENGTH(CODES); type++) {
    if (!offload_cc_skip(&state->next, CODES[type])) continue;
    *operand = (offload_cc_operand){.type = (offload_type)type, .lanes = 1};
    return true;
  }
  if (offload_cc_skip(&state->next, "S")) {
    size_t index = *state->next == '_' ? 0 : read_number(state) + 1;
    if (!offload_cc_skip(&state->next, "_") || index >= state->seen_count) return false;
    *operand = state->seen[index];
    return true;
  }
  if (offload_cc_skip(&state->next, "Dv")) {
    size_t lanes = read_number(state);
    if (lanes < 2 || lanes > OFFLOAD_CC_MAX_LANES) return false;
    if (!offload_cc_skip(&state->next, "_") || !read_type(state, operand)) return false;
    operand->lanes = (unsigned)lanes;
  } else if (offload_cc_skip(&state->next, "P")) {
    /* clang does not write the private address space, but numbers the type that has it. */
    bool is_plain = !strchr("UrVK", *state->next);
    if (!read_type(state, operand) || (is_plain && !remember(state, operand))) return false;
    operand->pointer = true;
  } else if (read_qualifiers(state) || offload_cc_skip(&state->next, "U7_Atomic")) {
    if (!read_type(state, operand)) return false;
  } else {
    if (!read_identifier(state)) return false;
    *operand = (offload_cc_operand){.type = OFFLOAD_OPAQUE, .lanes = 1};
  }
  return remember(state, operand);
}

bool offload_cc_demangle(const char *symbol, offload_cc_overload *overload) {
  parser state = {.next = symbol};
  *overload = (offload_cc_overload){0};
  if (!offload_cc_skip(&state.next, "_Z")) return false;
  size_t length = read_identifier(&state);
  if (length == 0 || length >= sizeof overload->name) return false;
  memcpy(overload->name, state.next - length, length);
  if (strcmp(state.next, "v") == 0) return true;
  while (*state.next) {
    if (overload->count == OFFLOAD_CC_MAX_OPERANDS) return false;
    if (!read_type(&state, &overload->operands[overload->count++])) return false;
  }
  return true;
}

/* No function of the library has two different vector types, so a repeat is always S_. */
LLVMValueRef offload_cc_find_overload(LLVMModuleRef library, const offload_cc_overload *overload) {
  char symbol[160];
  int length = snprintf(symbol, sizeof symbol, "_Z%zu%s", strlen(overload->name), overload->name);
  for (unsigned i = 0; i < overload->count; i++) {
    const offload_cc_operand *operand = &overload->operands[i], *first = overload->operands;
    const char *pointer = operand->pointer ? "P" : "", *code = CODES[operand->type];
    char *end = symbol + length;
    size_t room = sizeof symbol - (size_t)length;
    if (operand->lanes == 1)
      length += snprintf(end, room, "%s%s", pointer, code);
    else if (i > 0 && operand->type == first->type && operand->lanes == first->lanes)
      length += snprintf(end, room, "%sS_", pointer);
    else
      length += snprintf(end, room, "%sDv%u_%s", pointer, operand->lanes, code);
  }
  LLVMValueRef function = LLVMGetNamedFunction(library, symbol);
  return function && !LLVMIsDeclaration(function) ? function : NULL;
}
