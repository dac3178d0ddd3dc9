/* The CUDA driver API from plain C. Usage: gpu_cuda graph | solve | upload */
#include <stdbool.h>
#include <string.h>

#include "support/cuda.h"

enum { NODES = 100, RUNS = 200, SIDE = 256, ROWS = SIDE * SIDE };

static CUgraphNode append(CUgraph graph, CUgraphNode last, const CUDA_KERNEL_NODE_PARAMS *what) {
  CUgraphNode node;
  CHECK(cuGraphAddKernelNode(&node, graph, &last, last != NULL, what));
  return node;
}

/* ---- Small kernels ---- */

static struct {
  CUdeviceptr y, x;
  float a;
  int n;
  void *arguments[4];
  CUDA_KERNEL_NODE_PARAMS kernels[2];
  CUgraphExec graph;
  CUgraphNode middle;
} small = {.n = ITEMS, .arguments = {&small.y, &small.x, &small.a, &small.n}};

static void prepare_small(void) {
  small.x = array(NULL, ITEMS * sizeof(float));
  small.y = array(NULL, ITEMS * sizeof(float));
  small.kernels[0] = kernel("add", ITEMS, small.arguments);
  small.kernels[1] = kernel("subtract", ITEMS, small.arguments);
}

/* `alternatives` counts the kernels that take turns in the middle node; 0 leaves it alone. */
static void replays(void *alternatives) {
  int count = *(int *)alternatives;
  for (int run = 0; run < RUNS; run++) {
    small.a = (float)run;
    if (count)
      CHECK(cuGraphExecKernelNodeSetParams(small.graph, small.middle, &small.kernels[run % count]));
    CHECK(cuGraphLaunch(small.graph, stream));
  }
  CHECK(cuStreamSynchronize(stream));
}

static void time_graph(void) {
  CUgraph graph;
  CUgraphNode last = NULL;
  CHECK(cuGraphCreate(&graph, 0));
  for (int i = 0; i < NODES; i++) {
    last = append(graph, last, &small.kernels[0]);
    if (i == NODES / 2) small.middle = last;
  }
  CHECK(cuGraphInstantiate(&small.graph, graph, 0));
  static const char *const names[] = {"replay", "argument", "swap"};
  for (int count = 0; count < 3; count++)
    baseline_print(names[count], baseline_time(replays, &count) / RUNS);
}

/* ---- Conjugate gradients; the structures are those of baseline.cu ---- */

typedef struct state {
  double previous_rho, rho;
  int iterations, running;
} state;

typedef struct problem {
  CUdeviceptr state, update_parts, product_parts, starts, columns, values, inverse_diagonal;
  CUdeviceptr x, r, z, p, q;
  double threshold;
  CUgraphConditionalHandle condition;
} problem;

static problem poisson(void) {
  static int starts[ROWS + 1], columns[5 * ROWS];
  static double values[5 * ROWS], inverses[ROWS];
  int count = 0;
  double squares = 0;
  for (int row = 0; row < ROWS; row++) {
    int x = row % SIDE, first = count, steps[] = {-SIDE, -1, 0, 1, SIDE};
    bool present[] = {row >= SIDE, x > 0, true, x < SIDE - 1, row < ROWS - SIDE};
    for (int i = 0; i < 5; i++) {
      if (!present[i]) continue;
      columns[count] = row + steps[i];
      values[count++] = steps[i] ? -1 : 4;
    }
    starts[row + 1] = count;
    inverses[row] = 0.25;
    squares += (5 - count + first) * (5 - count + first);
  }
  problem made = {.state = array(NULL, sizeof(state)),
                  .starts = array(starts, sizeof starts),
                  .columns = array(columns, sizeof columns),
                  .values = array(values, sizeof values),
                  .inverse_diagonal = array(inverses, sizeof inverses),
                  .threshold = 1e-16 * squares};
  CUdeviceptr *vectors[] = {
      &made.update_parts, &made.product_parts, &made.x, &made.r, &made.z, &made.p, &made.q};
  for (size_t i = 0; i < sizeof vectors / sizeof vectors[0]; i++)
    *vectors[i] = array(NULL, sizeof inverses);
  return made;
}

/* The product kernel ends the loop itself, so the test costs no node. */
static void time_solve(const char *name, problem *work, int iterations_per_trip) {
  CUgraph graph;
  CHECK(cuGraphCreate(&graph, 0));
  CHECK(cuGraphConditionalHandleCreate(&work->condition, graph, context, 1,
                                       CU_GRAPH_COND_ASSIGN_DEFAULT));
  CUgraphNodeParams loop;
  memset(&loop, 0, sizeof loop);
  loop.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  loop.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){
      .handle = work->condition, .type = CU_GRAPH_COND_TYPE_WHILE, .size = 1, .ctx = context};
  CUgraphNode node, last = NULL;
  CHECK(cuGraphAddNode(&node, graph, NULL, NULL, 0, &loop));
  void *arguments[] = {work};
  CUDA_KERNEL_NODE_PARAMS begin = kernel("begin", ROWS, arguments),
                          steps[] = {kernel("product", ROWS, arguments),
                                     kernel("update", ROWS, arguments)};
  for (int i = 0; i < 2 * iterations_per_trip; i++)
    last = append(loop.conditional.phGraph_out[0], last, &steps[i % 2]);
  CUgraphExec executable;
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  double samples[BASELINE_ROUNDS];
  state end;
  for (int round = 0; round < BASELINE_ROUNDS; round++) {
    launch(&begin);
    CHECK(cuStreamSynchronize(stream));
    double start = baseline_clock();
    CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuMemcpyDtoHAsync(&end, work->state, sizeof end, stream));
    CHECK(cuStreamSynchronize(stream));
    samples[round] = (baseline_clock() - start) / end.iterations;
  }
  qsort(samples, BASELINE_ROUNDS, sizeof samples[0], baseline_order);
  baseline_print(name, samples[BASELINE_ROUNDS / 2]);
  baseline_print("iterations", end.iterations);
}

/* ---- Uploads ---- */

static const size_t UPLOAD_BYTES = (size_t)1 << 30;
static CUdeviceptr upload_target;

static void upload(void *source) {
  CHECK(cuMemcpyHtoDAsync(upload_target, source, UPLOAD_BYTES, stream));
  CHECK(cuStreamSynchronize(stream));
}

static void time_upload(void) {
  upload_target = array(NULL, UPLOAD_BYTES);
  void *pageable = malloc(UPLOAD_BYTES), *pinned;
  CHECK(pageable == NULL);
  CHECK(cuMemAllocHost(&pinned, UPLOAD_BYTES));
  baseline_print("pageable", baseline_time(upload, memset(pageable, 1, UPLOAD_BYTES)));
  baseline_print("pinned", baseline_time(upload, memset(pinned, 1, UPLOAD_BYTES)));
  free(pageable);
}

int main(int count, char **arguments) {
  if (count != 2) return EXIT_FAILURE;
  start_cuda();
  prepare_small();
  if (strcmp(arguments[1], "graph") == 0) time_graph();
  if (strcmp(arguments[1], "upload") == 0) time_upload();
  if (strcmp(arguments[1], "solve") == 0) {
    problem work = poisson();
    time_solve("loop", &work, 1);
    time_solve("unrolled", &work, 8);
  }
  return EXIT_SUCCESS;
}
