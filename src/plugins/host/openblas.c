/* Matrix products by OpenBLAS, a tile of the result at a time. */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "plugins/gemm.h"
#include "plugins/host/library.h"
#include "plugins/host/program.h"

enum { ROW_MAJOR = 101, AS_STORED = 111, TILE_MULTIPLE = 16, LEAST_TILE = 32 };

/* The multiplications in a group. Less is not worth a thread, and more would delay a cancel. */
static const double LEAST_WORK = 1 << 18, MOST_WORK = 1LL << 34;

#define GEMM(factor)                                                                               \
  (int order, int a_form, int b_form, int m, int n, int k, factor alpha, const void *a, int lda,   \
   const void *b, int ldb, factor beta, void *c, int ldc)

static struct table {
  void(*cblas_sgemm) GEMM(float);
  void(*cblas_dgemm) GEMM(double);
  void(*cblas_cgemm) GEMM(const void *);
  void(*cblas_zgemm) GEMM(const void *);
  const char *(*openblas_get_config)(void);
  const char *(*openblas_get_corename)(void);
  int (*openblas_get_num_threads)(void);
} blas;

static char version[64];

/* As it loads, OpenBLAS starts a thread for each other processor that the loading thread may use.
 * A copy that the application has loaded already keeps its threads and its settings. */
static offload_status load_without_threads(void) {
#define SYMBOL(name)                                                                               \
  { #name, offsetof(struct table, name), false }
  static const offload_symbol symbols[] = {SYMBOL(cblas_sgemm),
                                           SYMBOL(cblas_dgemm),
                                           SYMBOL(cblas_cgemm),
                                           SYMBOL(cblas_zgemm),
                                           SYMBOL(openblas_get_config),
                                           SYMBOL(openblas_get_corename),
                                           SYMBOL(openblas_get_num_threads)};
  cpu_set_t before, one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  bool narrowed =
      !sched_getaffinity(0, sizeof before, &before) && !sched_setaffinity(0, sizeof one, &one);
  offload_status status = offload_load_library((const char *[]){"libopenblas.so.0", NULL}, symbols,
                                               OFFLOAD_LENGTH(symbols), &blas, NULL);
  if (narrowed) sched_setaffinity(0, sizeof before, &before);
  return status;
}

static void load_once(void) {
  char release[24];
  if (load_without_threads() == OFFLOAD_OK && !strstr(blas.openblas_get_config(), "USE64BITINT") &&
      sscanf(blas.openblas_get_config(), "OpenBLAS %23s", release) == 1)
    snprintf(version, sizeof version, "%s (%.32s)", release, blas.openblas_get_corename());
}

static const char *load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_once);
  return version[0] ? version : NULL;
}

/* ---- Tiles ---- */

static uint64_t pieces(uint64_t size, uint64_t piece) { return (size - 1) / piece + 1; }

static uint64_t piece_of(uint64_t size, uint64_t count) {
  uint64_t piece = offload_host_round_up(pieces(size, count), TILE_MULTIPLE);
  return piece < size ? piece : size;
}

/* Each tile packs its own rows of a and columns of b, so the best of `count` tiles are squarest. */
static void cut_matrix(const uint64_t size[2], uint64_t count, uint64_t tile[2]) {
  tile[0] = size[0];
  tile[1] = size[1];
  for (uint64_t across = 1; across <= count; across++) {
    if (count % across) continue;
    uint64_t width = piece_of(size[0], across), height = piece_of(size[1], count / across);
    if ((width + LEAST_TILE) * (height + LEAST_TILE) <
        (tile[0] + LEAST_TILE) * (tile[1] + LEAST_TILE)) {
      tile[0] = width;
      tile[1] = height;
    }
  }
}

static void divide(const void *arguments, const uint64_t global[3], uint32_t threads,
                   uint64_t group[3]) {
  /* Where the application has given OpenBLAS threads of its own, ours stay idle. */
  if (blas.openblas_get_num_threads() > 1) threads = 1;
  double work = (double)global[0] * (double)global[1] * (double)((offload_gemm *)arguments)->k;
  uint64_t batch = global[2], count = batch >= 4 * (uint64_t)threads ? 1 : threads;
  while (count % 2 == 0 && count / 2 * batch % threads == 0) count /= 2;
  if ((double)count * LEAST_WORK > work) count = (uint64_t)(work / LEAST_WORK) + 1;
  while ((double)count * MOST_WORK < work) count *= 2;
  cut_matrix(global, count, group);
  group[2] = work < LEAST_WORK ? (uint64_t)(LEAST_WORK / (work + LEAST_WORK / 64)) + 1 : 1;
}

