/* Formulas, and tables with params in them. In a node, a *follower* stands for one: a param that a
 * rule (followers.lua) keeps up to date. Its handle has the rule, so the registry keeps that handle
 * for as long as some node or choice has the follower. */
#include "binding/graphs.h"

/* A table that is longer or deeper, or has more fields in all, is no range, vector or struct. */
enum { LONGEST_LIST = 16, MOST_DEPTH = 8, MOST_FIELDS = 8192 };

/* Its address is the registry's key for the set of those handles. */
static const char followers_key;

/* Whether the table on top may hold a param or a formula. A table that is too large leaves `budget`
 * negative. */
static bool find_params(lua_State *L, int depth, int *budget) {
  int table = lua_gettop(L);
  bool found = false;
  if (depth > MOST_DEPTH) *budget = -1;
  for (lua_pushnil(L); --*budget >= 0 && lua_next(L, table); lua_settop(L, table + 1))
    if (!lua_istable(L, -1))
      found |= offload_lua_test(L, -1, &offload_lua_param) != NULL;
    else
      found |= lua_getmetatable(L, -1) || find_params(L, depth + 1, budget);
  lua_settop(L, table);
  return found;
}

static bool needs_replacing(lua_State *L, int table, bool for_node) {
  int top = lua_gettop(L), budget = MOST_FIELDS;
  bool needs = for_node;
  if (luaL_getmetafield(L, table, "__offload_value") == LUA_TNIL) {
    lua_pushvalue(L, table);
    needs = lua_rawlen(L, table) <= LONGEST_LIST && find_params(L, 1, &budget) && budget >= 0;
  }
  lua_settop(L, top);
  return needs;
}

bool offload_lua_replace_table(lua_State *L, int table, bool for_node) {
  luaL_checkstack(L, 2 * MOST_DEPTH + LUA_MINSTACK, NULL);
  if (!needs_replacing(L, table, for_node)) return false;
  offload_lua_push_private(L, "replace_table");
  lua_pushvalue(L, table);
  lua_pushboolean(L, for_node);
  lua_call(L, 2, 2);
  bool replaced = !lua_isnil(L, -2);
  if (replaced) lua_copy(L, -2, table);
  if (offload_lua_test(L, table, &offload_lua_param))
    lua_setiuservalue(L, table, OFFLOAD_LUA_FOLLOWER_RULE);
  else
    lua_pop(L, 1);
  lua_pop(L, 1);
  return replaced;
}

/* ---- Keeping followers ---- */

void offload_lua_keep_followers(lua_State *L, int first, int last) {
  for (int index = first; index <= last; index++) {
    if (!offload_lua_test(L, index, &offload_lua_param)) continue;
    bool follows = lua_getiuservalue(L, index, OFFLOAD_LUA_FOLLOWER_RULE) != LUA_TNIL;
    lua_pop(L, 1);
    if (!follows) continue;
    lua_rawgetp(L, LUA_REGISTRYINDEX, &followers_key);
    lua_pushvalue(L, index);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
  }
}

/* The finalizer of an object that asks to be finalized again, and so runs in each collection. */
static int drop_unused(lua_State *L) {
  if (!offload_lua_find_state(L)->runtime) return 0;
  lua_getmetatable(L, 1);
  lua_setmetatable(L, 1);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &followers_key);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    const offload_param *param = offload_lua_test(L, -2, &offload_lua_param)->object;
    if (param && param->operands) continue;
    lua_pushvalue(L, -2);
    lua_pushnil(L);
    lua_rawset(L, -5);
  }
  return 0;
}

void offload_lua_open_followers(lua_State *L) {
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &followers_key);
  lua_newtable(L);
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, drop_unused);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
}
