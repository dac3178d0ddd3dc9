/* A rotation's count is taken modulo the width, but NVPTX rotates 64 bits by two shifts, which give
 * 0 for a large count. The mask is in assembly, since LLVM would drop it as needless. */
#include <string.h>

#include "compiler/cuda/cuda.h"

static LLVMValueRef mask_word(LLVMBuilderRef builder, LLVMValueRef count) {
  return offload_cc_call_ptx(builder, "and.b64 $0, $1, 63;", "=l,l", false, LLVMTypeOf(count),
                             &count, 1);
}

static LLVMValueRef mask(LLVMBuilderRef builder, LLVMValueRef count) {
  LLVMTypeRef type = LLVMTypeOf(count);
  if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return mask_word(builder, count);
  for (unsigned lane = 0; lane < LLVMGetVectorSize(type); lane++) {
    LLVMValueRef index = LLVMConstInt(LLVMGetElementType(type), lane, false);
    LLVMValueRef masked = mask_word(builder, LLVMBuildExtractElement(builder, count, index, ""));
    count = LLVMBuildInsertElement(builder, count, masked, index, "");
  }
  return count;
}

void offload_cc_mask_rotations(const offload_cc_unit *unit) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    const char *name = offload_cc_name(function);
    if (strncmp(name, "llvm.fsh", strlen("llvm.fsh")) != 0 || !strstr(name, "i64")) continue;
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
      LLVMValueRef call = LLVMGetUser(use), count = LLVMGetOperand(call, 2);
      if (LLVMIsConstant(count)) continue;
      LLVMPositionBuilderBefore(builder, call);
      LLVMSetOperand(call, 2, mask(builder, count));
    }
  }
}
