/* Builds in flight: in several states at once, as their states close, and across a fork. */
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const char prelude[] =
    "function source(n)\n"
    "  return ('global int total;'\n"
    "    .. 'kernel void add(global int *x) { *x = total += %d; }'\n"
    "    .. 'kernel void get(global int *x) { *x = total; }'):format(n)\n"
    "end\n"
    "endless = 'typedef struct {} S0;'\n"
    "for i = 1, 40 do endless = endless .. ('typedef struct { S%d a, b; } S%d;'):format(i - 1, i) "
    "end\n"
    "endless = endless .. 'void copy(global S40 *s) { s[0] = s[1]; } kernel void k(void) {}'\n"
    "x, later = dev:zeros(1, 'i32'), { background = true }";

static lua_State *open_builder(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  load_offload(L);
  run(L, "dev = offload.device 'host'");
  run(L, prelude);
  return L;
}

static void *build_and_close(void *unused) {
  lua_State *L = open_builder();
  run(L, "local first = dev:program(source(1), later)\n"
         "local prog = dev:program(source(2))\n"
         "local function step() prog.add(1, x); x:assign(x * 1) end\n"
         "dev:prepare(step)\n"
         "dev:graph(step):run()\n"
         "local reload = prog:reload(source(10), later)\n"
         "reload:descriptor()\n"
         "repeat prog.get(1, x); assert(x[1] == 2) until reload:wait(0.001)\n"
         "prog.add(1, x); assert(x[1] == 12)\n"
         "first:wait().add(1, x); assert(x[1] == 1)\n"
         "dev:program(source(3), later):close()\n"
         "kept = { dev:program(endless, later), prog:reload(source(4), later) }\n"
         "dev:prepare(function() dev:program(source(6)).get(1, x) end)\n"
         "kept[1]:wait(0.05)");
  lua_close(L);
  return unused;
}

static void check_no_child_is_left(void) {
  CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

static void states_at_once(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, build_and_close, NULL) == 0);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  check_no_child_is_left();
}

/* The child can neither use the parent's builds nor harm them. */
static void fork_during_builds(void) {
  lua_State *L = open_builder();
  run(L, "stuck = dev:program(endless, later); stuck:wait(0.05)\n"
         "build = dev:program(source(5), later)");
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    run(L, "raises('forked', build.wait, build); raises('forked', stuck.ready, stuck)\n"
           "stuck:close()");
    lua_close(L);
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  run(L, "build:wait().add(1, x); assert(x[1] == 5 and not stuck:ready())");
  lua_close(L);
  check_no_child_is_left();
}

int main(void) {
  setenv("OFFLOAD_CACHE_SIZE", "0", true);
  states_at_once();
  fork_during_builds();
  return 0;
}
