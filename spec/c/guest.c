/* A good guest: it leaves the process as it was, and keeps to the application's limits. */
#include <fenv.h>
#include <locale.h>
#include <signal.h>

#include "check.h"

static void on_signal(int number) { (void)number; }

static void leaves_the_process_alone(void) {
  struct sigaction before[NSIG] = {0}, after;
  signal(SIGINT, on_signal);
  signal(SIGUSR1, on_signal);
  for (int i = 1; i < NSIG; i++) sigaction(i, NULL, &before[i]);
  fesetround(FE_TOWARDZERO);
  lua_State *L = open_state();
  run(L, "local k = dev:kernel('kernel void k(global float *x) { x[0] = exp(x[0]); }', { fast_math "
         "= true })\n"
         "local a = dev:zeros(1); k(1, a); assert(math.abs(a[1] - 1) < 1e-3)\n"
         "assert(tonumber '1e-308' / 4 ~= 0)\n"
         "return dev.backend == 'opencl'");
  bool opencl = lua_toboolean(L, -1);
  lua_close(L);
  CHECK(fegetround() == FE_TOWARDZERO);
  fesetround(FE_TONEAREST);
  CHECK(strcmp(setlocale(LC_ALL, NULL), "C") == 0);
  for (int i = 1; i < NSIG; i++) {
    /* PoCL needs its own handler to divide integers by zero. */
    if ((opencl && i == SIGFPE) || sigaction(i, NULL, &after) != 0) continue;
    if (after.sa_handler != before[i].sa_handler) fprintf(stderr, "signal %d changed\n", i);
    CHECK(after.sa_handler == before[i].sa_handler);
  }
}

static lua_State *open_sandbox(void) {
  lua_State *L = luaL_newstate();
  luaL_requiref(L, "_G", luaopen_base, 1);
  luaL_requiref(L, "string", luaopen_string, 1);
  luaL_requiref(L, "table", luaopen_table, 1);
  luaL_requiref(L, "math", luaopen_math, 1);
  lua_settop(L, 0);
  load_offload(L);
  return L;
}

static void needs_few_libraries(void) {
  lua_State *L = open_sandbox();
  run(L, "assert(not (io or os or debug or package or require))\n" BUILD_ADD
         "local a, n = dev:zeros(3, 'i32'), offload.param(1)\n"
         "local graph = dev:graph(function() add(3, a, n) end)\n"
         "graph:run(); n:set(5); graph:run()\n"
         "assert(a[3] == 6 and tostring(a) and graph:dot())");
  char path[] = "/tmp/offload-guest-XXXXXX.npz";
  int file = mkstemps(path, (int)strlen(".npz"));
  CHECK(file >= 0 && close(file) == 0);
  lua_pushstring(L, path);
  lua_setglobal(L, "path");
  run(L, "offload.save(path, { ['\\u{E9}'] = '\\u{20AC}5' })\n"
         "assert(offload.device():load(path)['\\u{E9}'] == '\\u{20AC}5')");
  CHECK(unlink(path) == 0);
  lua_close(L);
}

static void restricts_scripts(void) {
  lua_State *L = open_sandbox();
  SUCCEEDS(offload_register_program(L, "sums", ADD_SOURCE, strlen(ADD_SOURCE)));
  SUCCEEDS(offload_restrict(L));
  SUCCEEDS(offload_set_memory_limit(L, 4096));
  run(L,
      "local program, a = dev:registered 'sums', dev:zeros(3, 'i32')\n"
      "program.add(3, a, 2); assert(a[3] == 2)\n"
      "raises('no program named', dev.registered, dev, 'other')\n"
      "for _, call in ipairs {\n"
      "  { dev.program, dev, 'kernel void k() {}' }, { dev.kernel, dev, 'kernel void k() {}' },\n"
      "  { dev.program_file, dev, 'k.cl' }, { program.reload, program, 'kernel void add() {}' },\n"
      "  { dev.empty, dev, 1, 'u8', { ipc = true } }, { dev.event, dev, { ipc = true } },\n"
      "  { dev.import, dev, 'handle' },\n"
      "} do raises('restricted', table.unpack(call)) end\n"
      "offload.limit { memory = 1 << 30 }\n"
      "raises('limit of 4096', dev.empty, dev, 5000, 'u8')");
  lua_close(L);
}

