/* A script inside a CUDA program that works in its default stream, and captures a stream of its
 * own. Usage: streams order|capture */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "../check.h"
#include "plugins/cuda/types.h"

enum { COUNT = 1024, BYTES = COUNT * sizeof(int), CAPTURE_MODE_GLOBAL = 0 };

static void *symbol(const char *name) {
  void *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  CHECK(address != NULL);
  return address;
}

/* Calls the driver, which must succeed. */
#define DRIVER(name, parameters, ...)                                                              \
  CHECK(((CUresult(*) parameters)symbol(name))(__VA_ARGS__) == CUDA_SUCCESS)

static CUcontext context;
static CUdeviceptr numbers, captured;
static int *pinned;

static void set(CUdeviceptr to, unsigned value, CUstream stream) {
  DRIVER("cuMemsetD32Async", (CUdeviceptr, unsigned, size_t, CUstream), to, value, COUNT, stream);
}

static void doze(void *unused) {
  (void)unused;
  usleep(100000);
}

/* Work that is not ordered after the stream comes first, and is overwritten. */
static void set_late(unsigned value, CUstream stream) {
  DRIVER("cuLaunchHostFunc", (CUstream, void (*)(void *), void *), stream, doze, NULL);
  set(numbers, value, stream);
}

static int read_last(CUdeviceptr from, CUstream stream) {
  DRIVER("cuMemcpyDtoHAsync_v2", (void *, CUdeviceptr, size_t, CUstream), pinned, from, BYTES,
         stream);
  DRIVER("cuStreamSynchronize", (CUstream), stream);
  return pinned[COUNT - 1];
}

/* Its globals are the adopted `dev`, the application's `numbers`, and a slow `add_late`. */
static lua_State *open_guest(CUstream stream) {
  lua_State *L = open_state();
  offload_view view = {.type = OFFLOAD_I32, .rank = 1, .shape = {COUNT}};
  memcpy(&view.address, &numbers, sizeof view.address);
  SUCCEEDS(offload_push_adopted_device(L, "cuda",
                                       &(offload_native){.context = context, .queue = stream}));
  SUCCEEDS(offload_push_wrapped(L, lua_gettop(L), &view, NULL, NULL));
  lua_setglobal(L, "numbers");
  lua_setglobal(L, "dev");
  run(L, "local kernel = dev:kernel [[kernel void add_late(global int *x, int n, int rounds) {\n"
         "  uint noise = 1;\n"
         "  for (int i = 0; i < rounds; i++) noise = (noise ^ noise >> 7) * 1664525u + i;\n"
         "  x[get_global_id(0)] += n + (noise == 0 && n < 0);\n"
         "}]]\n"
         "function add_late(n) kernel(#numbers, numbers, n, 2000000) end\n"
         "add_late(0); dev:sync()");
  return L;
}

typedef struct job {
  lua_State *state;
  const char *script;
} job;

static void *do_job(void *argument) {
  const job *given = argument;
  run(given->state, given->script);
  return NULL;
}

static void run_on_new_thread(lua_State *L, const char *script) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, do_job, &(job){L, script}) == 0);
  pthread_join(thread, NULL);
}

/* No step waits on the host for the one before it. */
static void keeps_order(CUstream stream) {
  printf("stream %p\n", (void *)stream);
  lua_State *L = open_guest(stream);
  set_late(5, stream);
  run(L, "add_late(1)");
  CHECK(read_last(numbers, stream) == 6);
  set_late(10, stream);
  run_on_new_thread(L, "add_late(2)");
  run(L, "assert(numbers[#numbers] == 12)");
  set_late(20, stream);
  run(L, "assert(numbers[1] == 20)");
  lua_close(L);
}

/* Each of these makes calls that a global capture forbids. Each runs for `dev`, and for offload's
 * own device as `dev`. */
