/* What the graph helpers in lua/offload/graph need of C. None of it is public.
 *
 * While a graphed function is captured, `core.graphed` is the graph, and `core.made` has an entry
 * for the block of each new array. */
#include "binding/graphed.h"

#include "binding/graphs.h"
#include "core/graph/relocation.h"
#include "core/memory/leftovers.h"
#include "core/program/recipe.h"

static const offload_lua_type relocation_type = {.name = "relocation", .closable = true};

static bool in_graphed(lua_State *L) {
  luaL_checkstack(L, 3, NULL);
  offload_lua_push_private(L, "graphed");
  offload_lua_push_capturing(L);
  bool same = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return same;
}

int offload_lua_return_target(lua_State *L) {
  if (offload_lua_test(L, -1, &offload_lua_node) && in_graphed(L)) lua_settop(L, 1);
  return 1;
}

void offload_lua_note_array(lua_State *L, const offload_array *array, bool overwritten) {
  const offload_block *block = array->block;
  /* The nodes of any other graph may be left out of a run. */
  bool always = in_graphed(L) && overwritten;
  if (offload_lua_push_private(L, "made") == LUA_TTABLE) {
    lua_pushboolean(L, always);
    lua_rawsetp(L, -2, block);
  }
  lua_pop(L, 1);
}

/* ---- Arrays and their blocks ---- */

/* The array's block, the offset and the count of the bytes that it spans, and the block's size. */
static int get_place(lua_State *L) {
  const offload_array *array = offload_lua_array_at(L, 1);
  lua_pushlightuserdata(L, array->block);
  lua_pushinteger(L, (lua_Integer)array->offset);
  lua_pushinteger(L, (lua_Integer)array->extent);
  lua_pushinteger(L, (lua_Integer)array->block->charged);
  return 4;
}

/* core.view_like(model, array, offset) is laid out like the model, in the array's block. */
static int view_like(lua_State *L) {
  uint64_t offset = (uint64_t)luaL_checkinteger(L, 3);
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_array *view = NULL;
  offload_lua_try(L, offload_array_like(offload_lua_array_at(L, 1),
                                        offload_lua_array_at(L, 2)->block, offset, &view));
  offload_lua_give(handle, view);
  return 1;
}

/* All of the array's block, as bytes. */
static int get_block(lua_State *L) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_block *block = offload_lua_array_at(L, 1)->block;
  offload_array *bytes = NULL;
  offload_lua_try(L, offload_array_over(block, 0, OFFLOAD_U8,
                                        &(offload_shape){1, {(int64_t)block->charged}}, &bytes));
  offload_lua_give(handle, bytes);
  return 1;
}

/* Makes any use of a new array outside a graph an error. */
static int withhold(lua_State *L) {
  offload_await_run(offload_lua_array_at(L, 1)->block);
  return 0;
}

/* ---- What a capture made of its values ---- */

static int is_operand(lua_State *L) {
  const offload_param *param = offload_lua_check(L, 1, &offload_lua_param);
  lua_pushboolean(L, param->operands != NULL);
  return 1;
}

/* ---- Relocations ---- */

enum { GRAPH = 1, ANCHORS, RESULTS, MADE };

/* Borrowed from the list, which keeps its handle. */
static offload_array *array_in(lua_State *L, int list, size_t index) {
  lua_rawgeti(L, list, (lua_Integer)index + 1);
  offload_array *array = offload_lua_array_at(L, -1);
  lua_pop(L, 1);
  return array;
}

static bool was_made(void *context, const offload_block *block) {
  lua_State *L = context;
  bool made = lua_rawgetp(L, MADE, block) != LUA_TNIL;
  lua_pop(L, 1);
  return made;
}

