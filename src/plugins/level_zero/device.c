#include "plugins/level_zero/device.h"

#include <stdio.h>

#include "base/list.h"
#include "plugins/level_zero/range_parameters.h"

enum { INTEL = 0x8086, MOST_MEMORIES = 16, MOST_QUEUE_GROUPS = 16, MOST_SIBLINGS = 256 };

/* Does not change once the plugin has started, but for each device's context and fills. */
static OFFLOAD_LIST(offload_ze_device) devices;

/* ---- Description ---- */

static uint32_t usable_mutable_parts(const offload_ze_driver *driver, uint32_t offered) {
  if ((offered & OFFLOAD_ZE_MUTABLE_DISPATCH) != OFFLOAD_ZE_MUTABLE_DISPATCH) return 0;
  bool replaces = driver->next_id_with_kernels.call && driver->change_kernels.call;
  return offered & (OFFLOAD_ZE_MUTABLE_DISPATCH | (replaces ? OFFLOAD_ZE_MUTABLE_KERNEL : 0));
}

static offload_status read_identity(offload_ze_device *device) {
  const offload_ze_driver *driver = device->driver;
  offload_device_info *info = &device->info;
  /* The newer structure counts ticks in a second; the older rounds a tick to nanoseconds. */
  bool counts_ticks = driver->api >= ZE_MAKE_VERSION(1, 2);
  offload_ze_mutable_properties offered = {.stype = OFFLOAD_ZE_MUTABLE_PROPERTIES};
  ze_device_properties_t properties = {
      .stype = counts_ticks ? ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2
                            : ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
      .pNext = driver->next_id.call && driver->change_commands.call ? &offered : NULL};
  OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetProperties, device->handle, &properties));
  device->mutable_parts = usable_mutable_parts(driver, offered.command_flags);
  device->usual_allocation = properties.maxMemAllocSize;
  double resolution = (double)properties.timerResolution;
  device->tick_seconds = counts_ticks && resolution > 0 ? 1 / resolution : resolution * 1e-9;
  device->tick_bits = properties.timestampValidBits;
  device->integrated = properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED;
  device->by_intel = properties.vendorId == INTEL;

  snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, properties.name);
  if (device->by_intel)
    snprintf(info->vendor, sizeof info->vendor, "Intel");
  else
    snprintf(info->vendor, sizeof info->vendor, "0x%04x", properties.vendorId);
  snprintf(info->driver, sizeof info->driver, "Level Zero %u.%u, driver 0x%x, device 0x%x",
           ZE_MAJOR_VERSION(driver->api), ZE_MINOR_VERSION(driver->api), driver->version,
           properties.deviceId);
  info->type = properties.type == ZE_DEVICE_TYPE_GPU   ? OFFLOAD_GPU
               : properties.type == ZE_DEVICE_TYPE_CPU ? OFFLOAD_CPU
                                                       : OFFLOAD_ACCELERATOR;
  info->compute_units =
      properties.numSlices * properties.numSubslicesPerSlice * properties.numEUsPerSubslice;
  if (driver->ipc & ZE_IPC_PROPERTY_FLAG_MEMORY) info->features |= OFFLOAD_FEATURE_IPC_MEMORY;
  if (driver->ipc & ZE_IPC_PROPERTY_FLAG_EVENT_POOL) info->features |= OFFLOAD_FEATURE_IPC_EVENTS;
  return OFFLOAD_OK;
}

static offload_status read_kernel_limits(offload_ze_device *device) {
  offload_device_info *info = &device->info;
  ze_device_compute_properties_t compute = {.stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES};
  ze_device_module_properties_t module = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES};
  OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetComputeProperties, device->handle, &compute));
  OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetModuleProperties, device->handle, &module));
  if (!module.spirvVersionSupported)
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s takes no SPIR-V", info->name);
  snprintf(info->target, sizeof info->target, "spirv");
  info->formats =
      1 << OFFLOAD_SPIRV | 1 << OFFLOAD_COMPILED | 1 << OFFLOAD_BINARY | 1 << OFFLOAD_SAVED;
  info->max_group = compute.maxTotalGroupSize;
  info->max_group_sizes[0] = compute.maxGroupSizeX;
  info->max_group_sizes[1] = compute.maxGroupSizeY;
  info->max_group_sizes[2] = compute.maxGroupSizeZ;
  info->max_groups[0] = compute.maxGroupCountX;
  info->max_groups[1] = compute.maxGroupCountY;
  info->max_groups[2] = compute.maxGroupCountZ;
  device->rounds_division = module.fp32flags & ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT;
  info->local_memory = compute.maxSharedLocalMemory;
  if (module.maxArgumentsSize > OFFLOAD_ZE_RANGE_BYTES)
    info->max_argument_bytes = module.maxArgumentsSize - OFFLOAD_ZE_RANGE_BYTES;
  info->features |= OFFLOAD_FEATURE_GLOBALS | OFFLOAD_FEATURE_NATIVE_GRAPHS;
  if (module.flags & ZE_DEVICE_MODULE_FLAG_FP16) info->features |= OFFLOAD_FEATURE_F16;
  if (module.flags & ZE_DEVICE_MODULE_FLAG_FP64) info->features |= OFFLOAD_FEATURE_F64;
  if (module.flags & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS)
    info->features |= OFFLOAD_FEATURE_ATOMICS_64;
  return OFFLOAD_OK;
}

