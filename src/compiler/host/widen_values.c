/* The vector forms of instructions that only compute. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/host/widen.h"

enum { NAME_BYTES = 64, MOST_ARGUMENTS = 4 };

static bool is_listed(const char *list, const char *name, size_t length) {
  char word[NAME_BYTES];
  snprintf(word, sizeof word, " %.*s ", (int)length, name);
  return strstr(list, word) != NULL;
}

/* Intrinsics that work on each element alone, and are overloaded on one type. An operand
 * of another type is a constant flag. */
static bool is_elementwise(LLVMValueRef call) {
  static const char names[] = " abs bitreverse bswap ceil copysign ctlz ctpop cttz fabs floor fma"
                              " fmuladd fshl fshr maxnum minnum nearbyint rint round roundeven"
                              " sadd.sat smax smin sqrt ssub.sat trunc uadd.sat umax umin"
                              " usub.sat fptosi.sat fptoui.sat ";
  if (!offload_cc_calls(call, "llvm.")) return false;
  const char *name = offload_cc_callee(call) + strlen("llvm.");
  size_t length = strcspn(name, ".");
  if (strncmp(name + length, ".sat.", 5) == 0) length += 4;
  return is_listed(names, name, length);
}

static unsigned bits_of(const offload_cpu_lowering *lowering, LLVMTypeRef type) {
  return LLVMSizeOfTypeInBits(lowering->layout, offload_cc_component_type(type));
}

/* How many of a type's values fill a register; the target's lanes are 32 bits wide. */
static unsigned register_lanes(const offload_cpu_lowering *lowering, LLVMTypeRef type) {
  return lowering->target->lanes * 32 / bits_of(lowering, type);
}

/* libmvec is good to 4 ulp, so it serves only where OpenCL C allows as much. */
static bool find_vector_maths(const offload_cpu_lowering *lowering, LLVMValueRef call,
                              char symbol[static NAME_BYTES]) {
  static const char names[] = " acos acosh asin asinh atan atan2 atanh cos cosh erf erfc hypot pow"
                              " sin sinh tan tanh ";
  LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(call));
  if (!lowering->vector_maths || !LLVMIsDeclaration(LLVMGetCalledValue(call)) ||
      (kind != LLVMFloatTypeKind && kind != LLVMDoubleTypeKind))
    return false;
  const char *name = offload_cc_callee(call);
  if (!is_listed(names, name, strlen(name) - (kind == LLVMFloatTypeKind))) return false;
  snprintf(symbol, NAME_BYTES, "_ZGV%cN%u%s_%s", lowering->target->maths_class,
           register_lanes(lowering, LLVMTypeOf(call)),
           LLVMGetNumArgOperands(call) == 2 ? "vv" : "v", name);
  return dlsym(lowering->vector_maths, symbol) != NULL;
}

static bool is_whole_bytes(const offload_cpu_lowering *lowering, LLVMTypeRef type) {
  type = offload_cc_component_type(type);
  return bits_of(lowering, type) == 8 * LLVMABISizeOfType(lowering->layout, type);
}

bool offload_cpu_has_vector_form(const offload_cpu_lowering *lowering, LLVMValueRef instruction) {
  char symbol[NAME_BYTES];
  if (offload_cc_is_individual(instruction)) return false;
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMLoad:
  case LLVMStore: return is_whole_bytes(lowering, offload_cc_accessed_type(instruction));
  case LLVMCall:
    return offload_cc_is_shuffle(instruction) || is_elementwise(instruction) ||
           find_vector_maths(lowering, instruction, symbol);
  case LLVMGetElementPtr: return offload_cc_is_pointer(instruction);
  case LLVMBitCast:
    return is_whole_bytes(lowering, LLVMTypeOf(instruction)) &&
           is_whole_bytes(lowering, LLVMTypeOf(LLVMGetOperand(instruction, 0)));
  case LLVMFRem:
  case LLVMExtractValue:
  case LLVMInsertValue: return false;
  default: return true;
  }
}

static LLVMValueRef operand(offload_cpu_widener *widener, LLVMValueRef value, unsigned index,
                            unsigned component) {
  return offload_cpu_part(widener, LLVMGetOperand(value, index), component);
}

