/* Judging a launch by its kernel's summary, before it runs. */
#ifndef OFFLOAD_CORE_LAUNCH_PROOF_H
#define OFFLOAD_CORE_LAUNCH_PROOF_H

#include "core/program/program.h"
#include "language/interval.h"
#include "language/status_layout.h"

typedef enum offload_verdict {
  OFFLOAD_PROVED,   /* every access that the summary describes is in bounds */
  OFFLOAD_UNPROVED, /* one of them may not be */
  OFFLOAD_DISPROVED /* one of them is certain to be made, and out of bounds */
} offload_verdict;

/* Called at each launch and patch of a kernel that has a summary, with a range that is not empty.
 * With OFFLOAD_DISPROVED it fills in `fault` but for its launch. The site is one of those in the
 * kernel's `checks`. */
offload_verdict offload_prove(offload_kernel *kernel, const offload_range *range,
                              const unsigned char *arguments, offload_fault_record *fault);

/* Reads `kernel->summary` if that has not been done, and lends room for the values of its terms, in
 * which the constants are set. NULL if the kernel has no summary that can be used. */
offload_interval *offload_summary_values(offload_kernel *kernel);

#endif
