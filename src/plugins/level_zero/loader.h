/* The Level Zero loader, and what each of its drivers can do. */
#ifndef OFFLOAD_LEVEL_ZERO_LOADER_H
#define OFFLOAD_LEVEL_ZERO_LOADER_H

#include <stdbool.h> /* which newer versions of the next header take for granted */

#include <level_zero/loader/ze_loader.h>

#include "base/error.h"
#include "plugins/level_zero/newer.h"

/* clang-format off */
#define OFFLOAD_ZE_CALLS(X) \
  X(zeInit) X(zeDriverGet) X(zeDriverGetApiVersion) X(zeDriverGetProperties) \
  X(zeDriverGetIpcProperties) X(zeDriverGetExtensionProperties) \
  X(zeDriverGetExtensionFunctionAddress) \
  X(zeDeviceGet) X(zeDeviceGetSubDevices) X(zeDeviceGetProperties) \
  X(zeDeviceGetComputeProperties) X(zeDeviceGetModuleProperties) \
  X(zeDeviceGetCommandQueueGroupProperties) X(zeDeviceGetMemoryProperties) \
  X(zeDeviceGetMemoryAccessProperties) X(zeDeviceGetExternalMemoryProperties) \
  X(zeDeviceCanAccessPeer) X(zeContextCreate) \
  X(zeCommandQueueCreate) X(zeCommandQueueDestroy) X(zeCommandQueueExecuteCommandLists) \
  X(zeFenceCreate) X(zeFenceDestroy) X(zeFenceHostSynchronize) X(zeFenceReset) \
  X(zeCommandListCreate) X(zeCommandListCreateImmediate) X(zeCommandListDestroy) \
  X(zeCommandListClose) X(zeCommandListReset) X(zeCommandListAppendBarrier) \
  X(zeCommandListAppendMemoryCopy) X(zeCommandListAppendMemoryFill) \
  X(zeCommandListAppendLaunchKernel) X(zeCommandListAppendWriteGlobalTimestamp) \
  X(zeEventPoolCreate) X(zeEventPoolDestroy) X(zeEventPoolGetIpcHandle) \
  X(zeEventPoolOpenIpcHandle) X(zeEventPoolCloseIpcHandle) \
  X(zeEventCreate) X(zeEventDestroy) X(zeEventHostSignal) X(zeEventHostReset) \
  X(zeEventHostSynchronize) X(zeEventQueryStatus) \
  X(zeMemAllocDevice) X(zeMemAllocHost) X(zeMemAllocShared) X(zeMemFree) \
  X(zeMemGetAllocProperties) X(zeMemGetAddressRange) X(zeMemGetIpcHandle) \
  X(zeMemOpenIpcHandle) X(zeMemCloseIpcHandle) \
  X(zeModuleCreate) X(zeModuleDestroy) X(zeModuleGetNativeBinary) X(zeModuleGetGlobalPointer) \
  X(zeModuleBuildLogGetString) X(zeModuleBuildLogDestroy) \
  X(zeKernelCreate) X(zeKernelDestroy) X(zeKernelGetProperties) X(zeKernelSetArgumentValue) \
  X(zeKernelSetGroupSize)
/* clang-format on */

typedef struct offload_ze_table {
#define OFFLOAD_ZE_DECLARE(name) __typeof__(name) *(name);
  OFFLOAD_ZE_CALLS(OFFLOAD_ZE_DECLARE)
#undef OFFLOAD_ZE_DECLARE
  /* NULL in older loaders. */
  __typeof__(zeKernelSetGlobalOffsetExp) *zeKernelSetGlobalOffsetExp;
  __typeof__(zelLoaderTranslateHandle) *zelLoaderTranslateHandle;
  offload_ze_init_drivers_call *zeInitDrivers;
  offload_ze_put_memory_call *zeMemPutIpcHandle;
  offload_ze_put_pool_call *zeEventPoolPutIpcHandle;
} offload_ze_table;

extern offload_ze_table offload_ze;

/* Fails with the name of the call, and the meaning of its result. */
offload_status offload_ze_fail(ze_result_t result, const char *call);

static inline offload_status offload_ze_check(ze_result_t result, const char *call) {
  if (result == ZE_RESULT_SUCCESS) return OFFLOAD_OK;
  offload_status status = offload_ze_fail(result, call);
  return status ? status : OFFLOAD_FAILED;
}

/* Calls the loader, and evaluates to a status. */
#define OFFLOAD_ZE(name, ...) offload_ze_check(offload_ze.name(__VA_ARGS__), #name)

/* A function of an extension. A loader that is older than the driver does not pass
 * it on, so it is then the driver's own, and takes the driver's own handles. */
typedef struct offload_ze_entry {
  void (*call)(void);
  bool bypasses_loader;
} offload_ze_entry;

typedef struct offload_ze_driver {
  ze_driver_handle_t handle;
  uint32_t api, version;
  ze_ipc_property_flags_t ipc;
  bool global_offsets, relaxed_limits, maps_host;
  offload_ze_entry append_lists, next_id, next_id_with_kernels, change_commands, change_kernels;
  struct offload_ze_context *context; /* of all its devices, from the first that is opened */
} offload_ze_driver;

/* Opens the loader and starts its drivers, which last as long as the process. */
offload_status offload_ze_start_drivers(offload_ze_driver **drivers, uint32_t *count);

/* `handle` as the function of `entry` must be given it. */
void *offload_ze_handle_for(const offload_ze_entry *entry, zel_handle_type_t type, void *handle);

#endif
