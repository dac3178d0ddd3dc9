/* Keeping a graph's edges: every hazard is covered by a path, and an edge is added only
 * where a bounded search finds none. */
#include "core/graph/fusion.h"
#include "core/graph/native.h"

/* The edges that a search may follow: some for each hazard, and a share of a common store. */
enum { STEPS_EACH = 16, STEPS_SHARED = 1 << 20 };

void offload_node_changed(offload_node *node, bool moved, bool stale) {
  offload_graph *graph = node->graph;
  if (moved) offload_graph_sort(graph);
  if (node->number >= graph->covered.nodes) return;
  if (!node->listed) {
    node->listed = true;
    node->next_changed = graph->changed;
    graph->changed = node;
  }
  node->moved |= moved;
  node->stale |= stale;
  graph->moved |= moved;
}

void offload_graph_forget(offload_graph *graph) {
  offload_graph_sort(graph);
  offload_native_drop(graph);
  offload_fusion_forget(graph);
  offload_footprint_free(&graph->footprint);
  for (size_t i = 0; graph->covered.nodes && i < graph->nodes.count; i++) {
    offload_node *node = graph->nodes.items[i];
    node->accesses.count = node->after.count = 0;
    node->listed = node->moved = node->stale = false;
  }
  graph->covered = (offload_checkpoint){0};
  graph->changed = NULL;
  graph->edges = 0;
  graph->moved = graph->serial = false;
}

/* A search backwards from one node. */
typedef struct search {
  offload_node **nodes;
  uint64_t number, steps_left;
  uint32_t lowest; /* nothing before it matters */
  OFFLOAD_LIST(uint32_t) found;
  size_t expanded;
} search;

static offload_status visit(search *back, uint32_t position) {
  if (position < back->lowest || back->nodes[position]->visited == back->number) return OFFLOAD_OK;
  offload_node *node = back->nodes[position], *head = back->nodes[node->path];
  node->visited = back->number;
  if (head->path_visited != back->number || head->reached < position) head->reached = position;
  head->path_visited = back->number;
  return OFFLOAD_APPEND(&back->found, position);
}

static bool has_reached(const search *back, uint32_t position) {
  const offload_node *head = back->nodes[back->nodes[position]->path];
  return head->path_visited == back->number && head->reached >= position;
}

static offload_status look_for(search *back, uint32_t position) {
  while (!has_reached(back, position) && back->expanded < back->found.count && back->steps_left) {
    const offload_node *node = back->nodes[back->found.items[back->expanded++]];
    for (size_t i = 0; i < node->after.count && back->steps_left; i++, back->steps_left--)
      OFFLOAD_TRY(visit(back, node->after.items[i]));
  }
  return OFFLOAD_OK;
}

static offload_status add_edge(offload_node *from, offload_node *to) {
  OFFLOAD_TRY(OFFLOAD_APPEND(&to->after, from->position));
  to->graph->edges++;
  if (!from->path_goes_on && to->path == to->position && !to->path_goes_on) {
    from->path_goes_on = true;
    to->path = from->path;
  }
  return OFFLOAD_OK;
}

/* Covers the hazards of one node, the nearest first, since a path through it may cover others. */
static offload_status cover_node(search *back, const uint64_t *hazards, size_t count) {
  offload_node *node = back->nodes[hazards[0] >> 32];
  back->number = ++node->graph->searches;
  back->lowest = (uint32_t)hazards[0];
  back->found.count = back->expanded = 0;
  for (size_t i = 0; i < node->after.count; i++) OFFLOAD_TRY(visit(back, node->after.items[i]));
  while (count-- > 0) {
    uint32_t from = (uint32_t)hazards[count];
    OFFLOAD_TRY(look_for(back, from));
    if (has_reached(back, from)) continue;
    OFFLOAD_TRY(add_edge(back->nodes[from], node));
    OFFLOAD_TRY(visit(back, from));
  }
  return OFFLOAD_OK;
}