static offload_status read_memory_sizes(offload_ze_device *device) {
  offload_device_info *info = &device->info;
  ze_device_memory_properties_t memories[MOST_MEMORIES];
  uint32_t count = 0;
  OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetMemoryProperties, device->handle, &count, NULL));
  if (count > MOST_MEMORIES) count = MOST_MEMORIES;
  for (uint32_t i = 0; i < count; i++)
    memories[i] =
        (ze_device_memory_properties_t){.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES};
  if (count) OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetMemoryProperties, device->handle, &count, memories));
  for (uint32_t i = 0; i < count; i++) info->memory += memories[i].totalSize;
  if (info->memory < device->usual_allocation) info->memory = device->usual_allocation;
  info->max_allocation = device->driver->relaxed_limits ? info->memory : device->usual_allocation;
  return OFFLOAD_OK;
}

static offload_status read_memory_access(offload_ze_device *device) {
  ze_device_memory_access_properties_t access = {
      .stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES};
  OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetMemoryAccessProperties, device->handle, &access));
  if (access.sharedSingleDeviceAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW)
    device->info.features |= OFFLOAD_FEATURE_SHARED_MEMORY;
  device->reaches_any_host_memory =
      access.sharedSystemAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW;
  /* Pinning by pages is not enough: a mapping may start anywhere. */
  if (device->integrated && device->reaches_any_host_memory)
    device->info.features |= OFFLOAD_FEATURE_SUITS_ZERO_COPY;
  ze_device_external_memory_properties_t external = {
      .stype = ZE_STRUCTURE_TYPE_DEVICE_EXTERNAL_MEMORY_PROPERTIES};
  device->exports_descriptors =
      !offload_ze.zeDeviceGetExternalMemoryProperties(device->handle, &external) &&
      external.memoryAllocationExportTypes & ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF;
  return OFFLOAD_OK;
}

static offload_status find_compute_queues(offload_ze_device *device) {
  ze_command_queue_group_properties_t groups[MOST_QUEUE_GROUPS];
  uint32_t count = 0;
  OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetCommandQueueGroupProperties, device->handle, &count, NULL));
  if (count > MOST_QUEUE_GROUPS) count = MOST_QUEUE_GROUPS;
  for (uint32_t i = 0; i < count; i++)
    groups[i] = (ze_command_queue_group_properties_t){
        .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES};
  if (count)
    OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceGetCommandQueueGroupProperties, device->handle, &count, groups));
  for (uint32_t i = 0; i < count; i++) {
    if (!(groups[i].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE)) continue;
    device->ordinal = i;
    return OFFLOAD_OK;
  }
  return offload_fail(OFFLOAD_UNSUPPORTED, "%s runs no kernels", device->info.name);
}

static offload_status describe(offload_ze_device *device) {
  OFFLOAD_TRY(read_identity(device));
  OFFLOAD_TRY(find_compute_queues(device));
  OFFLOAD_TRY(read_kernel_limits(device));
  OFFLOAD_TRY(read_memory_sizes(device));
  return read_memory_access(device);
}

/* ---- Enumeration ---- */

static offload_status list_children(const offload_ze_device *parent,
                                    ze_device_handle_t children[MOST_SIBLINGS], uint32_t *count) {
  ze_driver_handle_t driver = parent->driver->handle;
  *count = 0;
  OFFLOAD_TRY(parent->handle ? OFFLOAD_ZE(zeDeviceGetSubDevices, parent->handle, count, NULL)
                             : OFFLOAD_ZE(zeDeviceGet, driver, count, NULL));
  if (!*count) return OFFLOAD_OK;
  if (*count > MOST_SIBLINGS) *count = MOST_SIBLINGS;
  return parent->handle ? OFFLOAD_ZE(zeDeviceGetSubDevices, parent->handle, count, children)
                        : OFFLOAD_ZE(zeDeviceGet, driver, count, children);
}

