#include <limits.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir.h"

void *offload_cc_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size ? size : 1);
  if (!memory) offload_cc_run_out_of_memory();
  return memory;
}

void *offload_cc_get(const offload_table *table, const void *key) {
  return offload_table_get(table, (uintptr_t)key);
}

void offload_cc_put(offload_table *table, const void *key, void *value) {
  if (offload_table_put(table, (uintptr_t)key, value)) offload_cc_run_out_of_memory();
}

const char *offload_cc_name(LLVMValueRef value) {
  size_t length;
  const char *name = LLVMGetValueName2(value, &length);
  return length ? name : "";
}

const char *offload_cc_plain_name(LLVMValueRef function) {
  static char plain[256];
  const char *name = offload_cc_name(function);
  if (strncmp(name, "_Z", 2) != 0) return name;
  char *rest;
  unsigned long length = strtoul(name + 2 + (name[2] == 'L'), &rest, 10);
  if (!length || length >= sizeof plain || length > strlen(rest)) return name;
  memcpy(plain, rest, length);
  plain[length] = 0;
  return plain;
}

offload_status offload_cc_run_passes(offload_cc_unit *unit, const char *pipeline,
                                     LLVMTargetMachineRef machine) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMPassBuilderOptionsSetLoopVectorization(options, true);
  LLVMPassBuilderOptionsSetSLPVectorization(options, true);
  LLVMErrorRef error = LLVMRunPasses(unit->module, pipeline, machine, options);
  LLVMDisposePassBuilderOptions(options);
  return error ? offload_fail(OFFLOAD_FAILED, "LLVM: %s", LLVMGetErrorMessage(error)) : OFFLOAD_OK;
}

void offload_cc_retarget(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  LLVMStripModuleDebugInfo(module);
  LLVMSetTarget(module, LLVMGetTargetMachineTriple(machine));
  LLVMSetModuleDataLayout(module, LLVMCreateTargetDataLayout(machine));
  OFFLOAD_EACH_FUNCTION (function, module) {
    LLVMSetFunctionCallConv(function, LLVMCCallConv);
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use))
      if (LLVMIsACallInst(LLVMGetUser(use)))
        LLVMSetInstructionCallConv(LLVMGetUser(use), LLVMCCallConv);
  }
}

LLVMModuleRef offload_cc_open_library(const offload_cc_unit *unit, LLVMMemoryBufferRef bitcode) {
  LLVMModuleRef library;
  if (LLVMGetBitcodeModuleInContext2(unit->context, bitcode, &library)) return NULL;
  LLVMSetTarget(library, LLVMGetTarget(unit->module));
  LLVMSetDataLayout(library, LLVMGetDataLayoutStr(unit->module));
  OFFLOAD_EACH_FUNCTION (function, library)
    if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
      LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
  return library;
}

offload_status offload_cc_refuse_undefined(const offload_cc_unit *unit,
                                           bool (*provided)(const char *name)) {
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    const char *name = offload_cc_name(function);
    if (!LLVMIsDeclaration(function) || !LLVMGetFirstUse(function)) continue;
    if (strncmp(name, "llvm.", 5) == 0 || (provided && provided(name))) continue;
    const char *plain = offload_cc_plain_name(function);
    if (plain == name)
      return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: function '%s' is called but not defined",
                          unit->name, name);
    return offload_fail(OFFLOAD_COMPILE_FAILED,
                        "%s: the built-in function '%s' (%s) is not supported on %s", unit->name,
                        plain, name, unit->target);
  }
  return OFFLOAD_OK;
}

offload_status offload_cc_verify(const offload_cc_unit *unit) {
  char *message = NULL;
  if (!LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message)) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: invalid LLVM module: %s", unit->name, message);
}

void offload_cc_dump(const offload_cc_unit *unit, const char *stage) {
  const char *folder = getenv("OFFLOAD_CC_DUMP");
  if (!folder) return;
  char path[PATH_MAX], *message;
  snprintf(path, sizeof path, "%s/%s.ll", folder, stage);
  if (LLVMPrintModuleToFile(unit->module, path, &message))
    fprintf(stderr, "offload-cc: %s: %s\n", path, message);
}
