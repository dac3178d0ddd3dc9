/* Helps Lua's collector find the expressions that nothing needs any more. None of it is public. */
#include <math.h>

#include "base/system.h"
#include "binding/binding.h"

/* core.collect_cheaply(seconds [, fully]) lets Lua's collector find what has been dropped, which is
 * worth so many seconds. A generational collector needs under a microsecond for what is young, but
 * any other collection goes through the whole heap. So each of the two kinds runs only while it has
 * taken less time in all than it was worth. */
static int collect_cheaply(lua_State *L) {
  static const double MOST_CREDIT = 0.02, FIRST_CREDIT = 0.002;
  bool fully = lua_toboolean(L, 2);
  double *debt = &offload_lua_get_state(L)->collection_debts[fully];
  *debt = fmax(*debt - lua_tonumber(L, 1), fully ? 0 : -MOST_CREDIT);
  if (*debt > (fully ? 0 : FIRST_CREDIT) || lua_gc(L, LUA_GCISRUNNING) != 1) return 0;
  uint64_t start = offload_nanoseconds();
  if (fully || LUA_VERSION_NUM != 504)
    lua_gc(L, LUA_GCCOLLECT);
  else
    lua_gc(L, LUA_GCSTEP, 4 * lua_gc(L, LUA_GCCOUNT));
  *debt += (double)(offload_nanoseconds() - start) * 1e-9;
  return 0;
}

/* core.drop_dead_expressions(find_dead) sets to nil the expressions in the variables that
 * `find_dead(function, line, register of the callee)` names. The function is the nearest one in Lua
 * that waits for the caller. */
static int drop_dead_expressions(lua_State *L) {
  lua_Debug frame;
  int level = 2;
  do {
    if (!lua_getstack(L, level++, &frame)) return 0;
    lua_getinfo(L, "Sl", &frame);
  } while (*frame.what == 'C');
  int count = 0, found[UINT8_MAX], registers = 0;
  for (; registers < UINT8_MAX && lua_getlocal(L, &frame, registers + 1); registers++) {
    if (lua_istable(L, 2) && luaL_getmetafield(L, 2, "__offload_value") != LUA_TNIL)
      found[count++] = registers;
    lua_settop(L, 1);
  }
  if (!count) return 0;
  lua_getinfo(L, "f", &frame);
  lua_pushinteger(L, frame.currentline);
  lua_pushinteger(L, registers);
  lua_call(L, 3, 1);
  for (int i = 0; i < count; i++, lua_settop(L, 1)) {
    if (lua_rawgeti(L, 1, found[i]) == LUA_TNIL || !lua_toboolean(L, 2)) continue;
    lua_pushnil(L);
    lua_setlocal(L, &frame, found[i] + 1);
  }
  return 0;
}

void offload_lua_open_collector(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"collect_cheaply", collect_cheaply}, {"drop_dead_expressions", drop_dead_expressions}, {0}};
  offload_lua_add_private(L, functions);
}
