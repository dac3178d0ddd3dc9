/* Adding nodes to a graph, and taking them out again. */
#include "core/graph/fusion.h"

/* A sub-graph that repeats is copied out in full up to this many nodes. */
enum { UNROLLED_NODES = 1024 };

static void destroy_node(void *object) {
  offload_release(((offload_node *)object)->successor);
  free(object);
}

void offload_node_set_choice(offload_node *node, offload_choice *choice) {
  offload_retain(choice);
  node->graph->task_nodes -= offload_node_has_task(node);
  offload_link_remove(&node->link);
  offload_release(node->choice);
  node->choice = choice;
  if (choice) offload_link_insert(&choice->nodes, &node->link);
  node->graph->task_nodes += offload_node_has_task(node);
  node->graph->provisional |= offload_choice_is_provisional(choice);
}

static void remove_node(offload_node *node) {
  offload_node_set_choice(node, NULL);
  free(node->explicit_edges.items);
  free(node->accesses.items);
  free(node->after.items);
  node->graph = NULL;
  offload_release(node);
}

static void destroy_graph(void *object) {
  offload_graph *graph = object;
  offload_release(graph->running); /* if a host task closed the Lua state */
  offload_graph_forget(graph);
  offload_fusion_free(graph);
  for (size_t i = 0; i < graph->nodes.count; i++) remove_node(graph->nodes.items[i]);
  offload_release(graph->operations);
  free(graph->nodes.items);
  free(graph->originals);
  free(graph->segments.items);
  free(graph);
}

offload_status offload_graph_create(offload_device *device, offload_graph **graph) {
  offload_graph *made = offload_new(sizeof *made, destroy_graph);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->device = device;
  offload_status status = offload_operation_list_get(device->runtime, &made->operations);
  if (status == OFFLOAD_OK)
    *graph = made;
  else
    offload_release(made);
  return status;
}

offload_status offload_graph_check_editable(const offload_graph *graph) {
  if (!graph->running) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "the graph is running: its host tasks may change params, "
                                       "choices and single nodes, but not its shape");
}

static offload_status append(offload_graph *graph, offload_node_scope scope, offload_node_kind kind,
                             offload_choice *choice, offload_node **node) {
  uint32_t depth = scope.parent ? scope.parent->depth + 1 : 0;
  if (depth > OFFLOAD_MAX_NESTING) {
    offload_fail(OFFLOAD_INVALID, "loops, branches and sub-graphs nest at most %d deep",
                 OFFLOAD_MAX_NESTING);
    return OFFLOAD_INVALID;
  }
  OFFLOAD_TRY(OFFLOAD_RESERVE(&graph->nodes, 1));
  offload_node *made = offload_new(sizeof *made, destroy_node);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->graph = graph;
  made->kind = kind;
  made->number = made->position = (uint32_t)graph->nodes.count;
  made->size = 1;
  made->depth = depth;
  made->scope = scope;
  made->times = 1;
  offload_node_set_choice(made, choice);
  for (offload_node *outer = scope.parent; outer; outer = outer->scope.parent) outer->size++;
  graph->has_new_nodes = true;
  *node = graph->nodes.items[graph->nodes.count++] = made;
  return OFFLOAD_OK;
}

static offload_status check_room(const offload_graph *graph, size_t count) {
  OFFLOAD_TRY(offload_graph_check_editable(graph));
  if (graph->nodes.count - graph->before_update.nodes + count <= OFFLOAD_MAX_NODES)
    return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "a graph has at most %d nodes", OFFLOAD_MAX_NODES);
}

offload_status offload_graph_add(offload_graph *graph, offload_choice *choice,
                                 offload_node **node) {
  OFFLOAD_TRY(check_room(graph, 1));
  const offload_operation *operation = offload_choice_active(choice);
  if (choice->device && choice->device != graph->device)
    return offload_fail(OFFLOAD_INVALID, "'%s' is on device %s, but the graph is on %s",
                        offload_operation_name(operation), choice->device->id, graph->device->id);
  offload_node_kind kind = operation->kind == OFFLOAD_LOOPS      ? OFFLOAD_LOOP_NODE
                           : operation->kind == OFFLOAD_BRANCHES ? OFFLOAD_BRANCH_NODE
                                                                 : OFFLOAD_WORK_NODE;
  return append(graph, graph->scope, kind, choice, node);
}

