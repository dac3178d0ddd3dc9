/* Drives the host plugin from several threads at once, with kernels written in C, so that
 * a thread sanitizer sees every access that the pool orders. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system.h"
#include "base/threads.h"
#include "plugins/host/program.h"

extern const offload_plugin offload_host_plugin;
static const offload_plugin *const host = &offload_host_plugin;

#define CHECK(condition) check(condition, #condition, __LINE__)
#define MUST(call) CHECK((call) == OFFLOAD_OK)

enum { CLIENTS = 4, QUEUES = 3, ROUNDS = 1500, ITEMS = 3000 };

static const uint64_t patience = 60000000000;

static void check(bool holds, const char *condition, int line) {
  if (holds) return;
  fprintf(stderr, "scheduling.c:%d: %s (%s)\n", line, condition, offload_error_message());
  _Exit(EXIT_FAILURE);
}

typedef struct packed_arguments {
  uint64_t *values, operand;
} packed_arguments;

/* Neither commutes with itself for another operand, so a change of order shows. */
static uint64_t mixed(uint64_t value, uint64_t operand) { return value * 3 + operand; }

static void mix(const void *arguments, const offload_host_grid *grid, uint64_t first, uint64_t last,
                void *local, void *storage) {
  (void)local;
  (void)storage;
  const packed_arguments *packed = arguments;
  for (uint64_t i = first * grid->group[0]; i < last * grid->group[0] && i < grid->global[0]; i++)
    packed->values[i] = mixed(packed->values[i], packed->operand);
}

static atomic_uint arrived;

/* Ends only once `operand` launches, or calls from the test, have arrived. */
static void meet(const void *arguments, const offload_host_grid *grid, uint64_t first,
                 uint64_t last, void *local, void *storage) {
  (void)grid;
  (void)local;
  (void)storage;
  arrived += last - first;
  uint64_t start = offload_nanoseconds();
  while (arrived < ((const packed_arguments *)arguments)->operand) {
    CHECK(offload_nanoseconds() - start < patience);
    offload_back_off(start);
  }
}

static const offload_parameter parameters[] = {
    {.space = OFFLOAD_GLOBAL_POINTER},
    {.space = OFFLOAD_BY_VALUE, .size = sizeof(uint64_t), .offset = sizeof(offload_span)}};
static const offload_signature signature = {.parameters = parameters, .parameter_count = 2};

#define FUNCTION(code, bound)                                                                      \
  {                                                                                                \
    .kernel = {.entry = (code), .argument_bytes = 16, .lanes = 1, .cost = (bound), .layout = 1 }   \
  }

static offload_host_function short_mix = FUNCTION(mix, 1), long_mix = FUNCTION(mix, 0),
                             meeting = FUNCTION(meet, 0);

typedef struct launch_arguments {
  offload_span values;
  uint64_t operand;
} launch_arguments;

static offload_command launch(offload_host_function *function, uint64_t items,
                              const launch_arguments *arguments) {
  return (offload_command){
      .kind = OFFLOAD_LAUNCH,
      .launch = {
          function, &signature, {{items, 1, 1}, {1, 1, 1}, 1}, (const unsigned char *)arguments}};
}

static void *make_queue(void) {
  void *queue = NULL;
  MUST(host->create_queue(NULL, &queue));
  return queue;
}

static void *make_event(uint32_t flags) {
  void *event = NULL;
  MUST(host->create_event(NULL, flags, &event));
  return event;
}

static bool ends(void *event, uint64_t count, uint64_t nanoseconds) {
  bool done = false;
  MUST(host->wait_event(event, count, nanoseconds, &done));
  return done;
}

static void finish(void *queue) {
  void *event = make_event(0);
  MUST(host->record_event(queue, event, 1));
  CHECK(ends(event, 1, patience));
  MUST(host->destroy_event(NULL, event));
  MUST(host->destroy_queue(NULL, queue));
}

static void hold(void *queue, uint64_t arrivals) {
  offload_command command = launch(&meeting, 1, &(launch_arguments){.operand = arrivals});
  MUST(host->submit(queue, &command));
}

