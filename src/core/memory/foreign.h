/* Memory that crosses to or from the application: wrapped by us, or shown to it. */
#ifndef OFFLOAD_CORE_MEMORY_FOREIGN_H
#define OFFLOAD_CORE_MEMORY_FOREIGN_H

#include "core/memory/array.h"

/* `release` is called once nothing uses the memory, and never after a failure. */
offload_status offload_array_wrap(offload_device *device, const offload_view *view,
                                  void (*release)(void *context), void *context,
                                  offload_array **array);

/* Waits for the memory's work, ends its mappings and locks, and calls `release`. */
offload_status offload_wrapping_revoke(const offload_wrapping *wrapping);

/* From then on the array counts as one that others may write. */
offload_status offload_array_expose(const offload_array *array, offload_view *view);

#endif
