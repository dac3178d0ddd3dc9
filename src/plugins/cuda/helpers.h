/* The plugin's own kernels. With them every node of a graph is a kernel node, which a patch can
 * turn into any other. All follow the ABI of abi.h. */
#ifndef OFFLOAD_CUDA_HELPERS_H
#define OFFLOAD_CUDA_HELPERS_H

#include "plugins/cuda/driver.h"

typedef enum offload_cuda_helper {
  OFFLOAD_CUDA_NOTHING, /* () */
  /* (to, source, head, units, tail): `head` bytes, `units` aligned units, and `tail` bytes. The
   * source is an address, or for a fill the eight bytes that an aligned word gets. */
  OFFLOAD_CUDA_FILL_16,
  OFFLOAD_CUDA_COPY_16,
  OFFLOAD_CUDA_COPY_4,
  OFFLOAD_CUDA_COPY_1,
  /* (condition, next, trips): sets a conditional node by the hidden flag and gate, and stores the
   * new gate at `next` and the trips at `trips`. Without a gate, no trip has been made. */
  OFFLOAD_CUDA_DECIDE,
  OFFLOAD_CUDA_HELPER_COUNT
} offload_cuda_helper;

typedef struct offload_cuda_helpers {
  CUmodule module;
  CUfunction functions[OFFLOAD_CUDA_HELPER_COUNT]; /* DECIDE is NULL without conditional nodes */
} offload_cuda_helpers;

struct offload_cuda_device;
offload_status offload_cuda_load_helpers(struct offload_cuda_device *device);
offload_status offload_cuda_unload_helpers(struct offload_cuda_device *device);

/* The helpers as PTX for an architecture, to be freed; NULL when out of memory. */
char *offload_cuda_helpers_text(int architecture, bool with_decide);

#endif
