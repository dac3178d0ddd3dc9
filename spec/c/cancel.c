/* Stopping a state's work: from another thread, at a time limit, and beside another state. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

/* The loop has a bound, so that a failure to stop it does not cost the machine. */
static const char prelude[] =
    "program = dev:program [[" ADD_SOURCE "kernel void slow(global uint *a, ulong n) {\n"
    "  uint x = a[0]; for (ulong i = 0; i < n; i++) x = x * 3 + (x >> 7); a[0] = x; }]]\n"
    "cell, sums = dev:full(1, 1, 'u32'), dev:zeros(1 << 20, 'i32')\n"
    "function hang() program.slow(1024, cell, 1 << 33) end\n"
    "function works() sums:fill(0) program.add(#sums, sums, 3) assert(sums[#sums] == 3) end\n"
    "program.slow(1, cell, 1) works()";

static lua_State *open_prepared(void) {
  lua_State *L = open_state();
  run(L, prelude);
  return L;
}

static void *cancel_soon(void *L) {
  usleep(20000);
  SUCCEEDS(offload_cancel(L));
  return NULL;
}

static pthread_t start_cancelling(lua_State *L) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, cancel_soon, L) == 0);
  return thread;
}

static void from_another_thread(void) {
  lua_State *L = open_prepared();
  run(L, "hang()");
  pthread_t thread = start_cancelling(L);
  run(L, "raises('cancelled', dev.sync, dev) works()");
  pthread_join(thread, NULL);

  run(L, "dev:sync()");
  SUCCEEDS(offload_cancel(L));
  run(L, "works() hang()");
  SUCCEEDS(offload_cancel(L));
  run(L, "raises('cancelled', works) works()");
  FAILS(offload_cancel(lua_newthread(L)), "main thread");

  run(L, "hang()");
  thread = start_cancelling(L);
  lua_close(L);
  pthread_join(thread, NULL);
}

static void at_a_time_limit(void) {
  lua_State *L = open_prepared();
  FAILS(offload_set_time_limit(L, -1), "0 seconds or more");
  SUCCEEDS(offload_set_time_limit(L, 0.05));
  run(L, "for _, seconds in ipairs { false, 1000 } do\n"
         "  offload.limit { seconds = seconds }\n"
         "  hang() raises('time limit of 0.05 s', dev.sync, dev)\n"
         "end\n"
         "hang()");
  lua_close(L);
}

static void beside_another_state(void) {
  lua_State *stuck = open_prepared(), *other = open_prepared();
  run(stuck, "hang() return cell");
  bool done = true;
  SUCCEEDS(offload_wait_for_array_within(stuck, -1, OFFLOAD_READ, 0.02, &done));
  CHECK(!done);
  run(other, "works() hang() dev:cancel() works()");
  lua_close(other);
  SUCCEEDS(offload_wait_for_array_within(stuck, -1, OFFLOAD_READ, 0, &done));
  CHECK(!done);
  run(stuck, "dev:cancel() program.slow(1, cell, 1)");
  SUCCEEDS(offload_wait_for_array_within(stuck, -1, OFFLOAD_READ, 60, &done));
  CHECK(done);
  lua_close(stuck);
}

int main(void) {
  lua_State *L = open_state();
  run(L, "return dev.backend == 'host' or dev.backend == 'cuda'");
  bool can_stop = lua_toboolean(L, -1);
  lua_close(L);
  if (!can_stop) {
    puts("skipped: this device cannot stop a running kernel");
    return 0;
  }
  from_another_thread();
  at_a_time_limit();
  beside_another_state();
  return 0;
}
