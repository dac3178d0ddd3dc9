/* Fitting a kernel's arithmetic to a CPU, before anything is optimised. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

static bool is_harmless_divisor(LLVMValueRef divisor) {
  return LLVMIsAConstantInt(divisor) && !LLVMIsNull(divisor) &&
         divisor != LLVMConstAllOnes(LLVMTypeOf(divisor));
}

/* In OpenCL C, dividing by zero, or the least integer by -1, gives some value and no
 * trap. The new divisor depends on the old one alone, so it stays as uniform as that. */
static void guard_division(LLVMBuilderRef builder, LLVMValueRef division) {
  LLVMValueRef divisor = LLVMGetOperand(division, 1);
  if (is_harmless_divisor(divisor)) return;
  LLVMOpcode opcode = LLVMGetInstructionOpcode(division);
  LLVMTypeRef type = LLVMTypeOf(divisor);
  LLVMValueRef one = offload_cc_constant(type, 1), minus_one = LLVMConstAllOnes(type);
  LLVMPositionBuilderBefore(builder, division);
  divisor = LLVMBuildFreeze(builder, divisor, "");
  LLVMValueRef traps = LLVMBuildICmp(builder, LLVMIntEQ, divisor, LLVMConstNull(type), "");
  LLVMValueRef negates = LLVMBuildICmp(builder, LLVMIntEQ, divisor, minus_one, "");
  if (opcode == LLVMSDiv || opcode == LLVMSRem) traps = LLVMBuildOr(builder, traps, negates, "");
  LLVMValueRef safe = LLVMBuildSelect(builder, traps, one, divisor, "");
  LLVMValueRef result = LLVMBuildBinOp(builder, opcode, LLVMGetOperand(division, 0), safe, "");
  if (opcode == LLVMSDiv)
    result =
        LLVMBuildMul(builder, result, LLVMBuildSelect(builder, negates, minus_one, one, ""), "");
  offload_cc_replace(division, result);
}

static bool is_lone_product(LLVMValueRef value) {
  return LLVMIsAInstruction(value) && LLVMGetInstructionOpcode(value) == LLVMFMul &&
         !LLVMGetNextUse(LLVMGetFirstUse(value));
}

/* Fast maths allows fusing by a flag, which vector code made through the C interface
 * cannot carry. */
static void fuse_sum(LLVMBuilderRef builder, LLVMValueRef sum) {
  unsigned side = !is_lone_product(LLVMGetOperand(sum, 0));
  LLVMValueRef product = LLVMGetOperand(sum, side);
  if (!is_lone_product(product) || !offload_cc_has_flag(sum, "fast")) return;
  LLVMValueRef operands[] = {LLVMGetOperand(product, 0), LLVMGetOperand(product, 1),
                             LLVMGetOperand(sum, !side)};
  LLVMPositionBuilderBefore(builder, sum);
  LLVMValueRef *subtracted = &operands[side ? 0 : 2];
  if (LLVMGetInstructionOpcode(sum) == LLVMFSub)
    *subtracted = LLVMBuildFNeg(builder, *subtracted, "");
  LLVMTypeRef type = LLVMTypeOf(sum);
  offload_cc_replace(sum, offload_cc_intrinsic(builder, "llvm.fmuladd", &type, 1, operands));
}

void offload_cpu_adapt_arithmetic(offload_cpu_lowering *lowering, LLVMValueRef function) {
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each; each++) {
    switch (LLVMGetInstructionOpcode(*each)) {
    case LLVMSDiv:
    case LLVMUDiv:
    case LLVMSRem:
    case LLVMURem: guard_division(lowering->builder, *each); break;
    case LLVMFAdd:
    case LLVMFSub:
      if (lowering->unit->fast_math) fuse_sum(lowering->builder, *each);
      break;
    default: break;
    }
  }
  free(instructions);
}
