/* Programs, which are modules. */
#ifndef OFFLOAD_CUDA_PROGRAM_H
#define OFFLOAD_CUDA_PROGRAM_H

#include "plugins/cuda/device.h"

typedef struct offload_cuda_program {
  CUmodule module;
  char *binary; /* what was loaded, kept for save_program */
  size_t size;
  bool has_prologue; /* its kernels follow abi.h */
  bool waits;
  struct offload_cuda_function *functions;
} offload_cuda_program;

offload_status offload_cuda_load_program(void *handle, const offload_image *image, void **result);
offload_status offload_cuda_unload_program(void *handle, void *program_handle);
offload_status offload_cuda_save_program(void *handle, void *program_handle,
                                         offload_receive_bytes *receive, void *context);
offload_status offload_cuda_find_global(void *handle, void *program_handle, const char *name,
                                        offload_memory *memory);

#endif
