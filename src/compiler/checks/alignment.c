/* Finding the accesses whose addresses may be less aligned than their instructions assume. */
#include "compiler/builtins/builtins.h"
#include "compiler/checks/pass.h"

enum { DEEPEST = 8 };

/* ---- What is known ---- */

/* How many of the integer's lowest bits are known to be 0. */
static unsigned low_zeros(LLVMValueRef integer, unsigned depth) {
  if (LLVMIsAConstantInt(integer))
    return LLVMIsNull(integer) ? 64 : (unsigned)__builtin_ctzll(LLVMConstIntGetZExtValue(integer));
  if (depth == DEEPEST) return 0;
  if (LLVMIsASExtInst(integer) || LLVMIsAZExtInst(integer) || LLVMIsATruncInst(integer))
    return low_zeros(LLVMGetOperand(integer, 0), depth + 1);
  if (!LLVMIsABinaryOperator(integer)) return 0;
  LLVMValueRef second = LLVMGetOperand(integer, 1);
  unsigned left = low_zeros(LLVMGetOperand(integer, 0), depth + 1);
  unsigned right = low_zeros(second, depth + 1);
  switch (LLVMGetInstructionOpcode(integer)) {
  case LLVMAdd:
  case LLVMSub: return left < right ? left : right;
  case LLVMAnd: return left > right ? left : right;
  case LLVMMul: return left + right;
  case LLVMShl:
    return left + (LLVMIsAConstantInt(second) ? LLVMConstIntGetZExtValue(second) % 64 : 0);
  default: return 0;
  }
}

static bool is_multiple(uint64_t bytes, unsigned zeros, unsigned alignment) {
  return zeros >= 32 || (bytes << zeros) % alignment == 0;
}

/* Whether a cast or a getelementptr adds a multiple of the alignment to its first operand. */
static bool keeps_alignment(LLVMTargetDataRef layout, LLVMValueRef pointer, unsigned alignment) {
  LLVMOpcode opcode = offload_cc_opcode_of(pointer);
  if (opcode != LLVMGetElementPtr) return opcode == LLVMBitCast || opcode == LLVMAddrSpaceCast;
  LLVMTypeRef type = LLVMGetGEPSourceElementType(pointer);
  for (int i = 1; i < LLVMGetNumOperands(pointer); i++) {
    LLVMValueRef index = LLVMGetOperand(pointer, i);
    if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
      unsigned field = (unsigned)LLVMConstIntGetZExtValue(index);
      if (LLVMOffsetOfElement(layout, type, field) % alignment) return false;
      type = LLVMStructGetTypeAtIndex(type, field);
    } else {
      if (i > 1) type = LLVMGetElementType(type);
      if (!is_multiple(LLVMABISizeOfType(layout, type), low_zeros(index, 0), alignment))
        return false;
    }
  }
  return true;
}

LLVMValueRef offload_cc_skip_aligned_steps(LLVMTargetDataRef layout, LLVMValueRef pointer,
                                           unsigned alignment) {
  while (keeps_alignment(layout, pointer, alignment)) pointer = LLVMGetOperand(pointer, 0);
  return pointer;
}

typedef struct query {
  const offload_signature *kernel;
  LLVMTargetDataRef layout;
  unsigned alignment;
  offload_table seen;
} query;

/* A variable is given the alignment, so `(float4 *)tile` is right for any array of floats. */
static bool is_aligned(query *self, LLVMValueRef pointer) {
  pointer = offload_cc_skip_aligned_steps(self->layout, pointer, self->alignment);
  if (LLVMIsNull(pointer) || offload_cc_get(&self->seen, pointer)) return true;
  offload_cc_put(&self->seen, pointer, pointer);
  if (LLVMIsAAllocaInst(pointer) || LLVMIsAGlobalVariable(pointer)) {
    if (LLVMGetAlignment(pointer) < self->alignment) LLVMSetAlignment(pointer, self->alignment);
    return true;
  }
  if (LLVMIsAArgument(pointer)) {
    unsigned number = offload_cc_parameter_number(pointer);
    return self->kernel->parameters[number].alignment >= self->alignment;
  }
  bool aligned = LLVMIsAPHINode(pointer) || LLVMIsASelectInst(pointer);
  if (aligned) {
    for (int i = LLVMIsASelectInst(pointer) != NULL; i < LLVMGetNumOperands(pointer); i++)
      aligned &= is_aligned(self, LLVMGetOperand(pointer, i));
  } else if (offload_cc_opcode_of(pointer) == LLVMGetElementPtr) {
    is_aligned(self, LLVMGetOperand(pointer, 0));
  }
  return aligned;
}

/* ---- What is assumed ---- */

/* Built-ins move a vector in pieces of 8 bytes at most, unless it is the result of a function. */
static unsigned assumed_by_builtin(LLVMValueRef call, unsigned operand) {
  offload_cc_overload overload;
  if (!offload_cc_demangle(offload_cc_callee(call), &overload) || operand >= overload.count)
    return 1;
  unsigned bytes = (unsigned)offload_cc_pointee_bytes(&overload.operands[operand]);
  return bytes > 8 && strncmp(overload.name, "async_", strlen("async_")) == 0 ? 8 : bytes;
}

static unsigned assumed_alignment(LLVMValueRef instruction, unsigned operand) {
  if (!LLVMIsACallInst(instruction)) return LLVMGetAlignment(instruction);
  if (!LLVMIsAMemIntrinsic(instruction)) return assumed_by_builtin(instruction, operand);
  LLVMAttributeRef promise =
      LLVMGetCallSiteEnumAttribute(instruction, operand + 1, offload_cc_attribute_kind("align"));
  return promise ? (unsigned)LLVMGetEnumAttributeValue(promise) : 1;
}

unsigned offload_cc_alignment_to_test(const offload_signature *kernel, LLVMTargetDataRef layout,
                                      LLVMValueRef instruction, unsigned operand) {
  query self = {kernel, layout, assumed_alignment(instruction, operand), {0}};
  bool known = self.alignment < 2 || is_aligned(&self, LLVMGetOperand(instruction, operand));
  offload_table_free(&self.seen);
  return known ? 0 : self.alignment;
}
