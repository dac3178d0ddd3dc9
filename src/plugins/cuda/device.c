#include "plugins/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/system.h"
#include "plugins/cuda/abi.h"
#include "plugins/cuda/garbage.h"
#include "plugins/cuda/nvrtc.h"

enum { HALF_ARCHITECTURE = 53 };

static offload_status load_helpers(offload_cuda_device *device) {
  CUDA_ENTER(device->context);
  OFFLOAD_TRY(offload_cuda_begin_load(device->context));
  offload_status status = offload_cuda_load_helpers(device);
  offload_cuda_end_load();
  return status;
}

/* An attribute that the driver does not know reads as 0. */
static uint32_t attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  offload_cuda.cuDeviceGetAttribute(&value, which, device);
  return (uint32_t)value;
}

static int architecture(CUdevice device) {
  return (int)(attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
               attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
}

static uint32_t features(CUdevice device) {
  uint32_t found = OFFLOAD_FEATURE_F64 | OFFLOAD_FEATURE_GLOBALS | OFFLOAD_FEATURE_NATIVE_GRAPHS |
                   OFFLOAD_FEATURE_ATOMICS_64;
  if (architecture(device) >= HALF_ARCHITECTURE) found |= OFFLOAD_FEATURE_F16;
  /* Without concurrent access, the host may not touch managed memory while any kernel runs. */
  if (attribute(device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS))
    found |= OFFLOAD_FEATURE_SHARED_MEMORY;
  if (attribute(device, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY))
    found |= OFFLOAD_FEATURE_HOST_CALLS;
  if (found & OFFLOAD_FEATURE_HOST_CALLS &&
      attribute(device, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS))
    found |= OFFLOAD_FEATURE_IPC_EVENTS;
  found |= attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) ? OFFLOAD_FEATURE_SUITS_ZERO_COPY
                                                             : OFFLOAD_FEATURE_IPC_MEMORY;
  if (offload_cuda.version >= OFFLOAD_CUDA_GRAPH_CONTROL_VERSION)
    found |= OFFLOAD_FEATURE_GRAPH_CONTROL;
  return found;
}

static offload_status describe(CUdevice device, offload_device_info *info) {
  size_t memory = 0;
  CUDA_TRY("describe the device", cuDeviceTotalMem(&memory, device));
  *info = (offload_device_info){
      .vendor = "NVIDIA",
      .type = OFFLOAD_GPU,
      .features = features(device),
      .formats = 1U << OFFLOAD_CUDA_C | 1U << OFFLOAD_COMPILED | 1U << OFFLOAD_BINARY |
                 1U << OFFLOAD_SAVED,
      .path = {(uint32_t)device},
      .depth = 1,
      .compute_units = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .max_group = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .max_group_sizes = {attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                          attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                          attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
      .max_groups = {INT32_MAX, INT32_MAX, INT32_MAX},
      .memory = memory,
      .max_allocation = memory,
      .local_memory = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .max_argument_bytes = OFFLOAD_CUDA_MAX_PARAMETER_BYTES - sizeof(offload_cuda_hidden)};
  CUDA_TRY("describe the device", cuDeviceGetName(info->name, sizeof info->name, device));
  snprintf(info->driver, sizeof info->driver, "CUDA %d.%d, NVRTC %s", offload_cuda.version / 1000,
           offload_cuda.version % 1000 / 10, offload_cuda_nvrtc_version());
  snprintf(info->target, sizeof info->target, "sm_%d", architecture(device));
  return OFFLOAD_OK;
}

offload_status offload_cuda_describe_device(uint32_t index, offload_device_info *info) {
  CUdevice device;
  CUDA_TRY("find the device", cuDeviceGet(&device, (int)index));
  return describe(device, info);
}

static offload_status create(CUdevice native, CUcontext context, void **result) {
  offload_cuda_device *device = malloc(sizeof *device);
  if (!device) return offload_out_of_memory();
  *device = (offload_cuda_device){
      .context = context,
      .device = native,
      .architecture = architecture(native),
      .host_shares_managed = attribute(native, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS),
      .processors = attribute(native, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .shared_bytes = attribute(native, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  device->starts_early = device->architecture >= OFFLOAD_CUDA_EARLY_START_ARCHITECTURE &&
                         offload_cuda.cuGraphAddDependencies &&
                         !offload_is_switched_off("OFFLOAD_CUDA_PROGRAMMATIC_EDGES");
  device->repeats_bodies = !offload_is_switched_off("OFFLOAD_CUDA_REPEAT_BODIES");
  offload_status status = load_helpers(device);
  if (status == OFFLOAD_OK)
    *result = device;
  else
    free(device);
  return status;
}

/* The primary context is shared with the CUDA runtime, so its pointers and streams work here. */
offload_status offload_cuda_open_device(uint32_t index, void **result) {
  CUdevice device;
  CUcontext context;
  CUDA_RELAX_CAPTURE();
  CUDA_TRY("find the device", cuDeviceGet(&device, (int)index));
  CUDA_TRY("open the device", cuDevicePrimaryCtxRetain(&context, device));
  offload_status status = create(device, context, result);
  if (status != OFFLOAD_OK) offload_cuda.cuDevicePrimaryCtxRelease(device);
  return status;
}

offload_status offload_cuda_adopt_device(const offload_native *native, void **result,
                                         offload_device_info *info) {
  if (!native->context) return offload_fail(OFFLOAD_INVALID, "the CUDA context is NULL");
  CUDA_ENTER(native->context);
  CUdevice device;
  CUDA_TRY("find the context's device", cuCtxGetDevice(&device));
  OFFLOAD_TRY(describe(device, info));
  return create(device, native->context, result);
}

offload_status offload_cuda_close_device(void *handle) {
  offload_status status = offload_cuda_unload_helpers(handle);
  free(handle);
  return status;
}

offload_status offload_cuda_enable_peer(void *handle, void *peer_handle) {
  const offload_cuda_device *device = handle, *peer = peer_handle;
  if (device->context == peer->context) return OFFLOAD_OK;
  int reachable = 0;
  offload_cuda.cuDeviceCanAccessPeer(&reachable, device->device, peer->device);
  if (!reachable)
    return offload_fail(OFFLOAD_UNSUPPORTED, "CUDA device %d has no peer access to device %d",
                        device->device, peer->device);
  CUDA_ENTER(device->context);
  CUresult result = offload_cuda.cuCtxEnablePeerAccess(peer->context, 0);
  if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) return OFFLOAD_OK;
  return offload_cuda_check(result, "enable peer access");
}
