/* Kernels that are sound, but that a target cannot run. Each is refused alone. */
#ifndef OFFLOAD_COMPILER_REFUSALS_H
#define OFFLOAD_COMPILER_REFUSALS_H

#include "compiler/compiler.h"

/* Moves to the interface's refusals each kernel that needs a built-in which the target lacks, or
 * that has inline assembly where the target is not CUDA. */
offload_status offload_cc_refuse_kernels(offload_cc_unit *unit);

/* Whether the function, or one that it calls, has inline assembly. */
bool offload_cc_has_assembly(LLVMValueRef function);

/* Removes the refused kernels from the module. Fails with a reason if that leaves none. */
offload_status offload_cc_drop_refused(offload_cc_unit *unit);

/* The module with its built-ins linked, apart from the unit's; NULL if that fails. */
LLVMModuleRef offload_cc_try_builtins(const offload_cc_unit *unit);

/* Whether a function of the unit's module is used, and is still missing from such a module. */
bool offload_cc_is_missing(LLVMModuleRef linked, LLVMValueRef function);

#endif
