/* The driver, its devices and its contexts. */
#include <stdio.h>

#include "base/system.h"
#include "driver.h"

enum { MOST_DEVICES = 8, INTEL = 0x8086 };

static object *driver;
static device *roots[MOST_DEVICES], *parts[MOST_DEVICES][MOST_DEVICES];
static uint64_t start_time;

static bool has_version(uint32_t minor) {
  return offload_driver_settings()->minor_version >= minor;
}

bool offload_driver_can_reach(const device *from, const device *to) {
  return from->root == to->root || offload_driver_settings()->peers;
}

/* It wraps a second after the start, so that tests see it happen. */
uint64_t offload_driver_clock(void) {
  uint64_t ticks = (offload_nanoseconds() - start_time) / (1000000000 / CLOCK_RATE);
  return (ticks - CLOCK_RATE) & (((uint64_t)1 << CLOCK_BITS) - 1);
}

/* ---- The driver ---- */

static device *new_device(device *root, uint32_t index) {
  device *created = offload_driver_create(sizeof *created, DEVICE, NULL);
  created->root = root ? root : created;
  created->index = index;
  return created;
}

static void start(void) {
  const driver_settings *settings = offload_driver_settings();
  REQUIRE(settings->devices <= MOST_DEVICES && settings->sub_devices <= MOST_DEVICES,
          "there can be at most %d devices, with as many parts each", MOST_DEVICES);
  start_time = offload_nanoseconds();
  driver = offload_driver_create(sizeof *driver, DRIVER, NULL);
  for (uint32_t i = 0; i < settings->devices; i++) {
    roots[i] = new_device(NULL, i);
    for (uint32_t j = 0; j < settings->sub_devices; j++) parts[i][j] = new_device(roots[i], j);
  }
  offload_driver_start();
}

static ze_result_t init(ze_init_flags_t flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!offload_driver_settings()->devices || (flags && !(flags & ZE_INIT_FLAG_GPU_ONLY)))
    return ZE_RESULT_ERROR_UNINITIALIZED;
  pthread_once(&once, start);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_drivers(uint32_t *count, ze_driver_handle_t *drivers) {
  if (!driver) return ZE_RESULT_ERROR_UNINITIALIZED; /* newer loaders try this first */
  CALL();
  if (offload_driver_listing(count, drivers, 1)) drivers[0] = (ze_driver_handle_t)driver;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers,
                                offload_ze_flags *types) {
  REQUIRE_TYPE(types, OFFLOAD_ZE_DRIVER_TYPES);
  ze_result_t result =
      init(types->flags & OFFLOAD_ZE_GPU_DRIVERS ? ZE_INIT_FLAG_GPU_ONLY : ZE_INIT_FLAG_VPU_ONLY);
  return result ? result : get_drivers(count, drivers);
}

