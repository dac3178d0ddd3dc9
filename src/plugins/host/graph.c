/* A run is one entry in a queue, so nothing but a call lies between two nodes.
 *
 * A patch travels with the next run and is applied when that run starts. Runs never
 * overlap, so the nodes need no lock and no copy. */
#include "plugins/host/graph.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "plugins/host/queue.h"
#include "plugins/host/tiles.h"

enum {
  RUNS_BETWEEN_TIMINGS = 64,
  NODE_COST = 20,
  UNTIMED_NANOSECONDS = 1000000, /* what a node is taken to need until it has run */
  /* A wave is cut here, which keeps its list of narrow nodes on the stack. */
  WIDEST_WAVE = 64
};

/* The version of a node's command that one patch, or the graph's creation, made. */
typedef struct node_version {
  struct node_version *next; /* in a list of patches */
  offload_host_step *step;
  offload_host_layers *layers; /* NULL unless it may be tiled */
  uint32_t node;
} node_version;

/* Part of a graph's `order`. */
typedef struct node_sequence {
  uint32_t first, last;
} node_sequence;

typedef struct graph_node {
  node_version *version;
  node_sequence arms[2]; /* a loop's body is its first */
  /* How many launches, copies and fills, none of which depends on another, stand in a row from
   * this node on. */
  uint32_t wave;
  uint32_t place; /* in the order */
  uint32_t runs;
  float nanoseconds; /* when last timed; negative before that */
} graph_node;

typedef struct host_graph {
  /* The running thread's. */
  graph_node *nodes;
  uint32_t *order;
  offload_host_stage *stages; /* in that order */
  bool linked;
  node_sequence top;
  uint32_t count;
  /* The submitting thread's: patches for the next run, and the cost with them applied. */
  node_version *patches, **last_patch;
  node_version **latest; /* of each node */
  uint64_t cost;
} host_graph;

typedef struct graph_run {
  host_graph *graph;
  node_version *patches;
} graph_run;

static node_version *make_version(uint32_t node, const offload_command *command) {
  node_version *version = malloc(sizeof *version + offload_host_step_size(command));
  if (!version) return NULL;
  *version = (node_version){.step = (offload_host_step *)(version + 1), .node = node};
  offload_host_prepare(version->step, command, offload_host_threads());
  return version;
}

static void free_version(node_version *version) {
  free(version->layers);
  free(version);
}

static void set_latest(host_graph *graph, node_version *version) {
  const node_version *old = graph->latest[version->node];
  if (old) graph->cost -= old->step->cost + NODE_COST;
  graph->latest[version->node] = version;
  graph->cost += version->step->cost + NODE_COST;
}

static bool is_control(offload_command_kind kind) {
  return kind == OFFLOAD_LOOP || kind == OFFLOAD_BRANCH;
}

/* ---- Building ---- */

typedef struct node_place {
  uint32_t parent, level, node;
  bool false_arm, control;
} node_place;

static bool same_sequence(const node_place *a, const node_place *b) {
  return a->parent == b->parent && a->false_arm == b->false_arm;
}

static int compare_places(const void *left, const void *right) {
  const node_place *a = left, *b = right;
  const uint32_t keys[][2] = {{a->parent, b->parent},
                              {a->false_arm, b->false_arm},
                              {a->level, b->level},
                              {a->control, b->control},
                              {a->node, b->node}};
  for (size_t i = 0; i < OFFLOAD_LENGTH(keys); i++)
    if (keys[i][0] != keys[i][1]) return keys[i][0] < keys[i][1] ? -1 : 1;
  return 0;
}

/* Sorts each sequence by the longest path to its nodes: those at one level are independent. */
static void arrange(host_graph *graph, const offload_graph_node *nodes, node_place *places) {
  for (uint32_t i = 0; i < graph->count; i++) {
    places[i] = (node_place){.parent = nodes[i].parent,
                             .node = i,
                             .false_arm = nodes[i].parent != OFFLOAD_NO_NODE && nodes[i].false_arm,
                             .control = is_control(nodes[i].command.kind)};
    for (uint32_t edge = 0; edge < nodes[i].after_count; edge++) {
      uint32_t level = places[nodes[i].after[edge]].level + 1;
      if (level > places[i].level) places[i].level = level;
    }
  }
  qsort(places, graph->count, sizeof *places, compare_places);
  const node_place *leader = NULL;
  for (uint32_t i = 0; i < graph->count; i++) {
    const node_place *place = &places[i];
    node_sequence *sequence = place->parent == OFFLOAD_NO_NODE
                                  ? &graph->top
                                  : &graph->nodes[place->parent].arms[place->false_arm];
    if (!sequence->last) sequence->first = i;
    sequence->last = i + 1;
    graph->order[i] = place->node;
    graph->nodes[place->node].place = i;
    if (!leader || place->control || leader->control || !same_sequence(leader, place) ||
        leader->level != place->level || place - leader == WIDEST_WAVE)
      leader = place;
    for (const node_place *member = leader; member <= place; member++)
      graph->nodes[member->node].wave++;
  }
}

