/* Splitting a graph into the segments that its plugin can run, and patching them. */
#include "core/graph/native.h"

#include <stdio.h>

#include "core/graph/fusion.h"
#include "core/graph/windows.h"
#include "core/launch/fault.h"

static const offload_command nothing = {.kind = OFFLOAD_NOTHING};

static const offload_plan *own_plan(const offload_node *node) {
  return &offload_node_active_work(node)->plan;
}

/* What the plugin runs for the node. Nodes that are fused share one plan, and one slot. */
static const offload_plan *plan_of(const offload_node *node) {
  const offload_chain *chain = offload_fused_chain(node);
  return chain ? &chain->plan : own_plan(node);
}

static bool follows_in_chain(const offload_node *node) {
  const offload_chain *chain = offload_fused_chain(node);
  return chain && chain->begin != node->position;
}

static const offload_command *command_at(const offload_plan *plan, uint32_t index) {
  return index < plan->count ? &plan->commands[index] : &nothing;
}

/* A plugin must not be shown memory that it has released. */
static offload_status check_blocks(const offload_node *node) {
  for (size_t i = 0; i < node->accesses.count; i++) {
    const offload_block *block = node->accesses.items[i].block;
    if (block && block->revoked) return offload_block_refuse_revoked();
  }
  return OFFLOAD_OK;
}

static bool takes_status(const offload_plan *plan, uint32_t index) {
  return index < plan->count && plan->commands[index].kind == OFFLOAD_LAUNCH &&
         offload_takes_status(&plan->commands[index].launch, plan->kernels[index]);
}

/* Readies a node's launches for the queue that runs the graph, or is likely to. */
static offload_status attach_status(offload_graph *graph, const offload_node *node) {
  const offload_plan *plan = plan_of(node);
  for (uint32_t i = 0; i < plan->count; i++) {
    if (!takes_status(plan, i)) continue;
    if (!graph->status_queue)
      graph->status_queue = graph->running ? graph->running : graph->device->queue;
    OFFLOAD_TRY(
        offload_attach_status(graph->status_queue, &plan->commands[i].launch, plan->kernels[i]));
    graph->may_fault |= offload_may_fault(&plan->commands[i].launch, plan->kernels[i]);
  }
  return OFFLOAD_OK;
}

static bool is_refused(const offload_node *node) {
  return node->choice && offload_is_refused(command_at(plan_of(node), 0));
}

static void dispose_of_segment(void *resource) {
  offload_segment *segment = resource;
  offload_device *device = segment->resource.device;
  if (segment->handle) device->plugin->destroy_graph(device->handle, segment->handle);
  for (size_t i = 0; i < segment->first_codes.count; i++)
    offload_release(segment->first_codes.items[i]);
  for (uint32_t i = 0; i < segment->slot_count; i++) offload_release(segment->patched_codes[i]);
  free(segment->first_codes.items);
  free(segment->patched_codes);
  free(segment);
}

void offload_native_drop(offload_graph *graph) {
  for (size_t i = 0; graph->segments.count && i < graph->nodes.count; i++)
    graph->nodes.items[i]->segment = NULL;
  while (graph->segments.count) offload_release(graph->segments.items[--graph->segments.count]);
  graph->built = graph->may_fault = graph->refuses = false;
  graph->status_queue = NULL;
}

static void mention(offload_segment *segment, const offload_node *node) {
  const char *name = node->choice ? offload_operation_name(offload_choice_active(node->choice))
                                  : offload_node_name(node);
  char *title = segment->title;
  size_t used = strlen(title), length = strlen(name), room = sizeof segment->title;
  if (used == room - 1) return;
  for (const char *at = strchr(title, ' '); at; at = strchr(at + 1, ' '))
    if (strncmp(at + 1, name, length) == 0 && (at[1 + length] == ',' || !at[1 + length])) return;
  if (used + (size_t)snprintf(title + used, room - used, "%s %s", used ? "," : "graph of", name) >=
      room)
    memcpy(title + room - 4, "...", 4);
}

