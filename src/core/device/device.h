/* A device as one runtime sees it. The plugin's handle is the process's; queues,
 * the pool and the counters are the runtime's, and last as long as it does. */
#ifndef OFFLOAD_CORE_DEVICE_DEVICE_H
#define OFFLOAD_CORE_DEVICE_DEVICE_H

#include <stdatomic.h>

#include "core/device/runtime.h"

/* One for each device in the process. */
typedef struct offload_hardware {
  const offload_plugin *plugin;
  uint32_t index;
  char id[48]; /* "opencl:0" */
  offload_device_info info;
  void *handle;
  bool opened, adopted;
  bool own; /* its arrays are the process's plain memory */
  /* Non-zero once it cannot be used; see offload_device_ready. */
  atomic_int condition;
} offload_hardware;

enum { OFFLOAD_WORKING, OFFLOAD_LOST, OFFLOAD_INHERITED };

typedef struct offload_traffic {
  uint64_t launches, uploads, downloads, uploaded_bytes, downloaded_bytes;
} offload_traffic;

typedef struct offload_peer {
  offload_device *device;
  bool reached;
} offload_peer;

struct offload_device {
  offload_object object; /* the runtime holds a reference */
  offload_runtime *runtime;
  offload_hardware *hardware;
  const offload_plugin *plugin;
  const struct offload_backend *backend;
  const offload_device_info *info;
  const char *id;
  /* Both are set by offload_device_ready. */
  void *handle;
  offload_queue *queue; /* the default one */

  OFFLOAD_LIST(offload_queue *) queues;
  offload_queue *abandoned; /* those with no references, the latest first */
  /* The plugin's queue through which monitors reach their blocks, once one has had to. */
  struct {
    void *queue, *event;
    uint64_t records;
  } side;
  OFFLOAD_LIST(offload_peer) peers;
  char loss[512]; /* the cause, if this runtime saw the device fail */
  offload_traffic traffic;
  struct offload_pool *pool;
  struct offload_staging *staging;
  struct offload_strided_kernels *strided_kernels;
  LIST_HEAD(, offload_mapping) mappings; /* the latest first */
  void *mapped, *locks;                  /* tsearch trees of mappings and of locks, by place */
  int zero_copy;                         /* see offload_zero_copy_mode; 0 until decided */
  uint32_t cancels;                      /* how often its work was cancelled */
};

/* "cpu", "gpu" or "accelerator". */
const char *offload_device_type_name(offload_device_type type);

/* The runtime's device for this hardware: the same one each time. It is borrowed. */
offload_status offload_device_get(offload_runtime *runtime, offload_hardware *hardware,
                                  offload_device **device);

/* A new device over the application's own context, and queue if it gives one. It is borrowed. */
offload_status offload_device_adopt(offload_runtime *runtime, const char *backend,
                                    const offload_native *native, offload_device **device);

offload_status offload_device_prepare(offload_device *device);

/* Call before using the plugin. Opens the device on first use, and fails if it is
 * lost or was opened before a fork. */
static inline offload_status offload_device_ready(offload_device *device) {
  bool working = !atomic_load_explicit(&device->hardware->condition, memory_order_relaxed);
  return working && device->queue ? OFFLOAD_OK : offload_device_prepare(device);
}

offload_status offload_device_failed(offload_device *device, offload_status status);

/* Pass every plugin call's status through this, which notes a lost device. */
static inline offload_status offload_device_check(offload_device *device, offload_status status) {
  return status == OFFLOAD_OK ? status : offload_device_failed(device, status);
}

static inline bool offload_device_has(const offload_device *device, uint32_t feature) {
  return (device->info->features & feature) == feature;
}

/* Whether `device`'s queues can use `other`'s memory and events. */
bool offload_device_reaches(offload_device *device, offload_device *other);

/* Waits for all of the device's queues. */
offload_status offload_device_sync(offload_device *device);

/* Frees a device that holds nothing but its queues. */
void offload_device_free(offload_device *device);

#endif
