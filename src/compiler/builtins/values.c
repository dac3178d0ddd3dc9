/* Building values that may be scalars or vectors. */
#include "builtins.h"

unsigned offload_cc_bits(offload_type type) {
  switch (type) {
  case OFFLOAD_I16:
  case OFFLOAD_U16:
  case OFFLOAD_F16: return 16;
  case OFFLOAD_I32:
  case OFFLOAD_U32:
  case OFFLOAD_F32: return 32;
  case OFFLOAD_I64:
  case OFFLOAD_U64:
  case OFFLOAD_F64: return 64;
  default: return 8;
  }
}

static LLVMTypeRef with_lanes(LLVMTypeRef lane, unsigned lanes) {
  return lanes == 1 ? lane : LLVMVectorType(lane, lanes);
}

LLVMTypeRef offload_cc_type(const offload_cc_builtin *builtin, offload_type type, unsigned lanes) {
  LLVMContextRef context = builtin->unit->context;
  switch (type) {
  case OFFLOAD_F16: return with_lanes(LLVMHalfTypeInContext(context), lanes);
  case OFFLOAD_F32: return with_lanes(LLVMFloatTypeInContext(context), lanes);
  case OFFLOAD_F64: return with_lanes(LLVMDoubleTypeInContext(context), lanes);
  default: return with_lanes(LLVMIntTypeInContext(context, offload_cc_bits(type)), lanes);
  }
}

unsigned offload_cc_lane_count(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef offload_cc_lane_type(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

LLVMTypeRef offload_cc_bits_type(LLVMTypeRef type) {
  unsigned bits;
  switch (LLVMGetTypeKind(offload_cc_lane_type(type))) {
  case LLVMHalfTypeKind: bits = 16; break;
  case LLVMFloatTypeKind: bits = 32; break;
  case LLVMDoubleTypeKind: bits = 64; break;
  default: return type;
  }
  return with_lanes(LLVMIntTypeInContext(LLVMGetTypeContext(type), bits),
                    offload_cc_lane_count(type));
}

static LLVMValueRef repeat(LLVMValueRef constant, unsigned count) {
  LLVMValueRef lanes[OFFLOAD_CC_MAX_LANES];
  for (unsigned i = 0; i < count; i++) lanes[i] = constant;
  return count == 1 ? constant : LLVMConstVector(lanes, count);
}

LLVMValueRef offload_cc_integer(LLVMTypeRef type, uint64_t value) {
  LLVMTypeRef lane = offload_cc_lane_type(type);
  value &= UINT64_MAX >> (64 - LLVMGetIntTypeWidth(lane));
  return repeat(LLVMConstInt(lane, value, false), offload_cc_lane_count(type));
}

LLVMValueRef offload_cc_real(LLVMTypeRef type, double value) {
  return repeat(LLVMConstReal(offload_cc_lane_type(type), value), offload_cc_lane_count(type));
}

static LLVMValueRef lane_index(const offload_cc_builtin *builtin, unsigned lane) {
  return offload_cc_integer(offload_cc_type(builtin, OFFLOAD_U32, 1), lane);
}

LLVMValueRef offload_cc_get_lane(const offload_cc_builtin *builtin, LLVMValueRef value,
                                 unsigned lane) {
  if (offload_cc_lane_count(LLVMTypeOf(value)) == 1) return value;
  return LLVMBuildExtractElement(builtin->builder, value, lane_index(builtin, lane), "");
}

LLVMValueRef offload_cc_join_lanes(const offload_cc_builtin *builtin, const LLVMValueRef *lanes,
                                   unsigned count) {
  if (count == 1) return lanes[0];
  LLVMValueRef vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(lanes[0]), count));
  for (unsigned i = 0; i < count; i++)
    vector = LLVMBuildInsertElement(builtin->builder, vector, lanes[i], lane_index(builtin, i), "");
  return vector;
}

LLVMValueRef offload_cc_call_library(const offload_cc_builtin *builtin, const char *symbol,
                                     LLVMValueRef *arguments) {
  LLVMTypeRef type = LLVMGlobalGetValueType(LLVMGetNamedFunction(builtin->library, symbol));
  LLVMValueRef function = LLVMGetNamedFunction(builtin->unit->module, symbol);
  if (!function) function = LLVMAddFunction(builtin->unit->module, symbol, type);
  return LLVMBuildCall2(builtin->builder, type, function, arguments, LLVMCountParamTypes(type), "");
}
