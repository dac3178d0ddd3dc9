/* Opens the module from the Lua layer that is built in, with no file and no `package`. */
#include "library/sources.h"

#include <lauxlib.h>
#include <offload.h>

#include "base/error.h"

int luaopen_offload_core(lua_State *L);

static const offload_lua_source layer[] = {
#include "layer_sources.h"
};

/* What the built-in modules know as `require`. It shares the tables of the real one, and
 * leaves to it any module that is neither loaded nor built in. */
static int require_module(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  lua_settop(L, 1);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  lua_getfield(L, 2, name);
  if (lua_toboolean(L, -1)) return 1;

  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  if (lua_getfield(L, -1, name) != LUA_TFUNCTION && lua_getglobal(L, "require") != LUA_TFUNCTION)
    return luaL_error(L, "module '%s' is not built in", name);
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  if (lua_isnil(L, -1)) lua_pushboolean(L, true);
  lua_pushvalue(L, -1);
  lua_setfield(L, 2, name);
  return 1;
}

static int load_source(lua_State *L) {
  const offload_lua_source *source = lua_touserdata(L, lua_upvalueindex(1));
  if (luaL_loadbufferx(L, source->code, source->size, source->chunk_name, "b") != LUA_OK)
    return lua_error(L);
  lua_pushstring(L, source->module);
  lua_pushstring(L, source->chunk_name + 1);
  lua_pushcfunction(L, require_module);
  lua_call(L, 3, 1);
  return 1;
}

void offload_lua_preload(lua_State *L, const offload_lua_source *sources, size_t count) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  for (size_t i = 0; i < count; i++) {
    lua_pushlightuserdata(L, (void *)&sources[i]);
    lua_pushcclosure(L, load_source, 1);
    lua_setfield(L, -2, sources[i].module);
  }
  lua_pop(L, 1);
}

static void check_libraries(lua_State *L) {
  static const char *const needed[] = {"pairs", "string", "table", "math"};
  for (size_t i = 0; i < OFFLOAD_LENGTH(needed); i++) {
    if (lua_getglobal(L, needed[i]) == LUA_TNIL)
      luaL_error(L, "offload needs Lua's base, string, table and math libraries; '%s' is missing",
                 needed[i]);
    lua_pop(L, 1);
  }
}

void offload_lua_preload_layer(lua_State *L) {
  offload_lua_preload(L, layer, OFFLOAD_LENGTH(layer));
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_offload_core);
  lua_setfield(L, -2, "offload.core");
  lua_pop(L, 1);
}

int luaopen_offload(lua_State *L) {
  luaL_checkversion(L);
  check_libraries(L);
  offload_lua_preload_layer(L);
  lua_pushcfunction(L, require_module);
  lua_pushliteral(L, "offload");
  lua_call(L, 1, 1);
  return 1;
}