offload_status offload_graph_add_operation(offload_graph *graph, offload_operation *operation,
                                           offload_node **node) {
  offload_choice *choice = NULL;
  OFFLOAD_TRY(offload_choice_plain(operation, &choice));
  offload_status status = offload_graph_add(graph, choice, node);
  offload_release(choice);
  return status;
}

/* ---- Sub-graphs ---- */

/* A plain node's choice is cloned, so that updating one node leaves the other alone. */
static offload_status share_choice(offload_choice *original, offload_choice **choice) {
  if (!original || !original->plain) {
    *choice = offload_retain(original);
    return OFFLOAD_OK;
  }
  offload_operation *operation = NULL;
  OFFLOAD_TRY(offload_operation_clone(offload_choice_active(original), &operation));
  offload_status status = offload_choice_plain(operation, choice);
  offload_release(operation);
  return status;
}

static offload_status copy_nodes(offload_graph *graph, offload_node *group,
                                 const offload_graph *child) {
  size_t base = graph->nodes.count;
  for (size_t i = 0; i < child->nodes.count; i++) {
    const offload_node *original = child->nodes.items[i], *outer = original->scope.parent;
    offload_node_scope scope = {outer ? graph->nodes.items[base + outer->position] : group,
                                original->scope.false_arm};
    offload_choice *choice = NULL;
    offload_node *node = NULL;
    OFFLOAD_TRY(share_choice(original->choice, &choice));
    offload_status status = append(graph, scope, original->kind, choice, &node);
    offload_release(choice);
    OFFLOAD_TRY(status);
    node->times = original->times;
    node->overtaken = original->overtaken;
    for (size_t j = 0; j < original->explicit_edges.count; j++) {
      offload_explicit_edge edge = {
          graph->nodes.items[base + original->explicit_edges.items[j].from->position],
          graph->explicit_edges++};
      OFFLOAD_TRY(OFFLOAD_APPEND(&node->explicit_edges, edge));
    }
  }
  return OFFLOAD_OK;
}

offload_status offload_graph_add_graph(offload_graph *graph, offload_graph *child, uint64_t times,
                                       offload_node **node) {
  if (child == graph) return offload_fail(OFFLOAD_INVALID, "a graph cannot contain itself");
  if (child->captures)
    return offload_fail(OFFLOAD_INVALID, "a graph cannot be run while it is being captured");
  if (child->device != graph->device)
    return offload_fail(OFFLOAD_INVALID, "the sub-graph is on device %s, but the graph is on %s",
                        child->device->id, graph->device->id);
  offload_graph_sort(child);
  size_t count = child->nodes.count;
  bool unrolled = count == 0 || times <= 1 || times <= UNROLLED_NODES / count;
  uint64_t copies = count == 0 ? 0 : unrolled ? times : 1;
  OFFLOAD_TRY(check_room(graph, 1 + copies * count));
  offload_checkpoint checkpoint = offload_graph_now(graph);
  offload_node *group = NULL;
  OFFLOAD_TRY(append(graph, graph->scope, OFFLOAD_GROUP_NODE, NULL, &group));
  group->times = unrolled ? 1 : times;
  offload_status status = OFFLOAD_OK;
  for (uint64_t i = 0; i < copies && status == OFFLOAD_OK; i++)
    status = copy_nodes(graph, group, child);
  if (status == OFFLOAD_OK)
    *node = group;
  else
    offload_graph_roll_back(graph, checkpoint);
  return status;
}

/* ---- Loops ---- */

offload_array *offload_node_trips(const offload_node *node) {
  if (node->kind != OFFLOAD_LOOP_NODE) return NULL;
  return offload_choice_active(node->choice)->operands[2].constant.array;
}

