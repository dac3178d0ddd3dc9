/* The host device's memory. */
#ifndef OFFLOAD_HOST_MEMORY_H
#define OFFLOAD_HOST_MEMORY_H

#include "base/error.h"

offload_status offload_host_acquire_memory(void *device, offload_memory *memory);
offload_status offload_host_release_memory(void *device, offload_memory *memory);
offload_status offload_host_export_memory(void *device, offload_memory *memory,
                                          offload_ipc_handle *handle);
offload_status offload_host_import_memory(void *device, const offload_ipc_handle *handle,
                                          offload_memory *memory);
offload_status offload_host_prefault(void *queue, offload_span span);

/* Zeroed memory that other processes can map, and that nobody can shrink under them. */
offload_status offload_host_create_shared(uint64_t size, int *descriptor, void **address);
/* Maps what offload_host_create_shared made. The descriptor stays the caller's. */
offload_status offload_host_map_shared(int descriptor, uint64_t size, void **address);

static inline char *offload_host_address(offload_span span) {
  return span.memory ? (char *)span.memory->host + span.offset : NULL;
}

/* What one thread needs to run groups: local and private memory. Starts zeroed. */
typedef struct offload_host_scratch {
  char *bytes;
  uint64_t size;
} offload_host_scratch;

bool offload_host_grow_scratch(offload_host_scratch *scratch, uint64_t size);
void offload_host_free_scratch(offload_host_scratch *scratch);

/* The contents are not kept. */
static inline bool offload_host_reserve_scratch(offload_host_scratch *scratch, uint64_t size) {
  return size <= scratch->size || offload_host_grow_scratch(scratch, size);
}

#endif