static void count_launches(offload_segment *segment, offload_node *node) {
  node->launches = node->choice ? offload_plan_launches(own_plan(node)) : 0;
  segment->launches += node->launches;
  segment->has_loop |= node->kind == OFFLOAD_LOOP_NODE;
}

static void show_windows(const offload_node *node) {
  const offload_segment *segment = node->segment;
  if (!node->choice || segment->slot_count == 1 || follows_in_chain(node)) return;
  for (uint32_t i = 0; i < plan_of(node)->count; i++)
    offload_show_windows(segment->resource.device, segment->handle, node->slot + i,
                         &plan_of(node)->commands[i], plan_of(node)->kernels[i]);
}

/* ---- Describing a segment to the plugin ---- */

typedef struct lowering {
  offload_node **nodes;
  offload_segment *segment;
  /* The two lists that `slots` points into have their room reserved, and never move. */
  OFFLOAD_LIST(offload_graph_node) slots;
  OFFLOAD_LIST(uint32_t) after;
  OFFLOAD_LIST(void *) functions;
  bool *followed; /* by position from the segment's beginning: an edge leaves the node */
  size_t *listed; /* by slot: where it last stood in `after`, counted from 1 */
} lowering;

/* Where the plugin's nodes go: sub-graphs are no scopes to it. */
typedef struct destination {
  uint32_t parent;
  bool false_arm;
  uint32_t entry; /* what nodes with no edge of their own wait for, if anything */
} destination;

static uint32_t last_slot(const offload_node *node) { return node->slot + node->width - 1; }

/* Lists a slot, unless it has been since `first_after`. */
static void wait_for(lowering *low, uint32_t slot, size_t first_after) {
  if (slot == OFFLOAD_NO_NODE || low->listed[slot] > first_after) return;
  low->after.items[low->after.count++] = slot;
  low->listed[slot] = low->after.count;
}

/* Lists what the node waits for, from position `begin` on. A fused one waits for all that its chain
 * does. */
static void wait_for_edges(lowering *low, const offload_node *node, uint32_t begin) {
  const offload_chain *chain = offload_fused_chain(node);
  size_t first_after = low->after.count;
  for (size_t member = 0; member < (chain ? chain->members.count : 1); member++) {
    const offload_node *each = chain ? offload_chain_node(node->graph, chain, member) : node;
    for (size_t i = each->after.count; i-- > 0;)
      if (each->after.items[i] >= begin && each->after.items[i] < node->position)
        wait_for(low, last_slot(low->nodes[each->after.items[i]]), first_after);
  }
}

/* Adds a slot that waits for those listed since `first_after`, and returns its index. */
static uint32_t emit(lowering *low, const offload_command *command, destination where,
                     size_t first_after) {
  low->slots.items[low->slots.count] =
      (offload_graph_node){.command = *command,
                           .parent = where.parent,
                           .false_arm = where.false_arm,
                           .after = low->after.items + first_after,
                           .after_count = (uint32_t)(low->after.count - first_after)};
  return (uint32_t)low->slots.count++;
}

static void lower_nodes(lowering *low, uint32_t begin, uint32_t end, destination where);

/* An empty slot gathers the edges into or out of a sub-graph, where there are several. */
static void lower_group(lowering *low, offload_node *group, destination where, size_t first_after) {
  uint32_t begin = group->position + 1, end = group->position + group->size;
  size_t count = low->after.count - first_after;
  if (count > 1 || begin == end)
    where.entry = emit(low, &nothing, where, first_after);
  else
    where.entry = count ? low->after.items[first_after] : OFFLOAD_NO_NODE;
  group->slot = where.entry;
  group->width = 1;
  if (begin == end) return;
  lower_nodes(low, begin, end, where);
  first_after = low->after.count;
  for (uint32_t at = begin; at < end; at += low->nodes[at]->size)
    if (!low->followed[at - low->segment->begin])
      wait_for(low, last_slot(low->nodes[at]), first_after);
  if (low->after.count - first_after == 1)
    group->slot = low->after.items[first_after];
  else
    group->slot = emit(low, &nothing, where, first_after);
}

