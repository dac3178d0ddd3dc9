/* Counted locks, which keep host memory pinned for a device. */
#ifndef OFFLOAD_CORE_MEMORY_LOCK_H
#define OFFLOAD_CORE_MEMORY_LOCK_H

#include "core/memory/array.h"

/* A lock lasts until it is unlocked, or until no array is left over its memory. */
offload_status offload_lock(offload_device *device, const offload_array *host);
offload_status offload_unlock(offload_device *device, const offload_array *host);

#endif
