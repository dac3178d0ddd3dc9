#include "compiler/refusals.h"

#include "compiler/host/lowering.h"

LLVMModuleRef offload_cc_try_builtins(const offload_cc_unit *unit) {
  offload_cc_unit trial = *unit;
  trial.module = LLVMCloneModule(unit->module);
  return offload_cc_link_builtins(&trial) == OFFLOAD_OK ? trial.module : NULL;
}

bool offload_cc_is_missing(LLVMModuleRef linked, LLVMValueRef function) {
  const char *name = offload_cc_name(function);
  LLVMValueRef found = LLVMGetNamedFunction(linked, name);
  return found && LLVMIsDeclaration(found) && LLVMGetFirstUse(found) &&
         !LLVMGetIntrinsicID(found) && !offload_cpu_is_primitive(name);
}

/* The families in which OpenCL C's extensions have built-ins that a target may lack. Any other
 * function that nothing defines is a mistake in the source, and fails the whole program. */
static bool is_optional_builtin(LLVMValueRef function) {
  static const char *const starts[] = {"work_group_", "sub_group_", "get_", "atom",
                                       "read_",       "write_",     "dot_", "bit",
                                       "intel_",      "amd_",       "arm_"};
  const char *name = offload_cc_plain_name(function);
  for (size_t i = 0; name != offload_cc_name(function) && i < OFFLOAD_LENGTH(starts); i++)
    if (strncmp(name, starts[i], strlen(starts[i])) == 0) return true;
  return false;
}

typedef struct search {
  const char *target;
  LLVMModuleRef linked; /* NULL where built-ins are not judged */
  offload_table seen;
} search;

/* Fails with what the callee has that the target cannot run. */
static offload_status check_callee(search *self, LLVMValueRef callee) {
  const char *target = self->target;
  if (LLVMIsAInlineAsm(callee) && !offload_cc_is_cuda(target))
    return offload_fail(OFFLOAD_UNSUPPORTED, "inline assembly is supported only on CUDA");
  if (!LLVMIsAFunction(callee) || offload_cc_get(&self->seen, callee)) return OFFLOAD_OK;
  offload_cc_put(&self->seen, callee, callee);
  if (self->linked && offload_cc_is_missing(self->linked, callee) && is_optional_builtin(callee))
    return offload_fail(OFFLOAD_UNSUPPORTED, "the built-in function '%s' is not supported on %s",
                        offload_cc_plain_name(callee), target);
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(callee); block;
       block = LLVMGetNextBasicBlock(block))
    OFFLOAD_EACH_INSTRUCTION (each, block)
      if (LLVMIsACallInst(each)) OFFLOAD_TRY(check_callee(self, LLVMGetCalledValue(each)));
  return OFFLOAD_OK;
}

bool offload_cc_has_assembly(LLVMValueRef function) {
  search self = {.target = "host"};
  bool found = check_callee(&self, function) != OFFLOAD_OK;
  offload_table_free(&self.seen);
  return found;
}

offload_status offload_cc_refuse_kernels(offload_cc_unit *unit) {
  offload_interface *interface = &unit->interface;
  search self = {unit->target, .linked = strcmp(unit->target, "spirv") == 0
                                             ? NULL
                                             : offload_cc_try_builtins(unit)};
  for (uint32_t i = 0; i < interface->kernel_count;) {
    const char *name = interface->kernels[i].name;
    offload_status status = check_callee(&self, LLVMGetNamedFunction(unit->module, name));
    offload_table_free(&self.seen);
    self.seen = (offload_table){0};
    if (status == OFFLOAD_OK) {
      i++;
      continue;
    }
    offload_fail(status, "%s: kernel '%s': %s", unit->name, name, offload_error_message());
    OFFLOAD_TRY(offload_interface_refuse(interface, name, offload_error_message()));
    offload_interface_remove_kernel(interface, i);
  }
  return offload_cc_drop_refused(unit);
}

offload_status offload_cc_drop_refused(offload_cc_unit *unit) {
  const offload_interface *interface = &unit->interface;
  if (!interface->refusals.count) return OFFLOAD_OK;
  if (!interface->kernel_count)
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s", interface->refusals.items[0].reason);
  for (size_t i = 0; i < interface->refusals.count; i++) {
    LLVMValueRef kernel = LLVMGetNamedFunction(unit->module, interface->refusals.items[i].kernel);
    if (kernel) LLVMSetLinkage(kernel, LLVMInternalLinkage);
  }
  return offload_cc_run_passes(unit, "globaldce", NULL);
}
