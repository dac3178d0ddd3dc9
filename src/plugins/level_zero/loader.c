#include "plugins/level_zero/loader.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

offload_ze_table offload_ze;
static void *library;

/* ---- Results ---- */

static const struct {
  ze_result_t result;
  offload_status status;
  const char *meaning;
} meanings[] = {
    {ZE_RESULT_ERROR_DEVICE_LOST, OFFLOAD_DEVICE_LOST, "the device was lost"},
    {ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET, OFFLOAD_DEVICE_LOST, "the device needs a reset"},
    {ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, OFFLOAD_NO_MEMORY, "out of host memory"},
    {ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, OFFLOAD_NO_MEMORY, "out of device memory"},
    {ZE_RESULT_ERROR_UNSUPPORTED_SIZE, OFFLOAD_NO_MEMORY, "the size is beyond the device"},
    {ZE_RESULT_ERROR_MODULE_BUILD_FAILURE, OFFLOAD_COMPILE_FAILED, "the module did not build"},
    {ZE_RESULT_ERROR_MODULE_LINK_FAILURE, OFFLOAD_COMPILE_FAILED, "the module did not link"},
    {ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED, OFFLOAD_COMPILE_FAILED,
     "the module uses a symbol that it does not define"},
    {ZE_RESULT_ERROR_INVALID_NATIVE_BINARY, OFFLOAD_INVALID,
     "the binary is damaged, or for another device"},
    {ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS, OFFLOAD_FAILED, "permission denied"},
    {ZE_RESULT_ERROR_NOT_AVAILABLE, OFFLOAD_FAILED, "the resource is in use or unavailable"},
    {ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE, OFFLOAD_UNSUPPORTED,
     "a library that the driver needs is missing"},
    {ZE_RESULT_ERROR_UNINITIALIZED, OFFLOAD_FAILED, "the driver has not started"},
    {ZE_RESULT_ERROR_UNSUPPORTED_VERSION, OFFLOAD_UNSUPPORTED, "the driver is too old"},
    {ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, OFFLOAD_UNSUPPORTED, "the driver lacks this feature"},
    {ZE_RESULT_ERROR_INVALID_ARGUMENT, OFFLOAD_INVALID, "an argument is invalid"},
    {ZE_RESULT_ERROR_INVALID_KERNEL_NAME, OFFLOAD_NOT_FOUND, "the module has no such kernel"},
    {ZE_RESULT_ERROR_INVALID_GLOBAL_NAME, OFFLOAD_NOT_FOUND, "the module has no such variable"},
    {ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION, OFFLOAD_INVALID,
     "the kernel cannot run with this group size"},
    {ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX, OFFLOAD_INVALID,
     "the kernel has no such parameter"},
    {ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE, OFFLOAD_INVALID,
     "an argument's size is not that of its parameter"},
};

offload_status offload_ze_fail(ze_result_t result, const char *call) {
  for (size_t i = 0; i < OFFLOAD_LENGTH(meanings); i++)
    if (meanings[i].result == result)
      return offload_fail(meanings[i].status, "%s (Level Zero's %s)", meanings[i].meaning, call);
  return offload_fail(OFFLOAD_FAILED, "Level Zero's %s failed with result 0x%x", call,
                      (unsigned)result);
}

/* ---- Extensions ---- */

void *offload_ze_handle_for(const offload_ze_entry *entry, zel_handle_type_t type, void *handle) {
  void *own = handle;
  if (entry->bypasses_loader) offload_ze.zelLoaderTranslateHandle(type, handle, &own);
  return own;
}

static offload_ze_entry find_entry(const offload_ze_driver *driver, const char *name) {
  offload_ze_entry entry = {0};
  void *address = dlsym(library, name);
  if (!address && offload_ze.zelLoaderTranslateHandle) {
    entry.bypasses_loader = true;
    if (offload_ze.zeDriverGetExtensionFunctionAddress(driver->handle, name, &address))
      address = NULL;
  }
  memcpy(&entry.call, &address, sizeof address);
  return entry;
}

static void note_extension(offload_ze_driver *driver, const char *name, uint32_t version) {
  if (strcmp(name, ZE_GLOBAL_OFFSET_EXP_NAME) == 0) {
    driver->global_offsets = offload_ze.zeKernelSetGlobalOffsetExp != NULL;
  } else if (strcmp(name, ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME) == 0) {
    driver->relaxed_limits = true;
  } else if (strcmp(name, OFFLOAD_ZE_MAP_HOST_EXTENSION) == 0) {
    driver->maps_host = true;
  } else if (strcmp(name, OFFLOAD_ZE_APPEND_LISTS_EXTENSION) == 0) {
    /* Earlier drivers offer it too, but it is unreliable there. */
    if (driver->api < ZE_MAKE_VERSION(1, 13)) return;
    driver->append_lists = find_entry(driver, "zeCommandListImmediateAppendCommandListsExp");
  } else if (strcmp(name, OFFLOAD_ZE_MUTABLE_EXTENSION) == 0) {
    driver->next_id = find_entry(driver, "zeCommandListGetNextCommandIdExp");
    driver->change_commands = find_entry(driver, "zeCommandListUpdateMutableCommandsExp");
    if (version < ZE_MAKE_VERSION(1, 1)) return;
    driver->next_id_with_kernels =
        find_entry(driver, "zeCommandListGetNextCommandIdWithKernelsExp");
    driver->change_kernels = find_entry(driver, "zeCommandListUpdateMutableCommandKernelsExp");
  }
}

