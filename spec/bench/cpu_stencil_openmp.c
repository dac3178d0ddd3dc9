/* Usage: cpu_stencil_openmp SIDE STEPS. Steps of the heat equation in one OpenMP region. */
#include "support/openmp.h"

typedef struct plate {
  float *a, *b;
  long side, steps;
} plate;

static void run(void *context) {
  const plate *self = context;
  const long side = self->side;
#pragma omp parallel
  for (long step = 0; step < self->steps; step++) {
    const float *restrict u = step & 1 ? self->b : self->a;
    float *restrict v = step & 1 ? self->a : self->b;
#pragma omp for schedule(static)
    for (long y = 1; y < side - 1; y++)
#pragma omp simd
      for (long i = y * side + 1; i < y * side + side - 1; i++)
        v[i] = 0.25F * (u[i - 1] + u[i + 1] + u[i - side] + u[i + side]);
  }
}

int main(int count, char **arguments) {
  if (count != 3) return EXIT_FAILURE;
  long side = strtol(arguments[1], NULL, 10);
  size_t size = (size_t)(side * side);
  plate self = {make_array(size), make_array(size), side, strtol(arguments[2], NULL, 10)};
  baseline_print("step", baseline_time(run, &self) / (double)self.steps);
  baseline_print("centre", self.a[side / 2 * side + side / 2]);
  free_array(self.a);
  free_array(self.b);
  return EXIT_SUCCESS;
}
