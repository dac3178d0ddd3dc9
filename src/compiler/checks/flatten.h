/* The form in which a kernel's accesses are studied, and where in the source they stand. */
#ifndef OFFLOAD_COMPILER_CHECKS_FLATTEN_H
#define OFFLOAD_COMPILER_CHECKS_FLATTEN_H

#include "compiler/compiler.h"

/* Turns private variables into values. An array that is accessed at a constant place outside it
 * stays in memory, as LLVM would drop that access without a word. */
offload_status offload_cc_promote(offload_cc_unit *unit);

/* Inlines into the kernels every function but those that are recursive, or are `noinline` and
 * use no memory, and promotes what that allows. Instructions keep their lines and metadata. It may
 * be called again. */
offload_status offload_cc_flatten(offload_cc_unit *unit);

/* Whether the value is a defined function which, or a callee of which, handles a pointer. */
bool offload_cc_uses_memory(LLVMValueRef function);

typedef struct offload_cc_place {
  const char *file; /* the unit's name where the code has no lines */
  uint32_t line;    /* or 0 */
} offload_cc_place;

/* Drops all debug information but what the next function needs. */
offload_status offload_cc_keep_only_places(offload_cc_unit *unit);

offload_cc_place offload_cc_place_of(const offload_cc_unit *unit, LLVMValueRef instruction);

/* What the source calls a private array or a variable; "" for a temporary or a literal. */
const char *offload_cc_source_name(LLVMValueRef object);

/* Builds the bytes that a getelementptr adds to its pointer, as an i64 that may wrap. */
LLVMValueRef offload_cc_build_step(LLVMBuilderRef builder, LLVMTargetDataRef layout,
                                   LLVMValueRef address);

#endif