offload_status offload_graph_make_trips(offload_graph *graph, offload_array **trips) {
  /* A loop that is captured again goes on counting in the array that the script knows. */
  const offload_operation *old = offload_graph_next_replaced(graph);
  if (old && old->kind == OFFLOAD_LOOPS) {
    *trips = offload_retain(old->operands[2].constant.array);
    return OFFLOAD_OK;
  }
  offload_array *made = NULL;
  OFFLOAD_TRY(offload_array_create(graph->device, OFFLOAD_I64, &(offload_shape){1, {1}},
                                   OFFLOAD_DEVICE_MEMORY, false, &made));
  offload_status status = offload_array_fill(made, &(int64_t){0});
  if (status == OFFLOAD_OK)
    *trips = made;
  else
    offload_release(made);
  return status;
}

/* ---- Undoing ---- */

void offload_graph_roll_back(offload_graph *graph, offload_checkpoint checkpoint) {
  offload_graph_sort(graph);
  if (graph->covered.nodes > checkpoint.nodes ||
      graph->covered.explicit_edges > checkpoint.explicit_edges)
    offload_graph_forget(graph);
  offload_node **nodes = graph->nodes.items;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    offload_node *node = nodes[i];
    while (node->explicit_edges.count &&
           node->explicit_edges.items[node->explicit_edges.count - 1].number >=
               checkpoint.explicit_edges)
      node->explicit_edges.count--;
    if (node->number < checkpoint.nodes) continue;
    for (offload_node *outer = node->scope.parent; outer; outer = outer->scope.parent)
      outer->size--;
  }
  uint32_t count = 0;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    offload_node *node = nodes[i];
    if (node->number >= checkpoint.nodes) {
      remove_node(node);
    } else {
      node->position = count;
      nodes[count++] = node;
    }
  }
  graph->nodes.count = count;
  graph->explicit_edges = checkpoint.explicit_edges;
}

/* ---- Looking at nodes ---- */

bool offload_node_conflicts(const offload_node *node, offload_byte_access bytes) {
  for (size_t i = 0; i < offload_node_alternatives(node); i++) {
    const offload_work *work = offload_node_work(node, i);
    for (uint32_t j = 0; j < work->access_count; j++)
      if (offload_accesses_conflict(bytes, offload_access_bytes(&work->accesses[j]))) return true;
  }
  return false;
}

bool offload_node_body_conflicts(const offload_node *node, offload_byte_access bytes) {
  for (uint32_t at = node->position + 1; at < node->position + node->size; at++)
    if (offload_node_conflicts(node->graph->nodes.items[at], bytes)) return true;
  return false;
}

uint32_t offload_node_second_arm(const offload_node *node) {
  offload_node **nodes = node->graph->nodes.items;
  uint32_t at = node->position + 1;
  while (at < node->position + node->size && !nodes[at]->scope.false_arm) at += nodes[at]->size;
  return at;
}

offload_status offload_graph_count_kernels(offload_graph *graph, uint64_t *count) {
  OFFLOAD_TRY(offload_graph_analyse(graph));
  *count = 0;
  for (uint32_t at = 0; at < graph->nodes.count; at++) {
    const offload_node *node = graph->nodes.items[at];
    const offload_chain *chain = offload_fused_chain(node);
    if (!node->choice || (chain && chain->begin != at)) continue;
    uint64_t launches =
        offload_plan_launches(chain ? &chain->plan : &offload_node_active_work(node)->plan);
    for (const offload_node *outer = node->scope.parent; outer; outer = outer->scope.parent)
      if (__builtin_mul_overflow(launches, outer->times, &launches)) launches = INT64_MAX;
    *count = launches < INT64_MAX - *count ? *count + launches : INT64_MAX;
  }
  return OFFLOAD_OK;
}

const char *offload_node_name(const offload_node *node) {
  if (!node->choice) return "sub-graph";
  return node->choice->plain ? offload_choice_name(node->choice, 0) : "choice";
}
