/* Turning calls into nodes, and the capture in progress. */
#include <stdatomic.h>
#include <stdio.h>

#include "binding/lua_kernel.h"
#include "binding/program.h"

/* About what the core keeps for a node, which Lua's collector cannot see. */
enum { NODE_BYTES = 1024 };

/* ---- Adding nodes ---- */

/* Pops a rule, or another graph's chain of them, onto the graph's chain. */
static void keep_rules(lua_State *L, int graph) {
  lua_createtable(L, 2, 0);
  lua_insert(L, -2);
  lua_rawseti(L, -2, 1);
  lua_getiuservalue(L, graph, OFFLOAD_LUA_GRAPH_RULES);
  lua_rawseti(L, -2, 2);
  lua_setiuservalue(L, graph, OFFLOAD_LUA_GRAPH_RULES);
}

static offload_handle *push_node(lua_State *L, int graph) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_node);
  lua_pushvalue(L, graph);
  lua_setiuservalue(L, -2, 1);
  offload_lua_report_bytes(L, handle->state, NODE_BYTES);
  return handle;
}

static offload_node *add_made(lua_State *L, offload_graph *graph, offload_operation *operation,
                              offload_handle *handle) {
  offload_node *node = NULL;
  offload_status status = offload_graph_add_operation(graph, operation, &node);
  offload_release(operation);
  offload_lua_try(L, status);
  offload_lua_give(handle, offload_retain(node));
  return node;
}

/* An operation that finds no memory for its line goes without. */
static void note_line(lua_State *L, offload_operation *operation) {
  lua_Debug frame;
  char text[LUA_IDSIZE + 16];
  if (!offload_lua_find_caller(L, offload_lua_find_state(L), &frame)) return;
  snprintf(text, sizeof text, "%s:%d", frame.short_src, frame.currentline);
  operation->line = strdup(text);
}

offload_node *offload_lua_add_operation(lua_State *L, int graph, offload_operation_kind kind,
                                        int first, int count) {
  for (int i = 0; i < count; i++) offload_lua_resolve_operand(L, first + i);
  offload_handle *handle = push_node(L, graph);
  const void *anchor = offload_lua_keep_anchor(L, graph, first);
  offload_lua_keep_followers(L, first, first + count - 1);
  offload_graph *object = offload_lua_check(L, graph, &offload_lua_graph);
  offload_kernel *kernel =
      kind == OFFLOAD_LAUNCHES ? offload_lua_check(L, first - 1, &offload_lua_kernel) : NULL;
  offload_operation *operation = NULL;
  offload_lua_try(L, offload_lua_make_operation(L, kind, kernel, anchor, first, count, &operation));
  if (kernel && kernel->program->is_generated) note_line(L, operation);
  return add_made(L, object, operation, handle);
}

void offload_lua_add_task(lua_State *L, int graph, int function) {
  offload_handle *handle = push_node(L, graph);
  const void *task = offload_lua_keep_task(L, graph, function);
  offload_graph *object = offload_lua_check(L, graph, &offload_lua_graph);
  offload_operation *operation = NULL;
  offload_lua_try(L, offload_lua_make_operation(L, OFFLOAD_CALLS, NULL, task, 0, 0, &operation));
  add_made(L, object, operation, handle);
}

void offload_lua_add_choice(lua_State *L, int graph, int choice) {
  offload_lua_flush_expressions(L);
  offload_handle *handle = push_node(L, graph);
  offload_lua_keep_tasks(L, graph, choice);
  offload_node *node = NULL;
  offload_lua_try(L, offload_graph_add(offload_lua_check(L, graph, &offload_lua_graph),
                                       offload_lua_check(L, choice, &offload_lua_choice), &node));
  offload_lua_give(handle, offload_retain(node));
}

void offload_lua_add_graph(lua_State *L, int graph, int child, uint64_t times) {
  offload_lua_flush_expressions(L);
  offload_handle *handle = push_node(L, graph);
  offload_lua_keep_tasks(L, graph, child);
  offload_node *node = NULL;
  offload_lua_try(L, offload_graph_add_graph(offload_lua_check(L, graph, &offload_lua_graph),
                                             offload_lua_check(L, child, &offload_lua_graph), times,
                                             &node));
  offload_lua_give(handle, offload_retain(node));
  lua_getiuservalue(L, child, OFFLOAD_LUA_GRAPH_RULES);
  keep_rules(L, graph);
  offload_lua_report_bytes(L, handle->state, (uint64_t)node->size * NODE_BYTES);
}

/* ---- The capture in progress ---- */

struct offload_lua_capturing {
  lua_Integer identity;
  offload_node_scope scope;
  struct offload_lua_capturing *outer;
};

/* Its address is the key, in Lua's registry, of the innermost capture's graph or false. */
static const char graph_key;

int offload_lua_push_capturing(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &graph_key);
  return lua_gettop(L);
}

/* What a node writes is not known for good when it is captured, as params may come to hold
 * other arrays, so the expressions that were written before it are computed before it. */
