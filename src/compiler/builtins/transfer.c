/* Built-ins that move data: vload and vstore with their half forms, copies by a
 * whole group, and prefetch. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "builtins.h"

static LLVMValueRef size_constant(const offload_cc_builtin *builtin, uint64_t value) {
  return offload_cc_integer(offload_cc_type(builtin, OFFLOAD_U64, 1), value);
}

static unsigned padded(unsigned lanes) { return lanes == 3 ? 4 : lanes; }

/* The address is aligned only for a lane. A CPU can still move all lanes at once, and on a GPU the
 * vectoriser joins what can be joined. The last two arguments are offset and pointer. */
static LLVMValueRef lane_address(const offload_cc_builtin *builtin, LLVMTypeRef type,
                                 unsigned stride, unsigned lane) {
  LLVMBuilderRef builder = builtin->builder;
  const LLVMValueRef *last = &builtin->arguments[builtin->overload.count - 1];
  LLVMValueRef first = LLVMBuildMul(builder, last[-1], size_constant(builtin, stride), "");
  LLVMValueRef index = LLVMBuildAdd(builder, first, size_constant(builtin, lane), "");
  return LLVMBuildInBoundsGEP2(builder, type, *last, &index, 1, "");
}

static LLVMValueRef generate_access(offload_cc_builtin *builtin, const char *suffix, bool store) {
  const offload_cc_overload *overload = &builtin->overload;
  if (overload->count != 2U + store || !overload->operands[1 + store].pointer) return NULL;
  bool aligned = offload_cc_skip(&suffix, "a");
  offload_cc_skip(&suffix, "_half");
  suffix += strspn(suffix, "0123456789");
  offload_cc_rounding rounding = offload_cc_read_rounding(&suffix);
  if (*suffix) return NULL;

  offload_type stored = overload->operands[1 + store].type;
  LLVMTypeRef type = offload_cc_type(builtin, stored, 1);
  unsigned count = store ? overload->operands[0].lanes : offload_cc_lane_count(builtin->result);
  unsigned stride = aligned ? padded(count) : count;
  bool whole = !builtin->cuda && count != 3;
  unsigned pieces = whole ? 1 : count, alignment = offload_cc_bits(stored) / 8;
  if (store) {
    LLVMValueRef value = builtin->arguments[0];
    if (stored == OFFLOAD_F16)
      value = offload_cc_convert_real(builtin, value, overload->operands[0].type, stored, rounding);
    for (unsigned i = 0; i < pieces; i++)
      LLVMSetAlignment(LLVMBuildStore(builtin->builder,
                                      whole ? value : offload_cc_get_lane(builtin, value, i),
                                      lane_address(builtin, type, stride, i)),
                       alignment);
    return value;
  }
  LLVMValueRef lanes[OFFLOAD_CC_MAX_LANES] = {0};
  for (unsigned i = 0; i < pieces; i++) {
    lanes[i] = LLVMBuildLoad2(builtin->builder, offload_cc_type(builtin, stored, count / pieces),
                              lane_address(builtin, type, stride, i), "");
    LLVMSetAlignment(lanes[i], alignment);
  }
  LLVMValueRef value = whole ? lanes[0] : offload_cc_join_lanes(builtin, lanes, count);
  return stored == OFFLOAD_F16 ? LLVMBuildFPCast(builtin->builder, value, builtin->result, "")
                               : value;
}

/* The library copies an element as some words, each of the widest size that it allows. */
static LLVMValueRef generate_group_copy(offload_cc_builtin *builtin, bool strided) {
  const offload_cc_operand *element = builtin->overload.operands;
  LLVMValueRef *given = builtin->arguments;
  if (builtin->overload.count != 4U + strided || !element->pointer) return NULL;
  unsigned bytes = offload_cc_bits(element->type) / 8 * padded(element->lanes);
  unsigned word = bytes < 8 ? bytes : 8;
  bool inward = offload_cc_space_of(given[0]) == OFFLOAD_CC_LOCAL;
  char symbol[32];
  snprintf(symbol, sizeof symbol, "__offload_copy_%s_%u", inward ? "in" : "out", word);
  LLVMValueRef arguments[] = {given[0], given[1], given[2],
                              strided ? given[3] : size_constant(builtin, 1),
                              size_constant(builtin, bytes / word)};
  offload_cc_call_library(builtin, symbol, arguments);
  return given[3 + strided];
}

LLVMValueRef offload_cc_generate_transfer(offload_cc_builtin *builtin) {
  const char *name = builtin->overload.name;
  if (offload_cc_skip(&name, "vload")) return generate_access(builtin, name, false);
  if (offload_cc_skip(&name, "vstore")) return generate_access(builtin, name, true);
  if (strcmp(name, "async_work_group_copy") == 0) return generate_group_copy(builtin, false);
  if (strcmp(name, "async_work_group_strided_copy") == 0) return generate_group_copy(builtin, true);
  if (strcmp(name, "wait_group_events") == 0)
    return offload_cc_call_library(builtin, "__offload_wait_for_copies", NULL);
  /* Only a hint, and a call would keep the loop around it from being vectorised. */
  if (strcmp(name, "prefetch") == 0) return builtin->arguments[0];
  return NULL;
}
