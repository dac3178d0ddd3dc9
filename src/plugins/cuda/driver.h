/* The CUDA driver as loaded at run time, its errors, and the thread's current context. */
#ifndef OFFLOAD_CUDA_DRIVER_H
#define OFFLOAD_CUDA_DRIVER_H

#include "base/error.h"
#include "plugins/cuda/calls.h"
#include "plugins/cuda/types.h"

typedef struct offload_cuda_driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator cannot take them
#define DECLARE(name, suffix, optional, parameters) CUresult(*name) parameters;
  OFFLOAD_CUDA_CALLS(DECLARE)
#undef DECLARE
  int version; /* 12080 for 12.8 */
} offload_cuda_driver;

extern offload_cuda_driver offload_cuda;

offload_status offload_cuda_start(uint32_t *count);

/* Fails with "cannot <action>: <what the driver says>". Errors that ruin the context are
 * OFFLOAD_DEVICE_LOST. */
offload_status offload_cuda_fail(CUresult result, const char *action);

static inline offload_status offload_cuda_check(CUresult result, const char *action) {
  if (result == CUDA_SUCCESS) return OFFLOAD_OK;
  offload_status status = offload_cuda_fail(result, action);
  return status == OFFLOAD_OK ? OFFLOAD_FAILED : status;
}

#define CUDA_CALL(action, call) offload_cuda_check(offload_cuda.call, action)
#define CUDA_TRY(action, call) OFFLOAD_TRY(CUDA_CALL(action, call))

static inline offload_status offload_cuda_enter(CUcontext context, bool *pushed) {
  CUcontext current = NULL;
  offload_cuda.cuCtxGetCurrent(&current);
  if (current == context) return OFFLOAD_OK;
  CUDA_TRY("use the device's context", cuCtxPushCurrent(context));
  *pushed = true;
  return OFFLOAD_OK;
}

static inline void offload_cuda_leave(const bool *pushed) {
  CUcontext popped;
  if (*pushed) offload_cuda.cuCtxPopCurrent(&popped);
}

static inline void offload_cuda_swap_capture_mode(CUstreamCaptureMode *mode) {
  offload_cuda.cuThreadExchangeStreamCaptureMode(mode);
}

/* The three macros below last until the enclosing block is left, by whichever way.
 *
 * While the application captures a stream, the driver forbids queries, allocations and the like on
 * all threads, and such a call ruins the capture. Our calls have no part in it, and this says so.
 */
#define CUDA_RELAX_CAPTURE()                                                                       \
  CUstreamCaptureMode mode_ __attribute__((cleanup(offload_cuda_swap_capture_mode))) =             \
      CU_STREAM_CAPTURE_MODE_RELAXED;                                                              \
  offload_cuda_swap_capture_mode(&mode_)

/* Makes `context` current. That is enough for calls that only submit work or patch a graph. */
#define CUDA_USE_CONTEXT(context)                                                                  \
  bool pushed_ __attribute__((cleanup(offload_cuda_leave))) = false;                               \
  OFFLOAD_TRY(offload_cuda_enter(context, &pushed_))

#define CUDA_ENTER(context)                                                                        \
  CUDA_RELAX_CAPTURE();                                                                            \
  CUDA_USE_CONTEXT(context)

#endif