/* Adds each child, then its own children. A parent with no handle stands for its
 * driver. `position` numbers siblings, and the roots of all drivers are siblings. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a path is long */
static offload_status add_children(const offload_ze_device *parent, uint32_t *position) {
  uint32_t depth = parent->info.depth, count;
  if (depth == OFFLOAD_LENGTH(parent->info.path)) return OFFLOAD_OK;
  ze_device_handle_t children[MOST_SIBLINGS];
  OFFLOAD_TRY(list_children(parent, children, &count));
  for (uint32_t i = 0; i < count; i++) {
    offload_ze_device child = {.driver = parent->driver, .handle = children[i]};
    offload_status status = describe(&child);
    if (status == OFFLOAD_UNSUPPORTED) continue;
    OFFLOAD_TRY(status);
    memcpy(child.info.path, parent->info.path, sizeof child.info.path);
    child.info.path[depth] = (*position)++;
    child.info.depth = depth + 1;
    memcpy(child.lineage, parent->lineage, sizeof child.lineage);
    child.lineage[depth] = child.handle;
    OFFLOAD_TRY(OFFLOAD_APPEND(&devices, child));
    OFFLOAD_TRY(add_children(&child, &(uint32_t){0}));
  }
  return OFFLOAD_OK;
}

offload_status offload_ze_start(uint32_t *count) {
  offload_ze_driver *drivers;
  uint32_t driver_count, roots = 0;
  OFFLOAD_TRY(offload_ze_start_drivers(&drivers, &driver_count));
  for (uint32_t i = 0; i < driver_count; i++)
    OFFLOAD_TRY(add_children(&(offload_ze_device){.driver = &drivers[i]}, &roots));
  *count = (uint32_t)devices.count;
  if (roots) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_NOT_FOUND, "no Level Zero driver has a device that runs SPIR-V");
}

offload_status offload_ze_describe_device(uint32_t index, offload_device_info *info) {
  *info = devices.items[index].info;
  return OFFLOAD_OK;
}

/* ---- Contexts ---- */

/* One context for all of a driver's devices lets them use each other's memory and events. */
static offload_status open_shared_context(offload_ze_driver *driver) {
  if (driver->context) return OFFLOAD_OK;
  offload_ze_context *context = offload_ze_new_context();
  if (!context) return offload_out_of_memory();
  ze_context_desc_t description = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  offload_status status =
      OFFLOAD_ZE(zeContextCreate, driver->handle, &description, &context->handle);
  if (status)
    offload_ze_free_context(context);
  else
    driver->context = context;
  return status;
}

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

offload_status offload_ze_open_device(uint32_t index, void **opened) {
  offload_ze_device *device = &devices.items[index];
  pthread_mutex_lock(&opening);
  offload_status status = open_shared_context(device->driver);
  device->context = device->driver->context;
  pthread_mutex_unlock(&opening);
  *opened = device;
  return status;
}

offload_status offload_ze_adopt_device(const offload_native *native, void **adopted,
                                       offload_device_info *info) {
  if (!native->context || !native->device)
    return offload_fail(OFFLOAD_INVALID, "to adopt a Level Zero device, give its context and it");
  size_t index = 0;
  while (index < devices.count && devices.items[index].handle != native->device) index++;
  if (index == devices.count)
    return offload_fail(OFFLOAD_NOT_FOUND, "the Level Zero loader lists no such device");
  offload_ze_device *device = malloc(sizeof *device);
  offload_ze_context *context = device ? offload_ze_new_context() : NULL;
  if (!context) {
    free(device);
    return offload_out_of_memory();
  }
  context->handle = native->context;
  context->only_device = native->device;
  pthread_mutex_lock(&opening);
  *device = devices.items[index];
  pthread_mutex_unlock(&opening);
  device->context = context;
  device->fills = (offload_ze_fills){0};
  *info = device->info;
  *adopted = device;
  return OFFLOAD_OK;
}

offload_status offload_ze_close_device(void *adopted) {
  offload_ze_device *device = adopted;
  offload_ze_free_context(device->context);
  free(device);
  return OFFLOAD_OK;
}

offload_status offload_ze_enable_peer(void *opened, void *opened_peer) {
  const offload_ze_device *device = opened, *peer = opened_peer;
  ze_bool_t reaches = false;
  if (device->context == peer->context)
    OFFLOAD_TRY(OFFLOAD_ZE(zeDeviceCanAccessPeer, device->handle, peer->handle, &reaches));
  if (reaches) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_UNSUPPORTED, "%s cannot reach the memory of %s", device->info.name,
                      peer->info.name);
}
