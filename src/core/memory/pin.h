/* Host memory that a device has been given access to. */
#ifndef OFFLOAD_CORE_MEMORY_PIN_H
#define OFFLOAD_CORE_MEMORY_PIN_H

#include "core/memory/array.h"

/* Whether it is an array of the device whose arrays are plain host memory. */
static inline bool offload_is_host_array(const offload_array *array) {
  return array->device->hardware->own;
}

/* Fails, naming `action`, unless the array is a contiguous one of the host device. */
offload_status offload_check_host_array(const offload_array *array, const char *action);

/* The device's name for all of a host block. Work on the two is ordered as on one. */
offload_status offload_pin(offload_device *device, offload_block *host, offload_block **alias);

bool offload_is_pinned(const offload_device *device, const offload_block *host);

/* The block that an alias names, or else the block itself. */
offload_block *offload_pinned_block(offload_block *block);

/* Call after a block's `uses` has changed. */
void offload_update_pins(offload_block *host);

/* Revokes every alias of an idle block. */
void offload_revoke_pins(offload_block *host);

#endif
