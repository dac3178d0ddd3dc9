/* Host memory that a device has been given access to, and counted locks on it. */
#ifndef OFFLOAD_CORE_MEMORY_PIN_H
#define OFFLOAD_CORE_MEMORY_PIN_H

#include "core/memory/array.h"

/* Whether it is an array of the device whose arrays are plain host memory. */
static inline bool offload_is_host_array(const offload_array *array) {
  return array->device->hardware->own;
}

/* Fails, naming `action`, unless the array is a contiguous one of the host device. */
offload_status offload_check_host_array(const offload_array *array, const char *action);

typedef enum offload_overlap { OFFLOAD_APART, OFFLOAD_INSIDE, OFFLOAD_ACROSS } offload_overlap;

/* Where one host array lies with respect to another. */
offload_overlap offload_compare_ranges(const offload_array *array, const offload_array *other);

/* The device's name for all of a host block. Work on the two is ordered as on one. */
offload_status offload_pin(offload_device *device, offload_block *host, offload_block **alias);

bool offload_is_pinned(const offload_device *device, const offload_block *host);

/* Orders work on an idle host block and its aliases by `uses`; NULL gives it its own again. */
void offload_share_uses(offload_block *host, offload_uses *uses);

/* Revokes every alias of an idle block. */
void offload_revoke_pins(offload_block *host);

offload_status offload_lock(offload_device *device, offload_array *host);
offload_status offload_unlock(offload_device *device, const offload_array *host);

void offload_locks_release(offload_device *device);

#endif
