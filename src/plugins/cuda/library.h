/* Vendor libraries on CUDA; see plugins/library.h.
 *
 * A library's function is a structure that starts with a zeroed offload_cuda_function, whose
 * `routine` is set. In a graph, what the routine gives a stream is captured as a child graph. */
#ifndef OFFLOAD_CUDA_LIBRARY_H
#define OFFLOAD_CUDA_LIBRARY_H

#include "base/system.h"
#include "plugins/cuda/function.h"
#include "plugins/library.h"

typedef struct offload_cuda_library_call {
  void *function;
  const uint64_t *range;
  uint64_t arguments[OFFLOAD_MAX_ROUTINE_PARAMETERS]; /* a pointer is its address */
  uint64_t workspace_bytes;
  /* For `run`. Nothing else uses the workspace until the stream has run the call. */
  CUdeviceptr workspace;
  CUstream stream;
} offload_cuda_library_call;

/* The device's context is current in both. */
typedef struct offload_cuda_routine {
  /* Sets `workspace_bytes`. It comes before each `run`, and may allocate,
   * wait and make plans. A graph may use what a plan holds for as long as the function lasts. */
  offload_status (*plan)(offload_cuda_library_call *call);
  /* Only gives work to the stream, which may be capturing. */
  offload_status (*run)(const offload_cuda_library_call *call);
} offload_cuda_routine;

extern const offload_library offload_cublas, offload_cufft;

/* Loads the newest "libNAME.so.MAJOR" that the driver can run, from the system's folders or the
 * toolkit's, and returns whether there is one. MAJOR is `lag` less than its toolkit's. */
bool offload_cuda_load_library(const char *name, int lag, const offload_symbol *symbols,
                               size_t count, void *table);

/* Writes the three numbers that a function such as cublasGetProperty gives. */
void offload_cuda_read_version(int (*get_property)(int part, int *value), char *version,
                               size_t size);

/* CUDA_HOME, or else the usual folder. */
const char *offload_cuda_toolkit(void);

/* For a library's `close`: calls `destroy` in the device's context, once that cannot hang. */
void offload_cuda_close_later(const offload_cuda_device *device, void (*destroy)(void *function),
                              void *function);

/* ---- For queues and graphs, with the context current ---- */

/* Each queue and each graph has its own. It starts zeroed. */
typedef struct offload_cuda_workspace {
  CUdeviceptr address;
  uint64_t bytes;
} offload_cuda_workspace;

static inline bool offload_cuda_is_library_call(const offload_command *command) {
  return command->kind == OFFLOAD_LAUNCH &&
         ((const offload_cuda_function *)command->launch.function)->routine;
}

/* Grows the workspace to suit the launch. That moves it, so a graph does this before it captures.
 */
offload_status offload_cuda_reserve_workspace(const offload_cuda_device *device,
                                              offload_cuda_workspace *workspace,
                                              const offload_launch *launch);
void offload_cuda_free_workspace(const offload_cuda_device *device,
                                 offload_cuda_workspace *workspace);

offload_status offload_cuda_plan_library(const offload_launch *launch,
                                         offload_cuda_library_call *call);
offload_status offload_cuda_call_library(const offload_cuda_device *device,
                                         offload_cuda_workspace *workspace,
                                         offload_cuda_library_call *call, CUstream stream);

/* Gives a new graph of the call. OFFLOAD_UNSUPPORTED if the workspace is too small. */
offload_status offload_cuda_capture_library(const offload_cuda_workspace *workspace,
                                            const offload_launch *launch, CUgraph *graph);

#endif
