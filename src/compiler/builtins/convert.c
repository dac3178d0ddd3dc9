/* convert_TYPE, with every rounding and saturation. Nothing here changes the
 * rounding mode: a directed result is the nearest one, moved by a step if need be. */
#include <math.h>
#include <string.h>

#include "builtins.h"

static const char *const TYPE_NAMES[] = {
    [OFFLOAD_I8] = "char",    [OFFLOAD_U8] = "uchar",  [OFFLOAD_I16] = "short",
    [OFFLOAD_U16] = "ushort", [OFFLOAD_I32] = "int",   [OFFLOAD_U32] = "uint",
    [OFFLOAD_I64] = "long",   [OFFLOAD_U64] = "ulong", [OFFLOAD_F16] = "half",
    [OFFLOAD_F32] = "float",  [OFFLOAD_F64] = "double"};

offload_cc_rounding offload_cc_read_rounding(const char **text) {
  if (offload_cc_skip(text, "_rte")) return OFFLOAD_CC_TO_EVEN;
  if (offload_cc_skip(text, "_rtz")) return OFFLOAD_CC_TO_ZERO;
  if (offload_cc_skip(text, "_rtp")) return OFFLOAD_CC_UPWARD;
  if (offload_cc_skip(text, "_rtn")) return OFFLOAD_CC_DOWNWARD;
  return OFFLOAD_CC_DEFAULT_ROUNDING;
}

static bool is_directed(offload_cc_rounding rounding) {
  return rounding != OFFLOAD_CC_DEFAULT_ROUNDING && rounding != OFFLOAD_CC_TO_EVEN;
}

static unsigned magnitude_bits(offload_type type) {
  return offload_cc_bits(type) - offload_cc_is_signed(type);
}

static uint64_t largest(offload_type type) { return UINT64_MAX >> (64 - magnitude_bits(type)); }

static uint64_t smallest(offload_type type) {
  return offload_cc_is_signed(type) ? ~largest(type) : 0;
}

static LLVMTypeRef shaped_like(const offload_cc_builtin *builtin, LLVMValueRef value,
                               offload_type type) {
  return offload_cc_type(builtin, type, offload_cc_lane_count(LLVMTypeOf(value)));
}

static LLVMValueRef limit(LLVMBuilderRef builder, LLVMValueRef value, LLVMIntPredicate beyond,
                          uint64_t bound) {
  LLVMValueRef constant = offload_cc_integer(LLVMTypeOf(value), bound);
  return LLVMBuildSelect(builder, LLVMBuildICmp(builder, beyond, value, constant, ""), constant,
                         value, "");
}

static LLVMValueRef integer_to_integer(const offload_cc_builtin *builtin, LLVMValueRef value,
                                       offload_type from, offload_type to, bool saturate) {
  LLVMBuilderRef builder = builtin->builder;
  bool is_signed = offload_cc_is_signed(from);
  if (saturate && (int64_t)smallest(from) < (int64_t)smallest(to))
    value = limit(builder, value, LLVMIntSLT, smallest(to));
  if (saturate && largest(from) > largest(to))
    value = limit(builder, value, is_signed ? LLVMIntSGT : LLVMIntUGT, largest(to));
  return LLVMBuildIntCast2(builder, value, shaped_like(builtin, value, to), is_signed, "");
}

static LLVMValueRef round_to_whole(const offload_cc_builtin *builtin, LLVMValueRef value,
                                   offload_cc_rounding rounding) {
  const char *name = rounding == OFFLOAD_CC_TO_EVEN    ? "llvm.rint"
                     : rounding == OFFLOAD_CC_UPWARD   ? "llvm.ceil"
                     : rounding == OFFLOAD_CC_DOWNWARD ? "llvm.floor"
                                                       : NULL;
  if (!name) return value;
  LLVMTypeRef type = LLVMTypeOf(value);
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(
      builtin->unit->module, LLVMLookupIntrinsicID(name, strlen(name)), &type, 1);
  return LLVMBuildCall2(builtin->builder, LLVMGlobalGetValueType(function), function, &value, 1,
                        "");
}