/* core.relocation(graph, anchors, results, made). The results are its first followers. */
static int create_relocation(lua_State *L) {
  for (int i = ANCHORS; i <= MADE; i++) luaL_checktype(L, i, LUA_TTABLE);
  offload_handle *handle = offload_lua_new(L, &relocation_type);
  offload_relocation *relocation = NULL;
  offload_lua_try(L, offload_relocation_create(&relocation));
  offload_lua_give(handle, relocation);
  for (size_t i = 0; i < lua_rawlen(L, ANCHORS); i++)
    offload_lua_try(L, offload_relocation_anchor(relocation, array_in(L, ANCHORS, i)));
  for (size_t i = 0; i < lua_rawlen(L, RESULTS); i++)
    offload_lua_try(L, offload_relocation_follow(relocation, array_in(L, RESULTS, i)));
  offload_graph *graph = offload_lua_check(L, GRAPH, &offload_lua_graph);
  offload_lua_try(L, offload_relocation_attach(relocation, graph, was_made, L));
  return 1;
}

/* The next two take a relocation, a call's values, and a list of the anchors' places among those.
 */
static offload_array *anchor_in_call(lua_State *L, size_t anchor) {
  lua_rawgeti(L, 3, (lua_Integer)anchor + 1);
  lua_rawget(L, 2);
  offload_array *array = offload_lua_array_at(L, -1);
  lua_pop(L, 1);
  return array;
}

static offload_relocation *check_call(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  luaL_checktype(L, 3, LUA_TTABLE);
  return offload_lua_check(L, 1, &relocation_type);
}

/* Returns whether the arrays fit. */
static int relocate(lua_State *L) {
  offload_relocation *relocation = check_call(L);
  for (size_t i = 0; i < relocation->anchors.count; i++)
    relocation->anchors.items[i].next = anchor_in_call(L, i);
  bool fit = false;
  offload_lua_try(L, offload_relocation_move(relocation, &fit));
  lua_pushboolean(L, fit);
  return 1;
}

/* Compares only the shapes and types, of as many anchors as are listed. */
static int anchors_alike(lua_State *L) {
  const offload_relocation *relocation = check_call(L);
  bool alike = lua_rawlen(L, 3) <= relocation->anchors.count;
  for (size_t i = 0; alike && i < lua_rawlen(L, 3); i++)
    alike = offload_arrays_alike(anchor_in_call(L, i), relocation->anchors.items[i].array);
  lua_pushboolean(L, alike);
  return 1;
}

/* core.relocated(relocation, i) is where that result is now. */
static int get_relocated(lua_State *L) {
  size_t index = (size_t)luaL_checkinteger(L, 2) - 1;
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  const offload_relocation *relocation = offload_lua_check(L, 1, &relocation_type);
  luaL_argcheck(L, index < relocation->followers.count, 2, "no such result");
  offload_lua_give(handle, offload_retain(relocation->followers.items[index].param->value.array));
  return 1;
}

/* ---- The variables outside a function ---- */

/* A list of the names of a script's Lua function's upvalues. Nothing for any other function. */
static int list_upvalues(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  const char *layer = offload_lua_get_state(L)->layer, *name;
  lua_Debug info;
  lua_pushvalue(L, 1);
  lua_getinfo(L, ">S", &info);
  if (lua_iscfunction(L, 1) || (*layer && strncmp(info.source, layer, strlen(layer)) == 0))
    return 0;
  lua_newtable(L);
  for (int i = 1; (name = lua_getupvalue(L, 1, i)); i++, lua_pop(L, 1)) {
    lua_pushstring(L, name);
    lua_rawseti(L, -3, i);
  }
  return 1;
}

/* As `core.METATABLE`, its address is the key under which a table has its metatable. */
static char metatable_key;

/* Replaces a holder and a key by a function's upvalue, a table's field, or for the key nil the
 * count of a table's fields. */
static void fetch_variable(lua_State *L) {
  if (lua_isfunction(L, -2)) {
    if (!lua_getupvalue(L, -2, (int)lua_tointeger(L, -1))) lua_pushnil(L);
    lua_remove(L, -2);
  } else if (lua_isnil(L, -1)) {
    lua_Integer count = 0;
    for (; lua_next(L, -2); lua_pop(L, 1)) count++;
    lua_pushinteger(L, count);
  } else if (lua_touserdata(L, -1) == &metatable_key) {
    lua_pop(L, 1);
    if (!lua_getmetatable(L, -1)) lua_pushnil(L);
  } else {
    lua_rawget(L, -2);
  }
  lua_remove(L, -2);
}

