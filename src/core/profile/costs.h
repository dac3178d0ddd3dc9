/* Device time, summed for each kernel. */
#ifndef OFFLOAD_CORE_PROFILE_COSTS_H
#define OFFLOAD_CORE_PROFILE_COSTS_H

#include "core/device/device.h"

typedef struct offload_cost {
  char *kernel;
  char line[80]; /* of the script, for a generated kernel; otherwise empty */
  const offload_device *device;
  uint64_t launches;
  double seconds;
} offload_cost;

typedef OFFLOAD_LIST(offload_cost) offload_costs;

/* Counts one launch. */
offload_status offload_add_cost(offload_costs *costs, const char *kernel, const char *line,
                                const offload_device *device, double seconds);

/* Puts the costliest first. */
void offload_sort_costs(offload_costs *costs);

void offload_free_costs(offload_costs *costs);

#endif
