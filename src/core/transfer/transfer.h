/* Filling, copying, reading and writing arrays, strided ones too. */
#ifndef OFFLOAD_CORE_TRANSFER_TRANSFER_H
#define OFFLOAD_CORE_TRANSFER_TRANSFER_H

#include "core/memory/array.h"

/* The commands of one fill or copy, to run in order: none for an empty array, two for
 * a copy that overlaps. A strided one is a launch. The plan holds all that they use
 * but the arrays themselves. */
typedef struct offload_plan {
  uint32_t count;
  offload_command commands[2];
  offload_kernel *kernels[2];
  offload_array *temporary;
} offload_plan;

/* `element` is one element of the array's type. */
offload_status offload_plan_fill(const offload_array *to, const void *element, offload_plan *plan);

/* Checks that type, shape and device are equal. */
offload_status offload_plan_copy(const offload_array *to, const offload_array *from,
                                 offload_plan *plan);

/* After a plan was made with success. */
void offload_plan_free(offload_plan *plan);

/* These use the device's default queue. A copy may be between any two devices. */
offload_status offload_array_fill(const offload_array *to, const void *element);
offload_status offload_array_copy(const offload_array *to, const offload_array *from);

/* The bytes are row-major. They may be reused as soon as the call returns. */
offload_status offload_array_write(const offload_array *to, const void *bytes);
offload_status offload_array_read(const offload_array *from, void *bytes);

#endif
