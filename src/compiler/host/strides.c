/* Finding the values that step evenly from lane to lane, so that memory can be reached
 * with vector loads and stores instead of gathers. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

/* Keeps arithmetic on strides far from overflow. */
enum { LARGEST_STRIDE = 1 << 24 };

typedef struct stride_search {
  const offload_cc_flow *flow;
  LLVMTargetDataRef layout;
  unsigned lanes;
} stride_search;

static const offload_cc_shape irregular = {.varies = true, .settled = true};

static offload_cc_shape stepping(int64_t stride, bool exact, bool checked) {
  if (llabs(stride) > LARGEST_STRIDE) return irregular;
  return (offload_cc_shape){.varies = true,
                            .settled = true,
                            .strided = true,
                            .stride = stride,
                            .exact = exact,
                            .checked = checked};
}

static offload_cc_shape guess(int64_t stride) {
  offload_cc_shape shape = stepping(stride, false, true);
  shape.guessed = true;
  return shape;
}

static offload_cc_shape operand(const stride_search *search, LLVMValueRef value, unsigned index) {
  return *offload_cc_shape_of(search->flow, LLVMGetOperand(value, index));
}

static offload_cc_shape meet(offload_cc_shape a, offload_cc_shape b) {
  if (!a.strided || !b.strided || a.stride != b.stride) return irregular;
  return stepping(a.stride, a.exact && b.exact, a.checked || b.checked);
}

static bool small_constant(LLVMValueRef value, int64_t *number) {
  if (!LLVMIsAConstantInt(value)) return false;
  *number = LLVMConstIntGetSExtValue(value);
  return *number >= -LARGEST_STRIDE && *number <= LARGEST_STRIDE;
}

/* Whether the value is an id cut to 32 bits, which never wraps within a vector. */
static bool is_short_id(const offload_cc_flow *flow, LLVMValueRef value) {
  return LLVMIsATruncInst(value) && LLVMGetIntTypeWidth(LLVMTypeOf(value)) == 32 &&
         LLVMIsAArgument(LLVMGetOperand(value, 0)) && offload_cc_varies(flow, value);
}

/* Lanes that read from one place most likely get one value. */
static offload_cc_shape of_load(const stride_search *search, LLVMValueRef load) {
  offload_cc_shape address = operand(search, load, 0);
  bool shared = address.strided && !address.stride && !offload_cc_is_individual(load);
  return shared && LLVMGetTypeKind(LLVMTypeOf(load)) == LLVMIntegerTypeKind ? guess(0) : irregular;
}

/* So they do where a checked load meets the zero that stands in for it after a fault. */
static offload_cc_shape of_merge(const stride_search *search, LLVMValueRef phi) {
  const offload_cc_block *block = offload_cc_block_of(search->flow, phi);
  if (block->predecessor_count != 2 || block->predecessors[0]->rare == block->predecessors[1]->rare)
    return irregular;
  LLVMValueRef load = LLVMGetIncomingValue(phi, LLVMIsConstant(LLVMGetIncomingValue(phi, 0)));
  return LLVMIsALoadInst(load) ? of_load(search, load) : irregular;
}

static offload_cc_shape of_phi(const stride_search *search, LLVMValueRef phi) {
  if (offload_cc_block_of(search->flow, phi)->merges) return of_merge(search, phi);
  offload_cc_shape result = {0};
  for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
    offload_cc_shape incoming = operand(search, phi, i);
    if (incoming.settled) result = meet(result.settled ? result : incoming, incoming);
  }
  return result.settled ? result : irregular;
}

static offload_cc_shape of_address(const stride_search *search, LLVMValueRef address) {
  offload_cc_shape result = operand(search, address, 0);
  LLVMTypeRef type = LLVMGetGEPSourceElementType(address);
  for (int i = 1; i < LLVMGetNumOperands(address) && result.strided; i++) {
    LLVMValueRef index = LLVMGetOperand(address, i);
    if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
      type = LLVMStructGetTypeAtIndex(type, LLVMConstIntGetZExtValue(index));
      continue;
    }
    if (i > 1) type = LLVMGetElementType(type);
    offload_cc_shape shape = operand(search, address, i);
    uint64_t size = LLVMABISizeOfType(search->layout, type);
    bool wraps = !shape.exact && LLVMGetIntTypeWidth(LLVMTypeOf(index)) < 64;
    if (!shape.strided || wraps || (shape.stride && size > LARGEST_STRIDE)) return irregular;
    result = stepping(result.stride + shape.stride * (int64_t)size, false,
                      result.checked || shape.checked);
  }
  return result.strided ? result : irregular;
}

