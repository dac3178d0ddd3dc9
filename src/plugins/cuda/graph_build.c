/* Turning the core's nodes into a CUDA graph. */
#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/graph.h"

enum {
  /* A repeated body grows to about this many nodes. The copies left when the loop ends are still
   * launched, to do nothing, so there should be few, with small grids. */
  REPEATED_NODES = 32,
  /* The driver's time to instantiate a graph grows with the product of its parallel branches and
   * those of all live graphs. So only a graph of up to so many nodes keeps all its branches. One
   * that is k times as long gets a kth as many, spread over its length, and a few more. */
  FULL_WIDTH_NODES = 1024,
  EXTRA_BRANCHES = 32,
  LOOP_GATE_BYTES = OFFLOAD_CUDA_MAX_COPIES * OFFLOAD_CUDA_GATE_STRIDE
};

/* A branch is a run of sibling nodes, each following the one before. It goes by its first node. */
typedef struct place {
  uint32_t branch;
  uint32_t latest; /* of the branch that starts here: 1 + its last node before the new one, or 0 */
  bool has_successor;
} place;

typedef struct builder {
  offload_cuda_graph *graph;
  const offload_graph_node *nodes;
  uint32_t next; /* the first node not yet built */
  CUdeviceptr free_gates;
  uint32_t branches;
  place *places;
  CUgraphNode *after; /* of the node being added; one longer than the graph */
  size_t after_count;
  bool after_kernel; /* after[0] is a kernel node that has no programmatic edge yet */
  offload_cuda_call call;
} builder;

static bool is_control(const offload_graph_node *node) {
  return node->command.kind == OFFLOAD_LOOP || node->command.kind == OFFLOAD_BRANCH;
}

static bool is_kernel(const offload_graph_node *node) {
  return !is_control(node) && !offload_cuda_is_library_call(&node->command);
}

static bool always_chains(const offload_graph_node *node) {
  for (uint32_t i = 0; i < node->alternative_count; i++)
    if (!((const offload_cuda_function *)node->alternatives[i])->chains) return false;
  return offload_cuda_chains(&node->command);
}

static bool follows_previous(const builder *build, uint32_t index) {
  const offload_graph_node *node = &build->nodes[index];
  for (uint32_t i = 0; i < node->after_count; i++)
    if (node->after[i] == index - 1) return true;
  return false;
}

static bool next_is_in(const builder *build, uint32_t index, uint32_t parent, bool false_arm) {
  return index < build->graph->count && build->nodes[index].parent == parent &&
         (parent == OFFLOAD_NO_NODE || build->nodes[index].false_arm == false_arm);
}

static void come_after(builder *build, CUgraphNode kernel) {
  build->after[0] = kernel;
  build->after_count = 1;
  build->after_kernel = true;
}

static bool can_start_early(const builder *build) {
  const offload_cuda_device *device = build->graph->device;
  return device->starts_early && build->after_count == 1 && build->after_kernel &&
         offload_cuda_is_small(&build->call, device);
}

/* Adds `build->call` after `build->after`, and leaves the new node there. */
static offload_status add_kernel(builder *build, CUgraph graph, bool chains, CUgraphNode *added) {
  bool early = chains && can_start_early(build);
  offload_cuda_set_chaining(&build->call, build->graph->device, early);
  CUDA_TRY("add a graph node",
           cuGraphAddKernelNode(added, graph, build->after, early ? 0 : build->after_count,
                                &build->call.kernel));
  static const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                       .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  if (early)
    CUDA_TRY("add a graph edge", cuGraphAddDependencies(graph, build->after, added, &edge, 1));
  come_after(build, *added);
  return OFFLOAD_OK;
}

static offload_status add_nothing(builder *build, CUgraph graph) {
  CUgraphNode added;
  build->after_count = 0;
  offload_cuda_prepare_helper(&build->call, build->graph->device, OFFLOAD_CUDA_NOTHING, NULL, 0);
  return add_kernel(build, graph, true, &added);
}

static offload_status add_library_call(builder *build, CUgraph graph, uint32_t index) {
  CUgraph child;
  OFFLOAD_TRY(offload_cuda_capture_library(&build->graph->workspace,
                                           &build->nodes[index].command.launch, &child));
  CUresult result = offload_cuda.cuGraphAddChildGraphNode(&build->graph->nodes[index].node, graph,
                                                          build->after, build->after_count, child);
  offload_cuda.cuGraphDestroy(child);
  return offload_cuda_check(result, "add a library call");
}