static LLVMTypeRef part_type(const offload_cpu_widener *widener, LLVMValueRef value) {
  return LLVMVectorType(offload_cc_component_type(LLVMTypeOf(value)), widener->lanes);
}

static LLVMValueRef slice(const offload_cpu_widener *widener, LLVMValueRef low, LLVMValueRef high,
                          unsigned first, unsigned count) {
  LLVMValueRef picks[OFFLOAD_HOST_MAX_LANES];
  for (unsigned i = 0; i < count; i++)
    picks[i] = LLVMConstInt(widener->lowering->word, first + i, false);
  return LLVMBuildShuffleVector(widener->builder, low, high, LLVMConstVector(picks, count), "");
}

static LLVMValueRef call_vector_maths(offload_cpu_widener *widener, LLVMValueRef call) {
  const offload_cpu_lowering *lowering = widener->lowering;
  char symbol[NAME_BYTES];
  find_vector_maths(lowering, call, symbol);
  unsigned count = LLVMGetNumArgOperands(call), width = register_lanes(lowering, LLVMTypeOf(call));
  LLVMValueRef function = LLVMGetNamedFunction(lowering->unit->module, symbol);
  if (!function) {
    LLVMTypeRef type = LLVMVectorType(LLVMTypeOf(call), width);
    function = LLVMAddFunction(lowering->unit->module, symbol,
                               LLVMFunctionType(type, (LLVMTypeRef[]){type, type}, count, false));
  }
  /* What inactive lanes hold could send the library down its slow path. */
  LLVMValueRef plain = offload_cpu_splat(widener, LLVMConstReal(LLVMTypeOf(call), 0.5));
  LLVMValueRef halves[2] = {0}, arguments[2];
  for (unsigned half = 0; half < 1 + (width < widener->lanes); half++) {
    for (unsigned i = 0; i < count && i < OFFLOAD_LENGTH(arguments); i++) {
      LLVMValueRef lanes =
          LLVMBuildSelect(widener->builder, widener->mask, operand(widener, call, i, 0), plain, "");
      arguments[i] = slice(widener, lanes, lanes, half * width, width);
    }
    halves[half] = offload_cc_call(widener->builder, function, arguments);
  }
  return slice(widener, halves[0], halves[halves[1] != NULL], 0, widener->lanes);
}

static LLVMValueRef widen_call(offload_cpu_widener *widener, LLVMValueRef call,
                               unsigned component) {
  if (!is_elementwise(call)) return call_vector_maths(widener, call);
  LLVMValueRef arguments[MOST_ARGUMENTS];
  LLVMTypeRef first = LLVMTypeOf(LLVMGetOperand(call, 0));
  for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++) {
    LLVMValueRef argument = LLVMGetOperand(call, i);
    arguments[i] =
        LLVMTypeOf(argument) == first ? offload_cpu_part(widener, argument, component) : argument;
  }
  LLVMTypeRef types[] = {part_type(widener, call), part_type(widener, LLVMGetOperand(call, 0))};
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(widener->lowering->unit->module,
                                                      LLVMGetIntrinsicID(LLVMGetCalledValue(call)),
                                                      types, types[0] == types[1] ? 1 : 2);
  return offload_cc_call(widener->builder, function, arguments);
}

/* CPUs divide vectors of doubles but not of integers. Half a unit, added away from zero,
 * is far more than the rounding error and too little to reach the next quotient. */
