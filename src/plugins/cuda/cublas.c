/* Matrix products by cuBLAS. */
#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/library.h"
#include "plugins/gemm.h"

enum { WORKSPACE_BYTES = 32 << 20 }; /* what NVIDIA advises from Hopper on */

/* From cublas_api.h and library_types.h. */
enum { SUCCESS = 0, ALLOC_FAILED = 3, NO_REDUCED_PRECISION_REDUCTION = 16, ANY_ALGORITHM = -1 };
enum { R_32F = 0, R_64F = 1, R_16F = 2, C_32F = 4, C_64F = 5, COMPUTE_32F = 68, COMPUTE_64F = 70 };

static struct table {
  int (*cublasGetProperty)(int part, int *value);
  const char *(*cublasGetStatusString)(int status);
  int (*cublasCreate_v2)(void **handle);
  int (*cublasDestroy_v2)(void *handle);
  int (*cublasSetMathMode)(void *handle, int mode);
  int (*cublasSetStream_v2)(void *handle, CUstream stream);
  int (*cublasSetWorkspace_v2)(void *handle, CUdeviceptr workspace, size_t bytes);
  int (*cublasGemmStridedBatchedEx)(void *handle, int a_form, int b_form, int m, int n, int k,
                                    const void *alpha, const void *a, int a_type, int lda,
                                    long long a_step, const void *b, int b_type, int ldb,
                                    long long b_step, const void *beta, void *c, int c_type,
                                    int ldc, long long c_step, int batch, int compute,
                                    int algorithm);
} cublas;

static char version[40];

typedef struct gemm_function {
  offload_cuda_function function;
  offload_gemm_type type;
  void *handle;
} gemm_function;

static void load_once(void) {
#define SYMBOL(name)                                                                               \
  { #name, offsetof(struct table, name), false }
  static const offload_symbol symbols[] = {
      SYMBOL(cublasGetProperty),     SYMBOL(cublasGetStatusString),     SYMBOL(cublasCreate_v2),
      SYMBOL(cublasDestroy_v2),      SYMBOL(cublasSetMathMode),         SYMBOL(cublasSetStream_v2),
      SYMBOL(cublasSetWorkspace_v2), SYMBOL(cublasGemmStridedBatchedEx)};
  if (offload_cuda_load_library("cublas", 0, symbols, OFFLOAD_LENGTH(symbols), &cublas))
    offload_cuda_read_version(cublas.cublasGetProperty, version, sizeof version);
}

static const char *load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_once);
  return version[0] ? version : NULL;
}

static offload_status check(int result) {
  if (result == SUCCESS) return OFFLOAD_OK;
  return offload_fail(result == ALLOC_FAILED ? OFFLOAD_NO_MEMORY : OFFLOAD_FAILED, "cuBLAS: %s",
                      cublas.cublasGetStatusString(result));
}

static offload_status plan(offload_cuda_library_call *call) {
  call->workspace_bytes = WORKSPACE_BYTES;
  return OFFLOAD_OK;
}

/* cuBLAS stores by columns, so it sees each matrix transposed, and gets the factors reversed. */
static offload_status run(const offload_cuda_library_call *call) {
  static const int types[] = {R_32F, R_64F, C_32F, C_64F, R_16F};
  const gemm_function *self = call->function;
  offload_gemm gemm;
  memcpy(&gemm, call->arguments, sizeof gemm);
  int type = types[self->type];
  OFFLOAD_TRY(check(cublas.cublasSetStream_v2(self->handle, call->stream)));
  OFFLOAD_TRY(
      check(cublas.cublasSetWorkspace_v2(self->handle, call->workspace, call->workspace_bytes)));
  return check(cublas.cublasGemmStridedBatchedEx(
      self->handle, (int)gemm.of_b.transposed, (int)gemm.of_a.transposed, (int)call->range[0],
      (int)call->range[1], (int)gemm.k, offload_gemm_factor(self->type, true), gemm.b, type,
      (int)gemm.of_b.pitch, gemm.of_b.step, gemm.a, type, (int)gemm.of_a.pitch, gemm.of_a.step,
      offload_gemm_factor(self->type, false), gemm.c, type, (int)gemm.of_c.pitch, gemm.of_c.step,
      (int)call->range[2], type == R_64F || type == C_64F ? COMPUTE_64F : COMPUTE_32F,
      ANY_ALGORITHM));
}

static void destroy(void *function) {
  cublas.cublasDestroy_v2(((gemm_function *)function)->handle);
  free(function);
}

static offload_status open_function(void *device, const offload_signature *kernel, void **result) {
  static const offload_cuda_routine routine = {plan, run};
  gemm_function made = {.function.routine = &routine, .type = offload_gemm_type_of(kernel)};
  if (made.type == OFFLOAD_GEMM_OTHER) return OFFLOAD_UNSUPPORTED;
  CUDA_ENTER(((offload_cuda_device *)device)->context);
  OFFLOAD_TRY(check(cublas.cublasCreate_v2(&made.handle)));
  /* This mode also rules out TF32. */
  offload_status status =
      check(cublas.cublasSetMathMode(made.handle, NO_REDUCED_PRECISION_REDUCTION));
  *result = status == OFFLOAD_OK ? malloc(sizeof made) : NULL;
  if (!*result) {
    cublas.cublasDestroy_v2(made.handle);
    return status == OFFLOAD_OK ? offload_out_of_memory() : status;
  }
  memcpy(*result, &made, sizeof made);
  return OFFLOAD_OK;
}

static void close_function(void *device, void *function) {
  offload_cuda_close_later(device, destroy, function);
}

const offload_library offload_cublas = {"cuBLAS", "gemm", load, open_function, close_function};