static offload_status read_extensions(offload_ze_driver *driver) {
  uint32_t count = 0;
  OFFLOAD_TRY(OFFLOAD_ZE(zeDriverGetExtensionProperties, driver->handle, &count, NULL));
  if (!count) return OFFLOAD_OK;
  ze_driver_extension_properties_t *extensions = calloc(count, sizeof *extensions);
  if (!extensions) return offload_out_of_memory();
  offload_status status =
      OFFLOAD_ZE(zeDriverGetExtensionProperties, driver->handle, &count, extensions);
  for (uint32_t i = 0; !status && i < count; i++)
    note_extension(driver, extensions[i].name, extensions[i].version);
  free(extensions);
  return status;
}

/* ---- Drivers ---- */

enum { MOST_DRIVERS = 16 };

static offload_status describe_driver(offload_ze_driver *driver) {
  ze_api_version_t api;
  ze_driver_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
  ze_driver_ipc_properties_t ipc = {.stype = ZE_STRUCTURE_TYPE_DRIVER_IPC_PROPERTIES};
  OFFLOAD_TRY(OFFLOAD_ZE(zeDriverGetApiVersion, driver->handle, &api));
  OFFLOAD_TRY(OFFLOAD_ZE(zeDriverGetProperties, driver->handle, &properties));
  driver->api = api;
  driver->version = properties.driverVersion;
  if (!offload_ze.zeDriverGetIpcProperties(driver->handle, &ipc)) driver->ipc = ipc.flags;
  return read_extensions(driver);
}

static offload_status open_loader(void) {
#define REQUIRED(name) {#name, offsetof(offload_ze_table, name), false},
#define OPTIONAL(name) {#name, offsetof(offload_ze_table, name), true},
  /* clang-format off */
  static const offload_symbol symbols[] = {
      OFFLOAD_ZE_CALLS(REQUIRED)
      OPTIONAL(zeKernelSetGlobalOffsetExp) OPTIONAL(zelLoaderTranslateHandle)
      OPTIONAL(zeInitDrivers) OPTIONAL(zeMemPutIpcHandle) OPTIONAL(zeEventPoolPutIpcHandle)};
  /* clang-format on */
  static const char *const names[] = {"libze_loader.so.1", NULL};
  return offload_load_library(names, symbols, OFFLOAD_LENGTH(symbols), &offload_ze, &library);
}

/* Drivers before version 1.10 answer only zeInit, whatever the loader. */
static offload_status list_drivers(ze_driver_handle_t handles[MOST_DRIVERS], uint32_t *count) {
  offload_ze_flags types = {.stype = OFFLOAD_ZE_DRIVER_TYPES, .flags = OFFLOAD_ZE_GPU_DRIVERS};
  *count = 0;
  if (offload_ze.zeInitDrivers && !offload_ze.zeInitDrivers(count, NULL, &types) && *count) {
    if (*count > MOST_DRIVERS) *count = MOST_DRIVERS;
    return OFFLOAD_ZE(zeInitDrivers, count, handles, &types);
  }
  ze_result_t result = offload_ze.zeInit(ZE_INIT_FLAG_GPU_ONLY);
  if (result == ZE_RESULT_ERROR_UNINITIALIZED)
    return offload_fail(OFFLOAD_NOT_FOUND, "the Level Zero loader found no driver with a GPU");
  OFFLOAD_TRY(offload_ze_check(result, "zeInit"));
  *count = 0;
  OFFLOAD_TRY(OFFLOAD_ZE(zeDriverGet, count, NULL));
  if (*count > MOST_DRIVERS) *count = MOST_DRIVERS;
  return *count ? OFFLOAD_ZE(zeDriverGet, count, handles) : OFFLOAD_OK;
}

offload_status offload_ze_start_drivers(offload_ze_driver **drivers, uint32_t *count) {
  static offload_ze_driver started[MOST_DRIVERS];
  static offload_signals signals;
  ze_driver_handle_t handles[MOST_DRIVERS] = {0};
  offload_save_signals(&signals);
  offload_status status = open_loader();
  if (!status) status = list_drivers(handles, count);
  /* Intel's driver migrates shared memory from its handler of SIGSEGV. */
  offload_restore_signals(&signals, status ? 0 : SIGSEGV);
  for (uint32_t i = 0; !status && i < *count; i++) {
    started[i].handle = handles[i];
    status = describe_driver(&started[i]);
  }
  *drivers = started;
  return status;
}
