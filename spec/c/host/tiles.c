/* Runs random chains of stencils through the host plugin's tiles. The kernels are
 * written in C, so that a thread sanitizer sees any two layers that should have been ordered. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "plugins/host/graph.h"
#include "plugins/host/program.h"

extern const offload_plugin offload_host_plugin;
static const offload_plugin *const host = &offload_host_plugin;

#define CHECK(condition) check(condition, #condition, __LINE__)
#define MUST(call) CHECK((call) == OFFLOAD_OK)

enum { SEEDS = 24, ARRAYS = 3, NODES = 40, RUNS = 4, ITEMS = 1 << 13, MARGIN = 1 << 10 };
enum { CELLS = ITEMS + 2 * MARGIN };

static uint64_t seed, state;

static void check(bool holds, const char *condition, int line) {
  if (holds) return;
  fprintf(stderr, "tiles.c:%d, seed %d: %s (%s)\n", line, (int)seed, condition,
          offload_error_message());
  _Exit(EXIT_FAILURE);
}

static int64_t below(int64_t limit) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(state >> 33) % limit;
}

/* Work-item i mixes the cells i + low and i + high of one array into cell i of another. */
typedef struct stencil {
  int64_t low, high, node;
} stencil;

typedef struct packed_arguments {
  uint64_t *to;
  const uint64_t *from;
  stencil shape;
} packed_arguments;

static void mix(const packed_arguments *call, int64_t first, int64_t last) {
  for (int64_t i = first; i < last; i++)
    call->to[i] =
        call->to[i] * 3 + call->from[i + call->shape.low] * 5 + call->from[i + call->shape.high];
}

/* Counts the times that a node starts before the one ahead of it has ended. */
static _Atomic uint64_t items_left[NODES], overtakings;

static void run_groups(const void *arguments, const offload_host_grid *grid, uint64_t first,
                       uint64_t last, void *local, void *storage) {
  (void)local;
  (void)storage;
  const packed_arguments *call = arguments;
  int64_t node = call->shape.node;
  if (node && atomic_load_explicit(&items_left[node - 1], memory_order_relaxed))
    atomic_fetch_add_explicit(&overtakings, 1, memory_order_relaxed);
  for (uint64_t unit = first; unit < last; unit++) {
    uint64_t x = unit % grid->groups[0] * grid->group[0],
             row = unit / grid->groups[0] * grid->global[0];
    uint64_t end = x + grid->group[0] < grid->global[0] ? x + grid->group[0] : grid->global[0];
    mix(call, (int64_t)(row + x), (int64_t)(row + end));
    atomic_fetch_sub_explicit(&items_left[node], end - x, memory_order_relaxed);
  }
}

typedef struct launch_arguments {
  offload_span to, from;
  stencil shape;
} launch_arguments;

static const offload_parameter parameters[] = {
    {.space = OFFLOAD_GLOBAL_POINTER},
    {.space = OFFLOAD_GLOBAL_POINTER, .offset = offsetof(launch_arguments, from)},
    {.space = OFFLOAD_BY_VALUE,
     .size = sizeof(stencil),
     .offset = offsetof(launch_arguments, shape)}};
static const offload_signature signature = {.parameters = parameters, .parameter_count = 3};
static offload_host_function function = {.kernel = {.entry = run_groups,
                                                    .argument_bytes = sizeof(packed_arguments),
                                                    .lanes = 1,
                                                    .layout = OFFLOAD_HOST_FLAT}};

typedef struct planned_node {
  launch_arguments arguments;
  offload_range range;
  bool has_windows;
} planned_node;

static offload_memory arrays[ARRAYS];
static uint64_t expected[ARRAYS][CELLS];
static planned_node plan[NODES];

static offload_span random_view(int64_t array) {
  int64_t shift = below(4) ? 0 : below(128) - 64;
  return (offload_span){&arrays[array], (uint64_t)(MARGIN + shift) * sizeof(uint64_t),
                        ITEMS * sizeof(uint64_t)};
}

