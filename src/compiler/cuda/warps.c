/* Telling each shuffle which members of its warp take part.
 *
 * Only some of a warp may reach a shuffle, and it must then not wait for the rest. But a warp that
 * has diverged need not join up again unless a shuffle waits for all of it. */
#include <stdlib.h>

#include "compiler/cuda/cuda.h"
#include "compiler/flow.h"

static const char MEMBERS[] = "__offload_members";

/* A warp does not wait for members that have ended. */
static bool is_reached_by_all(const offload_cc_flow *flow, LLVMValueRef call) {
  const offload_cc_block *block = offload_cc_block_of(flow, call);
  if (!block || flow->irreducible) return false;
  const offload_cc_block *others = offload_cc_first_waiting(flow, block);
  return !others || LLVMIsAReturnInst(LLVMGetFirstInstruction(others->handle));
}

static LLVMValueRef build_active_mask(LLVMBuilderRef builder, LLVMTypeRef word) {
  LLVMValueRef call = offload_cc_call_ptx(builder, "activemask.b32 $0;", "=r", true, word, NULL, 0);
  unsigned convergent = offload_cc_attribute_kind("convergent");
  LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                           LLVMCreateEnumAttribute(LLVMGetTypeContext(word), convergent, 0));
  return call;
}

offload_status offload_cc_name_warp_members(offload_cc_unit *unit) {
  if (!LLVMGetNamedFunction(unit->module, MEMBERS)) return OFFLOAD_OK;
  OFFLOAD_TRY(
      offload_cc_run_passes(unit, "function(sroa,simplifycfg," OFFLOAD_CC_CANONICAL ")", NULL));
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    if (LLVMIsDeclaration(function)) continue;
    const offload_cc_flow *flow = offload_cc_analyse(function, 0);
    LLVMValueRef *instructions = offload_cc_instructions(function);
    for (LLVMValueRef *each = instructions; *each; each++) {
      if (!offload_cc_calls(*each, MEMBERS)) continue;
      LLVMPositionBuilderBefore(builder, *each);
      offload_cc_replace(*each, is_reached_by_all(flow, *each)
                                    ? LLVMConstAllOnes(LLVMTypeOf(*each))
                                    : build_active_mask(builder, LLVMTypeOf(*each)));
    }
    free(instructions);
  }
  LLVMDisposeBuilder(builder);
  return OFFLOAD_OK;
}
