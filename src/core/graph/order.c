/* Explicit edges, and moving nodes within the one-by-one order. */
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

void offload_graph_move_back(offload_graph *graph, uint32_t first, uint32_t place) {
  offload_graph_sort(graph);
  offload_node **nodes = graph->nodes.items;
  uint32_t target = first;
  /* A node that was moved back itself no longer stands at the point where it was added. */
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
  if (is_open(from)) return refuse(node, other, "its loop or branch is still being captured");
  bool cycle = false;
  OFFLOAD_TRY(offload_node_depends(from, to, &cycle));
  return cycle ? refuse(node, other, "that would make a cycle") : OFFLOAD_OK;
}

static offload_status add_edge(offload_node *to, offload_node *from) {
  offload_nodes_meet(&to, &from);
  OFFLOAD_TRY(OFFLOAD_RESERVE(&to->explicit_edges, 1));
  OFFLOAD_TRY(offload_node_add_dependency(to, from));
  to->explicit_edges.items[to->explicit_edges.count++] =
      (offload_explicit_edge){from, to->graph->explicit_edges++};
  return OFFLOAD_OK;
}

/* An edge into a node gives it no new followers, so each can be checked alone. */
offload_status offload_node_after(offload_node *node, offload_node *const *others, size_t count) {
  offload_graph *graph = node->graph;
  OFFLOAD_TRY(offload_graph_check_editable(graph));
  for (size_t i = 0; i < count; i++) OFFLOAD_TRY(check_edge(node, others[i]));
  offload_checkpoint checkpoint = offload_graph_now(graph);
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < count && status == OFFLOAD_OK; i++) status = add_edge(node, others[i]);
  if (status != OFFLOAD_OK) offload_graph_roll_back(graph, checkpoint);
  return status;
}
