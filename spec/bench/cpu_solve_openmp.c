/* Usage: cpu_solve_openmp MATRIX. The method of examples/solve.lua in one OpenMP region.
 * The file has the counts of rows and entries, and then the arrays of a sparse.Matrix. */
#include "support/baseline.h"

/* The linter has no omp.h. */
int omp_get_thread_num(void), omp_get_num_threads(void), omp_get_max_threads(void);

typedef struct problem {
  int size, entries, iterations;
  int *starts, *columns;
  double *values, *vectors;
} problem;

enum { B, INVERSE_DIAGONAL, X, R, Z, P, Q, VECTORS };
enum { MOST_THREADS = 1024 };

static void *read_array(FILE *file, size_t count, size_t size) {
  void *array = malloc(count * size);
  if (!array || fread(array, size, count, file) != count) exit(EXIT_FAILURE);
  return array;
}

static double *vector(const problem *self, size_t which) {
  return self->vectors + which * (size_t)self->size;
}

static inline double row_product(const problem *self, int row, const double *z) {
  double sum = 0, sum1 = 0, sum2 = 0, sum3 = 0;
  int k = self->starts[row], end = self->starts[row + 1];
  for (; k + 4 <= end; k += 4) {
    sum += self->values[k] * z[self->columns[k]];
    sum1 += self->values[k + 1] * z[self->columns[k + 1]];
    sum2 += self->values[k + 2] * z[self->columns[k + 2]];
    sum3 += self->values[k + 3] * z[self->columns[k + 3]];
  }
  for (; k < end; k++) sum += self->values[k] * z[self->columns[k]];
  return (sum + sum1) + (sum2 + sum3);
}

/* A thread's parts of the sums. Adding these up is quicker than a reduction clause's lock. */
typedef struct sums {
  _Alignas(128) double rho;
  double squares;
  _Alignas(128) double curvature;
} sums;

static sums parts[MOST_THREADS];

/* An iteration has two barriers, one for each of the method's global sums. */
static void solve(void *context) {
  problem *self = context;
  const int n = self->size;
  const double *restrict b = vector(self, B), *restrict inverse = vector(self, INVERSE_DIAGONAL);
  double *restrict x = vector(self, X), *restrict r = vector(self, R);
  double *restrict z = vector(self, Z), *restrict p = vector(self, P);
  double *restrict q = vector(self, Q);
  double rho = 0, squares = 0, previous_rho = __builtin_inf();
  for (int i = 0; i < n; i++) {
    x[i] = p[i] = q[i] = 0;
    r[i] = b[i];
    z[i] = r[i] * inverse[i];
    rho += r[i] * z[i];
    squares += r[i] * r[i];
  }
  const double threshold = 1e-16 * squares;
#pragma omp parallel firstprivate(rho, squares, previous_rho)
  for (int k = 0, me = omp_get_thread_num(), threads = omp_get_num_threads();
       squares > threshold && k < 10 * n; k++) {
    double beta = rho / previous_rho, curvature = 0;
#pragma omp for schedule(static) nowait
    for (int i = 0; i < n; i++) {
      p[i] = z[i] + beta * p[i];
      q[i] = row_product(self, i, z) + beta * q[i];
      curvature += p[i] * q[i];
    }
    parts[me].curvature = curvature;
#pragma omp barrier
    curvature = 0;
    for (int i = 0; i < threads; i++) curvature += parts[i].curvature;
    double alpha = rho / curvature;
    previous_rho = rho;
    rho = squares = 0;
#pragma omp for schedule(static) nowait
    for (int i = 0; i < n; i++) {
      x[i] += alpha * p[i];
      r[i] -= alpha * q[i];
      z[i] = r[i] * inverse[i];
      rho += r[i] * z[i];
      squares += r[i] * r[i];
    }
    parts[me].rho = rho;
    parts[me].squares = squares;
#pragma omp barrier
    rho = squares = 0;
    for (int i = 0; i < threads; i++) rho += parts[i].rho, squares += parts[i].squares;
    if (me == 0) self->iterations = k + 1;
  }
}

int main(int count, char **arguments) {
  FILE *file =
      count == 2 && omp_get_max_threads() <= MOST_THREADS ? fopen(arguments[1], "rb") : NULL;
  if (!file) return EXIT_FAILURE;
  int *counts = read_array(file, 2, sizeof(int));
  problem self = {.size = counts[0], .entries = counts[1]};
  self.starts = read_array(file, (size_t)self.size + 1, sizeof(int));
  self.columns = read_array(file, (size_t)self.entries, sizeof(int));
  self.values = read_array(file, (size_t)self.entries, sizeof(double));
  self.vectors = calloc((size_t)VECTORS * (size_t)self.size, sizeof(double));
  if (fclose(file) != 0 || !self.vectors) exit(EXIT_FAILURE);
  for (int i = 0; i < self.size; i++) {
    for (int k = self.starts[i]; k < self.starts[i + 1]; k++) {
      vector(&self, B)[i] += self.values[k];
      if (self.columns[k] == i) vector(&self, INVERSE_DIAGONAL)[i] = 1 / self.values[k];
    }
  }
  double seconds = baseline_time(solve, &self);
  baseline_print("iteration", seconds / self.iterations);
  baseline_print("iterations", self.iterations);
  void *arrays[] = {counts, self.starts, self.columns, self.values, self.vectors};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
  return EXIT_SUCCESS;
}
