/* Baselines for handing an array to another process. Usage: handover pipe|cuda BYTES
 *
 * "pipe" sends the bytes. "cuda" opens a fresh allocation and a fresh event by their IPC
 * handles, and waits for the event; it gives a figure for each line of its input. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/baseline.h"

enum { ROUNDS = 11, INTERPROCESS_EVENT = 4 | 2, LAZY_PEER_ACCESS = 1 };

typedef struct ipc_handle {
  char bytes[64];
} ipc_handle;

static struct {
  int (*init)(unsigned);
  int (*retain_context)(void **, int);
  int (*set_context)(void *);
  int (*allocate)(uint64_t *, size_t);
  int (*free)(uint64_t);
  int (*create_event)(void **, unsigned);
  int (*destroy_event)(void *);
  int (*record)(void *, void *);
  int (*wait)(void *);
  int (*export_memory)(ipc_handle *, uint64_t);
  int (*export_event)(ipc_handle *, void *);
  int (*import_memory)(uint64_t *, ipc_handle, unsigned);
  int (*import_event)(void **, ipc_handle);
  int (*close_memory)(uint64_t);
} cuda;

static int input, output;
static size_t size;

static void check(int code) {
  if (code == 0) return;
  fprintf(stderr, "a call failed with %d\n", code);
  exit(1);
}

static void put(const void *bytes, size_t count) {
  for (ssize_t done = 0; count; count -= (size_t)done, bytes = (const char *)bytes + done)
    check((done = write(output, bytes, count)) <= 0);
}

static void get(void *bytes, size_t count) {
  for (ssize_t done = 0; count; count -= (size_t)done, bytes = (char *)bytes + done)
    check((done = read(input, bytes, count)) <= 0);
}

static void start_cuda(void) {
  static const char *const names[] = {"cuInit",
                                      "cuDevicePrimaryCtxRetain",
                                      "cuCtxSetCurrent",
                                      "cuMemAlloc_v2",
                                      "cuMemFree_v2",
                                      "cuEventCreate",
                                      "cuEventDestroy_v2",
                                      "cuEventRecord",
                                      "cuEventSynchronize",
                                      "cuIpcGetMemHandle",
                                      "cuIpcGetEventHandle",
                                      "cuIpcOpenMemHandle_v2",
                                      "cuIpcOpenEventHandle",
                                      "cuIpcCloseMemHandle"};
  void *library = dlopen("libcuda.so.1", RTLD_NOW), *symbols[sizeof names / sizeof names[0]];
  check(!library);
  for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
    check(!(symbols[i] = dlsym(library, names[i])));
  memcpy(&cuda, symbols, sizeof cuda);
  void *context = NULL;
  check(cuda.init(0));
  check(cuda.retain_context(&context, 0));
  check(cuda.set_context(context));
}

static double export_once(void) {
  uint64_t memory = 0;
  void *event = NULL;
  ipc_handle handles[2];
  char reply = 0;
  check(cuda.allocate(&memory, size));
  check(cuda.create_event(&event, INTERPROCESS_EVENT));
  double start = baseline_clock();
  check(cuda.record(event, NULL));
  check(cuda.export_memory(&handles[0], memory));
  check(cuda.export_event(&handles[1], event));
  put(handles, sizeof handles);
  get(&reply, 1);
  double seconds = baseline_clock() - start;
  get(&reply, 1);
  check(cuda.destroy_event(event));
  check(cuda.free(memory));
  return seconds;
}

static void import_once(void) {
  uint64_t memory = 0;
  void *event = NULL;
  ipc_handle handles[2];
  get(handles, sizeof handles);
  check(cuda.import_memory(&memory, handles[0], LAZY_PEER_ACCESS));
  check(cuda.import_event(&event, handles[1]));
  check(cuda.wait(event));
  put("", 1);
  check(cuda.destroy_event(event));
  check(cuda.close_memory(memory));
  put("", 1);
}

static void run_cuda(int is_parent) {
  start_cuda();
  for (char go = 0; !is_parent && read(input, &go, 1) == 1;)
    for (int round = 0; round < ROUNDS; round++) import_once();
  while (is_parent && getchar() != EOF) {
    double samples[ROUNDS];
    put("", 1);
    for (int round = 0; round < ROUNDS; round++) samples[round] = export_once();
    qsort(samples, ROUNDS, sizeof samples[0], baseline_order);
    baseline_print("handover", samples[ROUNDS / 2]);
  }
  close(output);
}

static void send_bytes(void *bytes) {
  char reply = 0;
  put(bytes, size);
  get(&reply, 1);
}

static void run_pipe(int is_parent) {
  char *bytes = malloc(size);
  if (!bytes) exit(1);
  memset(bytes, 1, size);
  if (is_parent) baseline_print("handover", baseline_time(send_bytes, bytes));
  for (int round = 0; !is_parent && round <= BASELINE_ROUNDS; round++) {
    get(bytes, size);
    put("", 1);
  }
  free(bytes);
}

int main(int argc, char **argv) {
  int down[2], up[2];
  if (argc != 3 || pipe(down) || pipe(up)) return 2;
  size = strtoull(argv[2], NULL, 10);
  pid_t child = fork();
  check(child < 0);
  input = child ? up[0] : down[0];
  output = child ? down[1] : up[1];
  close(child ? up[1] : down[1]);
  close(child ? down[0] : up[0]);
  (strcmp(argv[1], "cuda") == 0 ? run_cuda : run_pipe)(child != 0);
  if (child) waitpid(child, NULL, 0);
  return 0;
}
