/* What the command needs of its process and Lua's libraries lack. */
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/file.h"
#include "command/command.h"

/* check_trace(path [, script]): why a trace must not be written there, or nothing. */
static int check_trace(lua_State *L) {
  static const char *const traces[] = {".json", "{\"", NULL};
  if (offload_check_output(luaL_checkstring(L, 1), lua_tostring(L, 2), traces) == OFFLOAD_OK)
    return 0;
  lua_pushstring(L, offload_error_message());
  return 1;
}

/* Asks for SIGTERM when the parent process ends. */
static int end_with_parent(lua_State *L) {
  return luaL_fileresult(L, prctl(PR_SET_PDEATHSIG, SIGTERM) == 0, NULL);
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
  static const luaL_Reg functions[] = {
      {"call", offload_command_call}, {"hurry", offload_command_hurry},
      {"check_trace", check_trace},   {"end_with_parent", end_with_parent},
      {"set_variable", set_variable}, {"is_terminal", is_terminal},
      {"executable", executable},     {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
