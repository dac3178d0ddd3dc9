/* Refusing surplus arguments, which Lua itself would drop in silence. */
#include "binding/binding.h"

/* The public functions of lua/offload/meta, and how many arguments each takes, `self` included. */
static const struct {
  const char *owner, *name;
  int count; /* -1 for any number */
} declared[] = {
#include "arities.h"
};

typedef struct guard {
  lua_CFunction direct; /* the function, unless it needs a frame of its own */
  int count;
  bool is_method;
} guard;

enum { GUARD = 1, FUNCTION, NAME };

static int return_all(lua_State *L, int status, lua_KContext context) {
  (void)status;
  (void)context;
  return lua_gettop(L);
}

static bool is_object(lua_State *L, int index) {
  if (!lua_istable(L, index)) return lua_isuserdata(L, index);
  if (!lua_getmetatable(L, index)) return false;
  lua_pop(L, 1);
  return true;
}

static int call_guarded(lua_State *L) {
  const guard *self = lua_touserdata(L, lua_upvalueindex(GUARD));
  for (int last = lua_gettop(L); last > self->count; last--) {
    /* A method that was called without its object has a better error of its own. */
    if (lua_isnil(L, last) || (self->is_method && !is_object(L, 1))) continue;
    int most = self->count - self->is_method;
    offload_lua_error(L, "%s takes %s%d argument%s, got %d",
                      lua_tostring(L, lua_upvalueindex(NAME)), most ? "at most " : "", most,
                      most == 1 ? "" : "s", last - self->is_method);
  }
  if (self->direct) return self->direct(L);
  lua_pushvalue(L, lua_upvalueindex(FUNCTION));
  lua_insert(L, 1);
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
  return lua_gettop(L);
}

/* For the function on top of the stack: a Lua function's own count, or else the declared one. */
static guard describe(lua_State *L, const char *owner, const char *name) {
  lua_Debug info;
  lua_pushvalue(L, -1);
  lua_getinfo(L, ">u", &info);
  guard found = {info.nups ? NULL : lua_tocfunction(L, -1), info.isvararg ? -1 : info.nparams,
                 strncmp(owner, "offload", strlen("offload")) != 0};
  for (size_t i = 0; found.count < 0 && i < OFFLOAD_LENGTH(declared); i++)
    if (strcmp(declared[i].name, name) == 0 && strcmp(declared[i].owner, owner) == 0)
      found.count = declared[i].count;
  return found;
}

/* core.limit_arguments(functions, owner) */
static int limit_arguments(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  const char *owner = luaL_checkstring(L, 2);
  lua_settop(L, 2);
  for (lua_pushnil(L); lua_next(L, 1); lua_settop(L, 3)) {
    if (lua_type(L, 3) != LUA_TSTRING || !lua_isfunction(L, 4) ||
        lua_tocfunction(L, 4) == call_guarded)
      continue;
    guard found = describe(L, owner, lua_tostring(L, 3));
    if (found.count < 0) continue;
    lua_pushvalue(L, 3);
    *(guard *)offload_lua_buffer(L, sizeof found) = found;
    lua_pushvalue(L, 4);
    lua_pushvalue(L, 3);
    lua_pushcclosure(L, call_guarded, 3);
    lua_rawset(L, 1);
  }
  return 0;
}

void offload_lua_open_arity(lua_State *L) {
  offload_lua_add_private(L, (const luaL_Reg[]){{"limit_arguments", limit_arguments}, {0}});
}
