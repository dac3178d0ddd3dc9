/* Reports the calls that a script makes to a function of the Lua layer, which is how dev:graphed
 * sees what the function that it captures does. None of it is public. */
#include "binding/binding.h"

#include <string.h>

/* The hook that ours replaced, which still gets its events. The observer is its user value. */
typedef struct {
  lua_Hook hook;
  int mask, count;
} replaced_hook;

static const char replaced_key;

/* Pushes the observer, or nil. */
static replaced_hook *push_observer(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &replaced_key);
  replaced_hook *replaced = lua_touserdata(L, -1);
  lua_getiuservalue(L, -1, 1);
  lua_remove(L, -2);
  return replaced;
}

/* Whether the nearest Lua function on the stack, the called one included, is the script's. */
static bool is_in_script(lua_State *L) {
  const char *layer = offload_lua_get_state(L)->layer;
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "S", &frame);
    if (*frame.what != 'C') return !*layer || strncmp(frame.source, layer, strlen(layer)) != 0;
  }
  return true;
}

/* Calls the observer, which is on top, with the function, whether it is in C, and its arguments. */
static void report(lua_State *L, lua_Debug *event) {
  int base = lua_gettop(L);
  lua_getinfo(L, "fur", event);
  bool is_c = lua_iscfunction(L, -1);
  int count = is_c ? event->ntransfer : event->nparams;
  lua_pushboolean(L, is_c);
  luaL_checkstack(L, count + 1, NULL);
  for (int i = 1; i <= count; i++) lua_getlocal(L, event, i);
  for (int i = -1; lua_getlocal(L, event, i); i--) luaL_checkstack(L, 1, NULL);
  lua_call(L, lua_gettop(L) - base, 0);
}

static void hook(lua_State *L, lua_Debug *event) {
  int top = lua_gettop(L), kind = event->event == LUA_HOOKTAILCALL ? LUA_HOOKCALL : event->event;
  replaced_hook replaced = *push_observer(L);
  if (lua_isnil(L, -1)) /* a coroutine that inherited this hook has outlived the capture */
    lua_sethook(L, replaced.hook, replaced.mask, replaced.count);
  else if (kind == LUA_HOOKCALL && is_in_script(L))
    report(L, event);
  lua_settop(L, top);
  if (replaced.mask & 1 << kind) replaced.hook(L, event);
}

/* core.observe(observer or nil) returns the observer that there was. */
static int observe(lua_State *L) {
  lua_settop(L, 1);
  replaced_hook *replaced = push_observer(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &replaced_key);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  lua_pop(L, 1);
  if (lua_isnil(L, 1) && lua_gethook(L) == hook) {
    lua_sethook(L, replaced->hook, replaced->mask, replaced->count);
  } else if (!lua_isnil(L, 1) && lua_gethook(L) != hook) {
    *replaced = (replaced_hook){lua_gethook(L), lua_gethookmask(L), lua_gethookcount(L)};
    lua_sethook(L, hook, replaced->mask | LUA_MASKCALL, replaced->count);
  }
  return 1;
}

/* core.script_line() gives "file:line". A file's name is not cut, as in its bytecode. */
static int script_line(lua_State *L) {
  lua_Debug frame;
  if (offload_lua_find_caller(L, offload_lua_get_state(L), &frame))
    lua_pushfstring(L, "%s:%d", *frame.source == '@' ? frame.source + 1 : frame.short_src,
                    frame.currentline);
  else
    lua_pushliteral(L, "?");
  return 1;
}

void offload_lua_open_observe(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &replaced_key) == LUA_TNIL) {
    *(replaced_hook *)lua_newuserdatauv(L, sizeof(replaced_hook), 1) = (replaced_hook){0};
    lua_rawsetp(L, LUA_REGISTRYINDEX, &replaced_key);
  }
  lua_pop(L, 1);
  offload_lua_add_private(
      L, (const luaL_Reg[]){{"observe", observe}, {"script_line", script_line}, {0}});
}
