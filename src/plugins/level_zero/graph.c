#include "plugins/level_zero/graph.h"

#include "base/list.h"

/* Room beside a node's alternatives, for the kernels that patches bring unannounced. */
enum { SPARE_CANDIDATES = 2 };
/* How long a run waits for a recording. Runs slower than this gain nothing from one. */
enum { PATIENCE_NANOSECONDS = 10000000 };

/* ---- Nodes ---- */

static bool replaces_kernels(const offload_ze_graph *graph) {
  return graph->device->mutable_parts & OFFLOAD_ZE_MUTABLE_KERNEL;
}

/* Puts the function first among the candidates. Returns whether it was one already. */
static bool promote_candidate(offload_ze_node *node, offload_ze_function *function) {
  uint32_t place = 0;
  while (place < node->candidate_count && node->candidates[place] != function) place++;
  bool known = place < node->candidate_count;
  if (!known) {
    offload_ze_hold_function(function);
    if (place == node->candidate_capacity)
      offload_ze_drop_function(node->candidates[--place]);
    else
      node->candidate_count++;
  }
  for (; place > 0; place--) node->candidates[place] = node->candidates[place - 1];
  node->candidates[0] = function;
  return known;
}

static bool may_print(const offload_command *command) {
  return command->kind == OFFLOAD_LAUNCH &&
         ((const offload_ze_function *)command->launch.function)->may_print;
}

/* Leaves the node unchanged when it fails. */
static offload_status store_command(offload_ze_graph *graph, offload_ze_node *node,
                                    const offload_command *command) {
  if (command->kind == OFFLOAD_LOOP || command->kind == OFFLOAD_BRANCH)
    return offload_fail(OFFLOAD_UNSUPPORTED, "a command list has no loops or branches");
  size_t size = command->kind == OFFLOAD_LAUNCH ? command->launch.signature->argument_bytes : 0;
  OFFLOAD_TRY(offload_reserve(&node->arguments, &node->argument_capacity, size, 1));
  graph->printing += (uint32_t)may_print(command) - node->may_print;
  node->may_print = may_print(command);
  node->command = *command;
  if (!size) return OFFLOAD_OK;
  memcpy(node->arguments, command->launch.arguments, size);
  node->command.launch.arguments = node->arguments;
  return OFFLOAD_OK;
}

static offload_status add_node(offload_ze_graph *graph, const offload_graph_node *given,
                               offload_ze_node *node) {
  OFFLOAD_TRY(store_command(graph, node, &given->command));
  for (uint32_t i = 0; i < given->after_count; i++) {
    uint32_t level = graph->nodes[given->after[i]].level + 1;
    if (level > node->level) node->level = level;
  }
  uint32_t alternatives = replaces_kernels(graph) ? given->alternative_count : 0;
  node->candidate_capacity = replaces_kernels(graph) ? 1 + alternatives + SPARE_CANDIDATES : 1;
  node->candidates = calloc(node->candidate_capacity, sizeof(offload_ze_function *));
  if (!node->candidates) return offload_out_of_memory();
  for (uint32_t i = 0; i < alternatives; i++) promote_candidate(node, given->alternatives[i]);
  if (given->command.kind == OFFLOAD_LAUNCH)
    promote_candidate(node, given->command.launch.function);
  return OFFLOAD_OK;
}

static int compare_levels(const void *left, const void *right, void *nodes) {
  const offload_ze_node *all = nodes;
  uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
  if (all[a].level != all[b].level) return all[a].level < all[b].level ? -1 : 1;
  return (a > b) - (a < b);
}

/* ---- Graphs ---- */

static offload_status build(offload_ze_graph *graph, const offload_graph_node *nodes,
                            uint32_t count) {
  const offload_ze_device *device = graph->device;
  graph->nodes = calloc(count + (size_t)1, sizeof *graph->nodes);
  graph->order = calloc(count + (size_t)1, sizeof *graph->order);
  if (!graph->nodes || !graph->order) return offload_out_of_memory();
  graph->count = count;
  for (uint32_t i = 0; i < count; i++) {
    OFFLOAD_TRY(add_node(graph, &nodes[i], &graph->nodes[i]));
    graph->order[i] = i;
  }
  qsort_r(graph->order, count, sizeof *graph->order, compare_levels, graph->nodes);
  if (!device->driver->append_lists.call) {
    ze_command_queue_desc_t description = offload_ze_describe_queue(device);
    OFFLOAD_TRY(OFFLOAD_ZE(zeCommandQueueCreate, device->context->handle, device->handle,
                           &description, &graph->bridge));
  }
  return graph->printing ? OFFLOAD_OK : offload_ze_refresh_recording(graph, &graph->recordings[0]);
}

