/* Usage: cpu_openmp N. The triad as an OpenMP loop. */
#include "support/openmp.h"

typedef struct triad {
  float *a, *b, *c;
  size_t count;
} triad;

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
  free_array(arrays.a);
  free_array(arrays.b);
  free_array(arrays.c);
  return EXIT_SUCCESS;
}
