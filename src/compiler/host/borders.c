/* Taking a stencil's tests of its borders out of the inner part of a row.
 *
 * A border test compares the work-item's x, plus something that a row shares, with something else
 * that the row shares. If it is alike at both ends of a run of work-items, it is alike for all of
 * them. The run can then make the test once, and needs no masks for it. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

enum { DEEPEST_TERM = 10, FEWEST_TESTS = 2, MOST_TESTS = 16 };

/* ---- Finding the tests ---- */

static bool is_integer(LLVMValueRef value) {
  return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMIntegerTypeKind;
}

/* Whether the row shares it, and it can be computed anywhere from the parameters alone. */
static bool is_shared(const offload_cc_flow *flow, LLVMValueRef value, unsigned depth) {
  if (!is_integer(value) || offload_cc_varies(flow, value) || depth > DEEPEST_TERM) return false;
  if (!LLVMIsAInstruction(value)) return LLVMIsAArgument(value) || LLVMIsAConstantInt(value);
  switch (LLVMGetInstructionOpcode(value)) {
  case LLVMTrunc:
  case LLVMSExt:
  case LLVMZExt: return is_shared(flow, LLVMGetOperand(value, 0), depth + 1);
  case LLVMAdd:
  case LLVMSub:
  case LLVMMul:
    return is_shared(flow, LLVMGetOperand(value, 0), depth + 1) &&
           is_shared(flow, LLVMGetOperand(value, 1), depth + 1);
  default: return false;
  }
}

/* Whether it rises by one with x, but for a wrap at 32 bits or more, which a run's ends show. */
static bool follows_x(const offload_cc_flow *flow, LLVMValueRef value, unsigned depth) {
  if (!LLVMIsAInstruction(value))
    return value == LLVMGetParam(flow->function, OFFLOAD_CPU_GLOBAL_ID);
  if (!is_integer(value) || LLVMGetIntTypeWidth(LLVMTypeOf(value)) < 32 || depth > DEEPEST_TERM)
    return false;
  LLVMOpcode code = LLVMGetInstructionOpcode(value);
  if (code == LLVMTrunc || code == LLVMSExt || code == LLVMZExt)
    return follows_x(flow, LLVMGetOperand(value, 0), depth + 1);
  if (code != LLVMAdd && code != LLVMSub) return false;
  unsigned moving = code == LLVMAdd && offload_cc_varies(flow, LLVMGetOperand(value, 1));
  return follows_x(flow, LLVMGetOperand(value, moving), depth + 1) &&
         is_shared(flow, LLVMGetOperand(value, !moving), depth + 1);
}

static unsigned moving_side(const offload_cc_flow *flow, LLVMValueRef test) {
  return offload_cc_varies(flow, LLVMGetOperand(test, 1));
}

/* A test that clamps an index is left alone: strides.c makes better use of it. */
static bool is_border_test(const offload_cc_flow *flow, LLVMValueRef test) {
  if (!LLVMIsAICmpInst(test)) return false;
  for (LLVMUseRef use = LLVMGetFirstUse(test); use; use = LLVMGetNextUse(use))
    if (LLVMIsASelectInst(LLVMGetUser(use)) && offload_cc_shape_of(flow, LLVMGetUser(use))->guessed)
      return false;
  unsigned moving = moving_side(flow, test);
  return follows_x(flow, LLVMGetOperand(test, moving), 0) &&
         is_shared(flow, LLVMGetOperand(test, !moving), 0);
}

/* ---- Making them for a whole run ---- */

/* Computes a side of a test in `function`, for the x in its parameter `end`. It may wrap. */
static LLVMValueRef compute_at(LLVMBuilderRef builder, LLVMValueRef value, LLVMValueRef function,
                               unsigned end) {
  if (LLVMIsAArgument(value)) {
    unsigned index = offload_cc_parameter_number(value);
    return LLVMGetParam(function, index == OFFLOAD_CPU_GLOBAL_ID ? end : index);
  }
  if (!LLVMIsAInstruction(value)) return value;
  LLVMOpcode code = LLVMGetInstructionOpcode(value);
  LLVMValueRef first = compute_at(builder, LLVMGetOperand(value, 0), function, end);
  if (LLVMIsACastInst(value)) return LLVMBuildCast(builder, code, first, LLVMTypeOf(value), "");
  return LLVMBuildBinOp(builder, code, first,
                        compute_at(builder, LLVMGetOperand(value, 1), function, end), "");
}

