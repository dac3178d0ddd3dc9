/* Graphs of operations, whose result is always that of running the nodes one by one.
 *
 * The nodes stand in that order, each loop, branch or sub-graph followed at once by
 * all that is inside it. Edges join nodes of one scope, and only point forwards
 * once the nodes are sorted (sort.c).
 *
 * A run first brings three things up to date, each from the one before: the footprint
 * (footprint.h), the edges (edges.c), and the plugin's graphs (native.c). New nodes or
 * explicit edges start all three afresh. Any other change visits only its own nodes,
 * and edges that it makes needless are kept, so that changing back costs nothing. */
#ifndef OFFLOAD_CORE_GRAPH_GRAPH_H
#define OFFLOAD_CORE_GRAPH_GRAPH_H

#include "base/buffer.h"
#include "core/graph/footprint.h"
#include "core/program/build.h"

/* A graph of the most nodes can be built, and then captured again for an update, in 1 GiB. */
enum { OFFLOAD_MAX_NODES = 250000, OFFLOAD_MAX_NESTING = 32 };

typedef enum offload_node_kind {
  OFFLOAD_WORK_NODE,
  OFFLOAD_LOOP_NODE,
  OFFLOAD_BRANCH_NODE,
  OFFLOAD_GROUP_NODE /* a sub-graph */
} offload_node_kind;

typedef struct offload_dependencies offload_dependencies;

typedef struct offload_node_scope {
  offload_node *parent; /* NULL at the top */
  bool false_arm;
} offload_node_scope;

typedef struct offload_explicit_edge {
  offload_node *from;
  uint64_t number; /* in the order in which the graph got its explicit edges */
} offload_explicit_edge;

struct offload_node {
  offload_object object;
  offload_graph *graph; /* borrowed; NULL, and nothing below is valid, once it has left */
  offload_node_kind kind;
  uint32_t number;   /* in order of creation */
  uint32_t position; /* in the graph's `nodes` */
  uint32_t size;     /* with all that is inside it */
  uint32_t depth;
  uint32_t overtaken; /* how many older nodes offload_graph_move_back put it ahead of */
  offload_node_scope scope;
  offload_choice *choice; /* NULL for a sub-graph */
  offload_link link;      /* in the choice's `nodes` */
  uint64_t times;         /* how often a sub-graph runs */
  OFFLOAD_LIST(offload_explicit_edge) explicit_edges;

  bool listed;       /* among the graph's `changed` */
  bool moved, stale; /* see offload_choice_changed */
  offload_node *next_changed;
  OFFLOAD_LIST(offload_node_access) accesses;
  OFFLOAD_LIST(uint32_t) after; /* the positions of the nodes that it waits for */

  /* Each node of a path has an edge from the one before. `path` is the position of the
   * first, where a search notes the last one that it has `reached`. */
  uint32_t path, reached;
  bool path_goes_on;
  uint64_t visited, path_visited; /* the last search that came here */

  struct offload_segment *segment; /* the plugin's graph that holds it, if any */
  uint32_t slot, width;            /* its nodes there */
  uint32_t launches;               /* how many of those are kernels */

  struct offload_chain *chain; /* the neighbours that it is, or is about to be, fused with */
  uint64_t digest;             /* of its step, at the last search for chains */
  uint64_t calm_from;          /* the run from which its `breaks` of chains are forgotten */
  uint8_t breaks;
  bool restless; /* it has broken too many to be in one */

  /* Retained, and valid after it has left: the node that took its place in an update. */
  offload_node *successor;
};

typedef struct offload_checkpoint {
  uint32_t nodes;
  uint64_t explicit_edges;
} offload_checkpoint;

typedef OFFLOAD_LIST(struct offload_chain) offload_chains;

