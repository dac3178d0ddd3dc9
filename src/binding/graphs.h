/* What the files that bind graphs, nodes, params and choices share. */
#ifndef OFFLOAD_BINDING_GRAPHS_H
#define OFFLOAD_BINDING_GRAPHS_H

#include "binding/values.h"
#include "core/graph/graph.h"

/* The user value of a node is its graph. That of a graph or a choice is nil, or a table
 * of its host tasks by their addresses, which are the keys that the core has. */
extern const offload_lua_type offload_lua_graph, offload_lua_node, offload_lua_choice,
    offload_lua_param;

/* A param's user values. */
enum {
  OFFLOAD_LUA_PARAM_VALUE = 1, /* the array, scratch or string that it was given */
  OFFLOAD_LUA_TIES_LAYOUT,     /* true if a generated kernel relies on that value's layout */
  OFFLOAD_LUA_PARAM_RULES,     /* the set of the rules that depend on it, once it has had any */
  OFFLOAD_LUA_WATCHES_ARRAYS,  /* true if some of those depend on which array it holds */
  OFFLOAD_LUA_FOLLOWER_RULE    /* the rule that sets it, if it is a follower (followers.c) */
};

/* The further user values of a graph. Its rules (params.lua) are a chain of pairs that never
 * change, so an older link is the whole chain as it was then. */
enum { OFFLOAD_LUA_GRAPH_RULES = 2, OFFLOAD_LUA_RUN_HOLDER };

/* What offload.scratch makes of a param. Its object is the param, and its first user value the
 * handle. The second is the offload_type of its elements. */
enum { OFFLOAD_LUA_SCRATCH_TYPE = 2 };
extern const offload_lua_type offload_lua_sized_scratch;

/* ---- Operands ---- */

/* Like offload_lua_resolve for a node, but a param stays itself. The index is absolute. */
void offload_lua_resolve_operand(lua_State *L, int index);

/* Call for the resolved values of an operation just before it is made. It runs no Lua code. */
void offload_lua_keep_followers(lua_State *L, int first, int last);

/* From a resolved value. Like the next, it neither raises nor allocates in Lua. */
offload_status offload_lua_set_operand(lua_State *L, int index, offload_operation *operation,
                                       uint32_t operand);

/* A finished operation whose operands are the `count` resolved values from `first`. */
offload_status offload_lua_make_operation(lua_State *L, offload_operation_kind kind,
                                          offload_kernel *kernel, const void *task, int first,
                                          int count, offload_operation **operation);

/* ---- Host tasks ---- */

/* Keeps the function in the graph or choice at `holder`, and returns its key. */
const void *offload_lua_keep_task(lua_State *L, int holder, int function);

/* Keeps all the tasks of the graph or choice at `source`. */
void offload_lua_keep_tasks(lua_State *L, int holder, int source);

/* Lets go of the tasks that no node of the graph has any more. */
void offload_lua_prune_tasks(lua_State *L, int graph);

/* ---- Adding nodes ----
 * Each pushes the new node of the graph at `graph`. Indices are absolute. */

/* With OFFLOAD_LAUNCHES the kernel is just before the operands. */
offload_node *offload_lua_add_operation(lua_State *L, int graph, offload_operation_kind kind,
                                        int first, int count);
void offload_lua_add_task(lua_State *L, int graph, int function);
void offload_lua_add_choice(lua_State *L, int graph, int choice);
void offload_lua_add_graph(lua_State *L, int graph, int child, uint64_t times);

/* ---- Capturing ---- */

/* Tells the expressions of a capture of a scope or a node that may write anything. It may run any
 * Lua code, and add nodes. */
static inline void offload_lua_flush_expressions(lua_State *L) {
  offload_lua_before_write(L, offload_lua_get_state(L), NULL);
}

/* Pushes the graph of the innermost capture, and returns its index. */
int offload_lua_push_capturing(lua_State *L);

/* Pushes a second handle of the graph, so that it outlasts Lua code that closes the first. */
offload_handle *offload_lua_hold_graph(lua_State *L, int graph);

/* Calls the function at `body` with the graph, which is held, adding nodes to `scope`.
 * Returns false, with the error pushed, if it raised. It undoes nothing. */
bool offload_lua_capture_into(lua_State *L, int graph, int body, offload_node_scope scope);

void offload_lua_open_capture(lua_State *L);

#endif
