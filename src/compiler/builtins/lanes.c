/* Overloads that differ from one in the library only in having several lanes, in
 * taking half for float, in an address space, or in promising less accuracy. */
#include <stdio.h>
#include <string.h>

#include "builtins.h"

/* Tries the overload as it is, and then with float for half. */
static LLVMValueRef find_precision(LLVMModuleRef library, offload_cc_overload *overload) {
  LLVMValueRef function = offload_cc_find_overload(library, overload);
  if (function) return function;
  offload_cc_overload widened = *overload;
  for (unsigned i = 0; i < widened.count; i++)
    if (widened.operands[i].type == OFFLOAD_F16) widened.operands[i].type = OFFLOAD_F32;
  function = offload_cc_find_overload(library, &widened);
  if (function) *overload = widened;
  return function;
}

static LLVMValueRef find_name(const offload_cc_builtin *builtin, offload_cc_overload *overload) {
  const char *name = builtin->overload.name;
  LLVMValueRef function = NULL;
  if (builtin->unit->fast_math) {
    snprintf(overload->name, sizeof overload->name, "native_%.56s", name);
    function = offload_cc_find_overload(builtin->library, overload);
  }
  if (!function) {
    snprintf(overload->name, sizeof overload->name, "%s", name);
    function = find_precision(builtin->library, overload);
  }
  if (!function && (offload_cc_skip(&name, "native_") || offload_cc_skip(&name, "half_"))) {
    snprintf(overload->name, sizeof overload->name, "%s", name);
    function = find_precision(builtin->library, overload);
  }
  return function;
}

static LLVMValueRef cast_real(const offload_cc_builtin *builtin, LLVMValueRef value,
                              LLVMTypeRef type) {
  return LLVMTypeOf(value) == type ? value : LLVMBuildFPCast(builtin->builder, value, type, "");
}

/* Truth is 1 in a scalar, and all ones in a lane. */
static bool is_relation(const char *name) {
  return strncmp(name, "is", 2) == 0 || strcmp(name, "signbit") == 0;
}

static LLVMValueRef call_for_lane(const offload_cc_builtin *builtin, LLVMValueRef function,
                                  const offload_cc_overload *scalar, unsigned lane) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMValueRef arguments[OFFLOAD_CC_MAX_OPERANDS];
  for (unsigned i = 0; i < scalar->count; i++) {
    const offload_cc_operand *operand = &scalar->operands[i];
    LLVMTypeRef type = offload_cc_type(builtin, operand->type, 1);
    arguments[i] =
        operand->pointer
            ? LLVMBuildAlloca(builder, type, "")
            : cast_real(builtin, offload_cc_get_lane(builtin, builtin->arguments[i], lane), type);
  }
  LLVMValueRef result = offload_cc_call_library(builtin, offload_cc_name(function), arguments);

  /* Every pointer of a lane-wise function is a second result. */
  for (unsigned i = 0; i < scalar->count; i++) {
    if (!scalar->operands[i].pointer) continue;
    LLVMTypeRef type = offload_cc_type(builtin, builtin->overload.operands[i].type, 1);
    LLVMValueRef index = offload_cc_integer(offload_cc_type(builtin, OFFLOAD_U64, 1), lane);
    LLVMValueRef value =
        LLVMBuildLoad2(builder, LLVMGetAllocatedType(arguments[i]), arguments[i], "");
    LLVMBuildStore(builder, cast_real(builtin, value, type),
                   LLVMBuildInBoundsGEP2(builder, type, builtin->arguments[i], &index, 1, ""));
  }

  LLVMTypeRef type = offload_cc_lane_type(builtin->result);
  if (type != builtin->result && is_relation(scalar->name))
    return LLVMBuildSExt(builder, LLVMBuildIsNotNull(builder, result, ""), type, "");
  return cast_real(builtin, result, type);
}

/* The geometric functions, which the library has for each width. */
static LLVMValueRef generate_whole(offload_cc_builtin *builtin) {
  offload_cc_overload overload = builtin->overload;
  LLVMValueRef function = find_name(builtin, &overload);
  if (!function) return NULL;
  LLVMValueRef arguments[OFFLOAD_CC_MAX_OPERANDS];
  for (unsigned i = 0; i < overload.count; i++) {
    const offload_cc_operand *operand = &overload.operands[i];
    arguments[i] = cast_real(builtin, builtin->arguments[i],
                             offload_cc_type(builtin, operand->type, operand->lanes));
  }
  LLVMValueRef result = offload_cc_call_library(builtin, offload_cc_name(function), arguments);
  return cast_real(builtin, result, builtin->result);
}

LLVMValueRef offload_cc_generate_lanes(offload_cc_builtin *builtin) {
  offload_cc_overload scalar = builtin->overload;
  unsigned count = 1;
  for (unsigned i = 0; i < scalar.count; i++) {
    if (scalar.operands[i].lanes > count) count = scalar.operands[i].lanes;
    scalar.operands[i].lanes = 1;
  }
  LLVMValueRef whole = count > 1 ? generate_whole(builtin) : NULL;
  if (whole) return whole;
  if (count != offload_cc_lane_count(builtin->result)) return NULL;
  LLVMValueRef function = find_name(builtin, &scalar);
  if (!function) return NULL;
  LLVMValueRef lanes[OFFLOAD_CC_MAX_LANES];
  for (unsigned i = 0; i < count; i++) lanes[i] = call_for_lane(builtin, function, &scalar, i);
  return offload_cc_join_lanes(builtin, lanes, count);
}
