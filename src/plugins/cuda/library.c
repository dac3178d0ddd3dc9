#include "plugins/cuda/library.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/garbage.h"
#include "plugins/cuda/memory.h"

const char *offload_cuda_toolkit(void) {
  const char *toolkit = getenv("CUDA_HOME");
  return toolkit && *toolkit ? toolkit : "/usr/local/cuda";
}

bool offload_cuda_load_library(const char *name, int lag, const offload_symbol *symbols,
                               size_t count, void *table) {
  enum { OLDEST_TOOLKIT = 12 };
  /* A driver runs the code of its own major release, and of earlier ones. */
  for (int major = offload_cuda.version / 1000; major >= OLDEST_TOOLKIT; major--) {
    char file[64], path[PATH_MAX], wheel_path[PATH_MAX];
    snprintf(file, sizeof file, "lib%s.so.%d", name, major - lag);
    snprintf(path, sizeof path, "%s/lib64/%s", offload_cuda_toolkit(), file);
    snprintf(wheel_path, sizeof wheel_path, "%s/lib/%s", offload_cuda_toolkit(), file);
    if (offload_load_library((const char *[]){file, path, wheel_path, NULL}, symbols, count, table,
                             NULL) == OFFLOAD_OK)
      return true;
  }
  return false;
}

void offload_cuda_read_version(int (*get_property)(int part, int *value), char *version,
                               size_t size) {
  int parts[3] = {0};
  for (int i = 0; i < 3; i++) get_property(i, &parts[i]);
  snprintf(version, size, "%d.%d.%d", parts[0], parts[1], parts[2]);
}

static offload_status discard(offload_cuda_garbage garbage) {
  CUDA_ENTER(garbage.context);
  return offload_cuda_discard(garbage);
}

void offload_cuda_close_later(const offload_cuda_device *device, void (*destroy)(void *function),
                              void *function) {
  discard((offload_cuda_garbage){device->context, .object = function, .destroy = destroy});
}

/* ---- Calls ---- */

static const offload_cuda_routine *routine_of(const offload_cuda_library_call *call) {
  return ((const offload_cuda_function *)call->function)->routine;
}

offload_status offload_cuda_plan_library(const offload_launch *launch,
                                         offload_cuda_library_call *call) {
  *call = (offload_cuda_library_call){.function = launch->function, .range = launch->range.global};
  for (uint32_t i = 0; i < launch->signature->parameter_count; i++) {
    const offload_parameter *parameter = &launch->signature->parameters[i];
    const void *argument = launch->arguments + parameter->offset;
    call->arguments[i] = parameter->space == OFFLOAD_BY_VALUE
                             ? *(const uint64_t *)argument
                             : offload_cuda_address(*(const offload_span *)argument);
  }
  return routine_of(call)->plan(call);
}

/* Freeing waits for the work that uses the memory. */
void offload_cuda_free_workspace(const offload_cuda_device *device,
                                 offload_cuda_workspace *workspace) {
  if (workspace->address)
    discard((offload_cuda_garbage){device->context, .memory = workspace->address});
  *workspace = (offload_cuda_workspace){0};
}

static offload_status grow(const offload_cuda_device *device, offload_cuda_workspace *workspace,
                           uint64_t bytes) {
  if (bytes <= workspace->bytes) return OFFLOAD_OK;
  offload_cuda_free_workspace(device, workspace);
  CUdeviceptr address = 0;
  CUDA_TRY("allocate a library's workspace", cuMemAlloc(&address, bytes));
  *workspace = (offload_cuda_workspace){address, bytes};
  return OFFLOAD_OK;
}

offload_status offload_cuda_reserve_workspace(const offload_cuda_device *device,
                                              offload_cuda_workspace *workspace,
                                              const offload_launch *launch) {
  offload_cuda_library_call call;
  OFFLOAD_TRY(offload_cuda_plan_library(launch, &call));
  return grow(device, workspace, call.workspace_bytes);
}

offload_status offload_cuda_call_library(const offload_cuda_device *device,
                                         offload_cuda_workspace *workspace,
                                         offload_cuda_library_call *call, CUstream stream) {
  OFFLOAD_TRY(grow(device, workspace, call->workspace_bytes));
  call->workspace = workspace->address;
  call->stream = stream;
  return routine_of(call)->run(call);
}

static offload_status capture(const offload_cuda_library_call *call, CUgraph *graph) {
  CUDA_TRY("capture a library call",
           cuStreamBeginCapture(call->stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  offload_status status = routine_of(call)->run(call);
  CUresult ended = offload_cuda.cuStreamEndCapture(call->stream, graph);
  if (status == OFFLOAD_OK) return offload_cuda_check(ended, "capture a library call");
  if (ended == CUDA_SUCCESS) offload_cuda.cuGraphDestroy(*graph);
  return status;
}

offload_status offload_cuda_capture_library(const offload_cuda_workspace *workspace,
                                            const offload_launch *launch, CUgraph *graph) {
  CUDA_RELAX_CAPTURE();
  offload_cuda_library_call call;
  OFFLOAD_TRY(offload_cuda_plan_library(launch, &call));
  if (call.workspace_bytes > workspace->bytes)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the library call now needs a larger workspace");
  call.workspace = workspace->address;
  CUDA_TRY("create a stream", cuStreamCreate(&call.stream, CU_STREAM_NON_BLOCKING));
  offload_status status = capture(&call, graph);
  offload_cuda.cuStreamDestroy(call.stream);
  return status;
}
