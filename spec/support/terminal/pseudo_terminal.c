/* The Lua module `pseudo_terminal`: runs a shell command on a terminal that a spec types at. */
#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static const char TYPE[] = "pseudo-terminal";

typedef struct terminal {
  int descriptor;
  pid_t child;
} terminal;

static int spawn(const char *command, const char *device, pid_t *child) {
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_t actions;
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
  /* The first terminal that a session's leader opens becomes the one that controls it. */
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, device, O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO);
  char *words[] = {"sh", "-c", (char *)command, NULL};
  int error = posix_spawn(child, "/bin/sh", &actions, &attributes, words, environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  return error;
}

static int start(lua_State *L) {
  const char *command = luaL_checkstring(L, 1);
  terminal *self = lua_newuserdatauv(L, sizeof *self, 0);
  *self = (terminal){.descriptor = -1};
  luaL_setmetatable(L, TYPE);
  self->descriptor = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  if (self->descriptor < 0 || grantpt(self->descriptor) || unlockpt(self->descriptor) ||
      ioctl(self->descriptor, TIOCSWINSZ, &(struct winsize){.ws_row = 40, .ws_col = 200}))
    return luaL_fileresult(L, 0, TYPE);
  errno = spawn(command, ptsname(self->descriptor), &self->child);
  return errno ? luaL_fileresult(L, 0, command) : 1;
}

static int type_keys(lua_State *L) {
  const terminal *self = luaL_checkudata(L, 1, TYPE);
  size_t size = 0;
  const char *keys = luaL_checklstring(L, 2, &size);
  return luaL_fileresult(L, write(self->descriptor, keys, size) == (ssize_t)size, TYPE);
}

/* read(seconds): what was printed, "" if nothing was in time, or nothing once the command ended. */
static int read_output(lua_State *L) {
  const terminal *self = luaL_checkudata(L, 1, TYPE);
  struct pollfd waiting = {.fd = self->descriptor, .events = POLLIN};
  char text[4096];
  ssize_t size = 0;
  if (poll(&waiting, 1, (int)(1000 * luaL_checknumber(L, 2))) > 0) {
    size = read(self->descriptor, text, sizeof text);
    if (size <= 0) return 0;
  }
  lua_pushlstring(L, text, (size_t)size);
  return 1;
}

/* Whether a line editor has taken over the terminal. */
static int is_raw(lua_State *L) {
  const terminal *self = luaL_checkudata(L, 1, TYPE);
  struct termios modes;
  lua_pushboolean(L, tcgetattr(self->descriptor, &modes) == 0 && !(modes.c_lflag & ICANON));
  return 1;
}

/* Gives the exit status as a shell would. */
static int wait_for_exit(lua_State *L) {
  terminal *self = luaL_checkudata(L, 1, TYPE);
  int status = 0;
  if (!self->child || waitpid(self->child, &status, 0) < 0) return 0;
  self->child = 0;
  lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  return 1;
}

static int close_terminal(lua_State *L) {
  terminal *self = luaL_checkudata(L, 1, TYPE);
  if (self->child) kill(self->child, SIGKILL);
  if (self->descriptor >= 0) close(self->descriptor);
  self->descriptor = -1;
  return wait_for_exit(L);
}

__attribute__((visibility("default"))) int luaopen_pseudo_terminal(lua_State *L) {
  static const luaL_Reg methods[] = {{"type", type_keys},
                                     {"read", read_output},
                                     {"is_raw", is_raw},
                                     {"wait", wait_for_exit},
                                     {"close", close_terminal},
                                     {"__gc", close_terminal},
                                     {NULL, NULL}};
  luaL_newmetatable(L, TYPE);
  luaL_setfuncs(L, methods, 0);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_pushcfunction(L, start);
  return 1;
}
