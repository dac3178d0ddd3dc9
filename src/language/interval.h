/* Evaluating a summary's terms for many work-items at once. */
#ifndef OFFLOAD_LANGUAGE_INTERVAL_H
#define OFFLOAD_LANGUAGE_INTERVAL_H

#include "language/summary.h"

/* The values low, low + stride, and so on up to high. The stride of a single value is 0. */
typedef struct offload_interval {
  int64_t low, high;
  uint64_t stride;
  /* The language may give it no value, as after a signed overflow. The optimiser assumes that this
   * never happens, and may drop a test or a mask on that ground, so nothing narrows it again. */
  bool undefined;
  bool wrapped; /* the operation may have given something other than its exact result */
} offload_interval;

/* Some work-items of a launch. With no range, it is all work-items of every launch. */
typedef struct offload_scope {
  const offload_range *range;
  /* Each 8-byte word of the arguments is anything from the one block's to the other's. */
  const unsigned char *arguments, *arguments_up_to;
  uint64_t first[3], last[3]; /* global ids */
  int64_t trip;               /* for OFFLOAD_TERM_TRIP */
} offload_scope;

static inline offload_scope offload_whole_launch(const offload_range *range,
                                                 const unsigned char *arguments) {
  const uint64_t *size = range->global;
  return (offload_scope){range, arguments, arguments, {0}, {size[0] - 1, size[1] - 1, size[2] - 1},
                         0};
}

/* Sets the values of the terms from `begin` to before `end`. The earlier ones must be set. */
void offload_evaluate(const offload_term *terms, uint32_t begin, uint32_t end,
                      const offload_scope *scope, offload_interval *values);

static inline bool offload_is_false(const offload_interval *truth) {
  return !truth->low && !truth->high;
}

static inline bool offload_is_true(const offload_interval *truth) { return truth->low > 0; }

/* The size that an array needs for such accesses, or UINT64_MAX if none will do. */
static inline uint64_t offload_size_needed(const offload_interval *offset, uint32_t bytes) {
  return offset->low < 0 ? UINT64_MAX : (uint64_t)offset->high + bytes;
}

#endif
