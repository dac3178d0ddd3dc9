/* What the command needs of its process and Lua's libraries lack. */
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "command/command.h"

static lua_State *running;
static volatile sig_atomic_t interrupted;

static void stop(lua_State *L, lua_Debug *activation) {
  (void)activation;
  lua_sethook(L, NULL, 0, 0);
  luaL_error(L, "interrupted");
}

/* The hook is the stock interpreter's, which is what the module's waits look for. Lua allows
 * lua_sethook in a signal handler. */
static void interrupt(int signal_number) {
  (void)signal_number;
  interrupted = true;
  lua_sethook(running, stop, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE | LUA_MASKCOUNT, 1);
}

/* call(handler, fn, ...): xpcall, in which a first Ctrl-C raises an error and a second ends the
 * process. Gives "ok", "error" or "interrupted", then the results or the error. */
static int call(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  luaL_checkany(L, 2);
  struct sigaction previous, action = {.sa_handler = interrupt, .sa_flags = SA_RESETHAND};
  running = L;
  interrupted = false;
  sigaction(SIGINT, NULL, &previous);
  if (previous.sa_handler != SIG_IGN) sigaction(SIGINT, &action, NULL);
  int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 1);
  sigaction(SIGINT, &previous, NULL);
  if (lua_gethook(L) == stop) lua_sethook(L, NULL, 0, 0);

  luaL_checkstack(L, 1, "too many results");
  lua_pushstring(L, status == LUA_OK ? "ok" : interrupted ? "interrupted" : "error");
  lua_replace(L, 1);
  return lua_gettop(L);
}

static int set_variable(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  return luaL_fileresult(L, setenv(name, luaL_checkstring(L, 2), 1) == 0, name);
}

static int is_terminal(lua_State *L) {
  lua_pushboolean(L, isatty((int)luaL_checkinteger(L, 1)));
  return 1;
}

static int executable(lua_State *L) {
  char path[PATH_MAX];
  ssize_t size = readlink("/proc/self/exe", path, sizeof path);
  if (size <= 0) return 0;
  lua_pushlstring(L, path, (size_t)size);
  return 1;
}

int offload_command_open_process(lua_State *L) {
  static const luaL_Reg functions[] = {{"call", call},
                                       {"set_variable", set_variable},
                                       {"is_terminal", is_terminal},
                                       {"executable", executable},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
