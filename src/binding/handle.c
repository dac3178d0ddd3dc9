/* The userdata that every type is made of, and its metatable. */
#include "binding/binding.h"

/* Lua's collector paces itself by its own heap, and counts garbage that has a finalizer as live for
 * one more cycle, so on its own it falls ever further behind a loop that makes handles. A full
 * collection is therefore forced when their number has doubled, and grown by these allowances and
 * in proportion to the heap, which keeps its cost for each handle constant. */
enum { SPARE_HANDLES = 1 << 13, HANDLES_PER_KIBIBYTE = 4 };
enum { SPARE_SCARCE = 32, MOST_SPARE_SCARCE = 128, KIBIBYTES_PER_SCARCE = 512 };

static void catch_up(lua_State *L, offload_lua_state *state) {
  if (lua_gc(L, LUA_GCISRUNNING) != 1) return;
  size_t before = state->unfinalized.count;
  lua_gc(L, LUA_GCCOLLECT);
  /* The handles just finalized are still in the heap, and must not earn the next ones room. */
  size_t finalized = before > state->unfinalized.count ? before - state->unfinalized.count : 0;
  size_t heap = (size_t)lua_gc(L, LUA_GCCOUNT), dead = finalized * sizeof(offload_handle) >> 10;
  heap -= dead < heap ? dead : heap;
  size_t spare = SPARE_SCARCE + heap / KIBIBYTES_PER_SCARCE;
  state->unfinalized.limit = 2 * state->unfinalized.count + heap * HANDLES_PER_KIBIBYTE;
  state->scarce.limit = 2 * state->scarce.count +
                        (spare < MOST_SPARE_SCARCE ? spare : MOST_SPARE_SCARCE) - SPARE_SCARCE;
}

void offload_lua_mark_scarce(lua_State *L, offload_handle *handle) {
  offload_lua_gauge *scarce = &handle->state->scarce;
  if (handle->scarce) return;
  handle->scarce = true;
  if (++scarce->count > scarce->limit + SPARE_SCARCE) catch_up(L, handle->state);
}

offload_handle *offload_lua_new(lua_State *L, const offload_lua_type *type) {
  offload_handle *handle = lua_newuserdatauv(L, sizeof *handle, type->user_values);
  *handle = (offload_handle){.type = type, .slot = SIZE_MAX};
  offload_lua_state *state = handle->state = offload_lua_get_state(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, type);
  lua_setmetatable(L, -2);
  if (++state->unfinalized.count > state->unfinalized.limit + SPARE_HANDLES) catch_up(L, state);
  if (state->free_slot == SIZE_MAX) {
    offload_lua_try(L, OFFLOAD_APPEND(&state->slots, ((offload_lua_slot){NULL, SIZE_MAX})));
    state->free_slot = state->slots.count - 1;
  }
  handle->slot = state->free_slot;
  state->free_slot = state->slots.items[handle->slot].next_free;
  return handle;
}

void offload_lua_give(offload_handle *handle, void *object) {
  offload_lua_state *state = handle->state;
  /* Only the debug library can reach and close a handle that is still being made. */
  if (handle->slot == SIZE_MAX) return;
  void *old = handle->object;
  handle->object = state->slots.items[handle->slot].object = object;
  state->open_handles += (size_t)(object != NULL) - (size_t)(old != NULL);
  offload_release(old);
}

void offload_lua_close(offload_handle *handle) {
  offload_lua_state *state = handle->state;
  if (handle->slot == SIZE_MAX || !state->runtime) return;
  offload_lua_give(handle, NULL);
  state->scarce.count -= handle->scarce;
  state->slots.items[handle->slot].next_free = state->free_slot;
  state->free_slot = handle->slot;
  handle->slot = SIZE_MAX;
}

offload_handle *offload_lua_any_handle(lua_State *L, int index) {
  offload_handle *handle = lua_touserdata(L, index);
  if (!handle || lua_rawlen(L, index) != sizeof *handle || !lua_getmetatable(L, index)) return NULL;
  lua_rawgetp(L, LUA_REGISTRYINDEX, handle->type);
  bool ours = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return ours ? handle : NULL;
}

