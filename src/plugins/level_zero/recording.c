/* One command list of a graph: recording it, running it, and knowing when it is idle. */
#include <stdlib.h>

#include "plugins/level_zero/graph.h"

static void forget_patches(offload_ze_graph *graph, offload_ze_recording *recording) {
  unsigned bit = 1U << (recording - graph->recordings);
  while (recording->patched_count)
    graph->nodes[recording->patched[--recording->patched_count]].outdated &= ~bit;
}

void offload_ze_discard_recording(offload_ze_graph *graph, offload_ze_recording *recording) {
  /* The bridge leaves a list a moment after the list's last signal. */
  if (recording->fence && recording->finished->armed)
    offload_ze.zeFenceHostSynchronize(recording->fence, UINT64_MAX);
  forget_patches(graph, recording);
  if (recording->list) offload_ze.zeCommandListDestroy(recording->list);
  if (recording->fence) offload_ze.zeFenceDestroy(recording->fence);
  offload_ze_drop_signal(recording->ended);
  offload_ze_drop_signal(recording->may_start);
  offload_ze_drop_signal(recording->finished);
  free(recording->slots);
  free(recording->patched);
  *recording = (offload_ze_recording){0};
}

/* ---- Recording ---- */

static offload_status create(const offload_ze_graph *graph, offload_ze_recording *recording) {
  const offload_ze_device *device = graph->device;
  if (graph->is_mutable) {
    recording->slots = calloc(graph->count + (size_t)1, sizeof *recording->slots);
    recording->patched = calloc(graph->count + (size_t)1, sizeof *recording->patched);
    if (!recording->slots || !recording->patched) return offload_out_of_memory();
  }
  if (graph->bridge) {
    ze_fence_desc_t fence = {.stype = ZE_STRUCTURE_TYPE_FENCE_DESC};
    OFFLOAD_TRY(offload_ze_take_signal(device->context, &recording->may_start));
    OFFLOAD_TRY(offload_ze_take_signal(device->context, &recording->finished));
    OFFLOAD_TRY(OFFLOAD_ZE(zeFenceCreate, graph->bridge, &fence, &recording->fence));
  }
  offload_ze_flags is_mutable = {.stype = OFFLOAD_ZE_MUTABLE_LIST};
  ze_command_list_desc_t description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
                                        .pNext = graph->is_mutable ? &is_mutable : NULL,
                                        .commandQueueGroupOrdinal = device->ordinal};
  return OFFLOAD_ZE(zeCommandListCreate, device->context->handle, device->handle, &description,
                    &recording->list);
}

static offload_status append_nodes(const offload_ze_graph *graph, offload_ze_recording *recording) {
  const offload_ze_node *previous = NULL;
  for (uint32_t i = 0; i < graph->count; i++) {
    uint32_t index = graph->order[i];
    const offload_ze_node *node = &graph->nodes[index];
    if (node->command.kind == OFFLOAD_NOTHING) continue;
    if (previous && previous->level != node->level)
      OFFLOAD_TRY(offload_ze_append_barrier(recording->list));
    previous = node;
    OFFLOAD_TRY(recording->slots && node->command.kind == OFFLOAD_LAUNCH
                    ? offload_ze_append_mutable(graph, recording, index)
                    : offload_ze_append_command(graph->device, recording->list, &node->command));
  }
  return OFFLOAD_OK;
}

static offload_status record(const offload_ze_graph *graph, offload_ze_recording *recording) {
  OFFLOAD_TRY(recording->list ? OFFLOAD_ZE(zeCommandListReset, recording->list)
                              : create(graph, recording));
  if (graph->bridge)
    OFFLOAD_TRY(OFFLOAD_ZE(zeCommandListAppendBarrier, recording->list, NULL, 1,
                           &recording->may_start->handle));
  OFFLOAD_TRY(append_nodes(graph, recording));
  return OFFLOAD_ZE(zeCommandListAppendBarrier, recording->list,
                    graph->bridge ? recording->finished->handle : NULL, 0, NULL);
}

static offload_status apply_patches(const offload_ze_graph *graph,
                                    offload_ze_recording *recording) {
  for (uint32_t i = 0; i < recording->patched_count; i++)
    OFFLOAD_TRY(offload_ze_mutate(graph, recording, recording->patched[i]));
  return OFFLOAD_OK;
}

