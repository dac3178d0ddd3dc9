/* The C modules behind lua/offload/command/. */
#ifndef OFFLOAD_COMMAND_H
#define OFFLOAD_COMMAND_H

#include <lauxlib.h>
#include <lua.h>

/* "offload.command.process": Ctrl-C, the environment, and where the executable is. */
int offload_command_open_process(lua_State *L);

/* "offload.command.editor": reading lines from a terminal. */
int offload_command_open_editor(lua_State *L);

#endif
