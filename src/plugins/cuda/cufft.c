/* Fourier transforms by cuFFT. */
#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/library.h"
#include "plugins/fft.h"

/* From cufft.h. A type for doubles is that for floats plus OF_DOUBLES. */
enum { SUCCESS = 0, ALLOC_FAILED = 2, FORWARD = -1, INVERSE = 1 };
enum { C2C = 0x29, R2C = 0x2a, C2R = 0x2c, OF_DOUBLES = 0x40 };

static struct table {
  int (*cufftGetProperty)(int part, int *value);
  int (*cufftCreate)(int *plan);
  int (*cufftDestroy)(int plan);
  int (*cufftSetAutoAllocation)(int plan, int allocates);
  int (*cufftMakePlanMany64)(int plan, int rank, int64_t *lengths, int64_t *in_shape,
                             int64_t in_stride, int64_t in_step, int64_t *out_shape,
                             int64_t out_stride, int64_t out_step, int type, int64_t batch,
                             size_t *workspace_bytes);
  int (*cufftSetStream)(int plan, CUstream stream);
  int (*cufftSetWorkArea)(int plan, CUdeviceptr workspace);
  int (*cufftXtExec)(int plan, void *in, void *out, int direction);
} cufft;

static char version[40];

typedef struct fft_plan {
  offload_fft_problem problem;
  int handle;
  size_t workspace_bytes;
  struct fft_plan *next;
} fft_plan;

/* A graph may use any of its plans. The Lua layer takes a new function when there are many. */
typedef struct fft_function {
  offload_cuda_function function;
  bool of_doubles;
  fft_plan *plans;
} fft_function;

/* cuFFT's major version is one behind the toolkit's. */
static void load_once(void) {
#define SYMBOL(name)                                                                               \
  { #name, offsetof(struct table, name), false }
  static const offload_symbol symbols[] = {
      SYMBOL(cufftGetProperty),       SYMBOL(cufftCreate),         SYMBOL(cufftDestroy),
      SYMBOL(cufftSetAutoAllocation), SYMBOL(cufftMakePlanMany64), SYMBOL(cufftSetStream),
      SYMBOL(cufftSetWorkArea),       SYMBOL(cufftXtExec)};
  if (offload_cuda_load_library("cufft", 1, symbols, OFFLOAD_LENGTH(symbols), &cufft))
    offload_cuda_read_version(cufft.cufftGetProperty, version, sizeof version);
}

static const char *load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_once);
  return version[0] ? version : NULL;
}

static offload_status check(int result) {
  if (result == SUCCESS) return OFFLOAD_OK;
  if (result == ALLOC_FAILED) return offload_fail(OFFLOAD_NO_MEMORY, "cuFFT: out of memory");
  return offload_fail(OFFLOAD_FAILED, "cuFFT failed with error %d", result);
}

static offload_status configure(fft_plan *made, bool of_doubles) {
  static const int types[] = {C2C, C2C, R2C, C2R};
  offload_fft_problem problem = made->problem;
  int rank = problem.lengths[0] > 1 ? 3 : problem.lengths[1] > 1 ? 2 : 1;
  int64_t *lengths = problem.lengths + 3 - rank;
  /* With no shapes, each transform follows the last. Otherwise they are interleaved. */
  int64_t *shape = problem.inner > 1 ? lengths : NULL;
  OFFLOAD_TRY(check(cufft.cufftSetAutoAllocation(made->handle, 0)));
  return check(cufft.cufftMakePlanMany64(made->handle, rank, lengths, shape, problem.inner, 1,
                                         shape, problem.inner, 1,
                                         types[problem.kind & 3] + (of_doubles ? OF_DOUBLES : 0),
                                         problem.outer * problem.inner, &made->workspace_bytes));
}

static offload_status add_plan(fft_function *self, offload_fft_problem problem) {
  fft_plan made = {.problem = problem, .next = self->plans};
  OFFLOAD_TRY(check(cufft.cufftCreate(&made.handle)));
  offload_status status = configure(&made, self->of_doubles);
  fft_plan *kept = status == OFFLOAD_OK ? malloc(sizeof made) : NULL;
  if (!kept) {
    cufft.cufftDestroy(made.handle);
    return status == OFFLOAD_OK ? offload_out_of_memory() : status;
  }
  *kept = made;
  self->plans = kept;
  return OFFLOAD_OK;
}

static offload_fft read_call(const offload_cuda_library_call *call) {
  offload_fft fft;
  memcpy(&fft, call->arguments, sizeof fft);
  return fft;
}

static const fft_plan *find_plan(const fft_function *self, offload_fft_problem problem) {
  const fft_plan *each = self->plans;
  while (each && memcmp(&each->problem, &problem, sizeof problem) != 0) each = each->next;
  return each;
}

static offload_status plan(offload_cuda_library_call *call) {
  offload_fft_problem problem = read_call(call).problem;
  if (!find_plan(call->function, problem)) OFFLOAD_TRY(add_plan(call->function, problem));
  call->workspace_bytes = find_plan(call->function, problem)->workspace_bytes;
  return OFFLOAD_OK;
}

static offload_status run(const offload_cuda_library_call *call) {
  offload_fft fft = read_call(call);
  int handle = find_plan(call->function, fft.problem)->handle;
  bool inverse = fft.problem.kind == OFFLOAD_FFT_INVERSE || fft.problem.kind == OFFLOAD_FFT_TO_REAL;
  OFFLOAD_TRY(check(cufft.cufftSetStream(handle, call->stream)));
  if (call->workspace_bytes) OFFLOAD_TRY(check(cufft.cufftSetWorkArea(handle, call->workspace)));
  return check(cufft.cufftXtExec(handle, fft.in, fft.out, inverse ? INVERSE : FORWARD));
}

static void destroy(void *function) {
  fft_function *self = function;
  while (self->plans) {
    fft_plan *first = self->plans;
    self->plans = first->next;
    cufft.cufftDestroy(first->handle);
    free(first);
  }
  free(self);
}

static offload_status open_function(void *device, const offload_signature *kernel, void **result) {
  static const offload_cuda_routine routine = {plan, run};
  (void)device;
  if (kernel->parameter_count != sizeof(offload_fft) / 8) return OFFLOAD_UNSUPPORTED;
  fft_function *made = malloc(sizeof *made);
  if (!made) return offload_out_of_memory();
  *made = (fft_function){.function.routine = &routine,
                         .of_doubles = kernel->parameters[0].type == OFFLOAD_F64};
  *result = made;
  return OFFLOAD_OK;
}

static void close_function(void *device, void *function) {
  offload_cuda_close_later(device, destroy, function);
}

const offload_library offload_cufft = {"cuFFT", "fft", load, open_function, close_function};
