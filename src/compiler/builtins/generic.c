/* to_global, to_local, to_private and get_fence. On the host an address does not tell its space,
 * so these follow a generic pointer back to the named space that it came from. */
#include <string.h>

#include "base/table.h"
#include "builtins.h"

/* The values of cl_mem_fence_flags. */
enum { LOCAL_FENCE = 1, GLOBAL_FENCE = 2 };

static const struct {
  const char *name;
  unsigned space; /* OFFLOAD_CC_GENERIC for get_fence */
} QUERIES[] = {{"__to_global", OFFLOAD_CC_GLOBAL},
               {"__to_local", OFFLOAD_CC_LOCAL},
               {"__to_private", OFFLOAD_CC_PRIVATE},
               {"_Z9get_fencePU3AS4v", OFFLOAD_CC_GENERIC},
               {"_Z9get_fencePU3AS4Kv", OFFLOAD_CC_GENERIC}};

typedef struct tracer {
  LLVMBuilderRef builder;
  LLVMTypeRef word;
  offload_table spaces; /* for each phi and select of pointers */
} tracer;

static LLVMValueRef number(const tracer *trace, unsigned value) {
  return LLVMConstInt(trace->word, value, false);
}

/* A value that holds the pointer's space, or NULL if the pointer has been through memory. */
static LLVMValueRef space_of(tracer *trace, LLVMValueRef pointer) {
  unsigned space = offload_cc_space_of(pointer);
  if (space != OFFLOAD_CC_GENERIC || LLVMIsNull(pointer) || LLVMIsUndef(pointer))
    return number(trace, space);
  LLVMOpcode opcode = offload_cc_opcode_of(pointer);
  if (opcode == LLVMAddrSpaceCast || opcode == LLVMBitCast || opcode == LLVMGetElementPtr)
    return space_of(trace, LLVMGetOperand(pointer, 0));
  if (opcode != LLVMPHI && opcode != LLVMSelect) return NULL;
  LLVMValueRef found = offload_cc_get(&trace->spaces, pointer);
  if (found) return found;
  if (opcode == LLVMSelect) {
    LLVMValueRef first = space_of(trace, LLVMGetOperand(pointer, 1));
    LLVMValueRef second = first ? space_of(trace, LLVMGetOperand(pointer, 2)) : NULL;
    if (!second || LLVMIsConstant(pointer)) return NULL;
    LLVMPositionBuilderBefore(trace->builder, pointer);
    found = LLVMBuildSelect(trace->builder, LLVMGetOperand(pointer, 0), first, second, "");
    offload_cc_put(&trace->spaces, pointer, found);
    return found;
  }
  LLVMPositionBuilderBefore(trace->builder, pointer);
  found = LLVMBuildPhi(trace->builder, trace->word, "");
  offload_cc_put(&trace->spaces, pointer, found);
  for (unsigned i = 0; i < LLVMCountIncoming(pointer); i++) {
    LLVMValueRef incoming = space_of(trace, LLVMGetIncomingValue(pointer, i));
    if (!incoming) return NULL;
    LLVMAddIncoming(found, &incoming, (LLVMBasicBlockRef[]){LLVMGetIncomingBlock(pointer, i)}, 1);
  }
  return found;
}

static LLVMValueRef answer(tracer *trace, LLVMValueRef call, unsigned wanted) {
  LLVMBuilderRef builder = trace->builder;
  LLVMValueRef pointer = LLVMGetOperand(call, 0), space = space_of(trace, pointer);
  if (!space) return NULL;
  LLVMPositionBuilderBefore(builder, call);
  bool fence = wanted == OFFLOAD_CC_GENERIC;
  LLVMValueRef is = LLVMBuildICmp(builder, LLVMIntEQ, space,
                                  number(trace, fence ? OFFLOAD_CC_LOCAL : wanted), "");
  if (fence)
    return LLVMBuildSelect(builder, is, number(trace, LOCAL_FENCE), number(trace, GLOBAL_FENCE),
                           "");
  return LLVMBuildSelect(builder, is,
                         LLVMBuildAddrSpaceCast(builder, pointer, LLVMTypeOf(call), ""),
                         LLVMConstNull(LLVMTypeOf(call)), "");
}

static offload_status inline_helpers(offload_cc_unit *unit) {
  unsigned always = offload_cc_attribute_kind("alwaysinline");
  unsigned never = offload_cc_attribute_kind("noinline");
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    if (LLVMGetLinkage(function) != LLVMInternalLinkage) continue;
    LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, never);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(unit->context, always, 0));
  }
  return offload_cc_run_passes(unit, "always-inline,globaldce,function(sroa)", NULL);
}

offload_status offload_cc_answer_space_queries(const offload_cc_builtin *builtin) {
  offload_cc_unit *unit = builtin->unit;
  bool asked = false;
  for (size_t i = 0; i < OFFLOAD_LENGTH(QUERIES); i++)
    asked |= LLVMGetNamedFunction(unit->module, QUERIES[i].name) != NULL;
  if (!asked) return OFFLOAD_OK;
  OFFLOAD_TRY(inline_helpers(unit));
  tracer trace = {.builder = builtin->builder, .word = LLVMInt32TypeInContext(unit->context)};
  for (size_t i = 0; i < OFFLOAD_LENGTH(QUERIES); i++) {
    LLVMValueRef function = LLVMGetNamedFunction(unit->module, QUERIES[i].name);
    while (function && LLVMIsDeclaration(function) && LLVMGetFirstUse(function)) {
      LLVMValueRef call = LLVMIsACallInst(LLVMGetUser(LLVMGetFirstUse(function)));
      LLVMValueRef result = call ? answer(&trace, call, QUERIES[i].space) : NULL;
      if (!result) {
        const char *name = offload_cc_plain_name(function);
        return offload_fail(OFFLOAD_COMPILE_FAILED,
                            "%s: %s cannot tell the space of a pointer that was kept in memory",
                            unit->name, name + strspn(name, "_"));
      }
      offload_cc_replace(call, result);
    }
  }
  return OFFLOAD_OK;
}
