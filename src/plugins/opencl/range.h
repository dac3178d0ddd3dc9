/* Running a range that its group does not divide, as launches that it does.
 *
 * Each uneven axis is cut into a body of whole groups and a tail. For a kernel that
 * asks only for its global id, the tail simply starts at a global offset. A kernel
 * that asks for the global size would see its piece's, so its program is built with
 * offload_cl_exact_range, and then the offset of both pieces carries the axis's true size.
 *
 * A second launch costs more than a small range's work. So on PoCL such a range is padded to
 * whole groups instead, and runs through a guarded twin (see twin.h). */
#ifndef OFFLOAD_PLUGINS_OPENCL_RANGE_H
#define OFFLOAD_PLUGINS_OPENCL_RANGE_H

#include "plugins/opencl/device.h"

typedef struct offload_cl_piece {
  size_t offset[3], global[3], group[3];
} offload_cl_piece;

typedef struct offload_cl_plan {
  offload_range range; /* that it was made for */
  bool padded;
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

static inline bool offload_cl_sees_groups(const offload_signature *signature) {
  return signature->uses & OFFLOAD_USES_GROUPS || signature->required_group[0];
}

/* Whether ranges of all sizes should share a few group sizes, as each costs a compilation. */
static inline bool offload_cl_shares_groups(const offload_cl_device *device) {
  return device->info.type == OFFLOAD_CPU && device->habits.compiles_lazily;
}

void offload_cl_plan_range(const offload_cl_device *device, offload_cl_cutting cutting,
                           bool can_pad, const offload_range *range, offload_cl_plan *plan);

#endif
