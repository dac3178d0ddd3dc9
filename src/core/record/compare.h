/* Comparing a replay's memory with a recording's. */
#ifndef OFFLOAD_CORE_RECORD_COMPARE_H
#define OFFLOAD_CORE_RECORD_COMPARE_H

#include "core/memory/number.h"

typedef struct offload_comparison {
  bool differs;
  uint64_t index;               /* of the first element beyond the tolerance, from 0 */
  offload_number expected, got; /* there */
  double max_error;             /* over all floating-point elements */
} offload_comparison;

/* What rounding alone may do to a result of this type on another device. */
double offload_default_tolerance(offload_type type);

/* Floating-point elements may be off by `tolerance` times the expected value, or times 1 or
 * the largest expected value, whichever is less, if that is more. Any NaN matches any other.
 * All else must have the same bits, and so must everything when `tolerance` is 0. */
offload_comparison offload_compare(offload_type type, const void *expected, const void *got,
                                   uint64_t size, double tolerance);

#endif