static LLVMValueRef divide_as_doubles(offload_cpu_widener *widener, LLVMValueRef dividend,
                                      LLVMValueRef divisor, bool is_signed) {
  LLVMBuilderRef builder = widener->builder;
  LLVMTypeRef real = LLVMDoubleTypeInContext(widener->lowering->unit->context);
  LLVMTypeRef reals = LLVMVectorType(real, widener->lanes);
  LLVMOpcode convert = is_signed ? LLVMSIToFP : LLVMUIToFP;
  LLVMValueRef top = LLVMBuildCast(builder, convert, dividend, reals, "");
  LLVMValueRef half = offload_cpu_splat(widener, LLVMConstReal(real, 0.5));
  if (is_signed)
    half = offload_cc_intrinsic(builder, "llvm.copysign", &reals, 1, (LLVMValueRef[]){half, top});
  LLVMValueRef inverse = LLVMBuildFDiv(builder, offload_cpu_splat(widener, LLVMConstReal(real, 1)),
                                       LLVMBuildCast(builder, convert, divisor, reals, ""), "");
  LLVMValueRef quotient =
      LLVMBuildFMul(builder, LLVMBuildFAdd(builder, top, half, ""), inverse, "");
  return LLVMBuildCast(builder, is_signed ? LLVMFPToSI : LLVMFPToUI, quotient, LLVMTypeOf(dividend),
                       "");
}

static LLVMValueRef widen_division(offload_cpu_widener *widener, LLVMValueRef division,
                                   unsigned component) {
  LLVMBuilderRef builder = widener->builder;
  LLVMOpcode opcode = LLVMGetInstructionOpcode(division);
  LLVMValueRef dividend = operand(widener, division, 0, component);
  LLVMValueRef divisor = operand(widener, division, 1, component);
  if (LLVMIsConstant(divisor)) return LLVMBuildBinOp(builder, opcode, dividend, divisor, "");
  if (bits_of(widener->lowering, LLVMTypeOf(division)) > 32) {
    LLVMValueRef ones = offload_cc_constant(LLVMTypeOf(divisor), 1);
    return LLVMBuildBinOp(builder, opcode, dividend,
                          LLVMBuildSelect(builder, widener->mask, divisor, ones, ""), "");
  }
  LLVMValueRef quotient =
      divide_as_doubles(widener, dividend, divisor, opcode == LLVMSDiv || opcode == LLVMSRem);
  if (opcode == LLVMSDiv || opcode == LLVMUDiv) return quotient;
  return LLVMBuildSub(builder, dividend, LLVMBuildMul(builder, quotient, divisor, ""), "");
}

LLVMValueRef offload_cpu_widen_address(offload_cpu_widener *widener, LLVMValueRef address,
                                       bool base) {
  unsigned count = LLVMGetNumOperands(address);
  LLVMValueRef *operands = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < count; i++) {
    const offload_cpu_wide *wide = offload_cpu_find(widener, LLVMGetOperand(address, i));
    operands[i] = wide->scalar ? wide->scalar : base ? wide->base : wide->parts[0];
  }
  LLVMValueRef lanes = LLVMBuildGEP2(widener->builder, LLVMGetGEPSourceElementType(address),
                                     operands[0], operands + 1, count - 1, "");
  free(operands);
  return lanes;
}

/* Reinterpreting may join several components into one, or cut one into several. */
static LLVMValueRef widen_reinterpretation(offload_cpu_widener *widener, LLVMValueRef cast,
                                           unsigned component) {
  LLVMBuilderRef builder = widener->builder;
  LLVMContextRef context = widener->lowering->unit->context;
  unsigned from = bits_of(widener->lowering, LLVMTypeOf(LLVMGetOperand(cast, 0)));
  unsigned to = bits_of(widener->lowering, LLVMTypeOf(cast));
  LLVMTypeRef source = LLVMVectorType(LLVMIntTypeInContext(context, from), widener->lanes);
  LLVMTypeRef target = LLVMVectorType(LLVMIntTypeInContext(context, to), widener->lanes);
  LLVMValueRef bits = NULL;
  if (from == to) {
    bits = operand(widener, cast, 0, component);
  } else if (from > to) {
    bits = LLVMBuildBitCast(builder, operand(widener, cast, 0, component * to / from), source, "");
    bits = LLVMBuildLShr(builder, bits, offload_cc_constant(source, component * to % from), "");
    bits = LLVMBuildTrunc(builder, bits, target, "");
  } else {
    bits = LLVMConstNull(target);
    for (unsigned i = 0; i < to / from; i++) {
      LLVMValueRef piece = operand(widener, cast, 0, component * (to / from) + i);
      piece = LLVMBuildZExt(builder, LLVMBuildBitCast(builder, piece, source, ""), target, "");
      piece = LLVMBuildShl(builder, piece, offload_cc_constant(target, (int64_t)i * from), "");
      bits = LLVMBuildOr(builder, bits, piece, "");
    }
  }
  return LLVMBuildBitCast(builder, bits, part_type(widener, cast), "");
}

