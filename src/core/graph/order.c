/* Explicit edges. One from a later node moves the earlier node, with all that must
 * follow it, to just after the later one, so that every edge still points forwards. */
#include "core/graph/graph.h"

bool offload_nodes_meet(offload_node **first, offload_node **second) {
  offload_node *a = *first, *b = *second;
  while (a->depth > b->depth) a = a->scope.parent;
  while (b->depth > a->depth) b = b->scope.parent;
  while (a->scope.parent != b->scope.parent) {
    a = a->scope.parent;
    b = b->scope.parent;
  }
  *first = a;
  *second = b;
  return a != b && a->scope.false_arm == b->scope.false_arm;
}

/* The nodes found so far to depend on one node. Each is `visited` by this search. */
typedef struct followers {
  offload_graph *graph;
  uint64_t search;
  bool has_task;
  OFFLOAD_LIST(offload_region) regions;
  offload_table hashes; /* of those regions, so that each is listed once */
} followers;

static bool must_follow(const followers *found, const offload_node *node) {
  if (found->has_task) return true;
  for (size_t i = 0; i < node->explicit_edges.count; i++)
    if (node->explicit_edges.items[i].from->visited == found->search) return true;
  for (uint32_t at = node->position; at < node->position + node->size; at++) {
    const offload_node *inner = found->graph->nodes.items[at];
    if (offload_node_has_task(inner)) return true;
    for (size_t i = found->regions.count; i-- > 0;)
      if (offload_node_conflicts(inner, found->regions.items[i])) return true;
  }
  return false;
}

static offload_status add_region(followers *found, offload_region region) {
  uint64_t hash = offload_mix(offload_mix((uintptr_t)region.uses + region.writes) + region.begin);
  hash = offload_mix(hash + region.end) | 1;
  if (offload_table_get(&found->hashes, hash)) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_table_put(&found->hashes, hash, found));
  return OFFLOAD_APPEND(&found->regions, region);
}

static offload_status add_follower(followers *found, const offload_node *node) {
  for (uint32_t at = node->position; at < node->position + node->size; at++) {
    offload_node *inner = found->graph->nodes.items[at];
    inner->visited = found->search;
    found->has_task |= offload_node_has_task(inner);
    for (size_t i = 0; i < offload_node_alternatives(inner); i++) {
      const offload_work *work = offload_node_work(inner, i);
      for (uint32_t j = 0; j < work->footstep_count; j++)
        OFFLOAD_TRY(add_region(found, offload_footstep_region(&work->footsteps[j])));
    }
  }
  return OFFLOAD_OK;
}

/* Marks `first`, and what depends on it up to `last`, as visited by a new search. */
static offload_status mark_followers(const offload_node *first, const offload_node *last) {
  offload_graph *graph = first->graph;
  followers found = {.graph = graph, .search = ++graph->searches};
  offload_status status = OFFLOAD_OK;
  for (uint32_t at = first->position; at <= last->position && status == OFFLOAD_OK;) {
    const offload_node *node = graph->nodes.items[at];
    if (node == first || must_follow(&found, node)) status = add_follower(&found, node);
    at += node->size;
  }
  free(found.regions.items);
  offload_table_free(&found.hashes);
  return status;
}

static offload_status move_after(offload_node *node, const offload_node *other) {
  offload_graph *graph = node->graph;
  OFFLOAD_TRY(mark_followers(node, other));
  uint32_t begin = node->position, end = other->position + other->size, stayed = begin, moved = 0;
  offload_node **nodes = graph->nodes.items, **moving = calloc(end - begin, sizeof *moving);
  if (!moving) return offload_out_of_memory();
  if (begin < graph->covered.nodes) offload_graph_forget(graph);
  for (uint32_t at = begin; at < end; at++) {
    if (nodes[at]->visited == graph->searches)
      moving[moved++] = nodes[at];
    else
      nodes[stayed++] = nodes[at];
  }
  memcpy(nodes + stayed, moving, moved * sizeof *moving);
  free(moving);
  for (uint32_t at = begin; at < end; at++) nodes[at]->position = at;
  return OFFLOAD_OK;
}

void offload_graph_move_back(offload_graph *graph, uint32_t first, uint32_t place) {
  offload_node **nodes = graph->nodes.items;
  uint32_t target = first;
  /* A node that was moved back itself no longer marks the point where it was added. */
  for (uint32_t at = first, left = first > place ? first - place : 0; left;
       left -= nodes[at]->number >= place)
    if (nodes[--at]->number >= place && !nodes[at]->overtaken) target = at;
  if (target == first) return;
  if (target < graph->covered.nodes) offload_graph_forget(graph);
  for (uint32_t at = first; at < graph->nodes.count; at++, target++) {
    offload_node *moving = nodes[at];
    for (uint32_t i = at; i > target; i--) (nodes[i] = nodes[i - 1])->position = i;
    (nodes[target] = moving)->position = target;
    moving->overtaken = first - place;
  }
}

static bool is_open(const offload_node *node) {
  const offload_node *outer = node->graph->scope.parent;
  while (outer && outer != node) outer = outer->scope.parent;
  return outer != NULL;
}

static offload_status refuse(const offload_node *node, const offload_node *other, const char *why) {
  return offload_fail(OFFLOAD_INVALID, "node %u (%s) cannot run after node %u (%s): %s",
                      node->number + 1, offload_node_name(node), other->number + 1,
                      offload_node_name(other), why);
}

static offload_status check_edge(offload_node *node, offload_node *other) {
  const offload_graph *graph = node->graph;
  if (other->graph != graph) return refuse(node, other, "that is a node of another graph");
  if (node == other) return refuse(node, other, "that would make a cycle");
  if (node->number < graph->before_update.nodes || other->number < graph->before_update.nodes)
    return refuse(node, other, "in an update, both must come from the new capture");
  offload_node *to = node, *from = other;
  if (!offload_nodes_meet(&to, &from))
    return refuse(node, other,
                  to == from ? "one is inside the other, which would make a cycle"
                             : "they are in different arms of a branch");
  if (from->position < to->position) return OFFLOAD_OK;
  if (is_open(from)) return refuse(node, other, "its loop or branch is still being captured");
  OFFLOAD_TRY(mark_followers(to, from));
  if (from->visited != graph->searches) return OFFLOAD_OK;
  return refuse(node, other, "that would make a cycle");
}

static offload_status add_edge(offload_node *to, offload_node *from) {
  offload_nodes_meet(&to, &from);
  OFFLOAD_TRY(OFFLOAD_RESERVE(&to->explicit_edges, 1));
  if (from->position > to->position) OFFLOAD_TRY(move_after(to, from));
  to->explicit_edges.items[to->explicit_edges.count++] =
      (offload_explicit_edge){from, to->graph->explicit_edges++};
  return OFFLOAD_OK;
}

/* An edge into a node gives it no new followers, so each can be checked alone. */
offload_status offload_node_after(offload_node *node, offload_node *const *others, size_t count) {
  offload_graph *graph = node->graph;
  OFFLOAD_TRY(offload_graph_check_editable(graph));
  for (size_t i = 0; i < count; i++) OFFLOAD_TRY(check_edge(node, others[i]));
  offload_graph_mark mark = offload_graph_now(graph);
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < count && status == OFFLOAD_OK; i++) status = add_edge(node, others[i]);
  if (status != OFFLOAD_OK) offload_graph_roll_back(graph, mark);
  return status;
}