static void announce_node(lua_State *L) {
  if (!offload_lua_get_state(L)->watched) return;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  offload_lua_push_private(L, "before_node");
  lua_call(L, 0, 0);
}

static void capture_launch(lua_State *L, int kernel) {
  announce_node(L);
  if (lua_gettop(L) == kernel) lua_pushnil(L);
  int count = lua_gettop(L) - kernel;
  offload_lua_add_operation(L, offload_lua_push_capturing(L), OFFLOAD_LAUNCHES, kernel + 1, count);
  lua_remove(L, -2);
}

static void capture_pair(lua_State *L, offload_operation_kind kind, int first, int second) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  announce_node(L);
  int graph = offload_lua_push_capturing(L);
  lua_pushvalue(L, first);
  lua_pushvalue(L, second);
  offload_lua_add_operation(L, graph, kind, graph + 1, 2);
  lua_replace(L, graph);
  lua_settop(L, graph);
}

static void capture_fill(lua_State *L, int array, int value) {
  capture_pair(L, OFFLOAD_FILLS, array, value);
}

static void capture_copy(lua_State *L, int to, int from) {
  capture_pair(L, OFFLOAD_COPIES, to, from);
}

offload_handle *offload_lua_hold_graph(lua_State *L, int graph) {
  offload_handle *holder = offload_lua_new(L, &offload_lua_graph);
  offload_lua_give(holder, offload_retain(offload_lua_check(L, graph, &offload_lua_graph)));
  return holder;
}

/* Takes whether to wait for the kernels, the graph, and the body. */
static int run_body(lua_State *L) {
  lua_pushvalue(L, 2);
  lua_call(L, 1, 0);
  if (offload_lua_push_private(L, "after_capture") != LUA_TNIL) lua_call(L, 0, 0);
  offload_graph *graph = offload_lua_test(L, 2, &offload_lua_graph)->object;
  if (graph && lua_toboolean(L, 1)) offload_lua_try(L, offload_graph_await_kernels(graph));
  return 0;
}

static bool capture_body(lua_State *L, int graph, int body, offload_node_scope scope, bool waits) {
  static const offload_lua_capture hooks = {capture_launch, capture_fill, capture_copy};
  static atomic_llong captures;
  const offload_handle *handle = offload_lua_test(L, graph, &offload_lua_graph);
  offload_graph *object = handle->object;
  offload_lua_state *state = handle->state;
  struct offload_lua_capturing *outer = state->capturing, capturing = {++captures, scope, outer};
  offload_node_scope outer_scope = object->scope;
  int outer_graph = offload_lua_push_capturing(L);
  lua_pushvalue(L, graph);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &graph_key);
  bool outer_in_finalizer = state->captures_in_finalizer;
  state->captures_in_finalizer = offload_lua_in_finalizer(L);
  state->capture = &hooks;
  state->capturing = &capturing;
  state->runtime->defers_builds = true;
  object->scope = scope;
  object->captures++;

  /* With no continuation a yield is an error, so a capture never outlives this call. */
  lua_pushcfunction(L, run_body);
  lua_pushboolean(L, waits);
  lua_pushvalue(L, graph);
  lua_pushvalue(L, body);
  bool captured = lua_pcall(L, 3, 0, 0) == LUA_OK;

  object->captures--;
  object->scope = outer_scope;
  state->capturing = outer;
  state->captures_in_finalizer = outer_in_finalizer;
  state->capture = outer ? &hooks : NULL;
  state->runtime->defers_builds = outer;
  lua_rotate(L, outer_graph, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &graph_key);
  return captured;
}

bool offload_lua_capture_into(lua_State *L, int graph, int body, offload_node_scope scope) {
  bool outermost = !offload_lua_test(L, graph, &offload_lua_graph)->state->capturing;
  return capture_body(L, graph, body, scope, outermost);
}

/* core.within(capture, graph, fn, ...) calls `fn` in a capture that encloses the present one, or
 * with two nils outside all captures. Returns nothing if that capture has ended. */
static int call_within(lua_State *L) {
  offload_lua_state *state = offload_lua_get_state(L);
  struct offload_lua_capturing *present = state->capturing, *wanted = present;
  while (wanted && wanted->identity != lua_tointeger(L, 1)) wanted = wanted->outer;
  if (!wanted && !lua_isnil(L, 1)) return 0;
  offload_graph *graph = wanted ? offload_lua_check(L, 2, &offload_lua_graph) : NULL;
  offload_lua_push_capturing(L);
  lua_replace(L, 1);
  if (graph)
    lua_pushvalue(L, 2);
  else
    lua_pushboolean(L, false);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &graph_key);
  const offload_lua_capture *hooks = state->capture;
  offload_node_scope scope = graph ? graph->scope : (offload_node_scope){0};
  bool deferred = state->runtime->defers_builds;
  if (graph) graph->scope = wanted->scope;
  state->capturing = wanted;
  state->capture = wanted ? hooks : NULL;
  state->runtime->defers_builds = wanted;
  bool called = lua_pcall(L, lua_gettop(L) - 3, 0, 0) == LUA_OK;
  if (graph) graph->scope = scope; /* its capture holds it */
  state->capturing = present;
  state->capture = hooks;
  state->runtime->defers_builds = deferred;
  lua_pushvalue(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &graph_key);
  if (!called) return lua_error(L);
  lua_pushboolean(L, true);
  return 1;
}

