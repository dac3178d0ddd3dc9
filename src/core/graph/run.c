/* Running a graph: its segments through the plugin, and all else from here. */
#include "core/graph/native.h"
#include "core/memory/staging.h"

typedef struct run {
  offload_graph *graph;
  offload_queue *queue;
  const offload_run_hooks *hooks;
} run;

/* ---- Calling the host ---- */

/* Keeps the present work of every node, whatever the host then changes. */
static offload_status pause_graph(offload_graph *graph) {
  if (graph->paused) return OFFLOAD_OK;
  graph->paused = true;
  graph->registry->paused_runs++;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    offload_node *node = graph->nodes.items[i];
    OFFLOAD_TRY(OFFLOAD_RESERVE(&graph->kept, offload_node_alternatives(node)));
    for (size_t j = 0; j < offload_node_alternatives(node); j++)
      graph->kept.items[graph->kept.count++] = offload_retain(offload_node_work(node, j));
    if (node->choice) node->frozen = offload_choice_active(node->choice)->work;
  }
  return OFFLOAD_OK;
}

void offload_graph_resume(offload_graph *graph) {
  if (!graph->paused) return;
  graph->paused = false;
  graph->registry->paused_runs--;
  while (graph->kept.count) offload_release(graph->kept.items[--graph->kept.count]);
}

static offload_block *block_at(const offload_link *link) {
  return link ? OFFLOAD_CONTAINER(link, offload_touch, link)->block : NULL;
}

static offload_status tell_block(const run *now, offload_block *block) {
  if (!block || !block->watchers) return OFFLOAD_OK;
  OFFLOAD_TRY(pause_graph(now->graph));
  return now->hooks->before_write(now->hooks->context, block);
}

static offload_status tell_watchers(const run *now) {
  const offload_footprint *footprint = &now->graph->footprint;
  for (size_t i = 0; *now->hooks->watched && i < footprint->territories.count; i++) {
    const offload_territory *territory = footprint->territories.items[i];
    if (!territory->writers) continue;
    OFFLOAD_TRY(tell_block(now, block_at(territory->touches)));
    for (const offload_link *link = territory->aliases; link; link = link->next)
      OFFLOAD_TRY(tell_block(now, block_at(link)));
  }
  return OFFLOAD_OK;
}

static offload_status call_task(const run *now, const void *task) {
  OFFLOAD_TRY(offload_queue_sync(now->queue));
  OFFLOAD_TRY(now->hooks->call_task(now->hooks->context, task));
  return tell_watchers(now);
}

/* ---- Segments ---- */

static bool is_revoked(const offload_block *block) { return block && block->revoked; }

static offload_status use_footprint(offload_queue *queue, const offload_footprint *footprint) {
  for (size_t i = 0; i < footprint->territories.count; i++) {
    const offload_territory *territory = footprint->territories.items[i];
    bool revoked = is_revoked(block_at(territory->touches));
    for (const offload_link *link = territory->aliases; link; link = link->next)
      revoked |= is_revoked(block_at(link));
    if (revoked) return offload_block_refuse_revoked();
    OFFLOAD_TRY(offload_queue_use(queue, territory->uses,
                                  territory->writers ? OFFLOAD_WRITE : OFFLOAD_READ));
  }
  return OFFLOAD_OK;
}