static offload_status add_command(builder *build, CUgraph graph, uint32_t index) {
  offload_cuda_node *node = &build->graph->nodes[index];
  if (node->uses_workspace) return add_library_call(build, graph, index);
  bool chains = always_chains(&build->nodes[index]);
  OFFLOAD_TRY(
      offload_cuda_prepare(&build->call, build->graph->device, &build->nodes[index].command));
  node->must_chain = chains && can_start_early(build);
  return add_kernel(build, graph, chains, &node->node);
}

/* How many copies suit a loop whose body is the nodes from `first` to before `end`. */
static uint32_t count_copies(builder *build, uint32_t first, uint32_t end) {
  const offload_control *test = &build->nodes[first - 1].command.control;
  const offload_cuda_device *device = build->graph->device;
  if (!device->repeats_bodies || first == end || test->flag.memory->host) return 1;
  for (uint32_t i = first; i < end; i++) {
    const offload_graph_node *node = &build->nodes[i];
    if (is_control(node) || !always_chains(node) || (i > first && !follows_previous(build, i)) ||
        offload_cuda_prepare(&build->call, device, &node->command) != OFFLOAD_OK ||
        !offload_cuda_is_small(&build->call, device))
      return 1;
  }
  uint64_t copies = REPEATED_NODES / (end - first);
  if (copies > OFFLOAD_CUDA_MAX_COPIES) copies = OFFLOAD_CUDA_MAX_COPIES;
  /* A body this long already spreads the cost of a trip. */
  if (copies < 3) return 1;
  if (copies > test->max_trips) copies = test->max_trips;
  return copies ? (uint32_t)copies : 1;
}

static offload_status choose_head(builder *build, offload_cuda_control *loop, uint32_t first) {
  loop->head = malloc(sizeof *loop->head);
  if (!loop->head) return offload_out_of_memory();
  if (offload_cuda_set_head(loop, build->graph->device, &build->nodes[first].command)) {
    free(loop->head);
    loop->head = NULL;
  }
  return OFFLOAD_OK;
}

static offload_status repeat_body(builder *build, CUgraph body, offload_cuda_control *loop,
                                  uint32_t first, uint32_t end) {
  const offload_cuda_device *device = build->graph->device;
  const uint32_t tests = OFFLOAD_CUDA_GATED | OFFLOAD_CUDA_TESTS;
  OFFLOAD_TRY(choose_head(build, loop, first));
  for (uint32_t i = first; i < end; i++) {
    offload_cuda_node *node = &build->graph->nodes[i];
    uint32_t after_test = i - first + !loop->head;
    node->gate_mode = after_test == 1 ? OFFLOAD_CUDA_GATED : OFFLOAD_CUDA_GATED_EARLY;
    if (after_test == 0) node->gate_mode = tests;
    node->loop = loop;
    node->must_chain = true;
    node->repeats = calloc(loop->copies, sizeof(CUgraphNode));
    if (!node->repeats) return offload_out_of_memory();
  }
  for (uint32_t copy = 1; copy < loop->copies; copy++) {
    if (!loop->head) {
      offload_cuda_prepare_helper(&build->call, device, OFFLOAD_CUDA_NOTHING, NULL, 0);
      offload_cuda_set_gate(&build->call, loop, copy, tests);
      OFFLOAD_TRY(add_kernel(build, body, true, &loop->tests[copy]));
    }
    for (uint32_t i = first; i < end; i++) {
      offload_cuda_node *node = &build->graph->nodes[i];
      OFFLOAD_TRY(offload_cuda_prepare(&build->call, device, &build->nodes[i].command));
      offload_cuda_set_gate(&build->call, loop, copy, node->gate_mode);
      OFFLOAD_TRY(add_kernel(build, body, true, &node->repeats[copy]));
    }
    if (loop->head) loop->tests[copy] = build->graph->nodes[first].repeats[copy];
  }
  return OFFLOAD_OK;
}

static offload_status add_sequence(builder *build, CUgraph graph, uint32_t parent, bool false_arm);

