/* Tells kernels their range through parameters.
 *
 * What the driver tells a kernel is the size and offset of the piece that it runs in,
 * and a number of dimensions that it guesses from those. So each function that reads
 * such a built-in variable, itself or through a call, gets two more parameters:
 * the range as a ulong3, and its dimensions as a uint. Its offset becomes zero, and its
 * linear id is worked out from the range. */
#ifndef OFFLOAD_LEVEL_ZERO_RANGE_PARAMETERS_H
#define OFFLOAD_LEVEL_ZERO_RANGE_PARAMETERS_H

#include "base/list.h"

enum {
  OFFLOAD_ZE_RANGE_PARAMETERS = 2,
  OFFLOAD_ZE_RANGE_BYTES = 72 /* the most that they take, with padding */
};

typedef OFFLOAD_LIST(uint32_t) offload_ze_words;

/* Fills the empty `rewritten`, whose items the caller frees. It stays empty when the
 * SPIR-V needs no change, or does more with the variables than load them. */
offload_status offload_ze_add_range_parameters(const void *spirv, size_t size,
                                               offload_ze_words *rewritten);

#endif