/* See fusion.h. */
typedef struct offload_fusion {
  offload_chains chains;
  OFFLOAD_LIST(struct offload_fused *) codes; /* of these chains, and of earlier ones */
  uint64_t runs;
  uint64_t searched, next_search; /* counts of runs; the second is 0 while none is planned */
  uint64_t pause;                 /* between two searches; 0 before the first */
  offload_hash logged;
  bool moved;    /* a node's accesses have, since the chains were checked */
  bool rewired;  /* a chain may no longer pass over the nodes between its members */
  bool building; /* a chain waits for its code */
  bool reshaped; /* the plugin's graphs have other nodes fused than they should */
} offload_fusion;

struct offload_graph {
  offload_object object;
  offload_device *device;
  offload_operation_list *operations;
  OFFLOAD_LIST(offload_node *) nodes;
  uint64_t explicit_edges;
  uint32_t task_nodes;
  bool provisional;                   /* the work of some node may be */
  offload_dependencies *dependencies; /* NULL unless the nodes wait to be sorted */

  offload_node_scope scope; /* where new nodes go */
  uint32_t captures;        /* how many are in progress */
  /* In an update: what the graph had before the new capture, and those nodes by number. */
  offload_checkpoint before_update;
  offload_node **originals;

  offload_checkpoint covered; /* the nodes and explicit edges that were analysed */
  uint64_t block_changes;     /* the runtime's count, when the footprint last caught up */
  offload_node *changed;
  bool moved; /* the accesses of a changed node are not placed yet */
  offload_footprint footprint;
  uint64_t edges, searches;
  bool serial; /* no two nodes can run at once, so no change can need an edge */

  bool built;
  bool has_new_nodes; /* that no run has seen */
  OFFLOAD_LIST(struct offload_segment *) segments;
  uint64_t builds, patches;
  offload_queue *status_queue; /* whose status block its segments use; NULL if they use none */
  bool may_fault;              /* one of their launches */
  bool refuses;                /* a launch is left out of them as it is certain to fault */

  offload_fusion fusion;

  offload_queue *running; /* the queue of the run that is under way, retained */
};

/* ---- Making graphs ---- */

offload_status offload_graph_create(offload_device *device, offload_graph **graph);

/* Fails while the graph is running. */
offload_status offload_graph_check_editable(const offload_graph *graph);

/* These add a node to the graph's `scope`, and lend it. A loop or branch starts empty. */
offload_status offload_graph_add(offload_graph *graph, offload_choice *choice, offload_node **node);
offload_status offload_graph_add_operation(offload_graph *graph, offload_operation *operation,
                                           offload_node **node);
/* It copies the child's nodes, which keep their params and choices. */
offload_status offload_graph_add_graph(offload_graph *graph, offload_graph *child, uint64_t times,
                                       offload_node **node);

/* In an update, the operation that the next node will replace. Otherwise NULL. */
const offload_operation *offload_graph_next_replaced(const offload_graph *graph);

/* The array for the count of trips of a loop that is added next. */
offload_status offload_graph_make_trips(offload_graph *graph, offload_array **trips);

/* Lends a loop's count of trips. It returns NULL for any other node. */
offload_array *offload_node_trips(const offload_node *node);

static inline offload_checkpoint offload_graph_now(const offload_graph *graph) {
  return (offload_checkpoint){(uint32_t)graph->nodes.count, graph->explicit_edges};
}

/* Removes the nodes and the explicit edges made since the checkpoint. */
void offload_graph_roll_back(offload_graph *graph, offload_checkpoint checkpoint);

/* Moves the newest nodes, from number `first` on, ahead of node number `place` of their scope.
 * They must write nothing that the older nodes use. */
void offload_graph_move_back(offload_graph *graph, uint32_t first, uint32_t place);

/* Orders the node after all of the others. If one is refused, no edge is added. */
offload_status offload_node_after(offload_node *node, offload_node *const *others, size_t count);

/* Nodes added between these two are the new capture. With `apply`, the old nodes take
 * their operations if the shape is the same. The new nodes go in any case. */
offload_status offload_graph_begin_update(offload_graph *graph);
offload_status offload_graph_end_update(offload_graph *graph, bool apply);

/* A capture only starts to build its kernels. The first of these waits for them, and checks the
 * launches against them. The second gives a build that stands for them. */