/* A mutable list refuses kernels with printf, stack calls or implicit arguments, and nothing tells
 * of the last two beforehand. A plain list takes them all. */
static offload_status record_any_way(offload_ze_graph *graph, offload_ze_recording *recording) {
  offload_status status = record(graph, recording);
  if (!status || !recording->slots || status == OFFLOAD_NO_MEMORY || status == OFFLOAD_DEVICE_LOST)
    return status;
  offload_ze_discard_recording(graph, recording);
  graph->is_mutable = false;
  return record(graph, recording);
}

offload_status offload_ze_refresh_recording(offload_ze_graph *graph,
                                            offload_ze_recording *recording) {
  if (recording->current && !recording->patched_count) return OFFLOAD_OK;
  /* A driver may refuse a change that it said it could make, and then a new list does. */
  if (recording->current && apply_patches(graph, recording))
    offload_ze_discard_recording(graph, recording);
  forget_patches(graph, recording);
  offload_status status = recording->current ? OFFLOAD_OK : record_any_way(graph, recording);
  if (!status) status = OFFLOAD_ZE(zeCommandListClose, recording->list);
  if (status)
    offload_ze_discard_recording(graph, recording);
  else
    recording->current = true;
  return status;
}

/* ---- Running ---- */

static offload_status run_in_queue(const offload_ze_graph *graph, offload_ze_recording *recording,
                                   offload_ze_queue *queue) {
  const offload_ze_entry *entry = &graph->device->driver->append_lists;
  ze_command_list_handle_t list =
      offload_ze_handle_for(entry, ZEL_HANDLE_COMMAND_LIST, recording->list);
  OFFLOAD_TRY(offload_ze_take_signal(graph->device->context, &recording->ended));
  OFFLOAD_TRY(offload_ze_begin_work(queue));
  ze_result_t result = ((offload_ze_append_lists_call *)entry->call)(
      offload_ze_handle_for(entry, ZEL_HANDLE_COMMAND_LIST, queue->list), 1, &list, NULL, 0, NULL);
  OFFLOAD_TRY(offload_ze_check(result, "zeCommandListImmediateAppendCommandListsExp"));
  offload_status status = offload_ze_append_signal(queue, recording->ended);
  /* Nothing would tell when the list has ended, so it can never be destroyed. */
  if (status) recording->list = NULL;
  return status;
}

/* Each signal is submitted before its wait, since the two queues may share an engine. */
static offload_status run_on_bridge(const offload_ze_graph *graph, offload_ze_recording *recording,
                                    offload_ze_queue *queue) {
  OFFLOAD_TRY(offload_ze_append_signal(queue, recording->may_start));
  OFFLOAD_TRY(OFFLOAD_ZE(zeCommandQueueExecuteCommandLists, graph->bridge, 1, &recording->list,
                         recording->fence));
  recording->finished->armed = true;
  return offload_ze_await_signal(queue, recording->finished, &recording->ended);
}

offload_status offload_ze_run_recording(offload_ze_graph *graph, offload_ze_recording *recording,
                                        offload_ze_queue *queue) {
  offload_status status = graph->bridge ? run_on_bridge(graph, recording, queue)
                                        : run_in_queue(graph, recording, queue);
  if (status) offload_ze_discard_recording(graph, recording);
  return status;
}

offload_status offload_ze_wait_for_recording(offload_ze_recording *recording, uint64_t nanoseconds,
                                             bool *idle) {
  *idle = true;
  if (!recording->ended) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_ze_wait(recording->ended->handle, nanoseconds, idle));
  if (!*idle) return OFFLOAD_OK;
  if (recording->fence && recording->finished->armed) {
    OFFLOAD_TRY(OFFLOAD_ZE(zeFenceHostSynchronize, recording->fence, UINT64_MAX));
    OFFLOAD_TRY(offload_ze_reset_signal(recording->may_start));
    OFFLOAD_TRY(offload_ze_reset_signal(recording->finished));
    OFFLOAD_TRY(OFFLOAD_ZE(zeFenceReset, recording->fence));
  }
  offload_ze_drop_signal(recording->ended);
  recording->ended = NULL;
  return OFFLOAD_OK;
}
