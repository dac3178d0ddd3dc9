/* Launches that were captured before their kernels were built. */
#include "core/graph/graph.h"

bool offload_choice_is_provisional(const offload_choice *choice) {
  for (size_t i = 0; choice && i < choice->alternatives.count; i++)
    if (choice->alternatives.items[i].operation->work->provisional) return true;
  return false;
}

offload_status offload_operation_await_kernel(offload_operation *operation) {
  if (!operation->work->provisional) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_kernel_build(operation->work->plan.kernels[0]));
  offload_operation *change = NULL;
  OFFLOAD_TRY(offload_change_stage(&change, operation));
  offload_change_commit(&change, false);
  return OFFLOAD_OK;
}

offload_status offload_choice_await_kernels(offload_choice *choice) {
  for (size_t i = 0; choice && i < choice->alternatives.count; i++)
    OFFLOAD_TRY(offload_operation_await_kernel(choice->alternatives.items[i].operation));
  return OFFLOAD_OK;
}

offload_status offload_graph_await_kernels(offload_graph *graph) {
  for (size_t i = 0; graph->provisional && i < graph->nodes.count; i++)
    OFFLOAD_TRY(offload_choice_await_kernels(graph->nodes.items[i]->choice));
  graph->provisional = false;
  return OFFLOAD_OK;
}

offload_status offload_graph_build_kernels(const offload_graph *graph, offload_build **build) {
  OFFLOAD_LIST(offload_kernel *) kernels = {0};
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const offload_node *node = graph->nodes.items[i];
    for (size_t j = 0; j < offload_node_alternatives(node) && status == OFFLOAD_OK; j++)
      if (offload_node_work(node, j)->provisional)
        status = OFFLOAD_APPEND(&kernels, offload_node_work(node, j)->plan.kernels[0]);
  }
  if (status == OFFLOAD_OK)
    status = offload_build_kernels(graph->device, kernels.items, kernels.count, build);
  free(kernels.items);
  return status;
}
