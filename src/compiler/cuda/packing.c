/* Finding the accesses at which a quad's work-items touch elements side by side. */
#include <stdlib.h>

#include "compiler/cuda/quads.h"

enum { QUAD = OFFLOAD_CUDA_QUAD, WIDEST_ELEMENT = 4, ALIGNMENT = QUAD * WIDEST_ELEMENT };

/* How an integer or an address follows the work-item's x: as x * step + offset + something that the
 * four work-items share. The offset is only a guess at alignment. */
typedef struct progression {
  bool regular;
  int64_t step, offset;
  LLVMValueRef index; /* as in offload_cc_packing */
  bool is_signed;
} progression;

static progression progression_of(const offload_table *known, LLVMValueRef value) {
  const progression *found = offload_cc_get(known, value);
  if (found) return *found;
  bool is_number = LLVMIsAConstantInt(value) && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64;
  return (progression){true, .offset = is_number ? LLVMConstIntGetSExtValue(value) % ALIGNMENT : 0};
}

static bool varies(progression value) { return !value.regular || value.step; }

/* At most one of the two may move, so that at most one index can wrap. */
static progression add(progression a, progression b, int64_t factor) {
  if (!a.regular || !b.regular || (a.step && b.step) || llabs(b.step) > 1) return (progression){0};
  progression sum = a.step ? a : b;
  sum.step = a.step + b.step * factor;
  sum.offset = (a.offset + b.offset * (factor % ALIGNMENT)) % ALIGNMENT;
  return sum;
}

/* Extending the low half of an integer undoes any earlier wrap. */
static progression extend(const offload_table *known, LLVMValueRef index, bool is_signed) {
  progression result = progression_of(known, index);
  result.index = index;
  result.is_signed = is_signed;
  return result.step == 0 || result.step == 1 ? result : (progression){0};
}

/* The optimiser may compute one value on each way to a block. */
static bool has_one_value(LLVMValueRef phi) {
  LLVMValueRef first = LLVMGetOperand(phi, 0);
  for (int way = 0; way < LLVMGetNumOperands(phi); way++) {
    LLVMValueRef other = LLVMGetOperand(phi, way);
    if (!LLVMIsACastInst(other) ||
        LLVMGetInstructionOpcode(other) != LLVMGetInstructionOpcode(first) ||
        LLVMGetOperand(other, 0) != LLVMGetOperand(first, 0))
      return false;
  }
  return true;
}

static bool has_operand(LLVMValueRef instruction, uint64_t number) {
  LLVMValueRef operand = LLVMGetOperand(instruction, 1);
  return LLVMIsAConstantInt(operand) && LLVMConstIntGetZExtValue(operand) == number;
}

static progression follow(const offload_table *known, LLVMTargetDataRef layout, LLVMValueRef each) {
  LLVMTypeRef type = LLVMTypeOf(each);
  progression irregular = {0};
  if (!LLVMGetNumOperands(each)) return irregular;
  progression a = progression_of(known, LLVMGetOperand(each, 0));
  if (LLVMIsAGetElementPtrInst(each) && LLVMGetNumOperands(each) == 2 &&
      LLVMTypeOf(LLVMGetOperand(each, 1)) == LLVMInt64TypeInContext(LLVMGetTypeContext(type)))
    return add(a, progression_of(known, LLVMGetOperand(each, 1)),
               (int64_t)LLVMABISizeOfType(layout, LLVMGetGEPSourceElementType(each)));
  if (LLVMGetTypeKind(type) != LLVMIntegerTypeKind ||
      (LLVMGetIntTypeWidth(type) != 32 && LLVMGetIntTypeWidth(type) != 64))
    return irregular;
  LLVMValueRef first = LLVMGetOperand(each, 0);
  switch (LLVMGetInstructionOpcode(each)) {
  case LLVMPHI: return has_one_value(each) ? a : irregular;
  case LLVMTrunc: return a;
  case LLVMZExt: return extend(known, first, false);
  case LLVMSExt: return extend(known, first, true);
  case LLVMAdd: return add(a, progression_of(known, LLVMGetOperand(each, 1)), 1);
  case LLVMSub: return add(a, progression_of(known, LLVMGetOperand(each, 1)), -1);
  case LLVMAnd:
    if (has_operand(each, INT32_MAX) && LLVMIsAArgument(first)) return a; /* no id is larger */
    return has_operand(each, UINT32_MAX) ? extend(known, first, false) : irregular;
  case LLVMAShr: /* with a shift to the left, the optimiser's way to extend the low half */
    return LLVMIsAInstruction(first) && LLVMGetInstructionOpcode(first) == LLVMShl &&
                   has_operand(each, 32) && has_operand(first, 32)
               ? extend(known, LLVMGetOperand(first, 0), true)
               : irregular;
  default: return irregular;
  }
}

offload_cc_packing offload_cc_packing_of(const offload_cc_item *item, LLVMValueRef access) {
  progression address = progression_of(&item->progressions, offload_cc_accessed_address(access));
  unsigned shift = (unsigned)(address.offset + ALIGNMENT) / offload_cc_access_bytes(access) % QUAD;
  return (offload_cc_packing){shift, address.step ? address.index : NULL, address.is_signed};
}

static bool may_pack_access(const offload_cc_item *item, LLVMValueRef access) {
  progression address = progression_of(&item->progressions, offload_cc_accessed_address(access));
  int64_t size = offload_cc_access_bytes(access);
  bool loads = LLVMIsALoadInst(access);
  if (loads && !varies(address)) return true;
  return address.regular && address.step == size && size <= WIDEST_ELEMENT &&
         (loads || !offload_cc_packing_of(item, access).shift);
}

static void define(offload_table *known, LLVMValueRef value, progression found) {
  progression *kept = offload_cc_allocate(1, sizeof *kept);
  *kept = found;
  offload_cc_put(known, value, kept);
}

bool offload_cc_may_pack(offload_cc_item *item) {
  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(item->function));
  offload_table *known = &item->progressions;
  define(known, offload_cc_item_x(item->function), (progression){true, .step = 1});
  for (unsigned i = 0; i < item->block_count; i++) {
    OFFLOAD_EACH_INSTRUCTION (each, item->blocks[i]) {
      if (offload_cc_is_global_access(each) && !may_pack_access(item, each)) return false;
      bool moves = LLVMIsAPHINode(each);
      for (int operand = 0; operand < LLVMGetNumOperands(each); operand++)
        moves |= varies(progression_of(known, LLVMGetOperand(each, operand)));
      progression found = follow(known, layout, each);
      if (moves || found.regular) define(known, each, found);
    }
  }
  return true;
}