offload_status offload_ze_create_graph(void *opened, const offload_graph_node *nodes,
                                       uint32_t count, void **created) {
  offload_ze_graph *graph = calloc(1, sizeof *graph);
  if (!graph) return offload_out_of_memory();
  graph->device = opened;
  graph->is_mutable = graph->device->mutable_parts;
  offload_status status = build(graph, nodes, count);
  if (status)
    offload_ze_destroy_graph(opened, graph);
  else
    *created = graph;
  return status;
}

offload_status offload_ze_destroy_graph(void *opened, void *created) {
  (void)opened;
  offload_ze_graph *graph = created;
  for (int i = 0; i < OFFLOAD_ZE_RECORDINGS; i++)
    offload_ze_discard_recording(graph, &graph->recordings[i]);
  if (graph->bridge) offload_ze.zeCommandQueueDestroy(graph->bridge);
  for (uint32_t i = 0; i < graph->count; i++) {
    offload_ze_node *node = &graph->nodes[i];
    for (uint32_t j = 0; j < node->candidate_count; j++)
      offload_ze_drop_function(node->candidates[j]);
    free(node->candidates);
    free(node->arguments);
  }
  free(graph->nodes);
  free(graph->order);
  free(graph);
  return OFFLOAD_OK;
}

/* 0 for what is no launch, or no launch that can run. */
static uint32_t count_pieces(const offload_command *command) {
  offload_ze_piece pieces[OFFLOAD_ZE_MOST_PIECES];
  uint32_t count = 0;
  if (command->kind == OFFLOAD_LAUNCH)
    offload_ze_split_range(&command->launch.range, pieces, &count);
  return count;
}

offload_status offload_ze_patch_graph(void *created, uint32_t index,
                                      const offload_command *command) {
  offload_ze_graph *graph = created;
  offload_ze_node *node = &graph->nodes[index];
  if (command->kind == OFFLOAD_NOTHING && node->command.kind == OFFLOAD_NOTHING) return OFFLOAD_OK;
  uint32_t pieces = count_pieces(command);
  bool in_place = graph->is_mutable && pieces && pieces == count_pieces(&node->command);
  OFFLOAD_TRY(store_command(graph, node, command));
  if (command->kind == OFFLOAD_LAUNCH && !promote_candidate(node, command->launch.function))
    in_place = false;
  for (int i = 0; i < OFFLOAD_ZE_RECORDINGS; i++) {
    offload_ze_recording *recording = &graph->recordings[i];
    if (!in_place) recording->current = false;
    if (!recording->current || node->outdated >> i & 1) continue;
    node->outdated |= 1U << i;
    recording->patched[recording->patched_count++] = index;
  }
  return OFFLOAD_OK;
}

/* ---- Runs ---- */

/* Finds an idle recording, or else the one that will be idle first. */
static offload_status choose_recording(offload_ze_graph *graph, offload_ze_recording **chosen,
                                       bool *idle) {
  offload_ze_recording *oldest = graph->recordings;
  for (int i = 0; i < OFFLOAD_ZE_RECORDINGS; i++) {
    *chosen = &graph->recordings[i];
    OFFLOAD_TRY(offload_ze_wait_for_recording(*chosen, 0, idle));
    if (*idle) return OFFLOAD_OK;
    if ((*chosen)->run < oldest->run) oldest = *chosen;
  }
  *chosen = oldest;
  if (!oldest->overdue)
    OFFLOAD_TRY(offload_ze_wait_for_recording(oldest, PATIENCE_NANOSECONDS, idle));
  oldest->overdue = !*idle;
  return OFFLOAD_OK;
}

offload_status offload_ze_run_graph(void *runner, void *created) {
  offload_ze_graph *graph = created;
  offload_ze_recording *recording = NULL;
  bool idle = false;
  if (!graph->printing) OFFLOAD_TRY(choose_recording(graph, &recording, &idle));
  if (idle) {
    OFFLOAD_TRY(offload_ze_refresh_recording(graph, recording));
    recording->run = ++graph->runs;
    recording->overdue = false;
    return offload_ze_run_recording(graph, recording, runner);
  }
  for (uint32_t i = 0; i < graph->count; i++)
    if (graph->nodes[i].command.kind != OFFLOAD_NOTHING)
      OFFLOAD_TRY(offload_ze_submit(runner, &graph->nodes[i].command));
  return OFFLOAD_OK;
}
