/* Usage: cpu_openmp N. The triad as an OpenMP loop, on huge pages as offload's arrays are. */
#include <sys/mman.h>

#include "support/baseline.h"

enum { HUGE_PAGE = 2 << 20 };

typedef struct triad {
  float *a, *b, *c;
  size_t count;
} triad;

static float *make_array(size_t count) {
  size_t bytes = (count * sizeof(float) / HUGE_PAGE + 1) * HUGE_PAGE;
  float *array = aligned_alloc(HUGE_PAGE, bytes);
  if (!array) exit(EXIT_FAILURE);
  madvise(array, bytes, MADV_HUGEPAGE);
#pragma omp parallel for
  for (size_t i = 0; i < count; i++) array[i] = (float)(i % 1000);
  return array;
}

static void run(void *context) {
  const triad *arrays = context;
  float *restrict a = arrays->a;
  const float *restrict b = arrays->b, *restrict c = arrays->c;
#pragma omp parallel for simd
  for (size_t i = 0; i < arrays->count; i++) a[i] = b[i] + 3 * c[i];
}

int main(int count, char **arguments) {
  if (count != 2) return EXIT_FAILURE;
  size_t size = strtoull(arguments[1], NULL, 10);
  triad arrays = {make_array(size), make_array(size), make_array(size), size};
  baseline_print("triad", baseline_time(run, &arrays));
  free(arrays.a);
  free(arrays.b);
  free(arrays.c);
  return EXIT_SUCCESS;
}