/* Launches, and runs of a graph that is patched in flight, hop between queues. */
static void *client(void *argument) {
  uint64_t random = *(uint64_t *)argument, expected = 0;
  offload_memory memory = {.size = ITEMS * sizeof(uint64_t)};
  MUST(host->acquire_memory(NULL, &memory));
  memset(memory.host, 0, memory.size);
  launch_arguments arguments = {{&memory, 0, memory.size}, 0};
  offload_graph_node node = {launch(&long_mix, ITEMS, &arguments), .parent = OFFLOAD_NO_NODE};
  void *queues[QUEUES], *event = make_event(OFFLOAD_EVENT_TIMED), *graph = NULL;
  MUST(host->create_graph(NULL, &node, 1, &graph));
  for (int i = 0; i < QUEUES; i++) queues[i] = make_queue();
  for (uint64_t round = 1; round <= ROUNDS; round++) {
    random = random * 6364136223846793005U + 1442695040888963407U;
    void *queue = queues[(random >> 40) % QUEUES];
    if (round > 1) MUST(host->queue_wait(queue, event, round - 1));
    arguments.operand = round;
    expected = mixed(expected, round);
    offload_command command = launch(random >> 50 & 1 ? &short_mix : &long_mix, ITEMS, &arguments);
    if (random >> 51 & 1) {
      MUST(host->submit(queue, &command));
    } else {
      MUST(host->patch_graph(graph, 0, &command));
      MUST(host->run_graph(queue, graph));
    }
    MUST(host->record_event(queue, event, round));
    if (random >> 58 != 0 && round < ROUNDS) continue;
    CHECK(ends(event, round, patience));
    for (int i = 0; i < ITEMS; i++) CHECK(((uint64_t *)memory.host)[i] == expected);
  }
  for (int i = 0; i < QUEUES; i++) finish(queues[i]);
  MUST(host->destroy_graph(NULL, graph));
  MUST(host->destroy_event(NULL, event));
  MUST(host->release_memory(NULL, &memory));
  return NULL;
}

static void clients_keep_their_order(void) {
  pthread_t threads[CLIENTS];
  uint64_t seeds[CLIENTS];
  for (int i = 0; i < CLIENTS; i++) {
    seeds[i] = i;
    MUST(offload_start_thread(&threads[i], 0, client, &seeds[i]));
  }
  for (int i = 0; i < CLIENTS; i++) pthread_join(threads[i], NULL);
}

static void independent_nodes_overlap(void) {
  arrived = 0;
  launch_arguments both = {.operand = 2};
  offload_graph_node node = {launch(&meeting, 1, &both), .parent = OFFLOAD_NO_NODE};
  void *queue = make_queue(), *graph = NULL;
  MUST(host->create_graph(NULL, (offload_graph_node[]){node, node}, 2, &graph));
  MUST(host->run_graph(queue, graph));
  finish(queue);
  MUST(host->destroy_graph(NULL, graph));
}

static void a_wait_keeps_its_record(void) {
  arrived = 0;
  void *held = make_queue(), *waiting = make_queue(), *idle = make_queue();
  void *event = make_event(0), *after = make_event(0);
  hold(held, 2);
  MUST(host->record_event(held, event, 1));
  MUST(host->queue_wait(waiting, event, 1));
  MUST(host->record_event(waiting, after, 1));
  MUST(host->record_event(idle, event, 2));
  CHECK(ends(event, 2, 0) && !ends(after, 1, 5000000));
  MUST(host->destroy_event(NULL, event));
  arrived++;
  CHECK(ends(after, 1, patience));
  MUST(host->destroy_event(NULL, after));
  finish(held);
  finish(waiting);
  finish(idle);
}

static atomic_bool killed;

static bool is_orphan(void *context, uint64_t count) {
  (void)context;
  (void)count;
  return killed;
}

/* Runs before this process has threads. */
static void a_dead_recorder_is_an_error(void) {
  void *event = make_event(OFFLOAD_EVENT_EXPORTABLE);
  static uint64_t words[OFFLOAD_EVENT_WORDS];
  MUST(host->share_event(event, &(offload_event_commons){words, is_orphan, NULL}, NULL));
  int ready[2];
  char byte = 0;
  CHECK(pipe(ready) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  void *queue = make_queue();
  if (child == 0) {
    MUST(host->record_event(queue, event, 1));
    hold(queue, 2);
    MUST(host->record_event(queue, event, 2));
    CHECK(write(ready[1], &byte, 1) == 1);
    finish(queue);
  }
  close(ready[1]);
  CHECK(read(ready[0], &byte, 1) == 1);
  close(ready[0]);
  void *after = make_event(0);
  MUST(host->queue_wait(queue, event, 2));
  MUST(host->record_event(queue, after, 1));
  CHECK(ends(event, 1, 0) && !ends(event, 2, 30000000) && !ends(after, 1, 0));
  kill(child, SIGKILL);
  killed = true;
  bool done = false;
  CHECK(ends(event, 1, 0) && host->wait_event(event, 2, 0, &done) == OFFLOAD_FAILED);
  CHECK(host->wait_event(after, 1, patience, &done) == OFFLOAD_FAILED && done);
  CHECK(strstr(offload_error_message(), "ended") != NULL);
  waitpid(child, NULL, 0);
  MUST(host->destroy_event(NULL, event));
  MUST(host->destroy_event(NULL, after));
  finish(queue);
}

int main(void) {
  uint32_t count = 0;
  setenv("OFFLOAD_THREADS", "4", 1);
  MUST(host->start(&count));
  a_dead_recorder_is_an_error();
  a_wait_keeps_its_record();
  independent_nodes_overlap();
  clients_keep_their_order();
  offload_limit_threads(1);
  clients_keep_their_order();
  return EXIT_SUCCESS;
}
