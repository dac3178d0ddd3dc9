/* Keeping the nodes in a topological order while explicit edges point backwards.
 *
 * Moving nodes at each such edge would cost the distance between its ends every time. So the first
 * one starts a dependency graph, with an arc for each hazard and explicit edge. Further edges are
 * checked against it for cycles, and the nodes are sorted once, when something needs their order.
 * Until then the graph has no edges, and its footprint serves to find the hazards of new nodes. */
#include "core/graph/graph.h"

/* Readers of a whole array after writers of its slices make a quadratic number of hazards. Past
 * this many arcs, a reader that meets a crowd counts as a writer, as in hazards.c. */
enum { ARCS_EACH = 64, ARCS_SHARED = 1 << 20, CROWD = 64 };
enum { FORWARDS, BACKWARDS };
#define NONE UINT32_MAX

/* In each direction: the vertex that it leads to, and the next arc from the vertex that it leaves.
 */
typedef struct arc {
  uint32_t leads_to[2], next[2];
} arc;

/* One for each node, at its position. */
typedef struct vertex {
  offload_node *node;
  uint32_t arcs[2];
  uint64_t visited[2]; /* by which search in each direction */
  uint32_t waiting;    /* for this many vertices that are not sorted yet */
  /* Room for a search's two stacks, and for the sort's heap, so that neither can fail. */
  uint32_t stacks[2];
} vertex;

struct offload_dependencies {
  OFFLOAD_LIST(vertex) vertices;
  OFFLOAD_LIST(arc) arcs;
  offload_hazards found;
  uint32_t last_task;
  uint32_t limits[2]; /* the highest and the lowest end of any arc that points backwards */
};

static offload_status add_arc(offload_dependencies *all, uint32_t first, uint32_t second) {
  vertex *vertices = all->vertices.items;
  offload_node *from = vertices[first].node, *to = vertices[second].node;
  if (!offload_nodes_meet(&from, &to)) return OFFLOAD_OK;
  uint32_t *out = &vertices[from->position].arcs[FORWARDS];
  uint32_t *in = &vertices[to->position].arcs[BACKWARDS];
  OFFLOAD_TRY(OFFLOAD_APPEND(&all->arcs, ((arc){{to->position, from->position}, {*out, *in}})));
  *out = *in = (uint32_t)all->arcs.count - 1;
  vertices[to->position].waiting++;
  if (from->position < to->position) return OFFLOAD_OK;
  if (from->position > all->limits[FORWARDS]) all->limits[FORWARDS] = from->position;
  if (to->position < all->limits[BACKWARDS]) all->limits[BACKWARDS] = to->position;
  return OFFLOAD_OK;
}

/* Whatever conflicts with an access that this write covers will wait for the write instead. */
static void drop_covered(offload_node *earlier, const offload_node_access *write) {
  for (size_t i = 0; i < earlier->accesses.count; i++) {
    offload_node_access *access = &earlier->accesses.items[i];
    if (access->set != write->set || access->begin < write->begin || access->end > write->end)
      continue;
    offload_unindex_access(access);
    access->end = access->begin;
  }
}

static offload_status add_hazards(offload_dependencies *all, offload_node_access *access) {
  all->found.count = 0;
  OFFLOAD_TRY(offload_find_overlaps(access, &all->found));
  if (!access->writes && all->found.count > CROWD &&
      all->arcs.count > ARCS_EACH * all->vertices.count + ARCS_SHARED) {
    access->writes = true;
    return add_hazards(all, access);
  }
  for (size_t i = 0; i < all->found.count; i++) {
    uint32_t earlier = (uint32_t)all->found.items[i];
    OFFLOAD_TRY(add_arc(all, earlier, access->position));
    if (access->writes) drop_covered(all->vertices.items[earlier].node, access);
  }
  offload_index_access(access);
  return OFFLOAD_OK;
}

/* The node's explicit edges all point forwards, since it has had none since the last sort. */
static offload_status add_vertex(offload_dependencies *all, offload_node *node) {
  uint32_t at = node->position, task = all->last_task;
  OFFLOAD_TRY(OFFLOAD_APPEND(&all->vertices, ((vertex){node, .arcs = {NONE, NONE}})));
  OFFLOAD_TRY(offload_footprint_place(&node->graph->footprint, node));
  for (size_t i = 0; i < node->accesses.count; i++)
    OFFLOAD_TRY(add_hazards(all, &node->accesses.items[i]));
  for (size_t i = 0; i < node->explicit_edges.count; i++)
    OFFLOAD_TRY(add_arc(all, node->explicit_edges.items[i].from->position, at));
  if (task != NONE) OFFLOAD_TRY(add_arc(all, task, at));
  if (!offload_node_has_task(node)) return OFFLOAD_OK;
  for (uint32_t i = task == NONE ? 0 : task + 1; i < at; i++) OFFLOAD_TRY(add_arc(all, i, at));
  all->last_task = at;
  return OFFLOAD_OK;
}

