/* Graphs: building, updating, running and describing them. */
#include <stdio.h>

#include "binding/lua_kernel.h"

static offload_graph *graph_at(lua_State *L, int index) {
  return offload_lua_check(L, index, &offload_lua_graph);
}

static void check_function(lua_State *L, int index, const char *what) {
  if (!lua_isfunction(L, index))
    offload_lua_error(L, "%s must be a function, got %s", what, offload_lua_kind_of(L, index));
}

/* ---- Building ----
 * In all of these the graph is at 1. */

static bool is_open(lua_State *L) { return offload_lua_test(L, 1, &offload_lua_graph)->object; }

/* Raises the error on top of the stack, once the graph is as it was at the checkpoint. The rules
 * that it had then are just below the error. */
static int undo(lua_State *L, offload_handle *holder, offload_checkpoint checkpoint) {
  lua_insert(L, -2);
  lua_setiuservalue(L, 1, OFFLOAD_LUA_GRAPH_RULES);
  offload_graph_roll_back(holder->object, checkpoint);
  offload_lua_close(holder);
  offload_lua_prune_tasks(L, 1);
  return lua_error(L);
}

static int capture(lua_State *L) {
  lua_settop(L, 2);
  graph_at(L, 1);
  check_function(L, 2, "what a graph captures");
  offload_lua_flush_expressions(L);
  offload_handle *holder = offload_lua_hold_graph(L, 1);
  offload_graph *graph = holder->object;
  offload_lua_try(L, offload_graph_check_editable(graph));
  offload_checkpoint checkpoint = offload_graph_now(graph);
  lua_getiuservalue(L, 1, OFFLOAD_LUA_GRAPH_RULES);
  if (!offload_lua_capture_into(L, 1, 2, graph->scope)) return undo(L, holder, checkpoint);
  offload_lua_close(holder);
  lua_settop(L, 1);
  return 1;
}

static int create_graph(lua_State *L) {
  lua_settop(L, 2);
  offload_device *device = offload_lua_check_device(L, 1);
  offload_handle *handle = offload_lua_new(L, &offload_lua_graph);
  offload_lua_mark_scarce(L, handle); /* a driver's graph costs far more than its handle */
  offload_graph *graph = NULL;
  offload_lua_try(L, offload_graph_create(device, &graph));
  offload_lua_give(handle, graph);
  if (lua_isnil(L, 2)) return 1;
  lua_replace(L, 1);
  return capture(L);
}

static int add(lua_State *L) {
  graph_at(L, 1);
  offload_lua_lower(L, 2, true);
  offload_lua_flush_expressions(L);
  if (offload_lua_test(L, 2, &offload_lua_kernel)) {
    if (lua_gettop(L) == 2) lua_pushnil(L);
    offload_lua_add_operation(L, 1, OFFLOAD_LAUNCHES, 3, lua_gettop(L) - 2);
    return 1;
  }
  bool choice = offload_lua_test(L, 2, &offload_lua_choice);
  if (!choice && !lua_isfunction(L, 2) && !offload_lua_test(L, 2, &offload_lua_graph))
    offload_lua_error(L, "add takes a kernel, a choice, a graph or a function, got %s",
                      offload_lua_kind_of(L, 2));
  if (lua_gettop(L) > 2)
    offload_lua_error(L, "add takes a range and arguments only after a kernel, not after %s",
                      offload_lua_kind_of(L, 2));
  if (choice)
    offload_lua_add_choice(L, 1, 2);
  else if (lua_isfunction(L, 2))
    offload_lua_add_task(L, 1, 2);
  else
    offload_lua_add_graph(L, 1, 2, 1);
  return 1;
}

/* Adds a loop or branch with the operands from `first` to the top, and captures its arms. */
static int add_control(lua_State *L, offload_operation_kind kind, int first, int yes, int no) {
  offload_node *node = offload_lua_add_operation(L, 1, kind, first, lua_gettop(L) - first + 1);
  offload_handle *holder = offload_lua_test(L, first - 1, &offload_lua_graph);
  offload_lua_give(holder, offload_retain(node->graph));
  offload_checkpoint checkpoint = {node->number, node->graph->explicit_edges};
  lua_getiuservalue(L, 1, OFFLOAD_LUA_GRAPH_RULES);
  if (!offload_lua_capture_into(L, 1, yes, (offload_node_scope){node, false}) ||
      (no && is_open(L) && !offload_lua_capture_into(L, 1, no, (offload_node_scope){node, true})))
    return undo(L, holder, checkpoint);
  lua_pop(L, 1);
  offload_lua_close(holder);
  return 1;
}

