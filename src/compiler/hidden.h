/* The hidden parameters of language/status_layout.h. */
#ifndef OFFLOAD_COMPILER_HIDDEN_H
#define OFFLOAD_COMPILER_HIDDEN_H

#include "compiler/compiler.h"

typedef struct offload_cc_hidden {
  LLVMValueRef kernel;
  LLVMValueRef status, launch; /* its arguments */
  /* For each of the kernel's own parameters: its size if that was added, and otherwise NULL. */
  LLVMValueRef *sizes;
} offload_cc_hidden;

/* Gives kernel number `index` of the unit's interface the status parameters, and the sizes if they
 * are wanted, unless it has them already. That makes a new function with the kernel's name and
 * blocks, so values within those stay valid, but the old function and its arguments do not. A
 * kernel that others call must first have been inlined into them. */
offload_status offload_cc_add_hidden(offload_cc_unit *unit, uint32_t index, bool with_sizes,
                                     offload_cc_hidden *hidden);

#endif
