/* What the C specs share. Each is a program that exits with 0 when all is well. */
#ifndef OFFLOAD_SPEC_CHECK_H
#define OFFLOAD_SPEC_CHECK_H

#include <lauxlib.h>
#include <lualib.h>
#include <offload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check_that((condition), __FILE__, __LINE__, #condition)
#define SUCCEEDS(call) CHECK((call) == OFFLOAD_OK)
#define FAILS(call, text) CHECK((call) != OFFLOAD_OK && strstr(offload_error_message(), text))

static inline void check_that(bool holds, const char *file, int line, const char *text) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n  last error: %s\n", file, line, text,
          offload_error_message());
  fflush(NULL);
  _Exit(1);
}

/* Runs Lua, and leaves its results on the stack. */
static inline void run(lua_State *L, const char *source) {
  if (luaL_dostring(L, source) == LUA_OK) return;
  fprintf(stderr, "%s\n  in: %s\n", lua_tostring(L, -1), source);
  fflush(NULL);
  _Exit(1);
}

/* Sets the globals `offload`, `dev` (the default device) and `raises(text, fn, ...)`. */
static inline void load_offload(lua_State *L) {
  luaL_requiref(L, "offload", luaopen_offload, 1);
  lua_pop(L, 1);
  run(L, "dev = offload.device()\n"
         "function raises(text, ...)\n"
         "  local ok, message = pcall(...)\n"
         "  assert(not ok, 'no error: ' .. text)\n"
         "  assert(message:find(text, 1, true), message)\n"
         "end");
}

static inline lua_State *open_state(void) {
  lua_State *L = luaL_newstate();
  CHECK(L != NULL);
  luaL_openlibs(L);
  load_offload(L);
  return L;
}

/* Lua that sets the global `add`. */
#define ADD_SOURCE "kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }"
#define BUILD_ADD "add = dev:kernel '" ADD_SOURCE "'\n"

#endif