static offload_status cover(offload_graph *graph, uint64_t *hazards, size_t given) {
  size_t count = 0;
  for (size_t i = 0; i < given; i++) {
    offload_node *to = graph->nodes.items[hazards[i] >> 32];
    offload_node *from = graph->nodes.items[(uint32_t)hazards[i]];
    if (offload_nodes_meet(&to, &from))
      hazards[count++] = (uint64_t)to->position << 32 | from->position;
  }
  if (count == 0) return OFFLOAD_OK;
  count = offload_sort_words(hazards, count);
  search back = {.nodes = graph->nodes.items};
  offload_status status = OFFLOAD_OK;
  for (size_t first = 0, end = 0; first < count && status == OFFLOAD_OK; first = end) {
    while (end < count && hazards[end] >> 32 == hazards[first] >> 32) end++;
    back.steps_left = (end - first) * (STEPS_EACH + STEPS_SHARED / count);
    status = cover_node(&back, hazards + first, end - first);
  }
  free(back.found.items);
  return status;
}

static bool is_serial(const offload_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const offload_node *node = graph->nodes.items[i];
    if (i + node->size == graph->nodes.count) continue;
    const offload_node *next = graph->nodes.items[i + node->size];
    bool ordered =
        next->scope.parent != node->scope.parent || next->scope.false_arm != node->scope.false_arm;
    for (size_t j = 0; j < next->after.count && !ordered; j++) ordered = next->after.items[j] == i;
    if (!ordered) return false;
  }
  return true;
}

/* Places every node, and lists the hazards that do not come from memory. */
static offload_status place_all(offload_graph *graph, offload_hazards *hazards) {
  graph->covered = offload_graph_now(graph);
  uint32_t task = OFFLOAD_NO_NODE;
  for (uint32_t i = 0; i < graph->nodes.count; i++) {
    offload_node *node = graph->nodes.items[i];
    node->path = i;
    node->path_goes_on = false;
    OFFLOAD_TRY(offload_footprint_place(&graph->footprint, node));
    for (size_t j = 0; j < node->explicit_edges.count; j++)
      OFFLOAD_TRY(offload_add_hazard(hazards, node->explicit_edges.items[j].from->position, i));
    if (task != OFFLOAD_NO_NODE) OFFLOAD_TRY(offload_add_hazard(hazards, task, i));
    if (!offload_node_has_task(node)) continue;
    for (uint32_t j = task == OFFLOAD_NO_NODE ? 0 : task + 1; j < i; j++)
      OFFLOAD_TRY(offload_add_hazard(hazards, j, i));
    task = i;
  }
  return OFFLOAD_OK;
}

static offload_status place_moved(offload_graph *graph) {
  for (offload_node *node = graph->changed; node; node = node->next_changed) {
    if (node->moved) OFFLOAD_TRY(offload_footprint_place(&graph->footprint, node));
    node->moved = false;
  }
  graph->moved = false;
  graph->fusion.moved = true;
  return OFFLOAD_OK;
}

offload_status offload_graph_analyse(offload_graph *graph) {
  if (graph->running) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_graph_update_edges(graph));
  return offload_fusion_catch_up(graph);
}

offload_status offload_graph_update_edges(offload_graph *graph) {
  if (graph->originals)
    return offload_fail(OFFLOAD_INVALID, "the graph is in the middle of an update");
  bool afresh = graph->covered.nodes != graph->nodes.count ||
                graph->covered.explicit_edges != graph->explicit_edges;
  if (graph->block_changes != graph->device->runtime->block_changes) {
    graph->block_changes = graph->device->runtime->block_changes;
    for (size_t i = 0; i < graph->nodes.count; i++)
      offload_node_changed(graph->nodes.items[i], true, false);
  }
  if (!afresh && !graph->moved) return OFFLOAD_OK;
  if (afresh) offload_graph_forget(graph);
  uint64_t edges = graph->edges;
  offload_hazards hazards = {0};
  offload_status status = afresh ? place_all(graph, &hazards) : place_moved(graph);
  if (status == OFFLOAD_OK)
    status = offload_footprint_examine(&graph->footprint, graph->serial ? NULL : &hazards);
  if (status == OFFLOAD_OK) status = cover(graph, hazards.items, hazards.count);
  free(hazards.items);
  if (status != OFFLOAD_OK) {
    offload_graph_forget(graph);
  } else if (afresh || graph->edges != edges) {
    offload_native_drop(graph);
    graph->fusion.rewired = true;
    graph->serial = is_serial(graph);
  }
  return status;
}
