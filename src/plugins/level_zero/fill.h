/* Kernels that fill memory. For each fill with a pattern of over one byte, Intel's driver keeps an
 * allocation until the list is destroyed, which a queue's never is. */
#ifndef OFFLOAD_LEVEL_ZERO_FILL_H
#define OFFLOAD_LEVEL_ZERO_FILL_H

#include "plugins/level_zero/device.h"

/* The pattern has 2, 4 or 8 bytes. The kernels are built on first use. */
offload_status offload_ze_append_fill(offload_ze_device *device, ze_command_list_handle_t list,
                                      offload_span to, const void *pattern, size_t pattern_size);

/* Each queue holds the device's kernels, and the last one to end releases them. */
void offload_ze_hold_fills(offload_ze_device *device);
void offload_ze_drop_fills(offload_ze_device *device);

#endif