// NOLINTNEXTLINE(misc-no-recursion): the core limits nesting
static offload_status add_loop_body(builder *build, CUgraph body, uint32_t index) {
  offload_cuda_control *loop = build->graph->nodes[index].control;
  OFFLOAD_TRY(add_sequence(build, body, index, false));
  build->after_count = 0;
  for (uint32_t i = index + 1; i < build->next; i++)
    if (build->nodes[i].parent == index && !build->places[i].has_successor) {
      build->after[build->after_count++] = build->graph->nodes[i].node;
      build->after_kernel = is_kernel(&build->nodes[i]);
    }
  loop->copies = count_copies(build, index + 1, build->next);
  if (loop->copies > 1) OFFLOAD_TRY(repeat_body(build, body, loop, index + 1, build->next));
  offload_cuda_prepare_decision(&build->call, build->graph->device, loop, true);
  return add_kernel(build, body, true, &loop->last);
}

static bool has_false_arm(const builder *build, uint32_t index) {
  for (uint32_t i = index + 1; i < build->graph->count; i++) {
    uint32_t parent = build->nodes[i].parent;
    if (parent == OFFLOAD_NO_NODE || parent < index) break;
    if (parent == index && build->nodes[i].false_arm) return true;
  }
  return false;
}

// NOLINTNEXTLINE(misc-no-recursion)
static offload_status add_control(builder *build, CUgraph graph, uint32_t index) {
  const offload_cuda_device *device = build->graph->device;
  offload_cuda_node *node = &build->graph->nodes[index];
  offload_cuda_control *control = node->control = calloc(1, sizeof *control);
  if (!control) return offload_out_of_memory();
  OFFLOAD_TRY(offload_cuda_set_test(control, &build->nodes[index].command));
  bool loop = control->kind == OFFLOAD_LOOP;
  if (loop) {
    control->gates = build->free_gates;
    build->free_gates += LOOP_GATE_BYTES;
  }
  CUDA_TRY("add a conditional node",
           cuGraphConditionalHandleCreate(&control->condition, graph, device->context, 0, 0));
  offload_cuda_prepare_decision(&build->call, device, control, false);
  OFFLOAD_TRY(add_kernel(build, graph, true, &control->before));

  CUgraphNodeParams parameters;
  memset(&parameters, 0, sizeof parameters);
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){
      .handle = control->condition,
      .type = loop ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF,
      .size = !loop && has_false_arm(build, index) ? 2 : 1,
      .ctx = device->context};
  CUDA_TRY("add a conditional node",
           cuGraphAddNode(&node->node, graph, &control->before, NULL, 1, &parameters));
  CUgraph bodies[2] = {0};
  memcpy(bodies, parameters.conditional.phGraph_out, parameters.conditional.size * sizeof(CUgraph));
  if (loop) return add_loop_body(build, bodies[0], index);
  if (!next_is_in(build, build->next, index, false)) OFFLOAD_TRY(add_nothing(build, bodies[0]));
  OFFLOAD_TRY(add_sequence(build, bodies[0], index, false));
  return add_sequence(build, bodies[1], index, true);
}

/* The node whose branch this one extends, or OFFLOAD_NO_NODE if it starts one. With no branch to
 * spare, that is the oldest sibling that nothing follows yet, sought from `*oldest` on. */
static uint32_t find_forerunner(builder *build, uint32_t index, uint32_t *oldest) {
  const offload_graph_node *node = &build->nodes[index];
  uint32_t found = OFFLOAD_NO_NODE;
  for (uint32_t i = 0; i < node->after_count; i++) {
    uint32_t earlier = node->after[i];
    if (!build->places[earlier].has_successor && (found == OFFLOAD_NO_NODE || earlier > found))
      found = earlier;
  }
  if (found != OFFLOAD_NO_NODE) return found;
  uint64_t count = build->graph->count;
  uint64_t earned = (uint64_t)FULL_WIDTH_NODES * FULL_WIDTH_NODES * index / count / count;
  if (build->branches < EXTRA_BRANCHES + earned) {
    build->branches++;
    return OFFLOAD_NO_NODE;
  }
  while (*oldest < index && (build->places[*oldest].has_successor ||
                             !next_is_in(build, *oldest, node->parent, node->false_arm)))
    ++*oldest;
  return *oldest < index ? *oldest : OFFLOAD_NO_NODE;
}

static void offer_edge(builder *build, uint32_t earlier) {
  build->places[earlier].has_successor = true;
  uint32_t *latest = &build->places[build->places[earlier].branch].latest;
  if (*latest <= earlier) *latest = earlier + 1;
}