offload_status offload_graph_await_kernels(offload_graph *graph);
offload_status offload_graph_build_kernels(const offload_graph *graph, offload_build **build);

/* ---- Looking at graphs ---- */

/* A node of an update's capture stands for the one that took its work. */
static inline offload_node *offload_node_in_use(offload_node *node) {
  return node->successor ? node->successor : node;
}

/* Returns its operation's name, or "choice" or "sub-graph". */
const char *offload_node_name(const offload_node *node);

static inline bool offload_node_has_task(const offload_node *node) {
  return node->choice && node->choice->has_task;
}

static inline size_t offload_node_alternatives(const offload_node *node) {
  return node->choice ? node->choice->alternatives.count : 0;
}

static inline offload_work *offload_node_work(const offload_node *node, size_t alternative) {
  return node->choice->alternatives.items[alternative].operation->work;
}

static inline offload_work *offload_node_active_work(const offload_node *node) {
  return offload_choice_active(node->choice)->work;
}

static inline uint32_t offload_plan_launches(const offload_plan *plan) {
  uint32_t launches = 0;
  for (uint32_t i = 0; i < plan->count; i++) launches += plan->commands[i].kind == OFFLOAD_LAUNCH;
  return launches;
}

/* Whether any alternative of the node itself, not what is inside it, conflicts with the access. */
bool offload_node_conflicts(const offload_node *node, offload_byte_access bytes);

/* Whether a node inside this one conflicts with the access. */
bool offload_node_body_conflicts(const offload_node *node, offload_byte_access bytes);

/* Where a branch's second arm begins: the end of the node, if it has none. */
uint32_t offload_node_second_arm(const offload_node *node);

/* Replaces both by the nodes around them that share a scope. False if there are no such two. */
bool offload_nodes_meet(offload_node **first, offload_node **second);

/* Brings the edges and the fused chains up to date, unless the graph is running. */
offload_status offload_graph_analyse(offload_graph *graph);

/* The kernels that a run would launch now, if it took each loop's body and each arm once. */
offload_status offload_graph_count_kernels(offload_graph *graph, uint64_t *count);

offload_status offload_graph_dot(offload_graph *graph, offload_buffer *text);

/* ---- Running graphs ---- */

/* Both may change any param or choice, and the rest of the run sees that. The caller must hold a
 * reference to the graph. */
typedef struct offload_run_hooks {
  offload_status (*call_task)(void *context, const void *task);
  /* For each block with watchers that the run may write: at its start, and after each task. */
  offload_status (*before_write)(void *context, offload_block *block);
  const uint64_t *watched; /* zero only if no block has watchers */
  void *context;
} offload_run_hooks;

offload_status offload_graph_run(offload_graph *graph, offload_queue *queue, uint64_t times,
                                 const offload_run_hooks *hooks);

/* Fuses all that can be, waiting for the code, and readies the graph for its next run. */
offload_status offload_graph_optimize(offload_graph *graph);

/* ---- Between the files of this folder ---- */

void offload_node_changed(offload_node *node, bool moved, bool stale);

/* Gives the node a reference to the choice, in place of any that it had. */
void offload_node_set_choice(offload_node *node, offload_choice *choice);

/* Whether a path leads to the node from another of its scope. An explicit edge may be added the
 * other way round only if none does, and must then be added as a dependency too. */
offload_status offload_node_depends(const offload_node *node, const offload_node *other,
                                    bool *depends);
offload_status offload_node_add_dependency(const offload_node *node, const offload_node *other);

/* Moves each node that an explicit edge makes wait for a later one, with all that depends on it, to
 * just after that one. Call it before relying on the order, and before any hazard changes. */
void offload_graph_sort(offload_graph *graph);

/* Drops the footprint, the edges and the plugin's graphs. */
void offload_graph_forget(offload_graph *graph);

/* Like offload_graph_analyse, but for the run itself. */
offload_status offload_graph_update_edges(offload_graph *graph);

#endif
