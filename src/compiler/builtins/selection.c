/* Built-ins that only pick bits or lanes: select, bitselect, any, all and the shuffles. */
#include <string.h>

#include "builtins.h"

static LLVMValueRef top_bit(LLVMBuilderRef builder, LLVMValueRef value) {
  return LLVMBuildICmp(builder, LLVMIntSLT, value, LLVMConstNull(LLVMTypeOf(value)), "");
}

static LLVMValueRef generate_select(offload_cc_builtin *builtin) {
  LLVMValueRef *arguments = builtin->arguments;
  LLVMValueRef condition = builtin->overload.operands[2].lanes == 1
                               ? LLVMBuildIsNotNull(builtin->builder, arguments[2], "")
                               : top_bit(builtin->builder, arguments[2]);
  return LLVMBuildSelect(builtin->builder, condition, arguments[1], arguments[0], "");
}

static LLVMValueRef generate_bitselect(offload_cc_builtin *builtin) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMTypeRef type = offload_cc_bits_type(builtin->result);
  LLVMValueRef bits[3];
  for (unsigned i = 0; i < 3; i++)
    bits[i] = LLVMBuildBitCast(builder, builtin->arguments[i], type, "");
  LLVMValueRef kept = LLVMBuildAnd(builder, bits[0], LLVMBuildNot(builder, bits[2], ""), "");
  LLVMValueRef taken = LLVMBuildAnd(builder, bits[1], bits[2], "");
  return LLVMBuildBitCast(builder, LLVMBuildOr(builder, kept, taken, ""), builtin->result, "");
}

static LLVMValueRef fold_top_bits(offload_cc_builtin *builtin, LLVMOpcode operation) {
  LLVMValueRef folded = offload_cc_get_lane(builtin, builtin->arguments[0], 0);
  for (unsigned i = 1; i < builtin->overload.operands[0].lanes; i++)
    folded = LLVMBuildBinOp(builtin->builder, operation, folded,
                            offload_cc_get_lane(builtin, builtin->arguments[0], i), "");
  return LLVMBuildZExt(builtin->builder, top_bit(builtin->builder, folded), builtin->result, "");
}

static LLVMValueRef generate_shuffle(offload_cc_builtin *builtin, unsigned sources) {
  LLVMBuilderRef builder = builtin->builder;
  unsigned width = builtin->overload.operands[0].lanes;
  unsigned count = builtin->overload.operands[sources].lanes;
  LLVMValueRef lanes[OFFLOAD_CC_MAX_LANES];
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef mask = offload_cc_get_lane(builtin, builtin->arguments[sources], i);
    LLVMTypeRef type = LLVMTypeOf(mask);
    LLVMValueRef index = LLVMBuildAnd(builder, mask, offload_cc_integer(type, width - 1), "");
    lanes[i] = LLVMBuildExtractElement(builder, builtin->arguments[0], index, "");
    if (sources == 1) continue;
    LLVMValueRef second = LLVMBuildAnd(builder, mask, offload_cc_integer(type, width), "");
    lanes[i] =
        LLVMBuildSelect(builder, LLVMBuildIsNull(builder, second, ""), lanes[i],
                        LLVMBuildExtractElement(builder, builtin->arguments[1], index, ""), "");
  }
  return offload_cc_join_lanes(builtin, lanes, count);
}

LLVMValueRef offload_cc_generate_selection(offload_cc_builtin *builtin) {
  const char *name = builtin->overload.name;
  unsigned count = builtin->overload.count;
  if (count == 3 && strcmp(name, "select") == 0) return generate_select(builtin);
  if (count == 3 && strcmp(name, "bitselect") == 0) return generate_bitselect(builtin);
  if (count == 1 && strcmp(name, "any") == 0) return fold_top_bits(builtin, LLVMOr);
  if (count == 1 && strcmp(name, "all") == 0) return fold_top_bits(builtin, LLVMAnd);
  if (count == 2 && strcmp(name, "shuffle") == 0) return generate_shuffle(builtin, 1);
  if (count == 3 && strcmp(name, "shuffle2") == 0) return generate_shuffle(builtin, 2);
  return NULL;
}
