/* Unified shared memory of the three kinds, and its way to other processes. */
#ifndef OFFLOAD_LEVEL_ZERO_MEMORY_H
#define OFFLOAD_LEVEL_ZERO_MEMORY_H

#include "plugins/level_zero/device.h"

static inline void *offload_ze_address(offload_span span) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr): the table gives addresses as integers */
  return span.memory ? (void *)(uintptr_t)(span.memory->address + span.offset) : NULL;
}

/* Entries of the plugin's table. */
offload_status offload_ze_acquire_memory(void *opened, offload_memory *memory);
offload_status offload_ze_release_memory(void *opened, offload_memory *memory);
offload_status offload_ze_export_memory(void *opened, offload_memory *memory,
                                        offload_ipc_handle *handle);
offload_status offload_ze_import_memory(void *opened, const offload_ipc_handle *handle,
                                        offload_memory *memory);

#endif
