/* Running a graph: its segments through the plugin, and all else from here. */
#include "core/device/monitor.h"
#include "core/graph/fusion.h"
#include "core/graph/native.h"
#include "core/memory/leftovers.h"
#include "core/memory/staging.h"

typedef struct run {
  offload_graph *graph;
  offload_queue *queue;
  const offload_run_hooks *hooks;
} run;

/* ---- Keeping up with the host ---- */

static offload_block *block_at(const offload_link *link) {
  return link ? OFFLOAD_CONTAINER(link, offload_node_access, link)->block : NULL;
}

/* Once a node has moved, the footprint may name blocks that are gone. */
static offload_status tell_block(const run *now, const offload_link *link) {
  offload_block *block = now->graph->moved ? NULL : block_at(link);
  if (block && block->watchers & OFFLOAD_REFUSES_RUNS) return offload_block_refuse_write();
  if (!block || !(block->watchers & OFFLOAD_WATCHED)) return OFFLOAD_OK;
  return now->hooks->before_write(now->hooks->context, block);
}

static offload_status tell_watchers(const run *now) {
  const offload_footprint *footprint = &now->graph->footprint;
  for (size_t i = 0; *now->hooks->watched && i < footprint->sets.count; i++) {
    const offload_access_set *set = footprint->sets.items[i];
    if (!set->writers) continue;
    OFFLOAD_TRY(tell_block(now, set->accesses));
    for (const offload_link *link = set->aliases; link; link = link->next)
      OFFLOAD_TRY(tell_block(now, link));
  }
  return OFFLOAD_OK;
}

/* Takes in every change so far. Telling the watchers runs the script, which may make more. */
static offload_status catch_up(const run *now) {
  do {
    OFFLOAD_TRY(offload_graph_update_edges(now->graph));
    OFFLOAD_TRY(tell_watchers(now));
  } while (now->graph->moved);
  return offload_native_prepare(now->graph);
}

/* The arrays that a capture made have their values from this run on. */
static void end_awaiting(offload_graph *graph) {
  for (size_t i = 0; graph->has_new_nodes && i < graph->footprint.sets.count; i++) {
    const offload_access_set *set = graph->footprint.sets.items[i];
    offload_block *block = block_at(set->accesses);
    if (block && set->writers) offload_end_awaiting(block);
  }
  graph->has_new_nodes = false;
}

static offload_status call_task(const run *now, const offload_node *node) {
  OFFLOAD_TRY(offload_queue_sync(now->queue));
  OFFLOAD_TRY(now->hooks->call_task(now->hooks->context, offload_node_active_work(node)->task));
  return catch_up(now);
}

/* ---- Segments ---- */

static bool is_revoked(const offload_block *block) { return block && block->revoked; }

static offload_status use_footprint(offload_queue *queue, const offload_footprint *footprint) {
  for (size_t i = 0; i < footprint->sets.count; i++) {
    const offload_access_set *set = footprint->sets.items[i];
    bool revoked = is_revoked(block_at(set->accesses));
    for (const offload_link *link = set->aliases; link; link = link->next)
      revoked |= is_revoked(block_at(link));
    if (revoked) return offload_block_refuse_revoked();
    OFFLOAD_TRY(offload_queue_use(queue, set->uses, set->writers ? OFFLOAD_WRITE : OFFLOAD_READ));
  }
  return OFFLOAD_OK;
}

static offload_status use_accesses(offload_queue *queue, const offload_node *node) {
  for (size_t i = 0; i < node->accesses.count; i++) {
    const offload_node_access *access = &node->accesses.items[i];
    if (is_revoked(access->block)) return offload_block_refuse_revoked();
    OFFLOAD_TRY(
        offload_queue_use(queue, access->set->uses, access->writes ? OFFLOAD_WRITE : OFFLOAD_READ));
  }
  return OFFLOAD_OK;
}

static offload_status run_segment(const run *now, offload_segment *segment) {
  const offload_graph *graph = now->graph;
  offload_queue *queue = now->queue;
  offload_device *device = queue->device;
  uint32_t count = segment->end - segment->begin;
  if (device->runtime->log_topics)
    offload_log(device->runtime, OFFLOAD_LOG_LAUNCHES, "%s queue %u: run %s (%u node%s)",
                device->id, queue->number, segment->title, count, count == 1 ? "" : "s");
  OFFLOAD_TRY(offload_queue_begin(queue));
  if (count == graph->nodes.count)
    OFFLOAD_TRY(use_footprint(queue, &graph->footprint));
  else
    for (uint32_t at = segment->begin; at < segment->end; at++)
      OFFLOAD_TRY(use_accesses(queue, graph->nodes.items[at]));
  OFFLOAD_TRY(offload_queue_use(queue, &segment->resource.uses, OFFLOAD_WRITE));
  offload_queue_note(queue, segment->title);
  device->traffic.launches += segment->launches;
  if (graph->may_fault) queue->monitor->may_fault = queue->submitted;
  if (queue->monitor && (graph->status_queue || segment->has_loop))
    queue->monitor->may_last = queue->submitted;
  OFFLOAD_TRY(
      offload_device_check(device, device->plugin->run_graph(queue->handle, segment->handle)));
  return offload_follow_spared(queue);
}

/* ---- What the core drives ---- */

static offload_status run_nodes(const run *now, uint32_t begin, uint32_t end);

static offload_status repeat(const run *now, uint32_t begin, uint32_t end, uint64_t times) {
  for (uint64_t i = 0, began = 0; i < times && begin < end; i++) {
    if (i) OFFLOAD_TRY(offload_check_wait(now->queue->device->runtime, &began));
    OFFLOAD_TRY(run_nodes(now, begin, end));
  }
  return OFFLOAD_OK;
}