/* Most have the seed's own width and reach a row or so. */
static offload_command plan_node(int64_t node) {
  static const offload_range others[] = {{{ITEMS, 1, 1}, {1, 1, 1}, 1},
                                         {{24, ITEMS / 24, 1}, {1, 1, 1}, 2},
                                         {{4, 8, ITEMS / 32}, {1, 1, 1}, 3},
                                         {{16, ITEMS / 16 - 9, 1}, {1, 1, 1}, 2}};
  uint64_t width = 8U << seed % 3;
  int64_t to = below(ARRAYS), reach = below(16) ? (int64_t)width + 2 : MARGIN / 2;
  planned_node *made = &plan[node];
  made->arguments.to = random_view(to);
  made->arguments.from = random_view((to + 1 + below(ARRAYS - 1)) % ARRAYS);
  made->arguments.shape.low = below(reach + 1) - reach;
  made->arguments.shape.high = below(reach + 1);
  made->arguments.shape.node = node;
  made->range = (offload_range){{width, ITEMS / width, 1}, {1, 1, 1}, 2};
  if (!below(5)) made->range = others[below(OFFLOAD_LENGTH(others))];
  made->has_windows = below(24);
  return (offload_command){
      .kind = OFFLOAD_LAUNCH,
      .launch = {&function, &signature, made->range, (const unsigned char *)&made->arguments}};
}

static void show_windows(void *graph, uint32_t node) {
  const launch_arguments *call = &plan[node].arguments;
  const uint64_t *sizes = plan[node].range.global;
  const int64_t cell = sizeof(uint64_t), row = cell * (int64_t)sizes[0],
                plane = row * (int64_t)sizes[1];
  offload_window windows[] = {{call->to, {cell, row, plane}, 0, cell, true},
                              {call->from,
                               {cell, row, plane},
                               call->shape.low * cell,
                               (call->shape.high + 1) * cell,
                               false}};
  if (plan[node].has_windows) offload_host_tile(graph, node, windows, OFFLOAD_LENGTH(windows));
}

static uint64_t *expected_view(offload_span span) {
  return expected[span.memory - arrays] + span.offset / sizeof(uint64_t);
}

static void run_and_compare(void *queue, void *graph) {
  for (int node = 0; node < NODES; node++) {
    const launch_arguments *call = &plan[node].arguments;
    const uint64_t *sizes = plan[node].range.global;
    items_left[node] = sizes[0] * sizes[1] * sizes[2];
    mix(&(packed_arguments){expected_view(call->to), expected_view(call->from), call->shape}, 0,
        (int64_t)items_left[node]);
  }
  void *event = NULL;
  bool done = false;
  MUST(host->create_event(NULL, 0, &event));
  MUST(host->run_graph(queue, graph));
  MUST(host->record_event(queue, event, 1));
  MUST(host->wait_event(event, 1, 60000000000, &done));
  MUST(host->destroy_event(NULL, event));
  CHECK(done);
  for (int i = 0; i < ARRAYS; i++)
    CHECK(memcmp(arrays[i].host, expected[i], sizeof expected[i]) == 0);
}

static void try_seed(void) {
  state = seed;
  offload_limit_threads(1 + seed % 5);
  offload_graph_node nodes[NODES];
  uint32_t before[NODES];
  for (uint32_t i = 0; i < NODES; i++) {
    before[i] = i - 1;
    nodes[i] = (offload_graph_node){plan_node(i), OFFLOAD_NO_NODE, .after = &before[i],
                                    .after_count = i > 0};
  }
  void *queue = NULL, *graph = NULL;
  MUST(host->create_queue(NULL, &queue));
  MUST(host->create_graph(NULL, nodes, NODES, &graph));
  for (uint32_t i = 0; i < NODES; i++) show_windows(graph, i);
  overtakings = 0;
  for (int run = 0; run < RUNS; run++) {
    run_and_compare(queue, graph);
    for (int64_t patches = below(4); patches > 0; patches--) {
      uint32_t node = (uint32_t)below(NODES);
      offload_command command = plan_node(node);
      MUST(host->patch_graph(graph, node, &command));
      show_windows(graph, node);
    }
  }
  CHECK(overtakings > NODES);
  MUST(host->destroy_graph(NULL, graph));
  MUST(host->destroy_queue(NULL, queue));
}

int main(void) {
  uint32_t count = 0;
  setenv("OFFLOAD_THREADS", "5", 1);
  setenv("OFFLOAD_HOST_CACHE", "16384", 1);
  MUST(host->start(&count));
  for (int i = 0; i < ARRAYS; i++) {
    arrays[i].size = sizeof expected[i];
    MUST(host->acquire_memory(NULL, &arrays[i]));
    for (int cell = 0; cell < CELLS; cell++) expected[i][cell] = (uint64_t)below(INT32_MAX);
    memcpy(arrays[i].host, expected[i], sizeof expected[i]);
  }
  for (seed = 1; seed <= (getenv("OFFLOAD_SPEC_FULL") ? 40 * SEEDS : SEEDS); seed++) try_seed();
  for (int i = 0; i < ARRAYS; i++) MUST(host->release_memory(NULL, &arrays[i]));
  return EXIT_SUCCESS;
}
