/* Making the tests of checked code cheap for a vector of work-items. */
#include "compiler/host/widen.h"

bool offload_cpu_is_span_test(const offload_cc_flow *flow, LLVMValueRef instruction) {
  if (!LLVMIsAICmpInst(instruction) || LLVMGetICmpPredicate(instruction) != LLVMIntULT)
    return false;
  const offload_cc_block *block = offload_cc_block_of(flow, instruction);
  LLVMValueRef offset = LLVMGetOperand(instruction, 0);
  return offload_cc_tests_access(block) &&
         LLVMGetCondition(LLVMGetBasicBlockTerminator(block->handle)) == instruction &&
         LLVMTypeOf(offset) == LLVMInt64TypeInContext(LLVMGetTypeContext(LLVMTypeOf(offset))) &&
         offload_cc_shape_of(flow, offset)->strided &&
         !offload_cc_varies(flow, LLVMGetOperand(instruction, 1));
}

/* Whether all lanes, active or not, are below the limit. */
static LLVMValueRef compare_ends(offload_cpu_widener *widener, LLVMValueRef offset,
                                 LLVMValueRef limit) {
  LLVMBuilderRef builder = widener->builder;
  LLVMTypeRef size = widener->lowering->size;
  int64_t span = offload_cc_shape_of(widener->flow, offset)->stride * (widener->lanes - 1);
  LLVMValueRef least = LLVMBuildAdd(builder, offload_cpu_base(widener, offset),
                                    offload_cc_constant(size, span < 0 ? span : 0), "");
  limit = offload_cc_intrinsic(builder, "llvm.usub.sat", &size, 1,
                               (LLVMValueRef[]){limit, offload_cc_constant(size, llabs(span))});
  return LLVMBuildAnd(builder, LLVMBuildICmp(builder, LLVMIntULT, least, limit, ""),
                      offload_cpu_holds(widener, offset), "");
}

void offload_cpu_widen_span_test(offload_cpu_widener *widener, LLVMValueRef condition,
                                 offload_cpu_wide *result) {
  LLVMBuilderRef builder = widener->builder;
  LLVMValueRef offset = LLVMGetOperand(condition, 0), limit = LLVMGetOperand(condition, 1);
  LLVMValueRef inside = compare_ends(widener, offset, offload_cpu_find(widener, limit)->scalar);
  LLVMBasicBlockRef ways[] = {LLVMGetInsertBlock(builder), offload_cc_new_block(builder)};
  LLVMBasicBlockRef after = offload_cc_new_block(builder);
  offload_cc_mark_likely(LLVMBuildCondBr(builder, inside, after, ways[1]));
  LLVMPositionBuilderAtEnd(builder, ways[1]);
  LLVMValueRef below = LLVMBuildICmp(builder, LLVMIntULT, offload_cpu_part(widener, offset, 0),
                                     offload_cpu_part(widener, limit, 0), "");
  LLVMValueRef lanes[] = {LLVMConstAllOnes(LLVMTypeOf(below)), below};
  LLVMBuildBr(builder, after);
  LLVMPositionBuilderAtEnd(builder, after);
  result->parts[0] = LLVMBuildPhi(builder, LLVMTypeOf(below), "");
  LLVMAddIncoming(result->parts[0], lanes, ways, OFFLOAD_LENGTH(ways));
}

/* An access that goes lane by lane, or to one place, assumes that some lane is active. */
static bool is_wholly_masked(const offload_cpu_widener *widener, LLVMValueRef access) {
  const offload_cpu_lowering *lowering = widener->lowering;
  LLVMTypeRef type = offload_cc_accessed_type(access);
  int step;
  return lowering->target->has_masks && offload_cc_components(type) == 1 &&
         LLVMABISizeOfType(lowering->layout, type) >= 4 &&
         offload_cpu_has_vector_form(lowering, access) &&
         offload_cpu_access_of(lowering, widener->flow, access, &step) != OFFLOAD_CPU_ONE_PLACE;
}

bool offload_cpu_needs_no_lanes(const offload_cpu_widener *widener, const offload_cc_block *block) {
  const offload_cc_block *test = block->predecessor_count == 1 ? block->predecessors[0] : NULL;
  if (!test || !test->divergent || !offload_cc_tests_access(test) || block->successor_count != 1 ||
      block->successors[0] != test->successors[1]->successors[0])
    return false;
  LLVMValueRef first = LLVMGetFirstInstruction(block->handle);
  return offload_cc_is_access(first) && is_wholly_masked(widener, first) &&
         LLVMIsABranchInst(LLVMGetNextInstruction(first));
}