static void list_alternatives(lowering *low, const offload_node *node) {
  offload_graph_node *slot = &low->slots.items[node->slot];
  slot->alternatives = low->functions.items + low->functions.count;
  for (size_t i = 0; i < offload_node_alternatives(node); i++) {
    const offload_plan *plan = &offload_node_work(node, i)->plan;
    bool launched = i == node->choice->active && slot->command.kind == OFFLOAD_LAUNCH;
    if (!plan->kernels[0] || plan->commands[0].launch.function == &offload_no_function || launched)
      continue;
    low->functions.items[low->functions.count++] = plan->commands[0].launch.function;
    slot->alternative_count++;
  }
}

static void lower_nodes(lowering *low, uint32_t begin, uint32_t end, destination where) {
  for (uint32_t at = begin; at < end; at += low->nodes[at]->size) {
    offload_node *node = low->nodes[at];
    if (node->scope.parent && node->scope.parent->kind != OFFLOAD_GROUP_NODE &&
        node->scope.parent->position >= low->segment->begin)
      where.false_arm = node->scope.false_arm;
    if (offload_fused_chain(node)) node->width = 1;
    if (follows_in_chain(node)) {
      node->slot = low->nodes[node->chain->begin]->slot;
      continue;
    }
    size_t first_after = low->after.count;
    wait_for_edges(low, node, begin);
    if (low->after.count == first_after) wait_for(low, where.entry, first_after);
    if (node->kind == OFFLOAD_GROUP_NODE) {
      lower_group(low, node, where, first_after);
      continue;
    }
    const offload_plan *plan = plan_of(node);
    node->slot = emit(low, command_at(plan, 0), where, first_after);
    list_alternatives(low, node);
    /* A copy that has once needed two commands keeps the room for them. */
    if (node->width < 2) node->width = plan->count < 2 ? 1 : 2;
    if (node->width == 2) {
      wait_for(low, node->slot, low->after.count);
      emit(low, command_at(plan, 1), where, low->after.count - 1);
    }
    lower_nodes(low, at + 1, at + node->size, (destination){node->slot, false, OFFLOAD_NO_NODE});
  }
}

static offload_status keep_codes(offload_segment *segment, const offload_plan *plan) {
  for (uint32_t i = 0; i < plan->count; i++) {
    if (!plan->kernels[i]) continue;
    offload_code *code = plan->kernels[i]->code;
    size_t count = segment->first_codes.count;
    if (count && segment->first_codes.items[count - 1] == code) continue;
    OFFLOAD_TRY(OFFLOAD_APPEND(&segment->first_codes, code));
    offload_retain(code);
  }
  return OFFLOAD_OK;
}

static offload_status describe(offload_graph *graph, lowering *low) {
  offload_segment *segment = low->segment;
  size_t count = segment->end - segment->begin, edges = 0, alternatives = 0, slots = 0;
  low->followed = calloc(count, sizeof *low->followed);
  if (!low->followed) return offload_out_of_memory();
  for (uint32_t at = segment->begin; at < segment->end; at++) {
    const offload_node *node = low->nodes[at];
    OFFLOAD_TRY(check_blocks(node));
    if (node->choice) OFFLOAD_TRY(attach_status(graph, node));
    mention(segment, node);
    edges += node->after.count;
    alternatives += offload_node_alternatives(node);
    slots += node->choice && offload_choice_active(node->choice)->kernel ? 1 : 2;
    for (size_t i = 0; i < node->after.count; i++)
      if (node->after.items[i] >= segment->begin)
        low->followed[node->after.items[i] - segment->begin] = true;
    for (size_t i = 0; i < offload_node_alternatives(node); i++)
      OFFLOAD_TRY(keep_codes(segment, &offload_node_work(node, i)->plan));
    if (offload_fused_chain(node)) {
      OFFLOAD_TRY(keep_codes(segment, plan_of(node)));
      node->chain->stale = false;
    }
  }
  OFFLOAD_TRY(OFFLOAD_RESERVE(&low->slots, slots));
  OFFLOAD_TRY(OFFLOAD_RESERVE(&low->after, edges + 3 * count));
  OFFLOAD_TRY(OFFLOAD_RESERVE(&low->functions, alternatives + 1));
  low->listed = calloc(slots + 1, sizeof *low->listed);
  if (!low->listed) return offload_out_of_memory();
  lower_nodes(low, segment->begin, segment->end,
              (destination){OFFLOAD_NO_NODE, false, OFFLOAD_NO_NODE});
  segment->patched_codes = calloc(slots + 1, sizeof(offload_code *));
  if (!segment->patched_codes) return offload_out_of_memory();
  segment->slot_count = (uint32_t)low->slots.count;
  return OFFLOAD_OK;
}

