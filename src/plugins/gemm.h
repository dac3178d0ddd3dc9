/* The routine "gemm": c = a b for each matrix of a batch, over the range { n, m, batch }.
 *
 * The matrices are stored by rows: c has m rows of n, a has m rows of k, and b has k rows of n. All
 * three have the type that c points to, and c overlaps neither of the others. Sums of halves are
 * kept as floats. No size is zero, and all sizes and pitches fit in 31 bits. */
#ifndef OFFLOAD_PLUGINS_GEMM_H
#define OFFLOAD_PLUGINS_GEMM_H

#include "plugins/library.h"

/* Counted in elements. */
typedef struct offload_gemm_layout {
  int64_t transposed; /* 1 if it is stored by columns, which c never is */
  int64_t pitch;      /* from one stored row to the next; at least a row's length */
  int64_t step;       /* from one matrix of the batch to the next; 0 repeats it */
} offload_gemm_layout;

/* The kernel's parameters, in order. */
typedef struct offload_gemm {
  char *c;
  const char *a, *b;
  int64_t k;
  offload_gemm_layout of_c, of_a, of_b;
} offload_gemm;

/* Complex numbers are vectors of two lanes. */
typedef enum offload_gemm_type {
  OFFLOAD_GEMM_F32,
  OFFLOAD_GEMM_F64,
  OFFLOAD_GEMM_C64,
  OFFLOAD_GEMM_C128,
  OFFLOAD_GEMM_F16,
  OFFLOAD_GEMM_OTHER /* also for a kernel that has other parameters */
} offload_gemm_type;

static inline offload_gemm_type offload_gemm_type_of(const offload_signature *kernel) {
  const offload_parameter *c = kernel->parameters;
  if (kernel->parameter_count != sizeof(offload_gemm) / 8 || c->lanes > 2)
    return OFFLOAD_GEMM_OTHER;
  if (c->type == OFFLOAD_F32) return c->lanes == 1 ? OFFLOAD_GEMM_F32 : OFFLOAD_GEMM_C64;
  if (c->type == OFFLOAD_F64) return c->lanes == 1 ? OFFLOAD_GEMM_F64 : OFFLOAD_GEMM_C128;
  return c->type == OFFLOAD_F16 && c->lanes == 1 ? OFFLOAD_GEMM_F16 : OFFLOAD_GEMM_OTHER;
}

/* The factors 1 and 0, as BLAS takes them for a real or a complex type. */
static inline const void *offload_gemm_factor(offload_gemm_type type, bool one) {
  /* cuBLAS loads a complex factor whole, so it must be aligned to its size. */
  static _Alignas(16) const float floats[2][2] = {{0, 0}, {1, 0}};
  static _Alignas(16) const double doubles[2][2] = {{0, 0}, {1, 0}};
  bool wide = type == OFFLOAD_GEMM_F64 || type == OFFLOAD_GEMM_C128;
  return wide ? (const void *)doubles[one] : floats[one];
}

#endif
