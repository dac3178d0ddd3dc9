/* What can be lowered only once work-items have become turns of a loop. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

static LLVMValueRef keep_if(LLVMBuilderRef builder, LLVMIntPredicate predicate, LLVMValueRef old,
                            LLVMValueRef operand) {
  return LLVMBuildSelect(builder, LLVMBuildICmp(builder, predicate, old, operand, ""), old, operand,
                         "");
}

/* NULL for an operation that OpenCL C lacks. */
static LLVMValueRef combine(LLVMBuilderRef builder, LLVMValueRef update, LLVMValueRef old) {
  LLVMValueRef operand = LLVMGetOperand(update, 1);
  switch (LLVMGetAtomicRMWBinOp(update)) {
  case LLVMAtomicRMWBinOpXchg: return operand;
  case LLVMAtomicRMWBinOpAdd: return LLVMBuildAdd(builder, old, operand, "");
  case LLVMAtomicRMWBinOpSub: return LLVMBuildSub(builder, old, operand, "");
  case LLVMAtomicRMWBinOpAnd: return LLVMBuildAnd(builder, old, operand, "");
  case LLVMAtomicRMWBinOpOr: return LLVMBuildOr(builder, old, operand, "");
  case LLVMAtomicRMWBinOpXor: return LLVMBuildXor(builder, old, operand, "");
  case LLVMAtomicRMWBinOpMax: return keep_if(builder, LLVMIntSGT, old, operand);
  case LLVMAtomicRMWBinOpMin: return keep_if(builder, LLVMIntSLT, old, operand);
  case LLVMAtomicRMWBinOpUMax: return keep_if(builder, LLVMIntUGT, old, operand);
  case LLVMAtomicRMWBinOpUMin: return keep_if(builder, LLVMIntULT, old, operand);
  case LLVMAtomicRMWBinOpFAdd: return LLVMBuildFAdd(builder, old, operand, "");
  default: return NULL;
  }
}

static void relax(LLVMBuilderRef builder, LLVMValueRef update) {
  LLVMValueRef address = LLVMGetOperand(update, 0);
  if (offload_cc_space_of(address) != OFFLOAD_CC_LOCAL) return;
  LLVMPositionBuilderBefore(builder, update);
  LLVMValueRef old = LLVMBuildLoad2(builder, LLVMTypeOf(update), address, "");
  LLVMValueRef combined = combine(builder, update, old);
  if (!combined) return;
  LLVMBuildStore(builder, combined, address);
  offload_cc_replace(update, old);
}

void offload_cpu_relax_local_atomics(const offload_cpu_lowering *lowering) {
  OFFLOAD_EACH_FUNCTION (function, lowering->unit->module) {
    LLVMValueRef *instructions = offload_cc_instructions(function);
    for (LLVMValueRef *each = instructions; *each; each++)
      if (LLVMIsAAtomicRMWInst(*each)) relax(lowering->builder, *each);
    free(instructions);
  }
}

void offload_cpu_end_abandoned(const offload_cpu_lowering *lowering) {
  LLVMValueRef abandon = LLVMGetNamedFunction(lowering->unit->module, OFFLOAD_CPU_ABANDON);
  while (abandon && LLVMGetFirstUse(abandon)) {
    LLVMValueRef call = LLVMGetUser(LLVMGetFirstUse(abandon));
    offload_cc_cut_after(lowering->builder, call);
    LLVMInstructionEraseFromParent(LLVMGetNextInstruction(call));
    LLVMPositionBuilderAtEnd(lowering->builder, LLVMGetInstructionParent(call));
    LLVMInstructionEraseFromParent(call);
    LLVMBuildRetVoid(lowering->builder);
  }
}
