/* Arrays for the OpenMP baselines. */
#ifndef OFFLOAD_BENCH_OPENMP_H
#define OFFLOAD_BENCH_OPENMP_H

#include <stdint.h>
#include <sys/mman.h>

#include "baseline.h"

enum { HUGE_PAGE = 2 << 20, STAGGER = 4096 + 384 };

/* Like offload's arrays, they are on huge pages and start in different cache sets. Each thread is
 * the first to touch its part. */
static inline float *make_array(size_t count) {
  static size_t made;
  size_t skip = made++ * STAGGER,
         bytes = ((skip + count * sizeof(float)) / HUGE_PAGE + 1) * HUGE_PAGE;
  char *pages = aligned_alloc(HUGE_PAGE, bytes);
  if (!pages) exit(EXIT_FAILURE);
  madvise(pages, bytes, MADV_HUGEPAGE);
  float *array = (float *)(pages + skip);
#pragma omp parallel for
  for (size_t i = 0; i < count; i++) array[i] = (float)(i % 1000);
  return array;
}

static inline void free_array(float *array) { free((char *)array - (uintptr_t)array % HUGE_PAGE); }

#endif
