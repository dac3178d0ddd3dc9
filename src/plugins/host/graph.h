/* The host device's native graphs. */
#ifndef OFFLOAD_HOST_GRAPH_H
#define OFFLOAD_HOST_GRAPH_H

#include "base/error.h"
#include "plugins/plugins.h"

offload_status offload_host_create_graph(void *device, const offload_graph_node *nodes,
                                         uint32_t count, void **graph);
offload_status offload_host_patch_graph(void *graph, uint32_t node, const offload_command *command);
void offload_host_tile(void *graph, uint32_t node, const offload_window *windows, uint32_t count);
offload_status offload_host_run_graph(void *queue, void *graph);
offload_status offload_host_destroy_graph(void *device, void *graph);

#endif
