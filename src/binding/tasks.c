/* Keeping the functions of host tasks alive, in the graphs and choices that have them. */
#include "binding/graphs.h"

const void *offload_lua_keep_task(lua_State *L, int holder, int function) {
  function = lua_absindex(L, function);
  /* A finalizer may have given it a table while this one was made. */
  while (lua_getiuservalue(L, holder, 1) != LUA_TTABLE) {
    lua_newtable(L);
    if (lua_getiuservalue(L, holder, 1) != LUA_TTABLE) {
      lua_pushvalue(L, -2);
      lua_setiuservalue(L, holder, 1);
    }
    lua_pop(L, 3);
  }
  const void *key = lua_topointer(L, function);
  lua_pushvalue(L, function);
  lua_rawsetp(L, -2, key);
  lua_pop(L, 1);
  return key;
}

void offload_lua_keep_tasks(lua_State *L, int holder, int source) {
  if (lua_getiuservalue(L, source, 1) == LUA_TTABLE)
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) offload_lua_keep_task(L, holder, -1);
  lua_pop(L, 1);
}

static offload_status list_tasks(const offload_graph *graph, offload_table *tasks) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    offload_node *node = graph->nodes.items[i];
    for (size_t j = 0; j < offload_node_alternatives(node); j++) {
      const void *task = node->choice->alternatives.items[j].operation->task;
      if (task) OFFLOAD_TRY(offload_table_put(tasks, (uintptr_t)task, node));
    }
  }
  return OFFLOAD_OK;
}

void offload_lua_prune_tasks(lua_State *L, int graph) {
  const offload_graph *object = offload_lua_test(L, graph, &offload_lua_graph)->object;
  offload_table tasks = {0};
  if (lua_getiuservalue(L, graph, 1) == LUA_TTABLE && object &&
      list_tasks(object, &tasks) == OFFLOAD_OK) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
      const void *key = lua_touserdata(L, -2);
      if (offload_table_get(&tasks, (uintptr_t)key)) continue;
      lua_pushnil(L);
      lua_rawsetp(L, -4, key);
    }
  }
  lua_pop(L, 1);
  offload_table_free(&tasks);
}
