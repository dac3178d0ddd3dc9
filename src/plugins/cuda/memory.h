/* Allocating, pinning, wrapping and sharing memory. */
#ifndef OFFLOAD_CUDA_MEMORY_H
#define OFFLOAD_CUDA_MEMORY_H

#include "plugins/cuda/device.h"

static inline CUdeviceptr offload_cuda_address(offload_span span) {
  return span.memory ? span.memory->address + span.offset : 0;
}

offload_status offload_cuda_acquire_memory(void *handle, offload_memory *memory);
offload_status offload_cuda_release_memory(void *handle, offload_memory *memory);
offload_status offload_cuda_export_memory(void *handle, offload_memory *memory,
                                          offload_ipc_handle *exported);
offload_status offload_cuda_import_memory(void *handle, const offload_ipc_handle *exported,
                                          offload_memory *memory);

#endif
