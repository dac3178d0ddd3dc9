/* Devices and sub-devices. */
#ifndef OFFLOAD_LEVEL_ZERO_DEVICE_H
#define OFFLOAD_LEVEL_ZERO_DEVICE_H

#include "plugins/level_zero/signal.h"

/* Beyond this, Intel's compiler must be asked for 64-bit offsets. */
#define OFFLOAD_ZE_SHORT_REACH ((uint64_t)1 << 32)

/* The kernels of fill.h, for patterns of 2, 4 and 8 bytes. */
typedef struct offload_ze_fills {
  uint32_t holders;
  void *program, *functions[3];
  offload_function_info infos[3];
} offload_ze_fills;

typedef struct offload_ze_device {
  offload_ze_driver *driver;
  ze_device_handle_t handle;
  ze_device_handle_t lineage[3]; /* the devices along `info.path`, ending with this one */
  offload_ze_context *context;   /* NULL until it is opened */
  offload_device_info info;
  uint32_t ordinal;          /* of the group of queues that run kernels */
  uint32_t mutable_parts;    /* OFFLOAD_ZE_MUTABLE_*: none, DISPATCH, or that and KERNEL */
  uint64_t usual_allocation; /* a larger one must ask for relaxed limits */
  offload_ze_fills fills;
  double tick_seconds;
  uint32_t tick_bits;
  bool by_intel, rounds_division, integrated, reaches_any_host_memory, exports_descriptors;
} offload_ze_device;

/* Entries of the plugin's table. */
offload_status offload_ze_start(uint32_t *count);
offload_status offload_ze_describe_device(uint32_t index, offload_device_info *info);
offload_status offload_ze_open_device(uint32_t index, void **opened);
offload_status offload_ze_adopt_device(const offload_native *native, void **adopted,
                                       offload_device_info *info);
offload_status offload_ze_close_device(void *adopted);
offload_status offload_ze_enable_peer(void *opened, void *opened_peer);

#endif