static int get_variable(lua_State *L) {
  lua_settop(L, 2);
  luaL_argexpected(L, lua_isfunction(L, 1) || lua_istable(L, 1), 1, "function or table");
  fetch_variable(L);
  return 1;
}

static int set_variable(lua_State *L) {
  lua_settop(L, 3);
  if (lua_istable(L, 1) && lua_touserdata(L, 2) == &metatable_key)
    lua_setmetatable(L, 1);
  else if (lua_istable(L, 1))
    lua_rawset(L, 1);
  else if (lua_isfunction(L, 1))
    lua_setupvalue(L, 1, (int)luaL_checkinteger(L, 2));
  return 0;
}

/* Unlike Lua's ==, it tells 1 from 1.0 and 0.0 from -0.0, and takes NaN for itself. */
static bool are_identical(lua_State *L, int a, int b) {
  if (lua_type(L, a) != LUA_TNUMBER || lua_type(L, b) != LUA_TNUMBER) return lua_rawequal(L, a, b);
  if (lua_isinteger(L, a) || lua_isinteger(L, b))
    return lua_isinteger(L, a) == lua_isinteger(L, b) && lua_rawequal(L, a, b);
  offload_number x = {.real = lua_tonumber(L, a)}, y = {.real = lua_tonumber(L, b)};
  return x.integer == y.integer;
}

static int identical(lua_State *L) {
  lua_settop(L, 2);
  lua_pushboolean(L, are_identical(L, 1, 2));
  return 1;
}

/* core.unchanged(list, length) takes a holder, a key and a value for each variable. */
static int unchanged(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_Integer length = luaL_checkinteger(L, 2);
  bool same = true;
  for (lua_Integer i = 1; i <= length && same; i += 3, lua_pop(L, 2)) {
    int holder = lua_rawgeti(L, 1, i);
    luaL_argcheck(L, holder == LUA_TFUNCTION || holder == LUA_TTABLE, 1, "no holder");
    lua_rawgeti(L, 1, i + 1);
    fetch_variable(L);
    lua_rawgeti(L, 1, i + 2);
    same = are_identical(L, -1, -2);
  }
  lua_pushboolean(L, same);
  return 1;
}

/* ---- Programs ---- */

/* The hashes of what a program was built from and of what a reload would build it from. Nothing if
 * only the compiler can find its headers. */
static int hash_sources(lua_State *L) {
  const offload_program *program = offload_lua_check(L, 1, &offload_lua_program);
  offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING, "reloading a program");
  const offload_recipe *old = program->code->recipe;
  offload_hash was = program->code->identity, now = was;
  if (old->needs_headers) return 0;
  if (old->path || old->given.bytes) {
    offload_recipe *recipe = NULL;
    offload_lua_try(L, offload_recipe_create(program->device->plugin, NULL, 0, NULL, old, &recipe));
    offload_status status = offload_recipe_identify(recipe, &now);
    offload_release(recipe);
    offload_lua_try(L, status);
  }
  lua_pushlstring(L, (const char *)was.bytes, sizeof was.bytes);
  lua_pushlstring(L, (const char *)now.bytes, sizeof now.bytes);
  return 2;
}

void offload_lua_open_graphed(lua_State *L) {
  offload_lua_define_type(L, &relocation_type);
  offload_lua_push_core(L);
  lua_pushlightuserdata(L, &metatable_key);
  lua_setfield(L, -2, "METATABLE");
  lua_pop(L, 1);
  offload_lua_add_private(L, (const luaL_Reg[]){{"place", get_place},
                                                {"view_like", view_like},
                                                {"block_of", get_block},
                                                {"is_operand", is_operand},
                                                {"relocation", create_relocation},
                                                {"relocate", relocate},
                                                {"anchors_alike", anchors_alike},
                                                {"withhold", withhold},
                                                {"set_variable", set_variable},
                                                {"relocated", get_relocated},
                                                {"upvalue_names", list_upvalues},
                                                {"variable", get_variable},
                                                {"identical", identical},
                                                {"unchanged", unchanged},
                                                {"hash_sources", hash_sources},
                                                {0}});
}
