#include "plugins/level_zero/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugins/level_zero/descriptor.h"

enum { ALIGNMENT = 128 };

/* The `state` of memory that was exported or imported. */
typedef struct sharing {
  ze_ipc_mem_handle_t handle;
  int descriptor; /* an importer's */
} sharing;

static void *start_of(offload_memory *memory) {
  return offload_ze_address((offload_span){.memory = memory});
}

static offload_status allocate(const offload_ze_device *device, offload_memory *memory) {
  if (memory->size > device->info.max_allocation)
    return offload_fail(OFFLOAD_NO_MEMORY, "%s allocates at most %" PRIu64 " bytes at once",
                        device->info.name, device->info.max_allocation);
  bool exportable = memory->origin == OFFLOAD_EXPORTABLE;
  if (exportable && memory->kind != OFFLOAD_DEVICE_MEMORY)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "Level Zero has IPC memory handles only for the kind 'device'");
  ze_relaxed_allocation_limits_exp_desc_t relaxed = {
      .stype = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
      .flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
  const void *limits = memory->size > device->usual_allocation ? &relaxed : NULL;
  /* This keeps the driver from carving the memory out of a larger block of its own. */
  ze_external_memory_export_desc_t alone = {.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
                                            .pNext = limits,
                                            .flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF};
  ze_device_mem_alloc_desc_t on_device = {
      .stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
      .pNext = exportable && device->exports_descriptors ? &alone : limits};
  ze_host_mem_alloc_desc_t on_host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  ze_context_handle_t context = device->context->handle;
  void *start = NULL;
  if (memory->kind == OFFLOAD_DEVICE_MEMORY) {
    OFFLOAD_TRY(OFFLOAD_ZE(zeMemAllocDevice, context, &on_device, memory->size, ALIGNMENT,
                           device->handle, &start));
  } else if (memory->kind == OFFLOAD_SHARED_MEMORY) {
    OFFLOAD_TRY(OFFLOAD_ZE(zeMemAllocShared, context, &on_device, &on_host, memory->size, ALIGNMENT,
                           device->handle, &start));
  } else {
    on_host.pNext = limits;
    OFFLOAD_TRY(OFFLOAD_ZE(zeMemAllocHost, context, &on_host, memory->size, ALIGNMENT, &start));
  }
  memory->address = (uintptr_t)start;
  memory->host = memory->kind == OFFLOAD_DEVICE_MEMORY ? NULL : start;
  return OFFLOAD_OK;
}

static ze_memory_type_t type_at(const offload_ze_device *device, const void *address,
                                ze_device_handle_t *owner) {
  ze_memory_allocation_properties_t properties = {
      .stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
  if (offload_ze.zeMemGetAllocProperties(device->context->handle, address, &properties, owner))
    return ZE_MEMORY_TYPE_UNKNOWN;
  return properties.type;
}

static offload_status check_extent(const offload_ze_device *device, offload_memory *memory) {
  void *base;
  size_t size;
  OFFLOAD_TRY(
      OFFLOAD_ZE(zeMemGetAddressRange, device->context->handle, start_of(memory), &base, &size));
  uint64_t left = size - (memory->address - (uintptr_t)base);
  if (memory->size <= left) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "the allocation has %" PRIu64 " bytes there, not %" PRIu64,
                      left, memory->size);
}

/* A device's shared memory is open to its parts, and its device memory to its peers too. */
static bool may_use(const offload_ze_device *device, ze_memory_type_t type,
                    ze_device_handle_t owner) {
  if (!owner || type == ZE_MEMORY_TYPE_HOST) return true;
  for (uint32_t i = 0; i < device->info.depth; i++)
    if (device->lineage[i] == owner) return true;
  ze_bool_t reaches = false;
  return type == ZE_MEMORY_TYPE_DEVICE &&
         !offload_ze.zeDeviceCanAccessPeer(device->handle, owner, &reaches) && reaches;
}

static offload_status wrap(const offload_ze_device *device, offload_memory *memory) {
  ze_device_handle_t owner = NULL;
  ze_memory_type_t type =
      memory->address ? type_at(device, start_of(memory), &owner) : ZE_MEMORY_TYPE_UNKNOWN;
  if (!may_use(device, type, owner))
    return offload_fail(OFFLOAD_INVALID, "the memory is of a device that %s cannot reach",
                        device->info.name);
  if (type != ZE_MEMORY_TYPE_UNKNOWN)
    OFFLOAD_TRY(check_extent(device, memory));
  else if (!memory->address || !device->reaches_any_host_memory)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "the address is not in an allocation of the device's Level Zero context");
  memory->host = type == ZE_MEMORY_TYPE_DEVICE ? NULL : start_of(memory);
  return OFFLOAD_OK;
}

