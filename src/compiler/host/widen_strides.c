/* Computing the bases of strided values, and testing the strides that are only likely. */
#include "compiler/host/widen.h"

static LLVMValueRef operand_base(offload_cpu_widener *widener, LLVMValueRef value, unsigned index) {
  return offload_cpu_base(widener, LLVMGetOperand(value, index));
}

static LLVMValueRef extend(const offload_cpu_widener *widener, LLVMValueRef base, LLVMTypeRef type,
                           bool is_signed) {
  LLVMValueRef narrow = LLVMBuildTruncOrBitCast(widener->builder, base, type, "");
  return LLVMBuildIntCast2(widener->builder, narrow, widener->lowering->size, is_signed, "");
}

/* The index that a clamp is expected to leave alone, or NULL. */
static LLVMValueRef clamped_index(const offload_cpu_widener *widener, LLVMValueRef value) {
  unsigned first = LLVMIsASelectInst(value) != NULL;
  if (!first && !offload_cc_is_extremum(value)) return NULL;
  LLVMValueRef a = LLVMGetOperand(value, first), b = LLVMGetOperand(value, first + 1);
  if (!offload_cc_varies(widener->flow, a)) return b;
  return offload_cc_varies(widener->flow, b) ? NULL : a;
}

static void test_guess(offload_cpu_widener *widener, LLVMValueRef value, int64_t stride,
                       offload_cpu_wide *result) {
  LLVMBuilderRef builder = widener->builder;
  LLVMValueRef lanes = LLVMBuildFreeze(builder, result->parts[0], "");
  LLVMValueRef index = clamped_index(widener, value);
  LLVMValueRef first =
      index ? LLVMBuildTruncOrBitCast(builder, offload_cpu_base(widener, index), LLVMTypeOf(value),
                                      "")
            : LLVMBuildExtractElement(builder, lanes, offload_cpu_size(widener->lowering, 0), "");
  LLVMValueRef wrong =
      LLVMBuildICmp(builder, LLVMIntNE, lanes, offload_cpu_ramp(widener, first, stride), "");
  wrong = LLVMBuildAnd(builder, wrong, widener->mask, "");
  result->base = LLVMBuildSExtOrBitCast(builder, first, widener->lowering->size, "");
  result->holds = LLVMBuildIsNull(builder, offload_cpu_mask_bits(widener, wrong), "");
}

/* Extending keeps the stride unless the narrow value wraps between the first lane and
 * the last. */
static void widen_extension(offload_cpu_widener *widener, LLVMValueRef cast,
                            offload_cpu_wide *result) {
  LLVMBuilderRef builder = widener->builder;
  LLVMValueRef source = LLVMGetOperand(cast, 0);
  const offload_cc_shape *shape = offload_cc_shape_of(widener->flow, source);
  bool is_signed = LLVMIsASExtInst(cast) != NULL;
  result->base = offload_cpu_base(widener, source);
  if (is_signed && shape->exact) return;
  result->base = extend(widener, result->base, LLVMTypeOf(source), is_signed);
  if (!result->holds) return;
  unsigned bits = LLVMGetIntTypeWidth(LLVMTypeOf(source));
  int64_t highest = (int64_t)(((uint64_t)1 << (bits - is_signed)) - 1);
  int64_t bound = shape->stride >= 0 ? highest : is_signed ? -highest - 1 : 0;
  LLVMValueRef limit =
      offload_cc_constant(widener->lowering->size, bound - shape->stride * (widener->lanes - 1));
  LLVMValueRef fits =
      LLVMBuildICmp(builder, shape->stride >= 0 ? LLVMIntSLE : LLVMIntSGE, result->base, limit, "");
  result->holds = LLVMBuildAnd(builder, result->holds, fits, "");
}

/* The first lane may be inactive, so nothing here may assume that it does not overflow. */
void offload_cpu_widen_stride(offload_cpu_widener *widener, LLVMValueRef instruction,
                              offload_cpu_wide *result) {
  LLVMBuilderRef builder = widener->builder;
  const offload_cc_shape *shape = offload_cc_shape_of(widener->flow, instruction);
  if (shape->guessed) {
    test_guess(widener, instruction, shape->stride, result);
    return;
  }
  if (shape->checked) {
    result->holds = LLVMConstAllOnes(widener->lowering->bit);
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
      LLVMValueRef holds = offload_cpu_find(widener, LLVMGetOperand(instruction, i))->holds;
      if (holds) result->holds = LLVMBuildAnd(builder, holds, result->holds, "");
    }
  }
  if (shape->stepped) {
    unsigned side = offload_cc_varies(widener->flow, LLVMGetOperand(instruction, 0));
    LLVMValueRef unit = LLVMBuildICmp(builder, LLVMIntEQ, operand_base(widener, instruction, side),
                                      offload_cpu_size(widener->lowering, 1), "");
    result->holds = LLVMBuildAnd(builder, result->holds, unit, "");
    result->base = operand_base(widener, instruction, !side);
    return;
  }
  LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
  LLVMTypeRef type = LLVMTypeOf(instruction);
  switch (opcode) {
  case LLVMGetElementPtr:
    result->base = offload_cpu_widen_address(widener, instruction, true);
    break;
  case LLVMSExt:
  case LLVMZExt: widen_extension(widener, instruction, result); break;
  case LLVMTrunc:
    result->base = operand_base(widener, instruction, 0);
    /* A local id is small already. */
    if (shape->exact && LLVMGetOperand(instruction, 0) !=
                            LLVMGetParam(widener->flow->function, OFFLOAD_CPU_LOCAL_ID))
      result->base = extend(widener, result->base, type, true);
    break;
  case LLVMAddrSpaceCast:
    result->base = LLVMBuildAddrSpaceCast(builder, operand_base(widener, instruction, 0), type, "");
    break;
  case LLVMFreeze: result->base = operand_base(widener, instruction, 0); break;
  case LLVMSelect:
    result->base = LLVMBuildSelect(
        builder, offload_cpu_find(widener, LLVMGetOperand(instruction, 0))->scalar,
        operand_base(widener, instruction, 1), operand_base(widener, instruction, 2), "");
    break;
  default:
    result->base = LLVMBuildBinOp(builder, opcode, operand_base(widener, instruction, 0),
                                  operand_base(widener, instruction, 1), "");
  }
  /* Lanes of the value's own width are cheaper to make than 64-bit ones are to narrow. */
  if (opcode == LLVMTrunc && !shape->checked)
    result->parts[0] =
        offload_cpu_ramp(widener, LLVMBuildTrunc(builder, result->base, type, ""), shape->stride);
}
