/* The application's current CUDA context stays as it was, whichever thread does the work. */
#include <dlfcn.h>
#include <pthread.h>

#include "../check.h"
#include "plugins/cuda/types.h"

static CUresult (*get_current)(CUcontext *), (*set_current)(CUcontext);
static CUcontext expected;
static lua_State *state;

static void *symbol(const char *name) {
  void *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  CHECK(address != NULL);
  return address;
}

static void check_context(lua_State *L, lua_Debug *event) {
  (void)L, (void)event;
  CUcontext current;
  CHECK(get_current(&current) == CUDA_SUCCESS && current == expected);
}

/* Checks after every call that the script makes. With no script, closes the state. */
static void *run_checked(void *script) {
  CHECK(set_current(expected) == CUDA_SUCCESS);
  lua_sethook(state, check_context, LUA_MASKRET, 0);
  if (script)
    run(state, script);
  else
    lua_close(state);
  check_context(NULL, NULL);
  return NULL;
}

static void on_new_thread(const char *script) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_checked, (void *)script) == 0);
  pthread_join(thread, NULL);
}

static void work_under(CUcontext context) {
  expected = context;
  state = luaL_newstate();
  luaL_openlibs(state);
  luaL_requiref(state, "offload", luaopen_offload, 1);
  on_new_thread("dev = offload.device 'cuda'; a = dev:zeros(8, 'i32'); queue = dev:queue()\n"
                "pinned = dev:zeros(8, 'i32', { kind = 'host' })\n" BUILD_ADD);
  on_new_thread("add(8, a, 1); queue:launch(add, 8, a, 1); queue:record():wait()\n"
                "local n = offload.param(1); graph = dev:graph(function() add(8, a, n) end)\n"
                "graph:run(); n:set(4); graph:run(); pinned:copy(a); assert(pinned[8] == 7)\n"
                "assert(not pcall(dev.program, dev, '.version 7.0\\nnonsense'))");
  on_new_thread("a, pinned, queue, graph, add = nil; collectgarbage(); collectgarbage()\n"
                "dev:sync(); dev:trim(); assert(dev:memory().used == 0)");
  on_new_thread(NULL);
}

int main(void) {
  get_current = symbol("cuCtxGetCurrent");
  set_current = symbol("cuCtxSetCurrent");
  CUresult (*start)(unsigned) = symbol("cuInit");
  CUresult (*create)(CUcontext *, unsigned, CUdevice) = symbol("cuCtxCreate_v2");
  CUresult (*retain)(CUcontext *, CUdevice) = symbol("cuDevicePrimaryCtxRetain");
  CUcontext own = NULL, primary = NULL;
  CHECK(start(0) == CUDA_SUCCESS && create(&own, 0, 0) == CUDA_SUCCESS);
  work_under(own);
  work_under(NULL);
  CHECK(retain(&primary, 0) == CUDA_SUCCESS);
  work_under(primary);
  return 0;
}