static offload_cc_shape of_arithmetic(const stride_search *search, LLVMValueRef value) {
  offload_cc_shape a = operand(search, value, 0), b = operand(search, value, 1);
  if (!a.strided || !b.strided) return irregular;
  int64_t stride = 0, number = 0;
  switch (LLVMGetInstructionOpcode(value)) {
  case LLVMAdd: stride = a.stride + b.stride; break;
  case LLVMSub: stride = a.stride - b.stride; break;
  case LLVMShl:
    if (!small_constant(LLVMGetOperand(value, 1), &number) || number < 0 || number > 24)
      return irregular;
    stride = a.stride * ((int64_t)1 << number);
    break;
  default:
    if (offload_cc_shape_of(search->flow, value)->stepped && (a.stride || b.stride)) {
      offload_cc_shape shape = stepping(a.stride + b.stride, a.exact && b.exact, true);
      shape.stepped = true;
      return shape;
    }
    if (!small_constant(LLVMGetOperand(value, a.varies), &number) && (a.stride || b.stride))
      return irregular;
    stride = (a.stride + b.stride) * number;
  }
  return stepping(stride, a.exact && b.exact && offload_cc_has_flag(value, "nsw"),
                  a.checked || b.checked);
}

/* Within one period of i % n, the remainder steps as i does and the quotient stands still. */
static offload_cc_shape of_periodic(const stride_search *search, LLVMValueRef value) {
  LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
  offload_cc_shape a = operand(search, value, 0);
  LLVMValueRef by = LLVMGetOperand(value, 1);
  if (!a.strided || offload_cc_varies(search->flow, by)) return irregular;
  int64_t period = 0;
  if (small_constant(by, &period)) {
    if (opcode == LLVMLShr || opcode == LLVMAShr) period = (int64_t)1 << (period & 31);
    if (opcode == LLVMAnd) period = period & (period + 1) ? 0 : period + 1;
    if (period < llabs(a.stride) * search->lanes) return irregular;
  }
  return guess(opcode == LLVMAnd || opcode == LLVMURem || opcode == LLVMSRem ? a.stride : 0);
}

/* An index that is clamped or wrapped is mostly left alone. */
static offload_cc_shape of_choice(offload_cc_shape a, offload_cc_shape b) {
  if (!a.strided || !b.strided || (a.varies && b.varies && a.stride != b.stride)) return irregular;
  return a.stride || b.stride ? guess(a.varies ? a.stride : b.stride) : irregular;
}

static offload_cc_shape of_cast(const stride_search *search, LLVMValueRef value) {
  offload_cc_shape a = operand(search, value, 0);
  LLVMValueRef source = LLVMGetOperand(value, 0);
  if (!a.strided) return irregular;
  switch (LLVMGetInstructionOpcode(value)) {
  case LLVMTrunc: return stepping(a.stride, is_short_id(search->flow, value), a.checked);
  case LLVMSExt: return stepping(a.stride, true, a.checked || !a.exact);
  case LLVMZExt: return stepping(a.stride, true, !is_short_id(search->flow, source));
  default: return stepping(a.stride, a.exact, a.checked);
  }
}

static offload_cc_shape of_instruction(const stride_search *search, LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  bool pointer = LLVMGetTypeKind(type) == LLVMPointerTypeKind;
  unsigned bits = LLVMGetTypeKind(type) == LLVMIntegerTypeKind ? LLVMGetIntTypeWidth(type) : 0;
  if (!pointer && (bits < 8 || bits > 64)) return irregular;
  switch (LLVMGetInstructionOpcode(value)) {
  case LLVMPHI: return of_phi(search, value);
  case LLVMLoad: return of_load(search, value);
  case LLVMGetElementPtr: return of_address(search, value);
  case LLVMAdd:
  case LLVMSub:
  case LLVMMul:
  case LLVMShl: return of_arithmetic(search, value);
  case LLVMAnd:
  case LLVMURem:
  case LLVMSRem:
  case LLVMUDiv:
  case LLVMSDiv:
  case LLVMLShr:
  case LLVMAShr: return of_periodic(search, value);
  case LLVMTrunc:
  case LLVMSExt:
  case LLVMZExt:
  case LLVMFreeze:
  case LLVMAddrSpaceCast: return of_cast(search, value);
  case LLVMSelect:
    if (!operand(search, value, 0).varies)
      return meet(operand(search, value, 1), operand(search, value, 2));
    return pointer ? irregular : of_choice(operand(search, value, 1), operand(search, value, 2));
  case LLVMCall:
    return offload_cc_is_extremum(value)
               ? of_choice(operand(search, value, 0), operand(search, value, 1))
               : irregular;
  default: return irregular;
  }
}

static bool same_shape(const offload_cc_shape *a, const offload_cc_shape *b) {
  return a->settled == b->settled && a->strided == b->strided && a->stride == b->stride &&
         a->exact == b->exact && a->checked == b->checked;
}

/* A loop's values start from what enters it, and only get less regular. */
void offload_cpu_find_strides(offload_cc_flow *flow, LLVMTargetDataRef layout, unsigned lanes) {
  const stride_search search = {flow, layout, lanes};
  for (bool changed = true; changed;) {
    changed = false;
    for (unsigned i = 0; i < flow->count; i++) {
      OFFLOAD_EACH_INSTRUCTION (instruction, flow->blocks[i]->handle) {
        offload_cc_shape *shape = offload_cc_shape_of(flow, instruction);
        if (shape->settled && (!shape->varies || !shape->strided)) continue;
        offload_cc_shape found = of_instruction(&search, instruction);
        changed |= flow->has_loops && !same_shape(shape, &found);
        *shape = found;
      }
    }
  }
}