static int add_loop(lua_State *L) {
  lua_settop(L, 4);
  graph_at(L, 1);
  check_function(L, 3, "a loop's body");
  offload_lua_flush_expressions(L);
  offload_lua_resolve_operand(L, 2);
  offload_lua_new(L, &offload_lua_graph);
  lua_pushvalue(L, 2);
  if (lua_isnil(L, 4))
    lua_pushlightuserdata(L, NULL);
  else
    lua_pushvalue(L, 4);
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_array *trips = NULL;
  handle->state->launcher = L;
  offload_lua_try(L, offload_graph_make_trips(graph_at(L, 1), &trips));
  offload_lua_give(handle, trips);
  int results = add_control(L, OFFLOAD_LOOPS, 6, 3, 0);
  offload_lua_close(handle);
  return results;
}

static int add_branch(lua_State *L) {
  lua_settop(L, 4);
  graph_at(L, 1);
  check_function(L, 3, "a branch's first arm");
  if (!lua_isnil(L, 4)) check_function(L, 4, "a branch's second arm");
  offload_lua_flush_expressions(L);
  offload_lua_new(L, &offload_lua_graph);
  lua_pushvalue(L, 2);
  return add_control(L, OFFLOAD_BRANCHES, 6, 3, lua_isnil(L, 4) ? 0 : 4);
}

static int update(lua_State *L) {
  lua_settop(L, 2);
  offload_lua_check_not_capturing(L, offload_lua_check_handle(L, 1, &offload_lua_graph)->state,
                                  "update");
  check_function(L, 2, "what a graph captures");
  offload_lua_flush_expressions(L);
  offload_handle *holder = offload_lua_hold_graph(L, 1);
  offload_lua_try(L, offload_graph_begin_update(holder->object));
  lua_getiuservalue(L, 1, OFFLOAD_LUA_GRAPH_RULES);
  int old_rules = lua_gettop(L);
  lua_pushnil(L);
  lua_setiuservalue(L, 1, OFFLOAD_LUA_GRAPH_RULES);
  bool captured = offload_lua_capture_into(L, 1, 2, (offload_node_scope){0});
  offload_status status = offload_graph_end_update(holder->object, captured);
  if (!captured || status != OFFLOAD_OK) {
    lua_pushvalue(L, old_rules);
    lua_setiuservalue(L, 1, OFFLOAD_LUA_GRAPH_RULES);
  }
  offload_lua_close(holder);
  offload_lua_prune_tasks(L, 1);
  if (!captured) return lua_error(L);
  offload_lua_try(L, status);
  lua_settop(L, 1);
  return 1;
}

/* ---- Running ---- */

typedef struct running {
  lua_State *L;
  offload_lua_state *state;
  int tasks;   /* the index of the graph's table of them */
  bool raised; /* the error is on top of the stack */
} running;

static offload_status call_back(running *run, int arguments) {
  run->raised = lua_pcall(run->L, arguments, 0, 0) != LUA_OK;
  run->state->launcher = run->L;
  return run->raised ? OFFLOAD_FAILED : OFFLOAD_OK;
}

static offload_status call_task(void *context, const void *task) {
  running *run = context;
  if (!lua_istable(run->L, run->tasks))
    return offload_fail(OFFLOAD_FAILED, "the graph has lost its host tasks");
  lua_rawgetp(run->L, run->tasks, task);
  return call_back(run, 0);
}

static int tell_watchers(lua_State *L) {
  offload_lua_tell_watchers(L, lua_touserdata(L, 1));
  return 0;
}

static offload_status before_write(void *context, offload_block *block) {
  running *run = context;
  lua_pushcfunction(run->L, tell_watchers);
  lua_pushlightuserdata(run->L, block);
  return call_back(run, 1);
}

/* A host task may close the graph, or the Lua state, which releases only what handles hold. So a
 * second handle holds the graph through a run. It is made once, as a run must leave no garbage. */
static offload_handle *push_run_holder(lua_State *L, int graph) {
  lua_getiuservalue(L, graph, OFFLOAD_LUA_RUN_HOLDER);
  offload_handle *holder = lua_touserdata(L, -1);
  if (holder && holder->slot != SIZE_MAX) return holder;
  holder = offload_lua_new(L, &offload_lua_graph);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, graph, OFFLOAD_LUA_RUN_HOLDER);
  return holder;
}

