/* What the graph helpers in lua/offload/graph need of C. None of it is public.
 *
 * While a graphed function is captured, `core.graphed` is the graph, and `core.made` has an entry
 * for the block of each new array. */
#include "binding/graphed.h"

#include "binding/graphs.h"
#include "core/graph/relocation.h"
#include "core/memory/leftovers.h"

static const offload_lua_type relocation_type = {.name = "relocation", .closable = true};

bool offload_lua_in_graphed(lua_State *L) {
  luaL_checkstack(L, 3, NULL);
  offload_lua_push_private(L, "graphed");
  offload_lua_push_capturing(L);
  bool same = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return same;
}

int offload_lua_return_target(lua_State *L) {
  if (offload_lua_test(L, -1, &offload_lua_node) && offload_lua_in_graphed(L)) lua_settop(L, 1);
  return 1;
}

void offload_lua_note_array(lua_State *L, const offload_array *array, bool overwritten) {
  const offload_block *block = array->block;
  /* The nodes of any other graph may be left out of a run. */
  bool always = offload_lua_in_graphed(L) && overwritten;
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

/* A rule outlasts the finalizer of its param by one collection, so the param may be closed. */
static int is_operand(lua_State *L) {
  const offload_handle *handle = offload_lua_test(L, 1, &offload_lua_param);
  const offload_param *param = handle ? handle->object : NULL;
  lua_pushboolean(L, param && param->operands);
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

void offload_lua_open_graphed(lua_State *L) {
  offload_lua_define_type(L, &relocation_type);
  offload_lua_add_private(L, (const luaL_Reg[]){{"place", get_place},
                                                {"view_like", view_like},
                                                {"block_of", get_block},
                                                {"is_operand", is_operand},
                                                {"relocation", create_relocation},
                                                {"relocate", relocate},
                                                {"anchors_alike", anchors_alike},
                                                {"withhold", withhold},
                                                {"relocated", get_relocated},
                                                {0}});
}
