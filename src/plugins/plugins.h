/* The back ends that are linked in. */
#ifndef OFFLOAD_PLUGINS_H
#define OFFLOAD_PLUGINS_H

#include <offload_plugin.h>

typedef struct offload_backend {
  const offload_plugin *plugin;
  /* What it might have, so that a search starts no more drivers than it must. */
  bool gpus, cpus;
  /* The preferred CPU device, which ONEAPI_DEVICE_SELECTOR cannot hide. */
  bool own;
  int32_t dlpack_device; /* its DLDeviceType, or 0 */
  void *null_queue;      /* what an application means by a NULL queue; if NULL, it has none */
  /* Optional. For memory that has only a handle, gives the whole buffer that it is part of and its
   * offset there, or NULL and the address of the host's memory behind it. */
  void (*locate)(const offload_memory *memory, const void **buffer, uint64_t *begin);
} offload_backend;

/* In order of preference; ends with a NULL plugin. */
extern const offload_backend offload_backends[];

#endif
