/* offload.profile. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "binding/binding.h"
#include "core/profile/profiler.h"

enum { TABLE_ROWS = 10, DEEPEST_COROUTINE = 200 };

/* ---- The line that submits ---- */

/* The coroutine that `L` is resuming, by coroutine.resume or through coroutine.wrap, or NULL. */
static lua_State *resumed_by(lua_State *L) {
  lua_Debug frame;
  if (!lua_checkstack(L, 3) || !lua_getstack(L, 0, &frame)) return NULL;
  int top = lua_gettop(L);
  lua_getinfo(L, "f", &frame);
  if (!lua_getupvalue(L, -1, 1) || !lua_isthread(L, -1)) lua_getlocal(L, &frame, 1);
  lua_State *thread = lua_tothread(L, -1);
  lua_settop(L, top);
  return thread && lua_status(thread) == LUA_OK && lua_getstack(thread, 0, &frame) ? thread : NULL;
}

/* The profiled function cannot yield, so its thread is running, or resuming the one that is. */
static void locate(void *context, char *text, size_t size) {
  lua_State *L = context, *inner = NULL;
  for (int depth = 0; depth < DEEPEST_COROUTINE && (inner = resumed_by(L)); depth++) L = inner;
  lua_Debug frame;
  if (lua_checkstack(L, 1) && offload_lua_find_caller(L, offload_lua_find_state(L), &frame))
    snprintf(text, size, "%s:%d", frame.short_src, frame.currentline);
}

/* ---- The table ---- */

/* With three decimals, and no locale's say in the point. */
static void add_decimal(luaL_Buffer *table, double value) {
  char text[48];
  long long thousandths = llround(fmax(value, 0) * 1000);
  snprintf(text, sizeof text, " %9lld.%03lld", thousandths / 1000, thousandths % 1000);
  luaL_addstring(table, text);
}

static void add_row(luaL_Buffer *table, const offload_cost *cost, double total) {
  char text[160];
  snprintf(text, sizeof text, "\n%-32.64s %-14s %9" PRIu64, cost->kernel, cost->device->id,
           cost->launches);
  luaL_addstring(table, text);
  add_decimal(table, cost->seconds * 1e3);
  add_decimal(table, cost->seconds * 1e6 / (double)cost->launches);
  snprintf(text, sizeof text, " %5ld%%", total > 0 ? lround(100 * cost->seconds / total) : 0);
  luaL_addstring(table, text);
  luaL_addstring(table, cost->line[0] ? "  " : "");
  luaL_addstring(table, cost->line);
}

/* Through the state's own `print`, where it has one. */
static void print_costs(lua_State *L, const offload_costs *costs) {
  if (!costs->count || lua_getglobal(L, "print") != LUA_TFUNCTION) return;
  double total = 0;
  for (size_t i = 0; i < costs->count; i++) total += costs->items[i].seconds;
  char text[160];
  snprintf(text, sizeof text, "%-32s %-14s %9s %13s %13s %6s", "kernel", "device", "launches",
           "total ms", "mean us", "share");
  luaL_Buffer table;
  luaL_buffinit(L, &table);
  luaL_addstring(&table, text);
  for (size_t i = 0; i < costs->count && i < TABLE_ROWS; i++)
    add_row(&table, &costs->items[i], total);
  if (costs->count > TABLE_ROWS) {
    lua_pushfstring(L, "\nand %I cheaper kernels", (lua_Integer)costs->count - TABLE_ROWS);
    luaL_addvalue(&table);
  }
  luaL_pushresult(&table);
  lua_call(L, 1, 0);
}

/* ---- The call ---- */

/* Runs as the handle at 1 is closed, so also when the script closes the state to exit. */
static void finish(lua_State *L) {
  const offload_handle *handle = lua_touserdata(L, 1);
  bool raising = lua_toboolean(L, 2);
  const offload_costs *costs = NULL;
  offload_status status = offload_profiler_finish(handle->object, &costs);
  if (status == OFFLOAD_OK)
    print_costs(L, costs);
  else if (!raising)
    offload_lua_raise(L);
}

static void describe(void *object, char *text, size_t size) {
  (void)object;
  snprintf(text, size, "a profile under way");
}

static const offload_lua_type profiler_type = {
    .name = "profiler", .closable = true, .describe = describe, .closing = finish};

static int call_profiled(lua_State *L) {
  lua_toclose(L, 1);
  lua_call(L, lua_gettop(L) - 2, LUA_MULTRET);
  return lua_gettop(L) - 1;
}

static int profile(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_FILES, "offload.profile");
  const char *path = offload_lua_check_text(L, 1, "the profile's path");
  if (!lua_isfunction(L, 2))
    offload_lua_error(L, "expected a function to profile, got %s", offload_lua_kind_of(L, 2));
  /* The stack becomes: the path, the handle, and the call of call_profiled(handle, fn, ...). */
  offload_handle *handle = offload_lua_new(L, &profiler_type);
  lua_pushcfunction(L, call_profiled);
  lua_pushvalue(L, -2);
  lua_rotate(L, 2, 3);
  offload_profiler *profiler = NULL;
  offload_lua_try(L, offload_profiler_start(handle->state->runtime, path, locate, L, &profiler));
  offload_lua_give(handle, profiler);
  /* An error would leave a dead coroutine's variables open, and the profiler watching it. */
  bool failed = lua_pcall(L, lua_gettop(L) - 3, LUA_MULTRET, 0) != LUA_OK;
  offload_lua_close(handle);
  return failed ? lua_error(L) : lua_gettop(L) - 2;
}

void offload_lua_open_profile(lua_State *L) {
  offload_lua_define_type(L, &profiler_type);
  offload_lua_add_public(L, (const luaL_Reg[]){{"profile", profile}, {0}});
}