/* The count of runs follows the graph. A queue, if there is one, comes before it. */
static int run_graph(lua_State *L, int index) {
  lua_settop(L, index + 1);
  const offload_handle *handle = offload_lua_check_handle(L, index, &offload_lua_graph);
  offload_lua_state *state = handle->state;
  uint64_t times =
      lua_isnil(L, index + 1) ? 1 : offload_lua_check_size(L, index + 1, "the count of runs");
  if (offload_lua_is_capturing(L, state)) {
    offload_lua_add_graph(L, offload_lua_push_capturing(L), index, times);
    return 1;
  }
  offload_graph *graph = handle->object;
  offload_handle *holder = graph->task_nodes ? push_run_holder(L, index) : NULL;
  if (holder) graph_at(L, index); /* a finalizer may have closed it meanwhile */
  offload_queue *queue = index > 1 ? offload_lua_check_queue(L, 1) : graph->device->queue;
  offload_retain(graph);
  if (holder) {
    offload_lua_give(holder, graph);
    lua_getiuservalue(L, index, OFFLOAD_LUA_GRAPH_RULES);
  }
  lua_getiuservalue(L, index, 1);
  running run = {L, state, lua_gettop(L), false};
  state->launcher = L;
  offload_status status = offload_graph_run(
      graph, queue, times, &(offload_run_hooks){call_task, before_write, &state->watched, &run});
  if (!holder)
    offload_release(graph);
  else if (!graph->running) /* else this call came from a host task, and was refused */
    offload_lua_give(holder, NULL);
  if (run.raised) return lua_error(L);
  offload_lua_try(L, status);
  return 0;
}

static int run_method(lua_State *L) { return run_graph(L, 1); }

static int run_on_queue(lua_State *L) {
  offload_lua_check_queue(L, 1);
  return run_graph(L, 2);
}

static int optimize(lua_State *L) {
  lua_settop(L, 1);
  offload_lua_check_not_capturing(L, offload_lua_check_handle(L, 1, &offload_lua_graph)->state,
                                  "optimize");
  offload_lua_try(L, offload_graph_optimize(graph_at(L, 1)));
  return 1;
}

/* ---- Describing ---- */

static int get_stats(lua_State *L) {
  offload_graph *graph = graph_at(L, 1);
  uint64_t kernels = 0;
  offload_lua_try(L, offload_graph_count_kernels(graph, &kernels));
  uint64_t nodes = graph->nodes.count, edges = graph->edges, builds = graph->builds,
           patches = graph->patches;
  lua_createtable(L, 0, 5);
  offload_lua_set_count(L, "nodes", nodes);
  offload_lua_set_count(L, "edges", edges);
  offload_lua_set_count(L, "kernels", kernels);
  offload_lua_set_count(L, "builds", builds);
  offload_lua_set_count(L, "patches", patches);
  return 1;
}

static int push_text(lua_State *L) {
  const offload_buffer *text = lua_touserdata(L, 1);
  lua_pushlstring(L, text->bytes, text->size);
  return 1;
}

static int get_dot(lua_State *L) {
  offload_buffer text = {0};
  offload_status status = offload_graph_dot(graph_at(L, 1), &text);
  lua_pushcfunction(L, push_text);
  lua_pushlightuserdata(L, &text);
  bool raised = status == OFFLOAD_OK && lua_pcall(L, 1, 1, 0) != LUA_OK;
  offload_buffer_free(&text);
  offload_lua_try(L, status);
  return raised ? lua_error(L) : 1;
}

static bool graph_field(lua_State *L, void *object, const char *key) {
  if (strcmp(key, "device") != 0) return false;
  offload_lua_push_device(L, ((offload_graph *)object)->device);
  return true;
}

static void describe_graph(void *object, char *text, size_t size) {
  const offload_graph *graph = object;
  snprintf(text, size, "graph of %zu node%s on %s", graph->nodes.count,
           graph->nodes.count == 1 ? "" : "s", graph->device->id);
}

/* A run in progress has the tasks and the rules on its stack. */
static void drop_user_values(lua_State *L) {
  for (int i = 1; i <= OFFLOAD_LUA_GRAPH_RULES; i++) {
    lua_pushnil(L);
    lua_setiuservalue(L, 1, i);
  }
}

const offload_lua_type offload_lua_graph = {
    .name = "graph",
    .closable = true,
    .user_values = 3,
    .methods = (const luaL_Reg[]){{"capture", capture},
                                  {"add", add},
                                  {"loop", add_loop},
                                  {"branch", add_branch},
                                  {"update", update},
                                  {"run", run_method},
                                  {"optimize", optimize},
                                  {"stats", get_stats},
                                  {"dot", get_dot},
                                  {0}},
    .field = graph_field,
    .describe = describe_graph,
    .closing = drop_user_values,
};

void offload_lua_open_graph(lua_State *L) {
  offload_lua_open_capture(L);
  offload_lua_define_type(L, &offload_lua_graph);
  offload_lua_add_methods(L, &offload_lua_queue, (const luaL_Reg[]){{"run", run_on_queue}, {0}});
  offload_lua_add_methods(L, &offload_lua_device,
                          (const luaL_Reg[]){{"graph", create_graph}, {"run", run_on_queue}, {0}});
}