static offload_status create_segment(offload_graph *graph, uint32_t begin, uint32_t end) {
  offload_device *device = graph->device;
  OFFLOAD_TRY(OFFLOAD_RESERVE(&graph->segments, 1));
  offload_segment *segment = offload_new_resource(sizeof *segment, device, dispose_of_segment);
  if (!segment) return OFFLOAD_NO_MEMORY;
  segment->begin = begin;
  segment->end = end;
  lowering low = {.nodes = graph->nodes.items, .segment = segment};
  offload_status status = describe(graph, &low);
  void *handle = NULL;
  if (status == OFFLOAD_OK)
    status =
        offload_device_check(device, device->plugin->create_graph(device->handle, low.slots.items,
                                                                  segment->slot_count, &handle));
  free(low.slots.items);
  free(low.after.items);
  free(low.functions.items);
  free(low.followed);
  free(low.listed);
  if (status != OFFLOAD_OK) {
    offload_release(segment);
    return status;
  }
  segment->handle = handle;
  graph->segments.items[graph->segments.count++] = segment;
  for (uint32_t at = begin; at < end; at++) {
    graph->nodes.items[at]->segment = segment;
    count_launches(segment, graph->nodes.items[at]);
    show_windows(graph->nodes.items[at]);
  }
  return OFFLOAD_OK;
}

/* ---- Splitting ---- */

/* Whether the core must run the node itself, because of it or of something inside it. */
static bool needs_core(const offload_graph *graph, const offload_node *node, bool with_control) {
  for (uint32_t at = node->position; at < node->position + node->size; at++) {
    const offload_node *inner = graph->nodes.items[at];
    bool control = inner->kind == OFFLOAD_LOOP_NODE || inner->kind == OFFLOAD_BRANCH_NODE;
    if (offload_node_has_task(inner) || inner->times != 1 || (control && !with_control))
      return true;
    if (is_refused(inner)) return true;
  }
  return false;
}

static offload_status split(offload_graph *graph, uint32_t begin, uint32_t end, bool with_control);

/* What the plugin refuses is tried again with the core driving its loops and branches. */
static offload_status offer(offload_graph *graph, uint32_t begin, uint32_t end, bool with_control) {
  if (end - begin < 2 && graph->nodes.count > 1) return OFFLOAD_OK;
  offload_status status = create_segment(graph, begin, end);
  if (status != OFFLOAD_UNSUPPORTED) return status;
  return with_control ? split(graph, begin, end, false) : OFFLOAD_OK;
}

static offload_status split(offload_graph *graph, uint32_t begin, uint32_t end, bool with_control) {
  offload_node **nodes = graph->nodes.items;
  while (begin < end) {
    uint32_t at = begin;
    while (at < end && nodes[at]->scope.false_arm == nodes[begin]->scope.false_arm &&
           !needs_core(graph, nodes[at], with_control))
      at += nodes[at]->size;
    if (at > begin) {
      OFFLOAD_TRY(offer(graph, begin, at, with_control));
    } else {
      at += nodes[at]->size;
      OFFLOAD_TRY(split(graph, begin + 1, at, with_control));
    }
    begin = at;
  }
  return OFFLOAD_OK;
}