/* A host task may replace it, so it is looked up anew for each trip. */
static const offload_control *control_of(const offload_node *node) {
  return &offload_node_active_work(node)->plan.commands[0].control;
}

static offload_status test_flag(const offload_control *control, bool *set) {
  if (offload_block_of(control->flag.memory)->revoked) return offload_block_refuse_revoked();
  uint64_t bits = 0;
  OFFLOAD_TRY(offload_download(&bits, control->flag));
  *set = bits & control->mask;
  return OFFLOAD_OK;
}

static offload_status run_loop(const run *now, const offload_node *node) {
  uint64_t trips = 0, began = 0;
  for (; trips < control_of(node)->max_trips; trips++) {
    bool set = false;
    OFFLOAD_TRY(offload_check_wait(now->queue->device->runtime, &began));
    OFFLOAD_TRY(test_flag(control_of(node), &set));
    if (!set) break;
    OFFLOAD_TRY(run_nodes(now, node->position + 1, node->position + node->size));
  }
  offload_command count = {OFFLOAD_FILL,
                           .fill = {control_of(node)->trips, .pattern_size = sizeof trips}};
  memcpy(count.fill.pattern, &trips, sizeof trips);
  return offload_submit(now->queue, &count, NULL);
}

static offload_status run_branch(const run *now, const offload_node *node) {
  uint32_t begin = node->position + 1, middle = offload_node_second_arm(node),
           end = node->position + node->size;
  bool set = false;
  OFFLOAD_TRY(test_flag(control_of(node), &set));
  return set ? run_nodes(now, begin, middle) : run_nodes(now, middle, end);
}

static offload_status run_node(const run *now, const offload_node *node) {
  if (node->kind == OFFLOAD_GROUP_NODE)
    return repeat(now, node->position + 1, node->position + node->size, node->times);
  if (node->kind == OFFLOAD_LOOP_NODE) return run_loop(now, node);
  if (node->kind == OFFLOAD_BRANCH_NODE) return run_branch(now, node);
  const offload_work *work = offload_node_active_work(node);
  if (work->task) return call_task(now, node);
  offload_runtime *runtime = now->queue->device->runtime;
  offload_status status = OFFLOAD_OK;
  runtime->captured_line = offload_choice_active(node->choice)->line;
  for (uint32_t i = 0; i < work->plan.count && status == OFFLOAD_OK; i++)
    status = offload_submit(now->queue, &work->plan.commands[i], work->plan.kernels[i]);
  runtime->captured_line = NULL;
  return status;
}

static offload_status run_nodes(const run *now, uint32_t begin, uint32_t end) {
  const offload_runtime *runtime = now->queue->device->runtime;
  while (begin < end) {
    const offload_node *node = now->graph->nodes.items[begin];
    if (node->segment && node->segment->begin == begin && !runtime->observers) {
      OFFLOAD_TRY(run_segment(now, node->segment));
      begin = node->segment->end;
    } else {
      OFFLOAD_TRY(run_node(now, node));
      begin += node->size;
    }
  }
  return OFFLOAD_OK;
}

/* Code that is ready takes over between two runs of the whole graph. */
static offload_status run_whole(const run *now, uint64_t times) {
  offload_graph *graph = now->graph;
  for (uint64_t i = 0, began = 0; i < times && graph->nodes.count; i++) {
    if (i) {
      OFFLOAD_TRY(offload_check_wait(graph->device->runtime, &began));
      offload_fusion_count_run(graph);
      if (offload_fusion_is_due(graph)) OFFLOAD_TRY(offload_native_prepare(graph));
    }
    OFFLOAD_TRY(run_nodes(now, 0, (uint32_t)graph->nodes.count));
  }
  return OFFLOAD_OK;
}

offload_status offload_graph_optimize(offload_graph *graph) {
  if (graph->running || graph->captures)
    return offload_fail(OFFLOAD_INVALID, "a graph cannot be optimized while it is %s",
                        graph->running ? "running" : "being captured");
  OFFLOAD_TRY(offload_device_ready(graph->device));
  OFFLOAD_TRY(offload_graph_await_kernels(graph));
  OFFLOAD_TRY(offload_graph_update_edges(graph));
  OFFLOAD_TRY(offload_fusion_finish(graph));
  return offload_native_prepare(graph);
}

offload_status offload_graph_run(offload_graph *graph, offload_queue *queue, uint64_t times,
                                 const offload_run_hooks *hooks) {
  if (queue->device != graph->device)
    return offload_fail(OFFLOAD_INVALID, "the graph is on device %s, but the queue is on %s",
                        graph->device->id, queue->device->id);
  if (graph->running)
    return offload_fail(OFFLOAD_INVALID, "the graph is already running: a host task cannot run "
                                         "its own graph");
  if (graph->captures)
    return offload_fail(OFFLOAD_INVALID, "a graph cannot be run while it is being captured");
  OFFLOAD_TRY(offload_device_ready(graph->device));
  if (graph->provisional) OFFLOAD_TRY(offload_graph_await_kernels(graph));
  if (times == 0) {
    OFFLOAD_TRY(offload_graph_update_edges(graph));
    return offload_native_prepare(graph);
  }
  run now = {graph, queue, hooks};
  graph->running = offload_retain(queue);
  offload_status status = offload_graph_update_edges(graph);
  offload_fusion_count_run(graph);
  if (status == OFFLOAD_OK) status = catch_up(&now);
  if (status == OFFLOAD_OK) end_awaiting(graph);
  if (status == OFFLOAD_OK) status = run_whole(&now, times);
  graph->running = NULL;
  offload_release(queue);
  return status;
}
