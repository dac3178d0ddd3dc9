/* Dividing a program, so that each kernel is compiled only when it is needed.
 *
 * The program's first job saves its described module. A later job restores that, keeps one
 * kernel, and makes one variant of it. Variables that can change live in the image of the first
 * job, which lists their addresses in OFFLOAD_ADDRESSES_VARIABLE. A variant has an empty list of
 * that name, into which the core copies the first. */
#ifndef OFFLOAD_COMPILER_VARIANTS_H
#define OFFLOAD_COMPILER_VARIANTS_H

#include "compiler/compiler.h"

/* Appends what offload_cc_restore_kernel needs, and gives the module its list of addresses.
 * It does neither if other modules could not reach the program's variables. */
void offload_cc_save_program(offload_cc_unit *unit, offload_buffer *saved);

/* Whether a target might yet find a mistake in the source. Such a program is compiled whole, so
 * that the mistake is reported at once. */
bool offload_cc_may_be_refused(const offload_cc_unit *unit);

/* Leaves only the variables that can change, and returns whether there are any. */
bool offload_cc_keep_variables(offload_cc_unit *unit);

/* Rewrites each kernel of the unit as the key says. That may add hidden parameters and sites to its
 * interface. The keys are in language/protocol.h. */
offload_status offload_cc_make_variant(offload_cc_unit *unit, const char *key);

/* Sets the unit's module and interface to those of one kernel of a saved program. */
offload_status offload_cc_restore_kernel(offload_cc_unit *unit, const offload_buffer *saved,
                                         const char *kernel);

#endif