static const char *const scripts[] = {
    /* Queries, on the script's thread and on that of an event's descriptor. */
    "local x = dev:zeros(8, 'i32'); x:fill(3); local began, ended = dev:record(), dev:record()\n"
    "ended:descriptor(); assert(x[8] == 3 and ended:since(began) >= 0); ended:close()",
    /* Allocations, and transfers. */
    "held = {}\n"
    "for _, kind in ipairs { 'device', 'host', 'shared' } do\n"
    "  held[kind] = dev:full(1 << 21, 4, 'i32', { kind = kind })\n"
    "  assert(held[kind]:to(offload.device 'host'):to(dev)[1 << 21] == 4)\n"
    "end",
    /* Modules, queues and graphs. */
    BUILD_ADD "local x, n, queue = dev:zeros(8, 'i32'), offload.param(1), dev:queue()\n"
              "graph = dev:graph(function() add(8, x, n) end)\n"
              "graph:run(); n:set(4); queue:run(graph); assert(x[8] == 5)",
    /* Releasing all of those. */
    "held, add, graph = nil; collectgarbage(); collectgarbage(); dev:sync(); dev:trim()"};

static void survives(lua_State *L, const char *script, unsigned stream_flags) {
  static unsigned round;
  printf("with stream flags %u: %s\n", stream_flags, script);
  CUstream own = NULL;
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  DRIVER("cuStreamCreate", (CUstream *, unsigned), &own, stream_flags);
  set_late(++round, NULL);
  DRIVER("cuStreamBeginCapture_v2", (CUstream, int), own, CAPTURE_MODE_GLOBAL);
  set(captured, round, own);
  run(L, "add_late(100)");
  if (round % 2)
    run(L, script);
  else
    run_on_new_thread(L, script);
  int mode = CAPTURE_MODE_GLOBAL;
  DRIVER("cuThreadExchangeStreamCaptureMode", (int *), &mode);
  CHECK(mode == CAPTURE_MODE_GLOBAL);
  DRIVER("cuStreamEndCapture", (CUstream, CUgraph *), own, &graph);
  size_t nodes = 0;
  DRIVER("cuGraphGetNodes", (CUgraph, CUgraphNode *, size_t *), graph, NULL, &nodes);
  CHECK(nodes == 1);
  CHECK(read_last(numbers, NULL) == (int)round + 100);
  DRIVER("cuGraphInstantiateWithFlags", (CUgraphExec *, CUgraph, unsigned long long), &executable,
         graph, 0);
  DRIVER("cuGraphLaunch", (CUgraphExec, CUstream), executable, own);
  CHECK(read_last(captured, own) == (int)round);
  DRIVER("cuGraphExecDestroy", (CUgraphExec), executable);
  DRIVER("cuGraphDestroy", (CUgraph), graph);
  DRIVER("cuStreamDestroy_v2", (CUstream), own);
}

static void works_during_captures(unsigned stream_flags) {
  lua_State *L = open_guest(NULL);
  for (int own_device = 0; own_device < 2; own_device++) {
    if (own_device) run(L, "dev = offload.device 'cuda'");
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++)
      survives(L, scripts[i], stream_flags);
  }
  lua_close(L);
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  DRIVER("cuInit", (unsigned), 0);
  DRIVER("cuDevicePrimaryCtxRetain", (CUcontext *, CUdevice), &context, 0);
  DRIVER("cuCtxSetCurrent", (CUcontext), context);
  DRIVER("cuMemAlloc_v2", (CUdeviceptr *, size_t), &numbers, BYTES);
  DRIVER("cuMemAlloc_v2", (CUdeviceptr *, size_t), &captured, BYTES);
  DRIVER("cuMemHostAlloc", (void **, size_t, unsigned), (void **)&pinned, BYTES, 0);
  if (strcmp(arguments[1], "order") == 0) {
    keeps_order(NULL);
    keeps_order(CU_STREAM_LEGACY);
    keeps_order(CU_STREAM_PER_THREAD);
  } else {
    works_during_captures(CU_STREAM_NON_BLOCKING);
    works_during_captures(CU_STREAM_DEFAULT);
  }
  return 0;
}
