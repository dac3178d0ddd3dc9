/* Finding and listing a program's kernels. */
#ifndef OFFLOAD_CUDA_FUNCTION_H
#define OFFLOAD_CUDA_FUNCTION_H

#include "plugins/cuda/device.h"

typedef struct offload_cuda_function {
  struct offload_cuda_function *next; /* in its program */
  CUfunction function;
  CUfunction quads; /* its second entry, or NULL; see abi.h */
  uint32_t free_shared_bytes;
  bool has_prologue;
  bool chains; /* its prologue serves programmatic edges and gates, as far as the GPU has them */
  const struct offload_cuda_routine *routine; /* only in a library's function; see library.h */
} offload_cuda_function;

offload_status offload_cuda_find_function(void *handle, void *program_handle,
                                          const offload_signature *signature, void **result,
                                          offload_function_info *info);
offload_status offload_cuda_list_kernels(void *handle, void *program_handle,
                                         offload_receive_signature *receive, void *context);

#endif
