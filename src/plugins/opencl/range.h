/* Running a range that its group does not divide, as launches that it does.
 *
 * Each uneven axis is cut into a body of whole groups and a tail. For a kernel that
 * asks only for its global id, the tail simply starts at a global offset. A kernel
 * that asks for the global size would see its piece's, so its program is built with
 * offload_cl_exact_range, and then the offset of both pieces carries the axis's true size. */
#ifndef OFFLOAD_PLUGINS_OPENCL_RANGE_H
#define OFFLOAD_PLUGINS_OPENCL_RANGE_H

#include "plugins/opencl/device.h"

typedef struct offload_cl_piece {
  size_t offset[3], global[3], group[3];
} offload_cl_piece;

typedef struct offload_cl_plan {
  offload_range range; /* that it was made for */
  uint32_t count;
  offload_cl_piece pieces[8];
} offload_cl_plan;

typedef enum offload_cl_cutting {
  OFFLOAD_CL_WHOLE, /* the kernel can see its groups, and they divide the range */
  OFFLOAD_CL_BY_OFFSET,
  OFFLOAD_CL_BY_EXACT_RANGE
} offload_cl_cutting;

/* OpenCL C to go before a program's own. */
extern const char offload_cl_exact_range[];

void offload_cl_plan_range(const offload_cl_device *device, offload_cl_cutting cutting,
                           const offload_range *range, offload_cl_plan *plan);

#endif
