/* Device time, summed for each kernel. */
#ifndef OFFLOAD_CORE_PROFILE_COSTS_H
#define OFFLOAD_CORE_PROFILE_COSTS_H

#include "core/device/device.h"

/* Room for a script's name, as Lua shortens it, and a line's number. */
enum { OFFLOAD_LINE_BYTES = 80 };

typedef struct offload_cost {
  char *kernel;
  char line[OFFLOAD_LINE_BYTES]; /* of the script, for a generated kernel; otherwise empty */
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