/* Whether the moving side rises evenly over the run, and stays on one side of the limit. */
static LLVMValueRef is_steady(LLVMBuilderRef builder, LLVMValueRef function, LLVMValueRef test,
                              unsigned moving) {
  LLVMValueRef side = LLVMGetOperand(test, moving);
  LLVMValueRef low = compute_at(builder, side, function, OFFLOAD_CPU_INNER_FIRST);
  LLVMValueRef high = compute_at(builder, side, function, OFFLOAD_CPU_INNER_LAST);
  LLVMValueRef limit = compute_at(builder, LLVMGetOperand(test, !moving), function, 0);
  LLVMValueRef length = LLVMBuildSub(builder, LLVMGetParam(function, OFFLOAD_CPU_INNER_LAST),
                                     LLVMGetParam(function, OFFLOAD_CPU_INNER_FIRST), "");
  LLVMIntPredicate less = LLVMGetICmpPredicate(test) >= LLVMIntSGT ? LLVMIntSLT : LLVMIntULT;
  LLVMValueRef even =
      LLVMBuildICmp(builder, LLVMIntEQ, LLVMBuildSub(builder, high, low, ""),
                    LLVMBuildIntCast2(builder, length, LLVMTypeOf(low), false, ""), "");
  LLVMValueRef aside = LLVMBuildOr(builder, LLVMBuildICmp(builder, less, high, limit, ""),
                                   LLVMBuildICmp(builder, less, limit, low, ""), "");
  LLVMValueRef rises = LLVMBuildICmp(builder, less, low, high, "");
  return LLVMBuildAnd(builder, LLVMBuildAnd(builder, even, rises, ""), aside, "");
}

static LLVMValueRef add_steadiness(const offload_cpu_lowering *lowering,
                                   const offload_cc_flow *flow, const LLVMValueRef *tests,
                                   unsigned count) {
  unsigned parameters = LLVMCountParams(flow->function);
  LLVMTypeRef *types = offload_cc_allocate(parameters, sizeof(LLVMTypeRef));
  LLVMGetParamTypes(LLVMGlobalGetValueType(flow->function), types);
  LLVMValueRef function =
      LLVMAddFunction(lowering->unit->module, "offload.steady",
                      LLVMFunctionType(lowering->bit, types, parameters, false));
  free(types);
  LLVMSetLinkage(function, LLVMPrivateLinkage);
  offload_cc_set_attribute(function, LLVMAttributeFunctionIndex, "alwaysinline", true);
  LLVMBuilderRef builder = lowering->builder;
  LLVMPositionBuilderAtEnd(builder,
                           LLVMAppendBasicBlockInContext(lowering->unit->context, function, ""));
  LLVMValueRef all = LLVMConstAllOnes(lowering->bit);
  for (unsigned i = 0; i < count; i++)
    all = LLVMBuildAnd(builder, is_steady(builder, function, tests[i], moving_side(flow, tests[i])),
                       all, "");
  LLVMBuildRet(builder, all);
  return function;
}

LLVMValueRef offload_cpu_settle_borders(const offload_cpu_lowering *lowering,
                                        const offload_cc_flow *flow) {
  LLVMValueRef function = flow->function, tests[MOST_TESTS];
  unsigned count = 0;
  for (unsigned i = 0; i < flow->count; i++) {
    OFFLOAD_EACH_INSTRUCTION (each, flow->blocks[i]->handle) {
      if (count < MOST_TESTS && is_border_test(flow, each)) tests[count++] = each;
    }
  }
  if (count < FEWEST_TESTS) return NULL;
  LLVMValueRef steadiness = add_steadiness(lowering, flow, tests, count);
  for (unsigned i = 0; i < count; i++) {
    LLVMPositionBuilderBefore(lowering->builder, tests[i]);
    unsigned moving = moving_side(flow, tests[i]);
    LLVMSetOperand(tests[i], moving,
                   compute_at(lowering->builder, LLVMGetOperand(tests[i], moving), function,
                              OFFLOAD_CPU_INNER_FIRST));
  }
  return steadiness;
}
