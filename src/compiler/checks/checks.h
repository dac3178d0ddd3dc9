/* Making kernels check their accesses to memory.
 *
 * An access outside the object that its pointer came from is not made, nor is a misaligned one. A
 * load gives zero, the fault is reported as language/status_layout.h says, and the kernel goes on.
 */
#ifndef OFFLOAD_COMPILER_CHECKS_CHECKS_H
#define OFFLOAD_COMPILER_CHECKS_CHECKS_H

#include <llvm-c/Target.h>

#include "compiler/compiler.h"

/* An instruction with metadata of this kind is one that the kernel's summary describes. */
#define OFFLOAD_CC_DESCRIBED "offload.described"

/* Functions whose names start so run only when a check has failed. They stay out of line, never
 * wait, and cost nothing where they are not reached. */
#define OFFLOAD_CC_RARE_PREFIX "__offload_rare_"

/* Checks the accesses of each of the unit's kernels, but for the bounds of described ones if
 * `partly`. A kernel that has any left gains its hidden parameters and its sites. The module loses
 * its lines.
 */
offload_status offload_cc_add_checks(offload_cc_unit *unit, bool partly);

/* ---- Alignment (alignment.c) ---- */

/* The alignment that an instruction of this kernel assumes of its pointer at `operand`, or 0 if the
 * pointer is known to have it. */
unsigned offload_cc_alignment_to_test(const offload_signature *kernel, LLVMTargetDataRef layout,
                                      LLVMValueRef instruction, unsigned operand);

/* ---- Variables that were moved (objects.c) ---- */

/* Records that the instruction gives the address of this variable's storage. */
void offload_cc_mark_address(LLVMValueRef instruction, LLVMValueRef variable);

#endif