/* Leaves in `state` the driver's mapping, where it takes one. */
static offload_status pin(const offload_ze_device *device, offload_memory *memory) {
  memory->address = (uintptr_t)memory->host;
  if (device->reaches_any_host_memory) return OFFLOAD_OK;
  uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
  if (!device->driver->maps_host || memory->address % page ||
      type_at(device, memory->host, NULL) != ZE_MEMORY_TYPE_UNKNOWN)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the driver of %s cannot pin this host memory",
                        device->info.name);
  offload_ze_map_host pages = {.stype = OFFLOAD_ZE_MAP_HOST,
                               .pages = memory->host,
                               .size = (memory->size + page - 1) / page * page};
  ze_host_mem_alloc_desc_t description = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
                                          .pNext = &pages};
  void *mapped;
  if (OFFLOAD_ZE(zeMemAllocHost, device->context->handle, &description, pages.size, page, &mapped))
    return offload_fail(OFFLOAD_UNSUPPORTED, "cannot pin host memory: %s", offload_error_message());
  memory->address = (uintptr_t)mapped;
  memory->state = mapped;
  return OFFLOAD_OK;
}

offload_status offload_ze_acquire_memory(void *opened, offload_memory *memory) {
  memory->state = NULL;
  if (memory->origin == OFFLOAD_WRAPPED) return wrap(opened, memory);
  return memory->origin == OFFLOAD_PINNED ? pin(opened, memory) : allocate(opened, memory);
}

static offload_status close_import(ze_context_handle_t context, offload_memory *memory) {
  sharing *shared = memory->state;
  offload_status status =
      memory->address ? OFFLOAD_ZE(zeMemCloseIpcHandle, context, start_of(memory)) : OFFLOAD_OK;
  if (shared->descriptor >= 0) close(shared->descriptor);
  free(shared);
  return status;
}

offload_status offload_ze_release_memory(void *opened, offload_memory *memory) {
  ze_context_handle_t context = ((offload_ze_device *)opened)->context->handle;
  if (memory->origin == OFFLOAD_WRAPPED) return OFFLOAD_OK;
  if (memory->origin == OFFLOAD_IMPORTED) return close_import(context, memory);
  if (memory->origin == OFFLOAD_PINNED)
    return memory->state ? OFFLOAD_ZE(zeMemFree, context, memory->state) : OFFLOAD_OK;
  sharing *shared = memory->state;
  if (shared && offload_ze.zeMemPutIpcHandle) offload_ze.zeMemPutIpcHandle(context, shared->handle);
  free(shared);
  return OFFLOAD_ZE(zeMemFree, context, start_of(memory));
}

offload_status offload_ze_export_memory(void *opened, offload_memory *memory,
                                        offload_ipc_handle *handle) {
  const offload_ze_device *device = opened;
  if (memory->origin != OFFLOAD_EXPORTABLE)
    return offload_fail(OFFLOAD_INVALID, "the memory was not allocated for export");
  sharing *shared = memory->state;
  if (!shared) {
    shared = calloc(1, sizeof *shared);
    if (!shared) return offload_out_of_memory();
    offload_status status =
        OFFLOAD_ZE(zeMemGetIpcHandle, device->context->handle, start_of(memory), &shared->handle);
    if (status) {
      free(shared);
      return status;
    }
    memory->state = shared;
  }
  offload_ze_pack_handle(device, shared->handle.data, handle);
  return OFFLOAD_OK;
}

offload_status offload_ze_import_memory(void *opened, const offload_ipc_handle *handle,
                                        offload_memory *memory) {
  const offload_ze_device *device = opened;
  ze_context_handle_t context = device->context->handle;
  sharing *shared = calloc(1, sizeof *shared);
  if (!shared) return offload_out_of_memory();
  void *start = NULL;
  offload_status status =
      offload_ze_unpack_handle(handle, shared->handle.data, &shared->descriptor);
  if (!status)
    status = OFFLOAD_ZE(zeMemOpenIpcHandle, context, device->handle, shared->handle, 0, &start);
  memory->origin = OFFLOAD_IMPORTED;
  memory->address = status ? 0 : (uintptr_t)start;
  memory->host = NULL;
  memory->state = shared;
  if (!status) status = check_extent(device, memory);
  if (status) close_import(context, memory);
  return status;
}