static LLVMValueRef exceeds(LLVMBuilderRef builder, LLVMValueRef real, offload_type type) {
  LLVMValueRef bound = offload_cc_real(LLVMTypeOf(real), ldexp(1, (int)magnitude_bits(type)));
  return LLVMBuildFCmp(builder, LLVMRealOGE, real, bound, "");
}

/* `value` is a float or a double, and is rounded toward zero. */
static LLVMValueRef real_to_integer(const offload_cc_builtin *builtin, LLVMValueRef value,
                                    offload_type to, bool saturate) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMTypeRef type = shaped_like(builtin, value, to);
  LLVMValueRef result =
      LLVMBuildCast(builder, offload_cc_is_signed(to) ? LLVMFPToSI : LLVMFPToUI, value, type, "");
  /* Out of range, OpenCL C gives some value, where LLVM would give poison. */
  if (!saturate) return LLVMBuildFreeze(builder, result, "");
  LLVMValueRef lowest = offload_cc_real(LLVMTypeOf(value), (double)(int64_t)smallest(to));
  result = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealOLE, value, lowest, ""),
                           offload_cc_integer(type, smallest(to)), result, "");
  result = LLVMBuildSelect(builder, exceeds(builder, value, to),
                           offload_cc_integer(type, largest(to)), result, "");
  return LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealUNO, value, value, ""),
                         LLVMConstNull(type), result, "");
}

/* `nearest` has the sign of the exact value, and lies `above` it, `below` it or on it. */
static LLVMValueRef redirect(LLVMBuilderRef builder, LLVMValueRef nearest, LLVMValueRef above,
                             LLVMValueRef below, offload_cc_rounding rounding) {
  LLVMTypeRef type = offload_cc_bits_type(LLVMTypeOf(nearest));
  LLVMValueRef bits = LLVMBuildBitCast(builder, nearest, type, "");
  LLVMValueRef zero = LLVMConstNull(type), outward = offload_cc_integer(type, 1);
  LLVMValueRef inward = LLVMConstAllOnes(type);
  LLVMValueRef if_positive = rounding == OFFLOAD_CC_UPWARD
                                 ? LLVMBuildSelect(builder, below, outward, zero, "")
                                 : LLVMBuildSelect(builder, above, inward, zero, "");
  LLVMValueRef if_negative = rounding == OFFLOAD_CC_DOWNWARD
                                 ? LLVMBuildSelect(builder, above, outward, zero, "")
                                 : LLVMBuildSelect(builder, below, inward, zero, "");
  LLVMValueRef negative = LLVMBuildICmp(builder, LLVMIntSLT, bits, zero, "");
  LLVMValueRef step = LLVMBuildSelect(builder, negative, if_negative, if_positive, "");
  return LLVMBuildBitCast(builder, LLVMBuildAdd(builder, bits, step, ""), LLVMTypeOf(nearest), "");
}

/* Narrows a double to a float whose last bit is set if anything was lost, so that
 * rounding it again, to half, gives what rounding once would have. */
static LLVMValueRef narrow_to_odd(const offload_cc_builtin *builtin, LLVMValueRef value) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMValueRef narrow =
      offload_cc_convert_real(builtin, value, OFFLOAD_F64, OFFLOAD_F32, OFFLOAD_CC_TO_ZERO);
  LLVMTypeRef type = offload_cc_bits_type(LLVMTypeOf(narrow));
  LLVMValueRef back = LLVMBuildFPExt(builder, narrow, LLVMTypeOf(value), "");
  LLVMValueRef lost = LLVMBuildFCmp(builder, LLVMRealONE, back, value, "");
  LLVMValueRef bits = LLVMBuildOr(builder, LLVMBuildBitCast(builder, narrow, type, ""),
                                  LLVMBuildZExt(builder, lost, type, ""), "");
  return LLVMBuildBitCast(builder, bits, LLVMTypeOf(narrow), "");
}

