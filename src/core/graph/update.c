/* Changing all of a graph's nodes from a new capture of the same shape. */
#include <inttypes.h>
#include <stdio.h>

#include "core/graph/graph.h"

static int compare_numbers(const void *first, const void *second) {
  const offload_node *a = *(offload_node *const *)first, *b = *(offload_node *const *)second;
  return (a->number > b->number) - (a->number < b->number);
}

/* The nodes from position `begin` on, in the order of their creation. */
static offload_node **list_by_number(const offload_graph *graph, uint32_t begin) {
  size_t count = graph->nodes.count - begin;
  offload_node **nodes = calloc(count + 1, sizeof *nodes);
  if (!nodes) return NULL;
  if (count) memcpy(nodes, graph->nodes.items + begin, count * sizeof *nodes);
  qsort(nodes, count, sizeof *nodes, compare_numbers);
  return nodes;
}

offload_status offload_graph_begin_update(offload_graph *graph) {
  OFFLOAD_TRY(offload_graph_check_editable(graph));
  if (graph->captures)
    return offload_fail(OFFLOAD_INVALID, "a graph cannot be updated while it is being captured");
  offload_graph_sort(graph);
  graph->originals = list_by_number(graph, 0);
  if (!graph->originals) return offload_out_of_memory();
  graph->before_update = offload_graph_now(graph);
  return OFFLOAD_OK;
}

const offload_operation *offload_graph_next_replaced(const offload_graph *graph) {
  size_t old_count = graph->before_update.nodes, number = graph->nodes.count - old_count;
  const offload_choice *choice = number < old_count ? graph->originals[number]->choice : NULL;
  return choice ? offload_choice_active(choice) : NULL;
}

/* What must stay the same about a node. Its numbers count from `first`. */
static offload_text shape_text(const offload_node *node, uint32_t first) {
  char kind[64], place[64] = "";
  if (!node->choice && node->times != 1)
    snprintf(kind, sizeof kind, "sub-graph that runs %" PRIu64 " times", node->times);
  else if (offload_node_has_task(node))
    snprintf(kind, sizeof kind, "host task");
  else if (node->choice && offload_choice_active(node->choice)->kernel)
    snprintf(kind, sizeof kind, "launch");
  else
    snprintf(kind, sizeof kind, "%s", offload_node_name(node));
  if (node->scope.parent)
    snprintf(place, sizeof place, " inside %snode %u",
             node->scope.false_arm ? "the second arm of " : "",
             node->scope.parent->number - first + 1);
  offload_text result;
  snprintf(result.text, sizeof result.text, "a %s%s", kind, place);
  return result;
}

static offload_status compare_node(offload_graph *graph, const offload_node *old,
                                   const offload_node *fresh) {
  uint32_t first = graph->before_update.nodes;
  offload_text was = shape_text(old, 0), now = shape_text(fresh, first);
  if (strcmp(was.text, now.text) != 0)
    return offload_fail(OFFLOAD_INVALID, "node %u was %s, and is now %s", old->number + 1, was.text,
                        now.text);
  if (old->overtaken != fresh->overtaken)
    return offload_fail(OFFLOAD_INVALID, "node %u computes an expression at another point",
                        old->number + 1);
  uint64_t search = ++graph->searches;
  for (size_t i = 0; i < old->explicit_edges.count; i++)
    old->explicit_edges.items[i].from->visited = search;
  for (size_t i = 0; i < fresh->explicit_edges.count; i++) {
    uint32_t from = fresh->explicit_edges.items[i].from->number - first;
    if (graph->originals[from]->visited != search)
      return offload_fail(OFFLOAD_INVALID, "node %u has a new edge from node %u", old->number + 1,
                          from + 1);
  }
  return OFFLOAD_OK;
}

static offload_status compare(offload_graph *graph, offload_node *const *fresh) {
  uint32_t was = graph->before_update.nodes, now = (uint32_t)graph->nodes.count - was;
  for (uint32_t i = 0; i < was && i < now; i++)
    OFFLOAD_TRY(compare_node(graph, graph->originals[i], fresh[i]));
  if (was == now) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "it has %u node%s, not %u: node %u (%s) is %s", now,
                      now == 1 ? "" : "s", was, (was < now ? was : now) + 1,
                      offload_node_name(was < now ? fresh[was] : graph->originals[now]),
                      was < now ? "new" : "missing");
}

static offload_status take_capture(offload_graph *graph) {
  offload_node **fresh = list_by_number(graph, graph->before_update.nodes);
  if (!fresh) return offload_out_of_memory();
  offload_status status = compare(graph, fresh);
  for (uint32_t i = 0; i < graph->before_update.nodes && status == OFFLOAD_OK; i++) {
    offload_node *old = graph->originals[i];
    fresh[i]->successor = offload_retain(old);
    if (old->choice == fresh[i]->choice) continue;
    offload_node_set_choice(old, fresh[i]->choice);
    offload_node_changed(old, true, true);
  }
  free(fresh);
  if (status == OFFLOAD_OK) return status;
  return offload_fail(status, "the new capture differs in shape: %s", offload_error_message());
}

offload_status offload_graph_end_update(offload_graph *graph, bool apply) {
  offload_status status = apply ? take_capture(graph) : OFFLOAD_OK;
  offload_graph_roll_back(graph, graph->before_update);
  free(graph->originals);
  graph->originals = NULL;
  graph->before_update = (offload_checkpoint){0};
  return status;
}
