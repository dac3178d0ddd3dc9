/* Patching, running and destroying a graph. */
#include "plugins/cuda/graph.h"

#include <stdlib.h>

#include "plugins/cuda/garbage.h"

offload_status offload_cuda_refusal(offload_status status) {
  return status == OFFLOAD_OK || status == OFFLOAD_DEVICE_LOST || status == OFFLOAD_NO_MEMORY
             ? status
             : OFFLOAD_UNSUPPORTED;
}

static offload_status set_node(const offload_cuda_graph *graph, CUgraphNode node,
                               offload_cuda_call *call, bool waits) {
  offload_cuda_set_chaining(call, graph->device, waits);
  return offload_cuda_refusal(
      CUDA_CALL("change a graph node",
                cuGraphExecKernelNodeSetParams(graph->executable, node, &call->kernel)));
}

static offload_status set_decisions(const offload_cuda_graph *graph,
                                    const offload_cuda_control *control) {
  offload_cuda_call call;
  offload_cuda_prepare_decision(&call, graph->device, control, false);
  OFFLOAD_TRY(set_node(graph, control->before, &call, true));
  if (control->kind == OFFLOAD_BRANCH) return OFFLOAD_OK;
  offload_cuda_prepare_decision(&call, graph->device, control, true);
  return set_node(graph, control->last, &call, true);
}

static offload_status patch_control(offload_cuda_graph *graph, offload_cuda_control *control,
                                    const offload_command *command) {
  OFFLOAD_TRY(offload_cuda_set_test(control, command));
  if (control->head) OFFLOAD_TRY(offload_cuda_check_head(control));
  OFFLOAD_TRY(set_decisions(graph, control));
  if (control->kind == OFFLOAD_BRANCH) return OFFLOAD_OK;
  /* The head's kernel may be gone, with its own patch still to come, so it waits for the run. */
  if (!control->stale) {
    control->stale = true;
    control->next_stale = graph->stale;
    graph->stale = control;
  }
  return OFFLOAD_OK;
}

static offload_status refresh_tests(const offload_cuda_graph *graph, offload_cuda_control *loop) {
  offload_cuda_call nothing, *call = loop->head ? &loop->head->call : &nothing;
  offload_cuda_prepare_helper(&nothing, graph->device, OFFLOAD_CUDA_NOTHING, NULL, 0);
  for (uint32_t copy = 1; copy < loop->copies; copy++) {
    offload_cuda_set_gate(call, loop, copy, OFFLOAD_CUDA_GATED | OFFLOAD_CUDA_TESTS);
    OFFLOAD_TRY(set_node(graph, loop->tests[copy], call, true));
  }
  return OFFLOAD_OK;
}

static offload_status patch_library_call(const offload_cuda_graph *graph,
                                         const offload_cuda_node *node,
                                         const offload_command *command) {
  if (!node->uses_workspace || !offload_cuda_is_library_call(command))
    return offload_fail(OFFLOAD_UNSUPPORTED, "a library call cannot change places with a kernel");
  CUgraph child;
  OFFLOAD_TRY(offload_cuda_capture_library(&graph->workspace, &command->launch, &child));
  CUresult result =
      offload_cuda.cuGraphExecChildGraphNodeSetParams(graph->executable, node->node, child);
  offload_cuda.cuGraphDestroy(child);
  return offload_cuda_check(result, "change a library call");
}

offload_status offload_cuda_patch_graph(void *handle, uint32_t index,
                                        const offload_command *command) {
  offload_cuda_graph *graph = handle;
  const offload_cuda_node *node = &graph->nodes[index];
  CUDA_USE_CONTEXT(graph->device->context);
  if (node->control) return patch_control(graph, node->control, command);
  if (node->uses_workspace || offload_cuda_is_library_call(command))
    return offload_cuda_refusal(patch_library_call(graph, node, command));
  if (node->must_chain && !offload_cuda_chains(command))
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "this node takes only kernels that offload-cc made for this GPU");
  if (node->gate_mode & OFFLOAD_CUDA_TESTS)
    OFFLOAD_TRY(offload_cuda_set_head(node->loop, graph->device, command));
  offload_cuda_call call;
  OFFLOAD_TRY(offload_cuda_prepare(&call, graph->device, command));
  OFFLOAD_TRY(set_node(graph, node->node, &call, node->must_chain));
  for (uint32_t copy = 1; node->loop && copy < node->loop->copies; copy++) {
    offload_cuda_set_gate(&call, node->loop, copy, node->gate_mode);
    OFFLOAD_TRY(set_node(graph, node->repeats[copy], &call, true));
  }
  return OFFLOAD_OK;
}

static offload_status watch_status(offload_cuda_graph *graph, const offload_cuda_queue *queue) {
  const offload_memory *status = queue->watch.status;
  if (!graph->gates || !status || graph->status == status->address) return OFFLOAD_OK;
  graph->status = 0;
  for (uint32_t i = 0; i < graph->count; i++) {
    offload_cuda_control *control = graph->nodes[i].control;
    if (!control || control->kind != OFFLOAD_LOOP) continue;
    control->status = status->address;
    OFFLOAD_TRY(set_decisions(graph, control));
  }
  graph->status = status->address;
  return OFFLOAD_OK;
}

offload_status offload_cuda_run_graph(void *queue, void *handle) {
  offload_cuda_graph *graph = handle;
  CUDA_USE_CONTEXT(graph->device->context);
  OFFLOAD_TRY(watch_status(graph, queue));
  for (; graph->stale; graph->stale = graph->stale->next_stale) {
    OFFLOAD_TRY(refresh_tests(graph, graph->stale));
    graph->stale->stale = false;
  }
  if (graph->gates || offload_cuda_may_be_endless(queue)) offload_cuda_begin_long_work(queue);
  offload_status status =
      CUDA_CALL("run the graph", cuGraphLaunch(graph->executable, offload_cuda_stream(queue)));
  offload_cuda_end_long_work(queue);
  return status;
}

static offload_status release_driver_objects(const offload_cuda_graph *graph) {
  CUDA_ENTER(graph->device->context);
  if (graph->executable) offload_cuda.cuGraphExecDestroy(graph->executable);
  if (graph->source) offload_cuda.cuGraphDestroy(graph->source);
  if (graph->gates)
    offload_cuda_discard((offload_cuda_garbage){graph->device->context, .memory = graph->gates});
  return OFFLOAD_OK;
}

offload_status offload_cuda_destroy_graph(void *device, void *handle) {
  (void)device;
  offload_cuda_graph *graph = handle;
  offload_status status = release_driver_objects(graph);
  offload_cuda_free_workspace(graph->device, &graph->workspace);
  for (uint32_t i = 0; i < graph->count; i++) {
    if (graph->nodes[i].control) free(graph->nodes[i].control->head);
    free(graph->nodes[i].control);
    free(graph->nodes[i].repeats);
  }
  free(graph);
  return status;
}