static void keeps_restricted_scripts_in_bounds(void) {
  static const char source[] =
      "kernel void put(global int *v) { v[get_global_id(0)] = 1; }\n"
      "kernel void scatter(global int *v, global const int *at) { v[at[0]] = 2; }";
  lua_State *L = open_sandbox();
  SUCCEEDS(offload_register_program(L, "writes", source, strlen(source)));
  SUCCEEDS(offload_restrict(L));
  run(L, "local program, a = dev:registered 'writes', dev:zeros(4, 'i32')\n"
         "if program.put.checks == 'none' then return end -- there is no offload-cc\n"
         "raises('out of bounds', function() program.put(1 << 24, a); dev:sync() end)\n"
         "raises(program.scatter.checks == 'all' and 'out of bounds' or 'restricted', function()\n"
         "  program.scatter(1, a, dev:full(1, 1 << 30, 'i32')); dev:sync()\n"
         "end)\n"
         "raises('at most', dev.registered, dev, 'writes', { checks = false })\n"
         "program.put(4, a); assert(a[4] == 1)");
  SUCCEEDS(offload_push_device(L, NULL));
  run(L, "local scatter, a = dev:registered 'writes'.scatter, dev:zeros(1, 'i32')\n"
         "assert(pcall(scatter, 1, a, a) == (scatter.checks == 'all'))");
  lua_close(L);
}

static void collect_text(void *context, const char *text, size_t size) {
  char *all = context;
  size_t length = strlen(all);
  snprintf(all + length, 1024 - length, "%.*s", (int)size, text);
}

static void passes_on_text(void) {
  char log[1024] = "", output[1024] = "";
  lua_State *L = open_state();
  SUCCEEDS(offload_set_log(L, "launches", collect_text, log));
  SUCCEEDS(offload_set_output(L, collect_text, output));
  run(L, BUILD_ADD "add(2, dev:zeros(2, 'i32'), 1); return dev:has 'host_calls'");
  CHECK(strstr(log, "launch 'add' over 2") && !strstr(log, "fill"));
  SUCCEEDS(offload_set_log(L, NULL, NULL, NULL));
  if (lua_toboolean(L, -1)) {
    run(L, "dev:kernel 'kernel void say(int n) { printf(\"n=%d\", n); }'(1, 7); dev:sync()");
    CHECK(strcmp(output, "n=7") == 0 && !strstr(log, "say"));
  }
  lua_close(L);
}

static void reports_without_raising(void) {
  lua_State *L = luaL_newstate();
  offload_view view;
  FAILS(offload_push_device(L, "nonsense"), "unknown back end");
  lua_pushinteger(L, 1);
  FAILS(offload_get_view(L, -1, &view), "expected an array");
  FAILS(offload_revoke(L, 9), "expected an array");
  CHECK(lua_gettop(L) == 1);
  SUCCEEDS(offload_push_device(L, "host"));
  CHECK(lua_gettop(L) == 2);
  lua_close(L);
}

static void takes_the_path_of_the_compiler(void) {
  lua_State *L = open_state();
  SUCCEEDS(offload_set_compiler(L, "/absent/offload-cc"));
  run(L, "host, source = offload.device 'host', 'kernel void named_compiler(int n) {}';"
         "return select(2, pcall(host.kernel, host, source .. '//' .. offload.clock()))");
  CHECK(strstr(lua_tostring(L, -1), "no offload-cc at '/absent/offload-cc'"));
  SUCCEEDS(offload_set_compiler(L, NULL));
  run(L, "host:kernel(source)");
  lua_close(L);
}

static void keeps_to_a_thread_limit(void) {
  lua_State *L = open_state();
  run(L, "assert(offload.device 'host':info().compute_units == 1)");
  lua_close(L);
}

int main(void) {
  offload_set_thread_limit(1);
  leaves_the_process_alone();
  keeps_to_a_thread_limit();
  needs_few_libraries();
  restricts_scripts();
  keeps_restricted_scripts_in_bounds();
  passes_on_text();
  takes_the_path_of_the_compiler();
  reports_without_raising();
  return 0;
}