offload_status offload_host_create_graph(void *device, const offload_graph_node *nodes,
                                         uint32_t count, void **graph) {
  host_graph *made = calloc(1, sizeof *made);
  if (!made) return offload_out_of_memory();
  size_t room = count ? count : 1;
  made->last_patch = &made->patches;
  made->nodes = calloc(room, sizeof *made->nodes);
  made->order = calloc(room, sizeof *made->order);
  made->stages = calloc(room, sizeof *made->stages);
  made->latest = calloc(room, sizeof(node_version *));
  node_place *places = calloc(room, sizeof *places);
  bool has_room = made->nodes && made->order && made->stages && made->latest && places;
  while (has_room && made->count < count) {
    node_version *version = make_version(made->count, &nodes[made->count].command);
    has_room = version != NULL;
    if (!has_room) break;
    made->nodes[made->count++] = (graph_node){.version = version, .nanoseconds = -1};
    set_latest(made, version);
  }
  if (has_room) arrange(made, nodes, places);
  free(places);
  if (!has_room) {
    offload_host_destroy_graph(device, made);
    return offload_out_of_memory();
  }
  *graph = made;
  return OFFLOAD_OK;
}

static void set_stage(host_graph *graph, const graph_node *node) {
  graph->stages[node->place].step = node->version->step;
  graph->stages[node->place].layers = node->version->layers;
}

static void apply_patches(host_graph *graph, node_version *patches) {
  while (patches) {
    node_version *patch = patches;
    patches = patch->next;
    graph_node *node = &graph->nodes[patch->node];
    graph->linked &= offload_host_same_layers(node->version->layers, patch->layers);
    free_version(node->version);
    node->version = patch;
    set_stage(graph, node);
  }
}

static void link_sequence(host_graph *graph, node_sequence sequence) {
  offload_host_link_stages(graph->stages + sequence.first, sequence.last - sequence.first);
}

static void link_stages(host_graph *graph) {
  for (uint32_t i = 0; i < graph->count; i++) set_stage(graph, &graph->nodes[i]);
  link_sequence(graph, graph->top);
  for (uint32_t i = 0; i < graph->count; i++)
    for (int arm = 0; arm < 2; arm++) link_sequence(graph, graph->nodes[i].arms[arm]);
  graph->linked = true;
}

offload_status offload_host_destroy_graph(void *device, void *graph) {
  (void)device;
  host_graph *self = graph;
  if (self->count) apply_patches(self, self->patches);
  for (uint32_t i = 0; i < self->count; i++) free_version(self->nodes[i].version);
  free(self->nodes);
  free(self->order);
  free(self->stages);
  free(self->latest);
  free(self);
  return OFFLOAD_OK;
}

offload_status offload_host_patch_graph(void *graph, uint32_t node,
                                        const offload_command *command) {
  host_graph *self = graph;
  node_version *patch = make_version(node, command);
  if (!patch) return offload_out_of_memory();
  *self->last_patch = patch;
  self->last_patch = &patch->next;
  set_latest(self, patch);
  return OFFLOAD_OK;
}

void offload_host_tile(void *graph, uint32_t node, const offload_window *windows, uint32_t count) {
  node_version *version = ((host_graph *)graph)->latest[node];
  version->layers = offload_host_find_layers(version->step, windows, count);
}

/* ---- Running. Each function returns false when scratch memory ran out. ---- */

static bool run_timed(const offload_host_runner *runner, graph_node *node) {
  if (node->runs++ % RUNS_BETWEEN_TIMINGS != 0)
    return offload_host_run_step(runner, node->version->step);
  uint64_t start = offload_nanoseconds();
  bool had_room = offload_host_run_step(runner, node->version->step);
  node->nanoseconds = (float)(offload_nanoseconds() - start);
  return had_room;
}

static void run_whole_nodes(const offload_host_job *job, uint64_t first, uint64_t last,
                            char *scratch) {
  graph_node *const *nodes = job->context;
  for (uint64_t i = first; i < last; i++) {
    const offload_host_step *step = nodes[i]->version->step;
    uint64_t start = offload_nanoseconds();
    offload_host_run_slices(job->status, step, 0, step->units, scratch);
    nodes[i]->nanoseconds = (float)(offload_nanoseconds() - start);
  }
}

/* Whether the node would leave other threads idle. */
static bool is_narrow(const graph_node *node) {
  const offload_host_step *step = node->version->step;
  return step->units == 1 ||
         (node->nanoseconds >= 0 && node->nanoseconds < OFFLOAD_HOST_SHARED_NANOSECONDS &&
          offload_host_expect(step) < OFFLOAD_HOST_SHARED_NANOSECONDS);
}

