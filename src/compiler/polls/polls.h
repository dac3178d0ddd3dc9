/* Making kernels stoppable: their loops poll the status block of language/status_layout.h.
 *
 * Polls are added after a target has optimised the kernel, so they hinder no vectorising and no
 * unrolling. A kernel that prints or calls the host gets them before the built-ins are linked in,
 * as it must not stop in the middle of a record. */
#ifndef OFFLOAD_COMPILER_POLLS_POLLS_H
#define OFFLOAD_COMPILER_POLLS_POLLS_H

#include "compiler/compiler.h"

/* Gives the status parameters to each kernel that has a loop. It is a variant's last rewrite. */
offload_status offload_cc_prepare_polls(offload_cc_unit *unit);

/* Where a function finds the status block's address. The launch's number follows that. */
typedef enum offload_cc_status_source {
  OFFLOAD_CC_IN_PARAMETER, /* `place` is its index */
  OFFLOAD_CC_IN_ARGUMENTS  /* `place` counts bytes from the first parameter */
} offload_cc_status_source;

/* Asks for polls in a function that runs the kernel, and whose return gives the launch up. It does
 * nothing if the kernel needs none. */
void offload_cc_request_polls(LLVMValueRef function, const offload_signature *kernel,
                              offload_cc_status_source source, uint64_t place);

offload_status offload_cc_add_polls(offload_cc_unit *unit, bool gpu);

#endif