void offload_lua_refuse(lua_State *L, int index, const offload_lua_type *type) {
  const char *article = strchr("aeiou", type->name[0]) ? "an" : "a";
  if (!offload_lua_test(L, index, type)) {
    bool method = index == 1;
    offload_lua_error(L, "expected %s %s, got %s%s", article, type->name,
                      offload_lua_kind_of(L, index),
                      method ? " (methods are called with ':')" : "");
  }
  offload_lua_get_state(L);
  offload_lua_error(L, "the %s is closed", type->name);
}

static const offload_lua_type *own_type(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

static int collect(lua_State *L) {
  offload_handle *handle = offload_lua_test(L, 1, own_type(L));
  if (!handle) return 0;
  offload_lua_close(handle);
  handle->state->unfinalized.count -= !handle->finalized;
  handle->finalized = true;
  return 0;
}

static int close_method(lua_State *L) {
  const offload_lua_type *type = own_type(L);
  offload_handle *handle = offload_lua_test(L, 1, type);
  if (!handle || (handle->state->runtime && handle->state->serving)) offload_lua_refuse(L, 1, type);
  if (type->closing && handle->object && handle->state->runtime) type->closing(L);
  offload_lua_close(handle);
  return 0;
}

static int describe(lua_State *L) {
  const offload_lua_type *type = own_type(L);
  offload_handle *handle = offload_lua_test(L, 1, type);
  if (!handle) offload_lua_refuse(L, 1, type);
  if (!handle->object || !handle->state->runtime) {
    lua_pushfstring(L, "%s (closed)", type->name);
  } else if (type->describe) {
    char text[2048] = "";
    type->describe(handle->object, text, sizeof text);
    lua_pushstring(L, text);
  } else {
    lua_pushstring(L, type->name);
  }
  return 1;
}

static int index_handle(lua_State *L) {
  const offload_lua_type *type = own_type(L);
  lua_settop(L, 2);
  if (lua_type(L, 2) != LUA_TSTRING) return type->index ? type->index(L) : 0;
  lua_pushvalue(L, 2);
  if (lua_rawget(L, lua_upvalueindex(2)) != LUA_TNIL || !type->field) return 1;
  lua_pop(L, 1);
  return type->field(L, offload_lua_check(L, 1, type), lua_tostring(L, 2));
}

/* Pushes core[group][name], making it if need be. */
static void push_entry(lua_State *L, const char *group, const char *name) {
  offload_lua_push_core(L);
  luaL_getsubtable(L, -1, group);
  luaL_getsubtable(L, -1, name);
  lua_replace(L, -3);
  lua_pop(L, 1);
}

void offload_lua_add_methods(lua_State *L, const offload_lua_type *type, const luaL_Reg *methods) {
  push_entry(L, "methods", type->name);
  luaL_setfuncs(L, methods, 0);
  lua_pop(L, 1);
}

/* Sets functions in the table at `table`, with the type and its methods as upvalues. */
static void set_closures(lua_State *L, const offload_lua_type *type, int table,
                         const luaL_Reg *functions) {
  lua_pushvalue(L, table);
  lua_pushlightuserdata(L, (void *)type);
  push_entry(L, "methods", type->name);
  luaL_setfuncs(L, functions, 2);
  lua_pop(L, 1);
}

void offload_lua_define_type(lua_State *L, const offload_lua_type *type) {
  push_entry(L, "methods", type->name);
  push_entry(L, "metatables", type->name);
  int metatable = lua_gettop(L), methods = metatable - 1;
  lua_pushfstring(L, "offload.%s", type->name);
  lua_pushvalue(L, -1);
  lua_setfield(L, metatable, "__name");
  lua_setfield(L, metatable, "__metatable");
  set_closures(L, type, metatable,
               (const luaL_Reg[]){
                   {"__gc", collect}, {"__index", index_handle}, {"__tostring", describe}, {0}});
  if (type->closable) {
    set_closures(L, type, metatable, (const luaL_Reg[]){{"__close", close_method}, {0}});
    set_closures(L, type, methods, (const luaL_Reg[]){{"close", close_method}, {0}});
  }
  if (type->metamethods) luaL_setfuncs(L, type->metamethods, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, type);
  if (type->methods) luaL_setfuncs(L, type->methods, 0);
  lua_pop(L, 1);
}
