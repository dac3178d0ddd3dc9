/* The `offload` command: a Lua state with the module built in. Its behaviour is in
 * lua/offload/command/. */
#include <lualib.h>
#include <signal.h>
#include <stdlib.h>

#include "base/error.h"
#include "command/command.h"
#include "core/program/compile.h"
#include "library/sources.h"

enum { INTERRUPTED = 128 + SIGINT };

static const offload_lua_source sources[] = {
#include "command_sources.h"
};

static int run(lua_State *L) {
  static const luaL_Reg modules[] = {{"offload.command.process", offload_command_open_process},
                                     {"offload.command.editor", offload_command_open_editor},
                                     {NULL, NULL}};
  char **words = lua_touserdata(L, 1);
  luaL_openlibs(L);
  lua_gc(L, LUA_GCGEN, 0, 0); /* as the lua command does; it suits short-lived expressions */
  offload_command_follow_coroutines(L);
  offload_lua_preload_layer(L);
  offload_lua_preload(L, sources, OFFLOAD_LENGTH(sources));
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  luaL_setfuncs(L, modules, 0);

  lua_getglobal(L, "require");
  lua_pushliteral(L, "offload.command");
  lua_call(L, 1, 1);
  lua_newtable(L);
  for (int i = 0; words[i]; i++) {
    lua_pushstring(L, words[i]);
    lua_rawseti(L, -2, i);
  }
  lua_call(L, 1, 1);
  return 1;
}

int main(int count, char **words) {
  (void)count;
  offload_always_report_warnings();
  lua_State *L = luaL_newstate();
  if (!L) {
    fputs("offload: out of memory\n", stderr);
    return EXIT_FAILURE;
  }
  lua_pushcfunction(L, run);
  lua_pushlightuserdata(L, words);
  int status = EXIT_FAILURE;
  if (lua_pcall(L, 1, 1, 0) == LUA_OK)
    status = (int)lua_tointeger(L, -1);
  else
    fprintf(stderr, "offload: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "failed");

  if (status == INTERRUPTED) offload_command_die(SIGINT);
  lua_close(L);
  if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
    fputs("offload: could not write to standard output\n", stderr);
    return EXIT_FAILURE;
  }
  return status;
}