/* `chosen` in the lanes whose index names `component`, and `other` in the rest. */
static LLVMValueRef choose(offload_cpu_widener *widener, LLVMValueRef index, unsigned component,
                           LLVMValueRef chosen, LLVMValueRef other) {
  if (LLVMIsAConstantInt(index))
    return LLVMConstIntGetZExtValue(index) == component ? chosen : other;
  LLVMValueRef lanes = offload_cpu_part(widener, index, 0);
  LLVMValueRef named = LLVMBuildICmp(widener->builder, LLVMIntEQ, lanes,
                                     offload_cc_constant(LLVMTypeOf(lanes), component), "");
  return LLVMBuildSelect(widener->builder, named, chosen, other, "");
}

static LLVMValueRef widen_extraction(offload_cpu_widener *widener, LLVMValueRef extraction) {
  LLVMValueRef lanes = operand(widener, extraction, 0, 0);
  for (unsigned i = 1; i < offload_cc_components(LLVMTypeOf(LLVMGetOperand(extraction, 0))); i++)
    lanes = choose(widener, LLVMGetOperand(extraction, 1), i, operand(widener, extraction, 0, i),
                   lanes);
  return lanes;
}

static LLVMValueRef widen_shuffle(offload_cpu_widener *widener, LLVMValueRef shuffle,
                                  unsigned component) {
  int pick = LLVMGetMaskValue(shuffle, component);
  if (pick == LLVMGetUndefMaskElem()) return LLVMGetUndef(part_type(widener, shuffle));
  unsigned count = offload_cc_components(LLVMTypeOf(LLVMGetOperand(shuffle, 0)));
  return operand(widener, shuffle, (unsigned)pick / count, (unsigned)pick % count);
}

static LLVMValueRef widen_component(offload_cpu_widener *widener, LLVMValueRef value,
                                    unsigned component) {
  LLVMBuilderRef builder = widener->builder;
  LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
  switch (opcode) {
  case LLVMCall: return widen_call(widener, value, component);
  case LLVMGetElementPtr: return offload_cpu_widen_address(widener, value, false);
  case LLVMBitCast: return widen_reinterpretation(widener, value, component);
  case LLVMExtractElement: return widen_extraction(widener, value);
  case LLVMShuffleVector: return widen_shuffle(widener, value, component);
  case LLVMSDiv:
  case LLVMUDiv:
  case LLVMSRem:
  case LLVMURem: return widen_division(widener, value, component);
  default: break;
  }
  LLVMValueRef a = operand(widener, value, 0, component);
  if (opcode == LLVMFNeg) return LLVMBuildFNeg(builder, a, "");
  if (opcode == LLVMFreeze) return LLVMBuildFreeze(builder, a, "");
  if (LLVMIsACastInst(value))
    return LLVMBuildCast(builder, opcode, a, part_type(widener, value), "");
  LLVMValueRef b = operand(widener, value, 1, component);
  switch (opcode) {
  case LLVMInsertElement: return choose(widener, LLVMGetOperand(value, 2), component, b, a);
  case LLVMSelect: return LLVMBuildSelect(builder, a, b, operand(widener, value, 2, component), "");
  case LLVMICmp: return LLVMBuildICmp(builder, LLVMGetICmpPredicate(value), a, b, "");
  case LLVMFCmp: return LLVMBuildFCmp(builder, LLVMGetFCmpPredicate(value), a, b, "");
  default: return LLVMBuildBinOp(builder, opcode, a, b, "");
  }
}

void offload_cpu_widen_value(offload_cpu_widener *widener, LLVMValueRef instruction,
                             offload_cpu_wide *result) {
  for (unsigned i = 0; i < offload_cc_components(LLVMTypeOf(instruction)); i++)
    result->parts[i] = widen_component(widener, instruction, i);
}
