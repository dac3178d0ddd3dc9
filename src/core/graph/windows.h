/* Telling a back end that tiles chains of nodes where each node reads and writes. */
#ifndef OFFLOAD_CORE_GRAPH_WINDOWS_H
#define OFFLOAD_CORE_GRAPH_WINDOWS_H

#include "core/launch/launch.h"

/* Follows the creation or a patch of the plugin's node `slot`. `kernel` is that of a launch. */
void offload_show_windows(const offload_device *device, void *graph, uint32_t slot,
                          const offload_command *command, offload_kernel *kernel);

#endif
