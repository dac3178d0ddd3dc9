/* NVPTX folds the widening of eight or more floats or halves into their load, and then leaves out
 * the conversion. A `freeze` between the two keeps them apart, and makes no instruction. */
#include "compiler/cuda/cuda.h"

enum { MOST_SAFE_LANES = 4 };

static bool is_at_risk(LLVMValueRef instruction) {
  LLVMTypeRef type = LLVMTypeOf(instruction);
  return LLVMGetInstructionOpcode(instruction) == LLVMFPExt &&
         LLVMGetTypeKind(type) == LLVMVectorTypeKind && LLVMGetVectorSize(type) > MOST_SAFE_LANES;
}

void offload_cc_separate_widenings(const offload_cc_unit *unit) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
      OFFLOAD_EACH_INSTRUCTION (at, block) {
        if (!is_at_risk(at)) continue;
        LLVMPositionBuilderBefore(builder, at);
        LLVMSetOperand(at, 0, LLVMBuildFreeze(builder, LLVMGetOperand(at, 0), ""));
      }
}