LLVMValueRef offload_cc_convert_real(const offload_cc_builtin *builtin, LLVMValueRef value,
                                     offload_type from, offload_type to,
                                     offload_cc_rounding rounding) {
  LLVMBuilderRef builder = builtin->builder;
  /* Most processors have no instruction from double to half. */
  if (from == OFFLOAD_F64 && to == OFFLOAD_F16) value = narrow_to_odd(builtin, value);
  LLVMValueRef nearest = LLVMBuildFPCast(builder, value, shaped_like(builtin, value, to), "");
  if (offload_cc_bits(to) >= offload_cc_bits(from) || !is_directed(rounding)) return nearest;
  LLVMValueRef back = LLVMBuildFPExt(builder, nearest, LLVMTypeOf(value), "");
  return redirect(builder, nearest, LLVMBuildFCmp(builder, LLVMRealOGT, back, value, ""),
                  LLVMBuildFCmp(builder, LLVMRealOLT, back, value, ""), rounding);
}

/* `to` is float or double. */
static LLVMValueRef integer_to_real(const offload_cc_builtin *builtin, LLVMValueRef value,
                                    offload_type from, offload_type to,
                                    offload_cc_rounding rounding) {
  LLVMBuilderRef builder = builtin->builder;
  bool is_signed = offload_cc_is_signed(from);
  LLVMValueRef nearest = LLVMBuildCast(builder, is_signed ? LLVMSIToFP : LLVMUIToFP, value,
                                       shaped_like(builtin, value, to), "");
  if (offload_cc_bits(from) < offload_cc_bits(to) || !is_directed(rounding)) return nearest;
  LLVMValueRef back = real_to_integer(builtin, nearest, from, true);
  LLVMValueRef above = LLVMBuildICmp(builder, is_signed ? LLVMIntSGT : LLVMIntUGT, back, value, "");
  LLVMValueRef below = LLVMBuildICmp(builder, is_signed ? LLVMIntSLT : LLVMIntULT, back, value, "");
  above = LLVMBuildOr(builder, above, exceeds(builder, nearest, from), "");
  return redirect(builder, nearest, above, below, rounding);
}

static LLVMValueRef convert(const offload_cc_builtin *builtin, offload_type to, bool saturate,
                            offload_cc_rounding rounding) {
  LLVMValueRef value = builtin->arguments[0];
  offload_type from = builtin->overload.operands[0].type;
  if (offload_cc_is_real(to)) {
    if (!offload_cc_is_real(from)) {
      /* Any integer that float must round is far beyond half's range. */
      offload_type wide = to == OFFLOAD_F16 ? OFFLOAD_F32 : to;
      value = integer_to_real(builtin, value, from, wide, rounding);
      from = wide;
    }
    return offload_cc_convert_real(builtin, value, from, to, rounding);
  }
  if (!offload_cc_is_real(from)) return integer_to_integer(builtin, value, from, to, saturate);
  if (from == OFFLOAD_F16)
    value = offload_cc_convert_real(builtin, value, from, OFFLOAD_F32, rounding);
  return real_to_integer(builtin, round_to_whole(builtin, value, rounding), to, saturate);
}

LLVMValueRef offload_cc_generate_conversion(offload_cc_builtin *builtin) {
  const char *name = builtin->overload.name;
  if (builtin->overload.count != 1 || !offload_cc_skip(&name, "convert_")) return NULL;
  for (size_t to = 0; to < OFFLOAD_LENGTH(TYPE_NAMES); to++) {
    if (!offload_cc_skip(&name, TYPE_NAMES[to])) continue;
    name += strspn(name, "0123456789");
    bool saturate = offload_cc_skip(&name, "_sat");
    offload_cc_rounding rounding = offload_cc_read_rounding(&name);
    return *name ? NULL : convert(builtin, (offload_type)to, saturate, rounding);
  }
  return NULL;
}