static void multiply(offload_gemm_type type, const offload_gemm *call, const int64_t at[3], int m,
                     int n) {
  static const int64_t sizes[] = {4, 8, 8, 16};
  const offload_gemm_layout *of_a = &call->of_a, *of_b = &call->of_b, *of_c = &call->of_c;
  int64_t size = sizes[type];
  const char *a =
      call->a + size * (at[2] * of_a->step + at[1] * (of_a->transposed ? 1 : of_a->pitch));
  const char *b =
      call->b + size * (at[2] * of_b->step + at[0] * (of_b->transposed ? of_b->pitch : 1));
  char *c = call->c + size * (at[2] * of_c->step + at[1] * of_c->pitch + at[0]);
#define CALL(function, one, zero)                                                                  \
  blas.function(ROW_MAJOR, AS_STORED + (int)of_a->transposed, AS_STORED + (int)of_b->transposed,   \
                m, n, (int)call->k, one, a, (int)of_a->pitch, b, (int)of_b->pitch, zero, c,        \
                (int)of_c->pitch)
  const void *one = offload_gemm_factor(type, true), *zero = offload_gemm_factor(type, false);
  switch (type) {
  case OFFLOAD_GEMM_F32: CALL(cblas_sgemm, 1, 0); break;
  case OFFLOAD_GEMM_F64: CALL(cblas_dgemm, 1, 0); break;
  case OFFLOAD_GEMM_C64: CALL(cblas_cgemm, one, zero); break;
  default: CALL(cblas_zgemm, one, zero); break;
  }
}

static void run_groups(offload_gemm_type type, const offload_gemm *call,
                       const offload_host_grid *grid, uint64_t first, uint64_t last) {
  for (uint64_t group = first; group < last; group++) {
    int64_t at[3], size[3];
    for (uint64_t axis = 0, rest = group; axis < 3; rest /= grid->groups[axis++]) {
      uint64_t start = rest % grid->groups[axis] * grid->group[axis];
      uint64_t left = grid->global[axis] - start;
      at[axis] = (int64_t)start;
      size[axis] = (int64_t)(left < grid->group[axis] ? left : grid->group[axis]);
    }
    for (int64_t end = at[2] + size[2]; at[2] < end; at[2]++)
      multiply(type, call, at, (int)size[1], (int)size[0]);
  }
}

#define ENTRY(name, type)                                                                          \
  static void name(const void *arguments, const offload_host_grid *grid, uint64_t first,           \
                   uint64_t last, void *local, void *storage) {                                    \
    (void)local, (void)storage;                                                                    \
    run_groups(type, arguments, grid, first, last);                                                \
  }
ENTRY(run_f32, OFFLOAD_GEMM_F32)
ENTRY(run_f64, OFFLOAD_GEMM_F64)
ENTRY(run_c64, OFFLOAD_GEMM_C64)
ENTRY(run_c128, OFFLOAD_GEMM_C128)

static offload_status open_function(void *device, const offload_signature *kernel, void **result) {
  (void)device;
  static offload_host_entry *const entries[] = {run_f32, run_f64, run_c64, run_c128};
  offload_gemm_type type = offload_gemm_type_of(kernel);
  if (type >= OFFLOAD_LENGTH(entries)) return OFFLOAD_UNSUPPORTED;
  offload_host_function *function = *result = calloc(1, sizeof *function);
  if (!function) return offload_out_of_memory();
  function->kernel = (offload_host_kernel){
      .entry = entries[type], .argument_bytes = sizeof(offload_gemm), .lanes = 1};
  function->divide = divide;
  return OFFLOAD_OK;
}

static void close_function(void *device, void *function) {
  (void)device;
  free(function);
}

const offload_library offload_openblas = {"OpenBLAS", "gemm", load, open_function, close_function};
