/* Timing every command of a runtime on its device, between two events. */
#ifndef OFFLOAD_CORE_PROFILE_PROFILER_H
#define OFFLOAD_CORE_PROFILE_PROFILER_H

#include "core/profile/costs.h"

typedef struct offload_profiler offload_profiler;

/* Writes the place in the script that is submitting work, such as "heat.lua:12", if it can. */
typedef void offload_locate(void *context, char *text, size_t size);

/* Releasing the profiler before it has finished leaves the path as it was. */
offload_status offload_profiler_start(offload_runtime *runtime, const char *path,
                                      offload_locate *locate, void *context,
                                      offload_profiler **profiler);

/* Waits for the timed work, and writes the file. The costs are sorted, and the profiler's. */
offload_status offload_profiler_finish(offload_profiler *profiler, const offload_costs **costs);

#endif
