/* Summaries of kernels' accesses, as language/summary.h defines them. */
#ifndef OFFLOAD_COMPILER_SUMMARY_SUMMARY_H
#define OFFLOAD_COMPILER_SUMMARY_SUMMARY_H

#include "compiler/compiler.h"

/* Gives each kernel of the interface its summary and the sites for it. If `for_checks`, it also
 * flattens the module, and marks the accesses that need no check in a launch that is proved. */
offload_status offload_cc_summarise(offload_cc_unit *unit, bool for_checks);

#endif
