/* Devices and their contexts. */
#ifndef OFFLOAD_CUDA_DEVICE_H
#define OFFLOAD_CUDA_DEVICE_H

#include "plugins/cuda/driver.h"
#include "plugins/cuda/helpers.h"

enum {
  OFFLOAD_CUDA_MAX_PARAMETER_BYTES = 4096,
  OFFLOAD_CUDA_GRAPH_CONTROL_VERSION = 12080 /* the first with two-armed conditional nodes */
};

typedef struct offload_cuda_device {
  CUcontext context;
  CUdevice device;
  int architecture; /* 90 for sm_90 */
  uint32_t processors, shared_bytes;
  bool host_shares_managed;          /* the host may touch managed memory while kernels run */
  bool starts_early, repeats_bodies; /* the optimisations of graph.h */
  offload_cuda_helpers helpers;
} offload_cuda_device;

offload_status offload_cuda_describe_device(uint32_t index, offload_device_info *info);
offload_status offload_cuda_open_device(uint32_t index, void **result);
offload_status offload_cuda_adopt_device(const offload_native *native, void **result,
                                         offload_device_info *info);
offload_status offload_cuda_close_device(void *handle);
offload_status offload_cuda_enable_peer(void *handle, void *peer_handle);

#endif
