#include "compiler/hidden.h"

#include <llvm-c/DebugInfo.h>

#include "compiler/ir.h"

static void copy_attributes(LLVMValueRef to, LLVMValueRef from, unsigned index) {
  unsigned count = LLVMGetAttributeCountAtIndex(from, index);
  LLVMAttributeRef *attributes = offload_cc_allocate(count, sizeof(LLVMAttributeRef));
  LLVMGetAttributesAtIndex(from, index, attributes);
  for (unsigned i = 0; i < count; i++) LLVMAddAttributeAtIndex(to, index, attributes[i]);
  free(attributes);
}

static void copy_metadata(LLVMValueRef to, LLVMValueRef from) {
  size_t count;
  LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(from, &count);
  for (unsigned i = 0; i < count; i++)
    LLVMGlobalSetMetadata(to, LLVMValueMetadataEntriesGetKind(entries, i),
                          LLVMValueMetadataEntriesGetMetadata(entries, i));
  LLVMDisposeValueMetadataEntries(entries);
}

/* Moves the kernel into a function that has all of the signature's parameters. */
static void lengthen(offload_cc_unit *unit, LLVMValueRef old, const offload_signature *signature) {
  unsigned had = LLVMCountParams(old), count = signature->parameter_count;
  LLVMTypeRef *types = offload_cc_allocate(count, sizeof(LLVMTypeRef));
  LLVMGetParamTypes(LLVMGlobalGetValueType(old), types);
  for (unsigned i = had; i < count; i++)
    types[i] = signature->parameters[i].space == OFFLOAD_BY_VALUE
                   ? LLVMInt64TypeInContext(unit->context)
                   : LLVMPointerType(LLVMInt64TypeInContext(unit->context), OFFLOAD_CC_GLOBAL);
  LLVMSetValueName2(old, "", 0);
  LLVMValueRef kernel =
      LLVMAddFunction(unit->module, signature->name,
                      LLVMFunctionType(LLVMVoidTypeInContext(unit->context), types, count, false));
  free(types);
  LLVMSetFunctionCallConv(kernel, LLVMGetFunctionCallConv(old));
  copy_attributes(kernel, old, LLVMAttributeFunctionIndex);
  /* What was inferred of its effects on memory no longer holds. */
  LLVMRemoveEnumAttributeAtIndex(kernel, LLVMAttributeFunctionIndex,
                                 offload_cc_attribute_kind("memory"));
  copy_metadata(kernel, old);
  for (unsigned i = 0; i < count; i++) {
    const char *name = signature->parameters[i].name;
    LLVMSetValueName2(LLVMGetParam(kernel, i), name, strlen(name));
    if (i >= had) continue;
    copy_attributes(kernel, old, i + 1);
    LLVMReplaceAllUsesWith(LLVMGetParam(old, i), LLVMGetParam(kernel, i));
  }
  for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(old));) {
    LLVMRemoveBasicBlockFromParent(block);
    LLVMAppendExistingBasicBlock(kernel, block);
  }
  LLVMReplaceAllUsesWith(old, kernel);
  LLVMDeleteFunction(old);
}

static bool is_called(LLVMValueRef function) {
  for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use))
    if (LLVMIsACallInst(LLVMGetUser(use))) return true;
  return false;
}

offload_status offload_cc_add_hidden(offload_cc_unit *unit, uint32_t index, bool with_sizes,
                                     offload_cc_hidden *hidden) {
  OFFLOAD_TRY(offload_interface_add_hidden(&unit->interface, index, with_sizes));
  const offload_signature *signature = &unit->interface.kernels[index];
  LLVMValueRef kernel = LLVMGetNamedFunction(unit->module, signature->name);
  if (LLVMCountParams(kernel) < signature->parameter_count) {
    if (is_called(kernel))
      return offload_fail(OFFLOAD_COMPILE_FAILED,
                          "%s: kernel '%s' is recursive, which OpenCL C forbids", unit->name,
                          signature->name);
    lengthen(unit, kernel, signature);
    kernel = LLVMGetNamedFunction(unit->module, signature->name);
  }
  uint32_t own = offload_own_parameter_count(signature), next = own + 2;
  *hidden = (offload_cc_hidden){kernel, LLVMGetParam(kernel, own), LLVMGetParam(kernel, own + 1),
                                offload_cc_allocate(own, sizeof(LLVMValueRef))};
  for (uint32_t i = 0; i < own && next < signature->parameter_count; i++)
    if (signature->parameters[i].space != OFFLOAD_BY_VALUE)
      hidden->sizes[i] = LLVMGetParam(kernel, next++);
  return OFFLOAD_OK;
}
