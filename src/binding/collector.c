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

void offload_lua_open_collector(lua_State *L) {
  static const luaL_Reg functions[] = {{"collect_cheaply", collect_cheaply}, {0}};
  offload_lua_add_private(L, functions);
}