static offload_status add_new_nodes(offload_graph *graph) {
  offload_dependencies *all = graph->dependencies;
  if (!all) {
    offload_graph_forget(graph);
    all = graph->dependencies = calloc(1, sizeof *all);
    if (!all) return offload_out_of_memory();
    all->last_task = all->limits[BACKWARDS] = NONE;
  }
  offload_status status = OFFLOAD_OK;
  while (all->vertices.count < graph->nodes.count && status == OFFLOAD_OK)
    status = add_vertex(all, graph->nodes.items[all->vertices.count]);
  if (status != OFFLOAD_OK) offload_graph_sort(graph);
  return status;
}

/* It searches from both ends in turn, so it costs what the smaller side does. A path cannot come
 * back from beyond both its goal and the arcs that point backwards. */
static bool has_path(offload_dependencies *all, uint32_t first, uint32_t last, uint64_t search) {
  vertex *vertices = all->vertices.items;
  uint32_t highest = last > all->limits[FORWARDS] ? last : all->limits[FORWARDS];
  uint32_t lowest = first < all->limits[BACKWARDS] ? first : all->limits[BACKWARDS];
  uint32_t next[] = {vertices[first].arcs[FORWARDS], vertices[last].arcs[BACKWARDS]};
  uint32_t depths[] = {0, 0};
  vertices[first].visited[FORWARDS] = vertices[last].visited[BACKWARDS] = search;
  for (int way = FORWARDS;; way = !way) {
    if (next[way] == NONE) {
      if (depths[way] == 0) return false;
      next[way] = vertices[vertices[--depths[way]].stacks[way]].arcs[way];
      continue;
    }
    uint32_t at = all->arcs.items[next[way]].leads_to[way];
    next[way] = all->arcs.items[next[way]].next[way];
    if (vertices[at].visited[!way] == search) return true;
    if (vertices[at].visited[way] == search || at < lowest || at > highest) continue;
    vertices[at].visited[way] = search;
    vertices[depths[way]++].stacks[way] = at;
  }
}

offload_status offload_node_depends(const offload_node *node, const offload_node *other,
                                    bool *depends) {
  offload_graph *graph = node->graph;
  *depends = false;
  if (!graph->dependencies && node->position < other->position) return OFFLOAD_OK;
  OFFLOAD_TRY(add_new_nodes(graph));
  *depends = has_path(graph->dependencies, other->position, node->position, ++graph->searches);
  return OFFLOAD_OK;
}

offload_status offload_node_add_dependency(const offload_node *node, const offload_node *other) {
  offload_dependencies *all = node->graph->dependencies;
  return all ? add_arc(all, other->position, node->position) : OFFLOAD_OK;
}

/* ---- Sorting ---- */

#define HEAP(index) vertices[index].stacks[0]

static void push(vertex *vertices, uint32_t *count, uint32_t position) {
  uint32_t at = (*count)++;
  for (; at && HEAP((at - 1) / 2) > position; at = (at - 1) / 2) HEAP(at) = HEAP((at - 1) / 2);
  HEAP(at) = position;
}

static uint32_t pop_lowest(vertex *vertices, uint32_t *count) {
  uint32_t lowest = HEAP(0), last = HEAP(--*count), at = 0;
  for (uint32_t child = 1; child < *count; at = child, child = 2 * at + 1) {
    child += child + 1 < *count && HEAP(child + 1) < HEAP(child);
    if (HEAP(child) >= last) break;
    HEAP(at) = HEAP(child);
  }
  HEAP(at) = last;
  return lowest;
}

/* Gives new positions from `next` on to the nodes of one level, which were between `begin` and
 * `end`. The earliest node that waits for no other always comes next. */
static void sort_level(offload_dependencies *all, uint32_t begin, uint32_t end, uint32_t next) {
  vertex *vertices = all->vertices.items;
  uint32_t ready = 0;
  for (uint32_t at = begin; at < end && at < all->vertices.count; at += vertices[at].node->size)
    if (!vertices[at].waiting) push(vertices, &ready, at);
  while (ready) {
    const vertex *first = &vertices[pop_lowest(vertices, &ready)];
    first->node->position = next;
    first->node->graph->nodes.items[next] = first->node;
    next += first->node->size;
    for (uint32_t i = first->arcs[FORWARDS]; i != NONE; i = all->arcs.items[i].next[FORWARDS]) {
      uint32_t at = all->arcs.items[i].leads_to[FORWARDS];
      if (--vertices[at].waiting == 0) push(vertices, &ready, at);
    }
  }
}

void offload_graph_sort(offload_graph *graph) {
  offload_dependencies *all = graph->dependencies;
  if (!all) return;
  sort_level(all, 0, NONE, 0);
  for (uint32_t at = 0; at < all->vertices.count; at++) {
    offload_node *node = all->vertices.items[at].node;
    sort_level(all, at + 1, at + node->size, node->position + 1);
    node->accesses.count = 0;
  }
  offload_footprint_free(&graph->footprint);
  free(all->vertices.items);
  free(all->arcs.items);
  free(all->found.items);
  free(all);
  graph->dependencies = NULL;
}