static void take_edge(builder *build, uint32_t earlier, uint32_t index) {
  uint32_t *latest = &build->places[build->places[earlier].branch].latest;
  if (*latest != earlier + 1) return;
  *latest = 0;
  build->after[build->after_count++] = build->graph->nodes[earlier].node;
  build->after_kernel = earlier == index - 1 && is_kernel(&build->nodes[earlier]);
}

/* Takes one edge from each branch. The others are implied, yet they would slow the driver, and keep
 * the one that matters from being programmatic. `rival` is the sibling that had the workspace last,
 * if this node needs it too. */
static void collect_edges(builder *build, uint32_t index, uint32_t forerunner, uint32_t rival) {
  const offload_graph_node *node = &build->nodes[index];
  bool extends = forerunner != OFFLOAD_NO_NODE;
  build->places[index].branch = extends ? build->places[forerunner].branch : index;
  build->after_count = 0;
  if (extends) offer_edge(build, forerunner);
  for (uint32_t i = 0; i < node->after_count; i++) offer_edge(build, node->after[i]);
  if (rival != OFFLOAD_NO_NODE) offer_edge(build, rival);
  if (extends) take_edge(build, forerunner, index);
  if (rival != OFFLOAD_NO_NODE) take_edge(build, rival, index);
  for (uint32_t i = 0; i < node->after_count; i++) take_edge(build, node->after[i], index);
}

// NOLINTNEXTLINE(misc-no-recursion)
static offload_status add_sequence(builder *build, CUgraph graph, uint32_t parent, bool false_arm) {
  uint32_t oldest = build->next, rival = OFFLOAD_NO_NODE;
  while (next_is_in(build, build->next, parent, false_arm)) {
    uint32_t index = build->next++;
    bool uses_workspace = build->graph->nodes[index].uses_workspace;
    collect_edges(build, index, find_forerunner(build, index, &oldest),
                  uses_workspace ? rival : OFFLOAD_NO_NODE);
    if (uses_workspace) rival = index;
    OFFLOAD_TRY(
        (is_control(&build->nodes[index]) ? add_control : add_command)(build, graph, index));
  }
  return OFFLOAD_OK;
}

static offload_status reserve_workspace(builder *build) {
  offload_cuda_graph *graph = build->graph;
  for (uint32_t i = 0; i < graph->count; i++) {
    const offload_command *command = &build->nodes[i].command;
    if (!offload_cuda_is_library_call(command)) continue;
    OFFLOAD_TRY(offload_cuda_reserve_workspace(graph->device, &graph->workspace, &command->launch));
    for (uint32_t at = i; at != OFFLOAD_NO_NODE; at = build->nodes[at].parent)
      graph->nodes[at].uses_workspace = true;
  }
  return OFFLOAD_OK;
}

static offload_status build_graph(builder *build) {
  offload_cuda_graph *graph = build->graph;
  CUDA_ENTER(graph->device->context);
  size_t loops = 0;
  for (uint32_t i = 0; i < graph->count; i++) loops += build->nodes[i].command.kind == OFFLOAD_LOOP;
  if (loops) CUDA_TRY("allocate device memory", cuMemAlloc(&graph->gates, loops * LOOP_GATE_BYTES));
  build->free_gates = graph->gates;
  OFFLOAD_TRY(reserve_workspace(build));
  CUDA_TRY("create a graph", cuGraphCreate(&graph->source, 0));
  OFFLOAD_TRY(add_sequence(build, graph->source, OFFLOAD_NO_NODE, false));
  return CUDA_CALL("instantiate the graph",
                   cuGraphInstantiateWithFlags(&graph->executable, graph->source, 0));
}

offload_status offload_cuda_create_graph(void *device, const offload_graph_node *nodes,
                                         uint32_t count, void **result) {
  offload_cuda_graph *graph = calloc(1, sizeof *graph + count * sizeof graph->nodes[0]);
  if (!graph) return offload_out_of_memory();
  graph->device = device;
  graph->count = count;
  builder build = {.graph = graph,
                   .nodes = nodes,
                   .places = calloc((size_t)count + 1, sizeof(place)),
                   .after = calloc((size_t)count + 1, sizeof(CUgraphNode))};
  offload_status status = build.places && build.after ? offload_cuda_refusal(build_graph(&build))
                                                      : offload_out_of_memory();
  free(build.places);
  free(build.after);
  if (status == OFFLOAD_OK)
    *result = graph;
  else
    offload_cuda_destroy_graph(device, graph);
  return status;
}
