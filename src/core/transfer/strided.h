/* Moving the elements of strided views, by a generated kernel or on the host. */
#ifndef OFFLOAD_CORE_TRANSFER_STRIDED_H
#define OFFLOAD_CORE_TRANSFER_STRIDED_H

#include "core/memory/array.h"

/* A launch that copies `from` into `to`, or with a NULL `from` fills it with `element`.
 * The caller frees the command's arguments, and releases the kernel. Fails with
 * OFFLOAD_UNSUPPORTED when there is no compiler. */
offload_status offload_strided_launch(const offload_array *to, const offload_array *from,
                                      const void *element, offload_command *command,
                                      offload_kernel **kernel);

/* In these, `strided` is the array's first element, in memory that the host can reach. */
void offload_gather(const offload_array *array, const void *strided, void *dense);
/* With `repeat`, `dense` is one element. */
void offload_scatter(const offload_array *array, void *strided, const void *dense, bool repeat);

void offload_strided_release(offload_device *device);

#endif
