/* A four-argument launch from plain C, as a Lua module, so that both sides of the comparison take
 * turns on one thread. It is a function that makes so many launches, and waits. */
#include <lauxlib.h>

#include "support/cuda.h"

static CUdeviceptr y, x;
static float a;
static int n = ITEMS;
static void *arguments[] = {&y, &x, &a, &n};
static CUDA_KERNEL_NODE_PARAMS add;

static int launch_all(lua_State *L) {
  lua_Integer count = luaL_checkinteger(L, 1);
  CHECK(cuCtxSetCurrent(context));
  for (lua_Integer i = 0; i < count; i++) {
    a = (float)i;
    launch(&add);
  }
  CHECK(cuStreamSynchronize(stream));
  CHECK(cuCtxSetCurrent(NULL));
  return 0;
}

int luaopen_baseline(lua_State *L) {
  start_cuda();
  x = array(NULL, ITEMS * sizeof(float));
  y = array(NULL, ITEMS * sizeof(float));
  add = kernel("add", ITEMS, arguments);
  lua_pushcfunction(L, launch_all);
  return 1;
}
