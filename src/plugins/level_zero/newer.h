/* The parts of Level Zero after version 1.4 that we use. Debian's headers lack them,
 * and our own names keep clear of headers that have them. */
#ifndef OFFLOAD_LEVEL_ZERO_NEWER_H
#define OFFLOAD_LEVEL_ZERO_NEWER_H

#include <level_zero/ze_api.h>

#define OFFLOAD_ZE_APPEND_LISTS_EXTENSION "ZE_experimental_immediate_command_list_append"
#define OFFLOAD_ZE_MUTABLE_EXTENSION "ZE_experimental_mutable_command_list"
#define OFFLOAD_ZE_MAP_HOST_EXTENSION "ZE_extension_external_memmap_sysmem"

/* Values of `stype`. */
enum {
  OFFLOAD_ZE_MUTABLE_PROPERTIES = 0x20015,
  OFFLOAD_ZE_MUTABLE_LIST = 0x20016,
  OFFLOAD_ZE_COMMAND_ID = 0x20017,
  OFFLOAD_ZE_CHANGES = 0x20018,
  OFFLOAD_ZE_NEW_ARGUMENT = 0x20019,
  OFFLOAD_ZE_NEW_GROUP_COUNT = 0x2001a,
  OFFLOAD_ZE_NEW_GROUP_SIZE = 0x2001b,
  OFFLOAD_ZE_NEW_OFFSET = 0x2001c,
  OFFLOAD_ZE_DRIVER_TYPES = 0x20021,
  OFFLOAD_ZE_MAP_HOST = 0x20037
};

enum { OFFLOAD_ZE_GPU_DRIVERS = 1 << 0 };
enum { OFFLOAD_ZE_QUEUE_IN_ORDER = 1 << 1 };

enum {
  OFFLOAD_ZE_MUTABLE_ARGUMENTS = 1 << 0,
  OFFLOAD_ZE_MUTABLE_GROUP_COUNT = 1 << 1,
  OFFLOAD_ZE_MUTABLE_GROUP_SIZE = 1 << 2,
  OFFLOAD_ZE_MUTABLE_OFFSET = 1 << 3,
  OFFLOAD_ZE_MUTABLE_DISPATCH = (1 << 4) - 1, /* the four above */
  OFFLOAD_ZE_MUTABLE_KERNEL = 1 << 6
};

/* The layout of the descriptors MUTABLE_LIST, COMMAND_ID, CHANGES and DRIVER_TYPES. */
typedef struct offload_ze_flags {
  uint32_t stype;
  const void *next;
  uint32_t flags;
} offload_ze_flags;

typedef struct offload_ze_mutable_properties {
  uint32_t stype;
  void *next;
  uint32_t list_flags, command_flags;
} offload_ze_mutable_properties;

/* A link in the chain of CHANGES. `stype` says which member of the union it has. */
typedef struct offload_ze_change {
  uint32_t stype;
  const void *next;
  uint64_t command;
  union {
    struct {
      uint32_t index;
      size_t size;
      const void *value;
    } argument;
    const ze_group_count_t *group_count;
    uint32_t group_size[3];
    uint32_t offset[3];
  };
} offload_ze_change;

typedef struct offload_ze_map_host {
  uint32_t stype;
  const void *next;
  void *pages;
  uint64_t size;
} offload_ze_map_host;

/* zeInitDrivers */
typedef ze_result_t offload_ze_init_drivers_call(uint32_t *count, ze_driver_handle_t *drivers,
                                                 offload_ze_flags *types);
/* zeMemPutIpcHandle */
typedef ze_result_t offload_ze_put_memory_call(ze_context_handle_t context,
                                               ze_ipc_mem_handle_t handle);
/* zeEventPoolPutIpcHandle */
typedef ze_result_t offload_ze_put_pool_call(ze_context_handle_t context,
                                             ze_ipc_event_pool_handle_t handle);
/* zeCommandListImmediateAppendCommandListsExp */
typedef ze_result_t offload_ze_append_lists_call(ze_command_list_handle_t immediate, uint32_t count,
                                                 ze_command_list_handle_t *lists,
                                                 ze_event_handle_t signal, uint32_t wait_count,
                                                 ze_event_handle_t *waits);
/* zeCommandListGetNextCommandIdExp */
typedef ze_result_t offload_ze_next_id_call(ze_command_list_handle_t list,
                                            const offload_ze_flags *mutable_parts, uint64_t *id);
/* zeCommandListGetNextCommandIdWithKernelsExp */
typedef ze_result_t offload_ze_next_id_with_kernels_call(ze_command_list_handle_t list,
                                                         const offload_ze_flags *mutable_parts,
                                                         uint32_t count,
                                                         ze_kernel_handle_t *kernels, uint64_t *id);
/* zeCommandListUpdateMutableCommandsExp */
typedef ze_result_t offload_ze_change_commands_call(ze_command_list_handle_t list,
                                                    const offload_ze_flags *changes);
/* zeCommandListUpdateMutableCommandKernelsExp */
typedef ze_result_t offload_ze_change_kernels_call(ze_command_list_handle_t list, uint32_t count,
                                                   uint64_t *ids, ze_kernel_handle_t *kernels);

#endif