static offload_status use_touches(offload_queue *queue, const offload_node *node) {
  for (size_t i = 0; i < node->touches.count; i++) {
    const offload_touch *touch = &node->touches.items[i];
    if (is_revoked(touch->block)) return offload_block_refuse_revoked();
    /* A host task may have given the block other uses. */
    offload_uses *uses = touch->block ? touch->block->uses : touch->territory->uses;
    OFFLOAD_TRY(offload_queue_use(queue, uses, touch->writes ? OFFLOAD_WRITE : OFFLOAD_READ));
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
      OFFLOAD_TRY(use_touches(queue, graph->nodes.items[at]));
  OFFLOAD_TRY(offload_queue_use(queue, &segment->resource.uses, OFFLOAD_WRITE));
  offload_queue_note(queue, segment->title);
  return offload_device_check(device, device->plugin->run_graph(queue->handle, segment->handle));
}

/* ---- What the core drives ---- */

static offload_status run_nodes(const run *now, uint32_t begin, uint32_t end);

static offload_status repeat(const run *now, uint32_t begin, uint32_t end, uint64_t times) {
  for (uint64_t i = 0; i < times && begin < end; i++) {
    if (i) OFFLOAD_TRY(offload_runtime_check_interrupt(now->queue->device->runtime));
    OFFLOAD_TRY(run_nodes(now, begin, end));
  }
  return OFFLOAD_OK;
}

static offload_status test_flag(const offload_control *control, bool *set) {
  if (offload_block_of(control->flag.memory)->revoked) return offload_block_refuse_revoked();
  uint64_t bits = 0;
  OFFLOAD_TRY(offload_download(&bits, control->flag));
  *set = bits & control->mask;
  return OFFLOAD_OK;
}

static offload_status run_loop(const run *now, const offload_node *node,
                               const offload_control *control) {
  uint64_t trips = 0;
  for (; trips < control->max_trips; trips++) {
    bool set = false;
    OFFLOAD_TRY(offload_runtime_check_interrupt(now->queue->device->runtime));
    OFFLOAD_TRY(test_flag(control, &set));
    if (!set) break;
    OFFLOAD_TRY(run_nodes(now, node->position + 1, node->position + node->size));
  }
  offload_command count = {OFFLOAD_FILL, .fill = {control->trips, .pattern_size = sizeof trips}};
  memcpy(count.fill.pattern, &trips, sizeof trips);
  return offload_submit(now->queue, &count, NULL);
}

static offload_status run_branch(const run *now, const offload_node *node,
                                 const offload_control *control) {
  uint32_t begin = node->position + 1, middle = offload_node_second_arm(node),
           end = node->position + node->size;
  bool set = false;
  OFFLOAD_TRY(test_flag(control, &set));
  return set ? run_nodes(now, begin, middle) : run_nodes(now, middle, end);
}

static offload_status run_node(const run *now, const offload_node *node) {
  if (node->kind == OFFLOAD_GROUP_NODE)
    return repeat(now, node->position + 1, node->position + node->size, node->times);
  const offload_work *work =
      now->graph->paused ? node->frozen : offload_choice_active(node->choice)->work;
  const offload_plan *plan = &work->plan;
  if (node->kind == OFFLOAD_LOOP_NODE) return run_loop(now, node, &plan->commands[0].control);
  if (node->kind == OFFLOAD_BRANCH_NODE) return run_branch(now, node, &plan->commands[0].control);
  if (work->task) return call_task(now, work->task);
  for (uint32_t i = 0; i < plan->count; i++)
    OFFLOAD_TRY(offload_submit(now->queue, &plan->commands[i], plan->kernels[i]));
  return OFFLOAD_OK;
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

offload_status offload_graph_run(offload_graph *graph, offload_queue *queue, uint64_t times,
                                 const offload_run_hooks *hooks) {
  if (queue->device != graph->device)
    return offload_fail(OFFLOAD_INVALID, "the graph is on device %s, but the queue is on %s",
                        graph->device->id, queue->device->id);
  if (graph->paused)
    return offload_fail(OFFLOAD_INVALID, "the graph is already running: a host task cannot run "
                                         "its own graph");
  OFFLOAD_TRY(offload_device_ready(graph->device));
  OFFLOAD_TRY(offload_graph_analyse(graph));
  OFFLOAD_TRY(offload_native_prepare(graph));
  if (times == 0) return OFFLOAD_OK;
  run now = {graph, queue, hooks};
  offload_status status = graph->task_nodes ? pause_graph(graph) : OFFLOAD_OK;
  if (status == OFFLOAD_OK) status = tell_watchers(&now);
  if (status == OFFLOAD_OK) status = repeat(&now, 0, (uint32_t)graph->nodes.count, times);
  offload_graph_resume(graph);
  return status;
}