static float expected_nanoseconds(const graph_node *node) {
  if (node->nanoseconds >= 0) return node->nanoseconds;
  return node->version->step->cost <= OFFLOAD_HOST_SHORT ? 0 : UNTIMED_NANOSECONDS;
}

/* Wide nodes take turns with the whole pool. Narrow ones run side by side, where the
 * others add enough to the longest. */
static bool run_wave(const offload_host_runner *runner, host_graph *graph, const uint32_t *members,
                     uint32_t count) {
  graph_node *narrow[WIDEST_WAVE];
  offload_host_job job = {.run = run_whole_nodes, .context = narrow, .status = runner->status};
  offload_host_demand demand = {0};
  float longest = 0;
  for (uint32_t i = 0; i < count; i++) {
    graph_node *node = &graph->nodes[members[i]];
    if (!is_narrow(node)) {
      if (!run_timed(runner, node)) return false;
      continue;
    }
    narrow[job.last++] = node;
    float nanoseconds = expected_nanoseconds(node);
    demand.nanoseconds += nanoseconds;
    if (nanoseconds > longest) longest = nanoseconds;
    if (node->version->step->scratch_bytes > demand.scratch_bytes)
      demand.scratch_bytes = node->version->step->scratch_bytes;
  }
  if (demand.nanoseconds - longest >= OFFLOAD_HOST_SHARED_NANOSECONDS) {
    if (!offload_host_reserve_scratch(runner->scratch, demand.scratch_bytes)) return false;
    demand.parts = offload_host_parts(demand.nanoseconds);
    offload_host_share(runner->worker, &job, demand);
    return true;
  }
  for (uint64_t i = 0; i < job.last; i++)
    if (!run_timed(runner, narrow[i])) return false;
  return true;
}

static bool flag_is_set(const offload_host_step *step) {
  uint64_t bits = 0;
  memcpy(&bits, step->control.flag, step->control.flag_size);
  return bits & step->control.mask;
}

static bool ends_loops(const offload_host_runner *runner) {
  return offload_host_is_cancelled(runner->status) ||
         __atomic_load_n(&runner->status->faulted, __ATOMIC_RELAXED);
}

// NOLINTBEGIN(misc-no-recursion): as deep as loops and branches are nested
static bool run_sequence(const offload_host_runner *runner, host_graph *graph,
                         node_sequence sequence);

static bool run_node(const offload_host_runner *runner, host_graph *graph, const graph_node *node) {
  const offload_host_step *step = node->version->step;
  if (step->kind == OFFLOAD_BRANCH)
    return run_sequence(runner, graph, node->arms[!flag_is_set(step)]);
  if (step->kind != OFFLOAD_LOOP) return offload_host_run_step(runner, step);
  uint64_t trips = 0;
  for (; trips < step->control.max_trips && flag_is_set(step) && !ends_loops(runner); trips++)
    if (!run_sequence(runner, graph, node->arms[0])) return false;
  if (step->control.trips) memcpy(step->control.trips, &trips, sizeof trips);
  return true;
}

static bool run_sequence(const offload_host_runner *runner, host_graph *graph,
                         node_sequence sequence) {
  bool may_overlap = runner->worker && offload_host_threads() > 1;
  for (uint32_t i = sequence.first; i < sequence.last;) {
    uint32_t tiled =
        runner->worker ? offload_host_run_tiles(runner, &graph->stages[i], sequence.last - i) : 0;
    i += tiled;
    if (tiled) continue;
    const graph_node *node = &graph->nodes[graph->order[i]];
    uint32_t count = may_overlap ? node->wave : 1;
    if (!(count > 1 ? run_wave(runner, graph, &graph->order[i], count)
                    : run_node(runner, graph, node)))
      return false;
    i += count;
  }
  return true;
}
// NOLINTEND(misc-no-recursion)

static bool run_entry(offload_host_queue *queue, void *payload, const offload_host_runner *runner) {
  const graph_run *run = payload;
  apply_patches(run->graph, run->patches);
  if (!run->graph->linked) link_stages(run->graph);
  offload_host_runner own = *runner;
  own.team = &(offload_host_team){0};
  if (own.worker) offload_host_hold_workers();
  offload_host_note_room(queue, run_sequence(&own, run->graph, run->graph->top));
  if (own.worker) offload_host_release_workers();
  return true;
}

offload_status offload_host_run_graph(void *queue, void *graph) {
  host_graph *self = graph;
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, run_entry, sizeof(graph_run), &payload));
  *(graph_run *)payload = (graph_run){self, self->patches};
  OFFLOAD_TRY(offload_host_commit(queue, self->cost));
  self->patches = NULL;
  self->last_patch = &self->patches;
  return OFFLOAD_OK;
}