static ze_result_t get_version(ze_driver_handle_t handle, ze_api_version_t *version) {
  CALL();
  offload_driver_get(handle, DRIVER);
  *version = (ze_api_version_t)ZE_MAKE_VERSION(1, offload_driver_settings()->minor_version);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_driver_properties(ze_driver_handle_t handle,
                                         ze_driver_properties_t *properties) {
  CALL();
  offload_driver_get(handle, DRIVER);
  /* Newer loaders ask with no stype. */
  properties->uuid = (ze_driver_uuid_t){{"offload tests"}};
  properties->driverVersion = 1;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_ipc_properties(ze_driver_handle_t handle,
                                      ze_driver_ipc_properties_t *properties) {
  CALL();
  offload_driver_get(handle, DRIVER);
  REQUIRE_TYPE(properties, ZE_STRUCTURE_TYPE_DRIVER_IPC_PROPERTIES);
  properties->flags = ZE_IPC_PROPERTY_FLAG_MEMORY | ZE_IPC_PROPERTY_FLAG_EVENT_POOL;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_extensions(ze_driver_handle_t handle, uint32_t *count,
                                  ze_driver_extension_properties_t *extensions) {
  typedef ze_driver_extension_properties_t extension;
  CALL();
  offload_driver_get(handle, DRIVER);
  const uint32_t first = ZE_MAKE_VERSION(1, 0), mutability = offload_driver_settings()->mutability;
  extension all[5] = {{ZE_GLOBAL_OFFSET_EXP_NAME, first},
                      {ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, first}};
  uint32_t total = 2;
  if (has_version(9)) all[total++] = (extension){OFFLOAD_ZE_APPEND_LISTS_EXTENSION, first};
  if (has_version(14)) all[total++] = (extension){OFFLOAD_ZE_MAP_HOST_EXTENSION, first};
  if (mutability) all[total++] = (extension){OFFLOAD_ZE_MUTABLE_EXTENSION, first + mutability - 1};
  uint32_t written = offload_driver_listing(count, extensions, total);
  for (uint32_t i = 0; i < written; i++) extensions[i] = all[i];
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_function_address(ze_driver_handle_t handle, const char *name,
                                        void **address) {
  static const struct {
    const char *name;
    void (*function)(void);
    uint32_t minor_version, mutability;
  } functions[] = {
      {"zeCommandListImmediateAppendCommandListsExp", (void (*)(void))offload_driver_append_lists,
       9, 0},
      {"zeCommandListGetNextCommandIdExp", (void (*)(void))offload_driver_next_id, 9, 1},
      {"zeCommandListUpdateMutableCommandsExp", (void (*)(void))offload_driver_change_commands, 9,
       1},
      {"zeCommandListGetNextCommandIdWithKernelsExp",
       (void (*)(void))offload_driver_next_id_with_kernels, 10, 2},
      {"zeCommandListUpdateMutableCommandKernelsExp", (void (*)(void))offload_driver_change_kernels,
       10, 2}};
  CALL();
  offload_driver_get(handle, DRIVER);
  for (size_t i = 0; i < OFFLOAD_LENGTH(functions); i++) {
    if (strcmp(name, functions[i].name) != 0 || !has_version(functions[i].minor_version) ||
        offload_driver_settings()->mutability < functions[i].mutability)
      continue;
    memcpy(address, &functions[i].function, sizeof *address);
    return ZE_RESULT_SUCCESS;
  }
  return ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

/* ---- Devices ---- */

static ze_result_t list_devices(device *const *all, uint32_t total, uint32_t *count,
                                ze_device_handle_t *handles) {
  uint32_t written = offload_driver_listing(count, handles, total);
  for (uint32_t i = 0; i < written; i++) handles[i] = (ze_device_handle_t)all[i];
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_devices(ze_driver_handle_t handle, uint32_t *count,
                               ze_device_handle_t *devices) {
  CALL();
  offload_driver_get(handle, DRIVER);
  return list_devices(roots, offload_driver_settings()->devices, count, devices);
}

static ze_result_t get_sub_devices(ze_device_handle_t handle, uint32_t *count,
                                   ze_device_handle_t *devices) {
  CALL();
  const device *parent = offload_driver_get(handle, DEVICE);
  uint32_t total = parent == parent->root ? offload_driver_settings()->sub_devices : 0;
  return list_devices(parts[parent->root->index], total, count, devices);
}

static ze_result_t get_properties(ze_device_handle_t handle, ze_device_properties_t *properties) {
  CALL();
  const device *asked = offload_driver_get(handle, DEVICE);
  uint32_t mutability = offload_driver_settings()->mutability;
  bool counts_ticks = properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
  REQUIRE(!counts_ticks || has_version(2), "DEVICE_PROPERTIES_1_2 is newer than the driver");
  if (!counts_ticks) REQUIRE_TYPE(properties, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
  offload_ze_mutable_properties *offered =
      offload_driver_find_link(properties->pNext, OFFLOAD_ZE_MUTABLE_PROPERTIES,
                               (uint32_t[]){mutability ? OFFLOAD_ZE_MUTABLE_PROPERTIES : 0, 0});
  if (offered)
    offered->command_flags =
        OFFLOAD_ZE_MUTABLE_DISPATCH | (mutability > 1 ? OFFLOAD_ZE_MUTABLE_KERNEL : 0);
  bool is_part = asked != asked->root;
  *properties = (ze_device_properties_t){
      .stype = properties->stype,
      .pNext = properties->pNext,
      .type = ZE_DEVICE_TYPE_GPU,
      .vendorId = INTEL, /* whose layout of IPC handles it follows */
      .flags = (is_part ? ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE : 0) |
               (offload_driver_settings()->integrated ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : 0),
      .subdeviceId = is_part ? asked->index : 0,
      .maxMemAllocSize = USUAL_ALLOCATION,
      .numThreadsPerEU = 1,
      .physicalEUSimdWidth = 8,
      .numEUsPerSubslice = is_part ? 2 : 4,
      .numSubslicesPerSlice = 1,
      .numSlices = 1,
      .timerResolution = counts_ticks ? CLOCK_RATE : 1000000000 / CLOCK_RATE,
      .timestampValidBits = CLOCK_BITS,
      .kernelTimestampValidBits = 32,
      .uuid = {{(uint8_t)asked->root->index, (uint8_t)(is_part ? asked->index + 1 : 0)}}};
  int length = snprintf(properties->name, 64, "Level Zero test device %u", asked->root->index);
  if (is_part) snprintf(properties->name + length, 16, ".%u", asked->index);
  return ZE_RESULT_SUCCESS;
}

/* Checks a structure's type and chain, then fills it. */
#define ANSWER(properties, type, ...)                                                              \
  do {                                                                                             \
    REQUIRE_TYPE(properties, type);                                                                \
    REQUIRE(!(properties)->pNext, "nothing belongs in this chain");                                \
    *(properties) = (__typeof__(*(properties))){.stype = (type), __VA_ARGS__};                     \
  } while (0)

static ze_result_t get_compute_properties(ze_device_handle_t handle,
                                          ze_device_compute_properties_t *properties) {
  CALL();
  offload_driver_get(handle, DEVICE);
  ANSWER(properties, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES, .maxTotalGroupSize = MOST_GROUP,
         .maxGroupSizeX = MOST_GROUP, .maxGroupSizeY = MOST_GROUP, .maxGroupSizeZ = MOST_GROUP,
         .maxGroupCountX = UINT32_MAX, .maxGroupCountY = UINT32_MAX, .maxGroupCountZ = UINT32_MAX,
         .maxSharedLocalMemory = LOCAL_MEMORY, .numSubGroupSizes = 1, .subGroupSizes = {1});
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_module_properties(ze_device_handle_t handle,
                                         ze_device_module_properties_t *properties) {
  CALL();
  offload_driver_get(handle, DEVICE);
  ANSWER(properties, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES,
         .spirvVersionSupported = ZE_MAKE_VERSION(1, 4),
         .flags = ZE_DEVICE_MODULE_FLAG_FP16 | ZE_DEVICE_MODULE_FLAG_FP64 |
                  ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS,
         .fp32flags = ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT, .maxArgumentsSize = 2048,
         .printfBufferSize = 1 << 20);
  return ZE_RESULT_SUCCESS;
}

/* The copy engine comes first, to catch code that takes ordinal 0 for granted. */
static ze_result_t get_queue_groups(ze_device_handle_t handle, uint32_t *count,
                                    ze_command_queue_group_properties_t *groups) {
  CALL();
  offload_driver_get(handle, DEVICE);
  uint32_t written = offload_driver_listing(count, groups, ORDINALS);
  for (uint32_t i = 0; i < written; i++)
    ANSWER(&groups[i], ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES,
           .flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                    (i == COMPUTE_ORDINAL ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0),
           .maxMemoryFillPatternSize = LONGEST_PATTERN, .numQueues = 1);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_memories(ze_device_handle_t handle, uint32_t *count,
                                ze_device_memory_properties_t *memories) {
  CALL();
  offload_driver_get(handle, DEVICE);
  if (offload_driver_listing(count, memories, 1))
    ANSWER(memories, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES, .totalSize = DEVICE_MEMORY);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_memory_access(ze_device_handle_t handle,
                                     ze_device_memory_access_properties_t *properties) {
  CALL();
  offload_driver_get(handle, DEVICE);
  ze_memory_access_cap_flags_t all = ZE_MEMORY_ACCESS_CAP_FLAG_RW |
                                     ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC |
                                     ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT;
  ANSWER(properties, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES,
         .hostAllocCapabilities = all, .deviceAllocCapabilities = all,
         .sharedSingleDeviceAllocCapabilities = all,
         .sharedSystemAllocCapabilities = offload_driver_settings()->integrated ? all : 0);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_external_memory(ze_device_handle_t handle,
                                       ze_device_external_memory_properties_t *properties) {
  CALL();
  offload_driver_get(handle, DEVICE);
  ANSWER(properties, ZE_STRUCTURE_TYPE_DEVICE_EXTERNAL_MEMORY_PROPERTIES,
         .memoryAllocationExportTypes = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t can_access_peer(ze_device_handle_t handle, ze_device_handle_t peer,
                                   ze_bool_t *can) {
  CALL();
  *can = offload_driver_can_reach(offload_driver_get(handle, DEVICE),
                                  offload_driver_get(peer, DEVICE));
  return ZE_RESULT_SUCCESS;
}

/* ---- Contexts ---- */

static ze_result_t create_context(ze_driver_handle_t handle, const ze_context_desc_t *description,
                                  ze_context_handle_t *context) {
  CALL();
  offload_driver_get(handle, DRIVER);
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
  *context = offload_driver_create(sizeof(object), CONTEXT, NULL);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_context(ze_context_handle_t context) {
  CALL_ALONE_ON(context);
  offload_driver_destroy(offload_driver_get(context, CONTEXT));
  return ZE_RESULT_SUCCESS;
}

/* ---- Tables ---- */

TABLE(zeGetGlobalProcAddrTable, ze_global_dditable_t) {
  pDdiTable->pfnInit = init;
  SET_NEWER_ENTRY(1, 10, init_drivers);
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetDriverProcAddrTable, ze_driver_dditable_t) {
  pDdiTable->pfnGet = get_drivers;
  pDdiTable->pfnGetApiVersion = get_version;
  pDdiTable->pfnGetProperties = get_driver_properties;
  pDdiTable->pfnGetIpcProperties = get_ipc_properties;
  pDdiTable->pfnGetExtensionProperties = get_extensions;
  pDdiTable->pfnGetExtensionFunctionAddress = get_function_address;
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetDeviceProcAddrTable, ze_device_dditable_t) {
  pDdiTable->pfnGet = get_devices;
  pDdiTable->pfnGetSubDevices = get_sub_devices;
  pDdiTable->pfnGetProperties = get_properties;
  pDdiTable->pfnGetComputeProperties = get_compute_properties;
  pDdiTable->pfnGetModuleProperties = get_module_properties;
  pDdiTable->pfnGetCommandQueueGroupProperties = get_queue_groups;
  pDdiTable->pfnGetMemoryProperties = get_memories;
  pDdiTable->pfnGetMemoryAccessProperties = get_memory_access;
  pDdiTable->pfnGetExternalMemoryProperties = get_external_memory;
  pDdiTable->pfnCanAccessPeer = can_access_peer;
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetContextProcAddrTable, ze_context_dditable_t) {
  pDdiTable->pfnCreate = create_context;
  pDdiTable->pfnDestroy = destroy_context;
  return ZE_RESULT_SUCCESS;
}
