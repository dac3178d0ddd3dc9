/* Kernels that are written in Lua. The Lua layer translates them, and lowers a launch of one to a
 * launch of a compiled kernel. C repeats what it has been shown, with no garbage. */
#ifndef OFFLOAD_BINDING_LUA_KERNEL_H
#define OFFLOAD_BINDING_LUA_KERNEL_H

#include "binding/graphs.h"

bool offload_lua_is_lua_kernel(lua_State *L, int index);

/* Pushes the Lua layer's table for the Lua kernel at `index`. */
void offload_lua_push_kernel_state(lua_State *L, int index);

/* The kernel is at `kernel`, and its range and arguments follow it, up to the top. Launches it and
 * returns true if the Lua layer has lowered a launch like this before. `queue` may be NULL. */
bool offload_lua_repeat_launch(lua_State *L, int queue, int kernel);

/* If a Lua kernel is at `kernel`, replaces it and all above it by a compiled kernel with its range
 * and arguments. For a node, the range is an anchor (lua/offload/kernel/nodes.lua). */
void offload_lua_lower(lua_State *L, int kernel, bool as_node);

/* If an anchor is at `index`, keeps it in the graph or choice at `holder`, and returns its key. */
const void *offload_lua_keep_anchor(lua_State *L, int holder, int index);

/* For node:update, whose options `kernel`, `range` and `args` are the three values from `options`.
 * If the node is to run a Lua kernel, makes the change and returns true. */
bool offload_lua_update_lowered(lua_State *L, int node, int graph, int options);

/* Makes the changes, and replaces the launches that the table at `list` has as `launches`. If any
 * is refused it changes nothing. `changes` must be followed by room for one more for each launch,
 * of which offload_lua_count_launches gives the number. */
offload_status offload_lua_change_params(lua_State *L, int list, offload_param_change *changes,
                                         size_t count);
size_t offload_lua_count_launches(lua_State *L, int list);

/* Tells the Lua layer that those launches have been replaced. */
void offload_lua_commit_launches(lua_State *L, int list);

#endif
