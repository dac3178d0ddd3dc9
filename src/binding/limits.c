/* The limits that a script sets on its own memory and waits. */
#include "binding/values.h"

/* Whether the option on top of the stack asks for no limit. */
static bool is_lifted(lua_State *L) {
  return !lua_toboolean(L, -1) || (lua_type(L, -1) == LUA_TNUMBER && lua_tonumber(L, -1) >= 0x1p63);
}

static uint64_t check_time_limit(lua_State *L) {
  if (lua_type(L, -1) != LUA_TNUMBER || !(lua_tonumber(L, -1) > 0))
    offload_lua_error(L, "the time limit must be a number of seconds above 0, or false");
  return offload_lua_time_out(L, -1);
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* A limit that the table does not name stays as it is, but a table that names none lifts them all.
 */
static int set_limit(lua_State *L) {
  if (!lua_istable(L, 1))
    offload_lua_error(L, "expected a table such as { memory = bytes }, got %s",
                      offload_lua_kind_of(L, 1));
  offload_lua_check_options(L, 1, (const char *const[]){"memory", "seconds", NULL});
  bool names_memory = offload_lua_option(L, 1, "memory") != LUA_TNIL;
  uint64_t bytes = is_lifted(L) ? UINT64_MAX : offload_lua_check_size(L, -1, "the memory limit");
  bool names_time = offload_lua_option(L, 1, "seconds") != LUA_TNIL;
  uint64_t nanoseconds = is_lifted(L) ? OFFLOAD_FOREVER : check_time_limit(L);
  offload_lua_state *state = offload_lua_get_state(L);
  offload_runtime *runtime = state->runtime;
  if (names_memory || !names_time) runtime->memory_limit = least(bytes, state->memory_ceiling);
  if (names_time || !names_memory)
    runtime->stopping.time_limit = least(nanoseconds, runtime->stopping.time_ceiling);
  return 0;
}

void offload_lua_open_limits(lua_State *L) {
  offload_lua_add_public(L, (const luaL_Reg[]){{"limit", set_limit}, {0}});
}
