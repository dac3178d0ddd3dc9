/* Opening offload.core, and closing all that a Lua state holds. */
#include <stdio.h>

#include "binding/binding.h"
#include "binding/observe.h"
#include "core/close.h"
#include "core/device/cancel.h"

#include "base/system.h"

/* clang-format off */
#define PARTS(X) \
  X(device) X(queue) X(event) X(array) X(create) X(contents) X(launch) X(program) X(kernel) \
  X(serve) X(graph) X(node) X(param) X(choice) X(share) X(mapping) X(file) X(prompt) X(layout) \
  X(record) X(profile) X(embed) X(arity) X(library) X(limits) X(pack) \
  X(captured) X(plans) X(lowering) X(graphed) X(observe) X(collector) X(followers) \
  X(numbers) X(variables)
/* clang-format on */
#define DECLARE(part) void offload_lua_open_##part(lua_State *L);
#define NAME(part) offload_lua_open_##part,
PARTS(DECLARE)
static void (*const parts[])(lua_State *L) = {PARTS(NAME)};

/* Their addresses are keys in the registry. */
static const char state_key, core_key, opened_key;

offload_lua_state *offload_lua_find_state(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
  offload_lua_state *state = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return state;
}

offload_lua_state *offload_lua_get_state(lua_State *L) {
  offload_lua_state *state = offload_lua_find_state(L);
  if (!state->runtime) offload_lua_error(L, "offload is closed: its Lua state is closing");
  if (state->serving) offload_lua_error(L, "a function that serves a kernel cannot call offload");
  return state;
}

void offload_lua_check_allowed(lua_State *L, uint32_t what, const char *action) {
  if (offload_lua_get_state(L)->forbidden & what)
    offload_lua_error(L, "%s is not allowed: the application has restricted this script", action);
}

void offload_lua_check_not_capturing(lua_State *L, const offload_lua_state *state,
                                     const char *action) {
  if (offload_lua_is_capturing(L, state))
    offload_lua_error(L, "%s is not allowed while a graph is captured", action);
}

void offload_lua_push_core(lua_State *L) { lua_rawgetp(L, LUA_REGISTRYINDEX, &core_key); }

int offload_lua_push_private(lua_State *L, const char *name) {
  offload_lua_push_core(L);
  int type = lua_getfield(L, -1, name);
  lua_remove(L, -2);
  return type;
}

void offload_lua_add_private(lua_State *L, const luaL_Reg *functions) {
  offload_lua_push_core(L);
  luaL_setfuncs(L, functions, 0);
  lua_pop(L, 1);
}

void offload_lua_add_public(lua_State *L, const luaL_Reg *functions) {
  offload_lua_push_core(L);
  luaL_getsubtable(L, -1, "api");
  luaL_setfuncs(L, functions, 0);
  lua_pop(L, 2);
}

/* Made before any handle, so finalized after them all. */
static int close_state(lua_State *L) {
  offload_lua_state *state = offload_lua_find_state(L);
  if (state != lua_touserdata(L, 1) || !state->runtime) return 0;
  offload_runtime *runtime = state->runtime;
  state->runtime = NULL;
  for (size_t i = 0; i < state->slots.count; i++) offload_release(state->slots.items[i].object);
  free(state->slots.items);
  offload_buffer_free(&state->last_struct);
  offload_runtime_close(runtime);
  return 0;
}

/* On Ctrl-C, lua.c and our own prompt set this hook from their signal handler. */
static bool is_interrupted(void *context) {
  lua_State *L = context;
  const int mask = LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT;
  return (lua_gethookmask(L) & mask) == mask && lua_gethookcount(L) == 1 &&
         !offload_lua_is_observed(L);
}

static void open_state(lua_State *L) {
  offload_lua_state *state = offload_lua_find_state(L);
  if (!state) {
    state = memset(offload_lua_buffer(L, sizeof *state), 0, sizeof *state);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, close_state);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &state_key);
  }
  if (state->runtime) return;
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  state->main_thread = lua_tothread(L, -1);
  lua_pop(L, 1);
  state->free_slot = SIZE_MAX;
  state->memory_ceiling = UINT64_MAX;
  offload_lua_try(L, offload_runtime_open(&state->runtime));
  state->runtime->interrupted = is_interrupted;
  state->runtime->interrupt_context = state->main_thread;
  offload_accept_requests(state->runtime, state->main_thread);
}

/* Called by init.lua: its folder is the Lua layer, whose lines errors pass over. */
static int locate_layer(lua_State *L) {
  offload_lua_state *state = offload_lua_get_state(L);
  lua_Debug frame;
  if (!lua_getstack(L, 1, &frame) || !lua_getinfo(L, "S", &frame)) return 0;
  const char *slash = strrchr(frame.source, '/');
  if (slash)
    snprintf(state->layer, sizeof state->layer, "%.*s", (int)(slash - frame.source) + 1,
             frame.source);
  return 0;
}

static int fail(lua_State *L) {
  luaL_checkstring(L, 1);
  offload_lua_where(L);
  lua_pushvalue(L, 1);
  lua_concat(L, 2);
  return lua_error(L);
}

/* For leak checks. What is retired still holds memory, so work is finished first. */
static int count_live(lua_State *L) {
  offload_lua_state *state = offload_lua_get_state(L);
  offload_lua_try(L, offload_runtime_settle(state->runtime));
  lua_pushinteger(L, (lua_Integer)state->open_handles);
  lua_pushinteger(L, (lua_Integer)state->runtime->memory_used);
  return 2;
}

static int read_clock(lua_State *L) {
  lua_pushnumber(L, (double)offload_nanoseconds() * 1e-9);
  return 1;
}

int luaopen_offload_core(lua_State *L) {
  luaL_checkversion(L);
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &opened_key) == LUA_TTABLE) return 1;
  /* The C library makes room for the message at its first use, and aborts if it cannot. */
  offload_error_message();
  open_state(L);
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &core_key);
  offload_lua_add_private(
      L, (const luaL_Reg[]){
             {"locate_layer", locate_layer}, {"fail", fail}, {"live", count_live}, {0}});
  offload_lua_add_public(L, (const luaL_Reg[]){{"clock", read_clock}, {0}});
  for (size_t i = 0; i < OFFLOAD_LENGTH(parts); i++) parts[i](L);
  offload_lua_push_core(L);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &opened_key);
  return 1;
}
