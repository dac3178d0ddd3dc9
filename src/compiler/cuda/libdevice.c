/* NVIDIA's maths library, which comes with the CUDA toolkit as bitcode. */
#include <limits.h>
#include <llvm-c/Linker.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cuda/cuda.h"

static const char PREFIX[] = "__nv_";

static bool is_needed(LLVMModuleRef module) {
  OFFLOAD_EACH_FUNCTION (function, module)
    if (LLVMGetFirstUse(function) &&
        strncmp(offload_cc_name(function), PREFIX, strlen(PREFIX)) == 0)
      return true;
  return false;
}

static LLVMMemoryBufferRef read_from(const char *toolkit) {
  char path[PATH_MAX], *message;
  snprintf(path, sizeof path, "%s/nvvm/libdevice/libdevice.10.bc", toolkit);
  LLVMMemoryBufferRef bytes;
  return LLVMCreateMemoryBufferWithContentsOfFile(path, &bytes, &message) ? NULL : bytes;
}

static LLVMMemoryBufferRef search(void) {
  const char *chosen = getenv("CUDA_HOME");
  if (chosen && *chosen) return read_from(chosen);
  const char *toolkits[] = {"/usr/local/cuda", "/usr/lib/cuda", "/opt/cuda",
                            getenv("CONDA_PREFIX")};
  LLVMMemoryBufferRef bytes = NULL;
  for (size_t i = 0; !bytes && i < OFFLOAD_LENGTH(toolkits); i++)
    if (toolkits[i]) bytes = read_from(toolkits[i]);
  return bytes;
}

LLVMMemoryBufferRef offload_cc_libdevice(void) {
  static LLVMMemoryBufferRef bytes;
  if (!bytes) bytes = search();
  return bytes;
}

static bool asks_for_precision(LLVMValueRef call) {
  LLVMValueRef question = LLVMGetOperand(call, 0);
  while (!LLVMIsAGlobalVariable(question) && LLVMIsAUser(question) && LLVMGetNumOperands(question))
    question = LLVMGetOperand(question, 0);
  LLVMValueRef text = LLVMIsAGlobalVariable(question) ? LLVMGetInitializer(question) : NULL;
  size_t length;
  return text && LLVMIsAConstantDataSequential(text) &&
         strncmp(LLVMGetAsString(text, &length), "__CUDA_PREC_", strlen("__CUDA_PREC_")) == 0;
}

/* The library asks how exact division and square roots are to be, and LLVM would say "roughly". */
static void choose_precision(const offload_cc_unit *unit) {
  LLVMValueRef reflect = LLVMGetNamedFunction(unit->module, "__nvvm_reflect");
  LLVMUseRef use = reflect ? LLVMGetFirstUse(reflect) : NULL;
  while (use) {
    LLVMValueRef call = LLVMGetUser(use);
    use = LLVMGetNextUse(use);
    if (!LLVMIsACallInst(call) || !asks_for_precision(call)) continue;
    offload_cc_replace(call, LLVMConstInt(LLVMTypeOf(call), !unit->fast_math, false));
  }
}

/* The library means these to round ties to even, but LLVM turns them into round(). */
static void round_to_even(const offload_cc_unit *unit) {
  static const char *const names[] = {"llvm.nvvm.round.f", "llvm.nvvm.round.d"};
  static const char replacement[] = "llvm.rint";
  for (size_t i = 0; i < OFFLOAD_LENGTH(names); i++) {
    LLVMValueRef function = LLVMGetNamedFunction(unit->module, names[i]);
    if (!function) continue;
    LLVMTypeRef type = LLVMGetReturnType(LLVMGlobalGetValueType(function));
    unsigned id = LLVMLookupIntrinsicID(replacement, strlen(replacement));
    LLVMReplaceAllUsesWith(function, LLVMGetIntrinsicDeclaration(unit->module, id, &type, 1));
  }
}

offload_status offload_cc_link_libdevice(offload_cc_unit *unit) {
  if (!is_needed(unit->module) || !offload_cc_libdevice()) return OFFLOAD_OK;
  LLVMModuleRef library = offload_cc_open_library(unit, offload_cc_libdevice());
  if (!library) return offload_fail(OFFLOAD_FAILED, "cannot read libdevice.10.bc");
  if (LLVMLinkModules2(unit->module, library))
    return offload_fail(OFFLOAD_FAILED, "cannot link libdevice.10.bc");
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    if (LLVMGetLinkage(function) == LLVMLinkOnceODRLinkage)
      LLVMSetLinkage(function, LLVMInternalLinkage);
  choose_precision(unit);
  round_to_even(unit);
  return OFFLOAD_OK;
}
