/* Reading and writing the variables outside a graphed function. None of it is public. */
#include "binding/values.h"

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

void offload_lua_open_variables(lua_State *L) {
  offload_lua_push_core(L);
  lua_pushlightuserdata(L, &metatable_key);
  lua_setfield(L, -2, "METATABLE");
  lua_pop(L, 1);
  offload_lua_add_private(L, (const luaL_Reg[]){{"upvalue_names", list_upvalues},
                                                {"variable", get_variable},
                                                {"set_variable", set_variable},
                                                {"identical", identical},
                                                {"unchanged", unchanged},
                                                {0}});
}
