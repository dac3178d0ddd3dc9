/* Sub-groups, which are the lanes of a vector. The built-in library makes all that they do from one
 * shuffle, and a phase that has one must be widened. */
#include <stdlib.h>

#include "compiler/host/widen.h"

bool offload_cpu_sees_sub_groups(LLVMValueRef function) {
  for (unsigned i = OFFLOAD_CPU_SUB_GROUP_ID; i <= OFFLOAD_CPU_SUB_GROUP_LANE; i++)
    if (LLVMGetFirstUse(LLVMGetParam(function, i))) return true;
  return false;
}

bool offload_cpu_has_shuffles(const offload_cc_flow *flow) {
  for (unsigned i = 0; i < flow->count; i++)
    OFFLOAD_EACH_INSTRUCTION (instruction, flow->blocks[i]->handle)
      if (offload_cc_is_shuffle(instruction)) return true;
  return false;
}

void offload_cpu_remove_shuffles(LLVMValueRef function) {
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each; each++) {
    if (!offload_cc_is_shuffle(*each)) continue;
    offload_cc_replace(*each, LLVMGetOperand(*each, 0));
  }
  free(instructions);
}

/* A lane that is out of range or inactive gives some value, and never poison. LLVM makes one
 * permutation of the single elements. */
void offload_cpu_widen_shuffle(offload_cpu_widener *widener, LLVMValueRef call,
                               offload_cpu_wide *result) {
  LLVMBuilderRef builder = widener->builder;
  LLVMValueRef values =
      LLVMBuildFreeze(builder, offload_cpu_part(widener, LLVMGetOperand(call, 0), 0), "");
  LLVMValueRef sources =
      LLVMBuildFreeze(builder, offload_cpu_part(widener, LLVMGetOperand(call, 1), 0), "");
  sources = LLVMBuildAnd(builder, sources,
                         offload_cc_constant(LLVMTypeOf(sources), widener->lanes - 1), "");
  if (!offload_cc_varies(widener->flow, call)) {
    result->scalar =
        LLVMBuildExtractElement(builder, values, offload_cc_component(builder, sources, 0), "");
    return;
  }
  result->parts[0] = LLVMGetPoison(LLVMTypeOf(values));
  for (unsigned lane = 0; lane < widener->lanes; lane++) {
    LLVMValueRef source = offload_cc_component(builder, sources, lane);
    result->parts[0] = offload_cc_with_component(
        builder, result->parts[0], lane, LLVMBuildExtractElement(builder, values, source, ""));
  }
}