static int prepare(lua_State *L) {
  lua_settop(L, 2);
  offload_device *device = offload_lua_check_device(L, 1);
  if (!lua_isfunction(L, 2))
    offload_lua_error(L, "prepare takes a function, got %s", offload_lua_kind_of(L, 2));
  offload_lua_flush_expressions(L);
  offload_handle *shown = offload_lua_new(L, &offload_lua_graph);
  offload_graph *graph = NULL;
  offload_lua_try(L, offload_graph_create(device, &graph));
  offload_lua_give(shown, graph);
  offload_handle *holder = offload_lua_hold_graph(L, 3); /* the function may close the other */
  offload_handle *handle = offload_lua_new(L, &offload_lua_build);
  bool captured = capture_body(L, 3, 2, graph->scope, false);
  offload_build *build = NULL;
  offload_status status = captured ? offload_graph_build_kernels(graph, &build) : OFFLOAD_OK;
  offload_lua_close(shown);
  offload_lua_close(holder);
  if (!captured) return lua_error(L);
  offload_lua_try(L, status);
  offload_lua_give(handle, build);
  return 1;
}

/* Nothing, or a number that no other capture or body has, and the graph. */
static int get_capture(lua_State *L) {
  const offload_lua_state *state = offload_lua_get_state(L);
  if (!offload_lua_is_capturing(L, state)) return 0;
  lua_pushinteger(L, state->capturing->identity);
  offload_lua_push_capturing(L);
  return 2;
}

/* ---- What the Lua layer asks of the capture in progress ---- */

static offload_graph *captured_graph(lua_State *L) {
  return offload_lua_check(L, offload_lua_push_capturing(L), &offload_lua_graph);
}

static int keep_rule(lua_State *L) {
  captured_graph(L);
  lua_pushvalue(L, 1);
  keep_rules(L, lua_gettop(L) - 1);
  return 0;
}

/* A closed graph counts none: only adding a node to it is an error. */
static int count_nodes(lua_State *L) {
  const offload_handle *handle =
      offload_lua_test(L, offload_lua_push_capturing(L), &offload_lua_graph);
  const offload_graph *graph = handle ? handle->object : NULL;
  lua_pushinteger(L, graph ? (lua_Integer)graph->nodes.count : 0);
  return 1;
}

static int move_back(lua_State *L) {
  uint32_t first = (uint32_t)luaL_checkinteger(L, 1), place = (uint32_t)luaL_checkinteger(L, 2);
  offload_graph *graph = captured_graph(L);
  if (first < graph->nodes.count) offload_graph_move_back(graph, first, place);
  return 0;
}

/* Whether the nodes so far of the open loop write the array, and whether one is a host task. */
static int body_writes(lua_State *L) {
  const offload_array *array = offload_lua_check_array(L, 1, OFFLOAD_READ);
  const offload_graph *graph = captured_graph(L);
  const offload_node *loop = graph->scope.parent;
  if (!loop) return 0;
  offload_work_access read = {&array->block->resource, array->offset, array->extent,
                              .is_block = true};
  lua_pushboolean(L, offload_node_body_conflicts(loop, offload_access_bytes(&read)));
  bool has_task = false;
  for (uint32_t at = loop->position; at < loop->position + loop->size; at++)
    has_task |= offload_node_has_task(graph->nodes.items[at]);
  lua_pushboolean(L, has_task);
  return 2;
}

/* In an update, the number or array that the node which the next one replaces has for a name. */
static int replaced_argument(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  const offload_operation *old = offload_graph_next_replaced(captured_graph(L));
  lua_pop(L, 1);
  for (uint32_t i = 1; old && old->kernel && i < old->operand_count; i++) {
    const char *own = old->kernel->signature->parameters[i - 1].name;
    offload_value value;
    if (!own || strcmp(own, name) != 0) continue;
    offload_lua_try(L, offload_operation_value(old, i, &value));
    if (value.kind == OFFLOAD_VALUE_NUMBER) offload_lua_push_number(L, value.number);
    if (value.kind == OFFLOAD_VALUE_ARRAY) offload_lua_give(handle, offload_retain(value.array));
    return value.kind == OFFLOAD_VALUE_NUMBER || value.kind == OFFLOAD_VALUE_ARRAY;
  }
  return 0;
}

void offload_lua_open_capture(lua_State *L) {
  lua_pushboolean(L, false);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &graph_key);
  offload_lua_add_methods(L, &offload_lua_device, (const luaL_Reg[]){{"prepare", prepare}, {0}});
  offload_lua_add_private(L, (const luaL_Reg[]){{"capturing", get_capture},
                                                {"within", call_within},
                                                {"keep_rule", keep_rule},
                                                {"count_nodes", count_nodes},
                                                {"move_back", move_back},
                                                {"body_writes", body_writes},
                                                {"replaced_argument", replaced_argument},
                                                {0}});
}