static offload_status build(offload_graph *graph) {
  offload_device *device = graph->device;
  offload_runtime_sweep(device->runtime);
  if (!offload_device_has(device, OFFLOAD_FEATURE_NATIVE_GRAPHS)) return OFFLOAD_OK;
  offload_status status = split(graph, 0, (uint32_t)graph->nodes.count,
                                offload_device_has(device, OFFLOAD_FEATURE_GRAPH_CONTROL));
  for (size_t i = 0; i < graph->nodes.count; i++)
    graph->refuses |= is_refused(graph->nodes.items[i]);
  if (status != OFFLOAD_OK) offload_native_drop(graph);
  return status;
}

/* ---- Patching ---- */

static offload_status patch_slots(offload_graph *graph, const offload_node *node) {
  offload_segment *segment = node->segment;
  offload_device *device = segment->resource.device;
  const offload_plan *plan = plan_of(node);
  if (plan->count > node->width || is_refused(node)) return OFFLOAD_UNSUPPORTED;
  const offload_chain *chain = offload_fused_chain(node);
  for (size_t i = 0; i < (chain ? chain->members.count : 1); i++)
    OFFLOAD_TRY(check_blocks(chain ? offload_chain_node(graph, chain, i) : node));
  OFFLOAD_TRY(attach_status(graph, node));
  for (uint32_t i = 0; i < node->width; i++) {
    OFFLOAD_TRY(offload_device_check(
        device, device->plugin->patch_graph(segment->handle, node->slot + i, command_at(plan, i))));
    if (!plan->kernels[i]) continue;
    offload_code *old = segment->patched_codes[node->slot + i];
    segment->patched_codes[node->slot + i] = offload_retain(plan->kernels[i]->code);
    offload_release(old);
  }
  show_windows(node);
  return OFFLOAD_OK;
}

/* A chain is patched once, however many of its nodes have changed. */
static offload_status patch(offload_graph *graph, offload_node *node) {
  offload_chain *chain = offload_fused_chain(node);
  if (!chain && (own_plan(node)->count > node->width || is_refused(node)))
    return OFFLOAD_UNSUPPORTED;
  if (graph->fusion.reshaped) return OFFLOAD_OK;
  if (chain) {
    if (!chain->stale) return OFFLOAD_OK;
    chain->stale = false;
    return patch_slots(graph, graph->nodes.items[chain->begin]);
  }
  mention(node->segment, node);
  node->segment->launches -= node->launches;
  count_launches(node->segment, node);
  return patch_slots(graph, node);
}

/* Each queue has its own status block, so a run on another queue patches the nodes that use one. */
static offload_status follow_queue(offload_graph *graph) {
  if (!graph->status_queue || !graph->running || graph->status_queue == graph->running ||
      graph->fusion.reshaped)
    return OFFLOAD_OK;
  OFFLOAD_TRY(offload_monitor_provide(graph->running));
  graph->status_queue = graph->running;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    offload_node *node = graph->nodes.items[i];
    if (node->segment && node->choice && !follows_in_chain(node) &&
        (takes_status(plan_of(node), 0) || takes_status(plan_of(node), 1)))
      OFFLOAD_TRY(patch_slots(graph, node));
  }
  return OFFLOAD_OK;
}

offload_status offload_native_prepare(offload_graph *graph) {
  OFFLOAD_TRY(offload_fusion_catch_up(graph));
  offload_status status =
      graph->refuses && graph->changed ? OFFLOAD_UNSUPPORTED : follow_queue(graph);
  uint64_t patches = 0;
  for (offload_node *node = graph->changed; node; node = node->next_changed) {
    if (node->stale && node->segment && status == OFFLOAD_OK) status = patch(graph, node);
    patches += node->stale;
    node->listed = node->stale = false;
  }
  graph->changed = NULL;
  if (status != OFFLOAD_OK) offload_native_drop(graph);
  if (status != OFFLOAD_UNSUPPORTED) OFFLOAD_TRY(status);
  bool was_built = graph->built;
  if (was_built) graph->patches += patches;
  if (graph->fusion.reshaped) offload_native_drop(graph);
  graph->fusion.reshaped = false;
  if (graph->built) return OFFLOAD_OK;
  OFFLOAD_TRY(build(graph));
  graph->built = true;
  graph->builds += !was_built; /* the script has no part in a build that only fusion asks for */
  return OFFLOAD_OK;
}
