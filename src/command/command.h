/* The C modules behind lua/offload/command/. */
#ifndef OFFLOAD_COMMAND_H
#define OFFLOAD_COMMAND_H

#include <lauxlib.h>
#include <lua.h>

/* "offload.command.process": Ctrl-C, the environment, and where the executable is. */
int offload_command_open_process(lua_State *L);

/* process.call(handler, fn, ...): an xpcall in which Ctrl-C, SIGTERM and SIGHUP raise an error.
 * Gives "ok", "error" or "interrupted", then the results or the error. After SIGTERM or SIGHUP it
 * does not return: the process dies of that signal once the error has unwound `fn`. */
int offload_command_call(lua_State *L);

/* process.hurry(): after SIGTERM or SIGHUP, leaves the process only a few more seconds. */
int offload_command_hurry(lua_State *L);

/* Replaces coroutine.resume and coroutine.wrap with versions that those signals can stop. */
void offload_command_follow_coroutines(lua_State *L);

/* Flushes the open files and dies of the signal, which tells a shell to stop its own script too.
 * Closing the Lua state instead would wait for the work that the user has just given up on. */
void offload_command_die(int number);

/* "offload.command.editor": reading lines from a terminal. */
int offload_command_open_editor(lua_State *L);

#endif
