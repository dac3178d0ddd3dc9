/* Many Lua states: one after another, at once, moving between threads, and across a fork. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const char leave_work_in_flight[] =
    BUILD_ADD "a, queue = dev:zeros(1 << 16, 'i32'), dev:queue()\n"
              "graph = dev:graph(function() add(#a, a, 1) end)\n"
              "graph:run(2)\n"
              "assert(a[#a] == 2)\n"
              "queue:launch(add, #a, a, 1)\n"
              "event = queue:record()\n"
              "event:descriptor()";

static long count_entries(const char *path) {
  DIR *folder = opendir(path);
  CHECK(folder != NULL);
  long count = 0;
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

typedef struct footprint {
  long threads, descriptors, heap;
} footprint;

static footprint measure(void) {
  usleep(50000); /* a joined thread lingers in /proc */
  struct mallinfo2 heap = mallinfo2();
  return (footprint){count_entries("/proc/self/task"), count_entries("/proc/self/fd"),
                     (long)(heap.uordblks + heap.hblkhd)};
}

static void use_states(int count) {
  for (int i = 0; i < count; i++) {
    lua_State *L = open_state();
    run(L, leave_work_in_flight);
    lua_close(L);
  }
}

/* Other drivers keep some memory for each program that they have ever built. */
static void states_in_turn(bool own_device) {
  use_states(10);
  footprint before = measure();
  use_states(own_device ? 200 : 20);
  footprint after = measure();
  printf("threads %ld -> %ld, descriptors %ld -> %ld, heap %ld -> %ld\n", before.threads,
         after.threads, before.descriptors, after.descriptors, before.heap, after.heap);
  CHECK(after.threads <= before.threads);
  CHECK(after.descriptors <= before.descriptors);
  CHECK(after.heap - before.heap < (own_device ? 256 << 10 : 32 << 20));
}

static void *compute(void *argument) {
  for (int round = 0; round < 3; round++) {
    lua_State *L = open_state();
    lua_pushinteger(L, *(int *)argument);
    lua_setglobal(L, "n");
    run(L, BUILD_ADD "local a = dev:zeros(50000, 'i32')\n"
                     "for _ = 1, 100 do add(#a, a, n) end\n"
                     "assert(a[1] == 100 * n and a[#a] == 100 * n)");
    run(L, leave_work_in_flight);
    lua_close(L);
  }
  return NULL;
}

static void states_at_once(void) {
  pthread_t threads[8];
  int numbers[8];
  for (int i = 0; i < 8; i++) {
    numbers[i] = i + 1;
    CHECK(pthread_create(&threads[i], NULL, compute, &numbers[i]) == 0);
  }
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

typedef struct turn {
  lua_State *L;
  const char *source;
} turn;

static void *take_turn(void *argument) {
  const turn *step = argument;
  run(step->L, step->source);
  return NULL;
}

static void state_between_threads(void) {
  static const char *const steps[] = {
      BUILD_ADD "a = dev:zeros(1 << 20, 'i32')",
      "add(#a, a, 3)",
      ("assert(a[#a] == 3); a = nil; collectgarbage(); dev:trim()\n"
       "assert(dev:memory().used == 0 and dev:memory().cached == 0)"),
  };
  lua_State *L = open_state();
  for (size_t i = 0; i < 3; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, take_turn, &(turn){L, steps[i]}) == 0);
    pthread_join(thread, NULL);
  }
  lua_close(L);
}

static void run_in_child(lua_State *L, const char *source) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    run(L, source);
    lua_close(L);
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Must come before any device is used in this process. */
static void fork_before_use(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "offload", luaopen_offload, 1);
  run_in_child(L, "dev = offload.device()\n" BUILD_ADD "local a = dev:zeros(9, 'i32')\n"
                  "add(9, a, 2); assert(a[9] == 2)");
  lua_close(L);
}

static void fork_after_use(void) {
  lua_State *L = open_state();
  run(L, leave_work_in_flight);
  run_in_child(L, "raises('forked', add, 1, a, 1)\n"
                  "raises('forked', dev.zeros, dev, 1)\n"
                  "raises('forked', a.totable, a)\n"
                  "raises('forked', graph.run, graph)\n"
                  "a, graph = nil; collectgarbage()");
  run(L, "assert(a[1] == 3); graph:run(); assert(a[1] == 4)");
  lua_close(L);
}

static void each_state_is_recorded(void) {
  char folder[256], path[300];
  snprintf(folder, sizeof folder, "%s/statesXXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
  CHECK(mkdtemp(folder) != NULL);
  snprintf(path, sizeof path, "%s/run", folder);
  setenv("OFFLOAD_RECORD", path, 1);
  lua_State *first = open_state(), *second = open_state();
  unsetenv("OFFLOAD_RECORD");
  run(first, BUILD_ADD "add(1, dev:zeros(1, 'i32'), 1)");
  run(second, BUILD_ADD "for n = 1, 2 do add(1, dev:zeros(1, 'i32'), n) end");
  lua_close(first);
  lua_close(second);
  lua_State *L = open_state();
  lua_pushstring(L, path);
  lua_setglobal(L, "path");
  run(L,
      "assert(offload.replay(path).launches == 1 and offload.replay(path .. '.2').launches == 2)");
  lua_close(L);
}

int main(void) {
  const char *selector = getenv("OFFLOAD_DEVICE");
  fork_before_use();
  states_in_turn(selector && strncmp(selector, "host", 4) == 0);
  states_at_once();
  state_between_threads();
  fork_after_use();
  each_state_is_recorded();
  return 0;
}
