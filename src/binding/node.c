/* Nodes: ordering one after others, and changing what one does. */
#include <stdio.h>

#include "binding/lua_kernel.h"

enum { MOST_OPERANDS = 1 + OFFLOAD_MAX_ARGUMENT_BYTES / 8 };

static offload_node *check_node(lua_State *L, int index) {
  offload_node *node = offload_node_in_use(offload_lua_check(L, index, &offload_lua_node));
  lua_getiuservalue(L, index, 1);
  offload_lua_check(L, -1, &offload_lua_graph);
  lua_pop(L, 1);
  if (!node->graph) offload_lua_error(L, "the node is closed: the capture that made it failed");
  return node;
}

static int after(lua_State *L) {
  int count = lua_gettop(L) - 1;
  check_node(L, 1);
  offload_node **others = offload_lua_buffer(L, (size_t)count * sizeof *others);
  for (int i = 0; i < count; i++) others[i] = check_node(L, 2 + i);
  offload_lua_try(L, offload_node_after(check_node(L, 1), others, (size_t)count));
  lua_settop(L, 1);
  return 1;
}

/* ---- node:update ---- */

/* The stack holds the options' values, and then each of `args` after its key. */
enum { NODE = 1, OPTIONS, GRAPH, KERNEL, RANGE, ARGUMENTS, FIRST_PAIR };

typedef struct revision {
  const offload_operation *old;
  offload_kernel *kernel;
  uint32_t first, count;      /* the operands that `args` may name */
  int sources[MOST_OPERANDS]; /* by operand: its index on the stack, or 0 to keep it */
} revision;

static const char *argument_name(const revision *change, uint32_t index) {
  static const char *const names[][2] = {[OFFLOAD_COPIES] = {"to", "from"},
                                         [OFFLOAD_FILLS] = {"to", "value"},
                                         [OFFLOAD_LOOPS] = {"flag", "max"},
                                         [OFFLOAD_BRANCHES] = {"flag"}};
  const char *name = change->kernel ? change->kernel->signature->parameters[index].name
                                    : names[change->old->kind][index];
  return name ? name : "";
}

static const char *revision_name(const revision *change) {
  return change->kernel ? change->kernel->signature->name : offload_operation_name(change->old);
}

static uint32_t find_argument(lua_State *L, const revision *change, int key) {
  if (lua_type(L, key) == LUA_TSTRING) {
    for (uint32_t i = 0; i < change->count; i++)
      if (strcmp(argument_name(change, i), lua_tostring(L, key)) == 0) return i;
    offload_lua_error(L, "'%s' has no parameter named '%.100s'", revision_name(change),
                      lua_tostring(L, key));
  }
  int64_t position = offload_lua_check_integer(L, key, "a key of args that is no name");
  if (position < 1 || position > change->count)
    offload_lua_error(L, "'%s' has no argument %lld; it takes %u", revision_name(change),
                      (long long)position, change->count);
  return (uint32_t)position - 1;
}

/* A list gives all the arguments, and any other table some of them. */
static void place_arguments(lua_State *L, revision *change) {
  int pairs = (lua_gettop(L) + 1 - FIRST_PAIR) / 2;
  bool list = !lua_isnil(L, ARGUMENTS);
  for (int key = FIRST_PAIR; key < lua_gettop(L); key += 2)
    list = list && lua_isinteger(L, key) && lua_tointeger(L, key) >= 1 &&
           lua_tointeger(L, key) <= pairs;
  if (change->kernel && (list || lua_isnil(L, ARGUMENTS)))
    offload_lua_try(L, offload_check_argument_count(
                           change->kernel, list ? (size_t)pairs : change->old->operand_count - 1));
  for (int key = FIRST_PAIR; key < lua_gettop(L); key += 2) {
    uint32_t index = find_argument(L, change, key);
    if (change->sources[change->first + index])
      offload_lua_error(L, "args gives '%s' twice", argument_name(change, index));
    change->sources[change->first + index] = key + 1;
  }
  for (uint32_t i = 0; i < change->count; i++)
    if (!change->sources[change->first + i] && change->first + i >= change->old->operand_count)
      offload_lua_error(L, "'%s' needs a value for argument %u (%s)", revision_name(change), i + 1,
                        argument_name(change, i));
}

static offload_status revise(lua_State *L, const revision *change, offload_node *node,
                             const void *task) {
  uint32_t count = change->kernel ? 1 + change->count : change->old->operand_count;
  offload_operation *operation = NULL;
  OFFLOAD_TRY(offload_operation_create(node->graph->device->runtime, change->old->kind,
                                       change->kernel, task, count, &operation));
  offload_status status = OFFLOAD_OK;
  for (uint32_t i = 0; i < count && status == OFFLOAD_OK; i++)
    status = change->sources[i] ? offload_lua_set_operand(L, change->sources[i], operation, i)
                                : offload_operation_inherit(operation, i, change->old, i);
  if (status == OFFLOAD_OK) status = offload_operation_finish(operation);
  if (status == OFFLOAD_OK) status = offload_choice_replace(node->choice, operation);
  offload_release(operation);
  return status;
}

static void push_options(lua_State *L) {
  if (!lua_istable(L, OPTIONS))
    offload_lua_error(L, "expected a table such as { kernel =, range =, args = }, got %s",
                      offload_lua_kind_of(L, OPTIONS));
  offload_lua_check_options(L, OPTIONS, (const char *const[]){"kernel", "range", "args", NULL});
  lua_getiuservalue(L, NODE, 1);
  offload_lua_option(L, OPTIONS, "kernel");
  offload_lua_option(L, OPTIONS, "range");
  if (offload_lua_option(L, OPTIONS, "args") != LUA_TNIL && !lua_istable(L, ARGUMENTS))
    offload_lua_error(L, "args must be a table, got %s", offload_lua_kind_of(L, ARGUMENTS));
}

/* Leaves the stack as the enumeration above says. Nothing after this can run Lua code. */
static const void *push_operands(lua_State *L) {
  if (!lua_isnil(L, ARGUMENTS)) {
    for (lua_pushnil(L); lua_next(L, ARGUMENTS); lua_pushvalue(L, -2)) {
      if (lua_gettop(L) > FIRST_PAIR + 2 * MOST_OPERANDS)
        offload_lua_error(L, "args has more values than any kernel takes");
      luaL_checkstack(L, LUA_MINSTACK, NULL);
    }
  }
  offload_lua_resolve_operand(L, RANGE);
  for (int value = FIRST_PAIR + 1; value <= lua_gettop(L); value += 2)
    offload_lua_resolve_operand(L, value);
  const void *task = lua_isfunction(L, KERNEL) ? offload_lua_keep_task(L, GRAPH, KERNEL) : NULL;
  offload_lua_keep_followers(L, RANGE, lua_gettop(L));
  return task;
}

static void check_task_update(lua_State *L, const offload_node *node) {
  if (!lua_isfunction(L, KERNEL) || !lua_isnil(L, RANGE) || !lua_isnil(L, ARGUMENTS))
    offload_lua_error(L, "a host task's only update is { kernel = another function }");
  if (!node->choice->plain)
    offload_lua_error(L, "a host task of a choice cannot be replaced; select another");
}

static int update(lua_State *L) {
  lua_settop(L, OPTIONS);
  check_node(L, NODE);
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "update");
  push_options(L);
  if (check_node(L, NODE)->choice && offload_lua_update_lowered(L, NODE, GRAPH, KERNEL)) {
    lua_settop(L, NODE);
    return 1;
  }
  const void *task = push_operands(L);
  offload_node *node = check_node(L, NODE);
  if (!node->choice)
    offload_lua_error(L, "a sub-graph cannot be updated; change its params or choices");
  revision change;
  change.old = offload_choice_active(node->choice);
  change.kernel = change.old->kernel;
  change.first = change.kernel ? 1 : 0;
  change.count = change.old->kind == OFFLOAD_BRANCHES ? 1 : 2;
  if (change.kernel) {
    if (!lua_isnil(L, KERNEL)) change.kernel = offload_lua_check(L, KERNEL, &offload_lua_kernel);
    change.count = change.kernel->argument_count;
  } else if (change.old->kind == OFFLOAD_CALLS) {
    check_task_update(L, node);
    change.count = 0;
  } else if (!lua_isnil(L, KERNEL) || !lua_isnil(L, RANGE)) {
    offload_lua_error(L, "a %s has no kernel or range; update its args", revision_name(&change));
  }
  memset(change.sources, 0, (1 + change.count) * sizeof *change.sources);
  if (!lua_isnil(L, RANGE)) change.sources[0] = RANGE;
  place_arguments(L, &change);
  offload_lua_try(L, revise(L, &change, node, task));
  if (task) offload_lua_prune_tasks(L, GRAPH);
  lua_settop(L, NODE);
  return 1;
}

/* ---- Fields ---- */

static bool node_field(lua_State *L, void *object, const char *key) {
  (void)object;
  if (strcmp(key, "graph") == 0) {
    lua_getiuservalue(L, 1, 1);
    return true;
  }
  if (strcmp(key, "trips") != 0 || !offload_node_trips(check_node(L, 1))) return false;
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_lua_give(handle, offload_retain(offload_node_trips(check_node(L, 1))));
  return true;
}

static void describe_node(void *object, char *text, size_t size) {
  const offload_node *node = offload_node_in_use(object);
  if (node->graph)
    snprintf(text, size, "node %u (%s) of a graph on %s", node->number + 1, offload_node_name(node),
             node->graph->device->id);
  else
    snprintf(text, size, "node (closed)");
}

const offload_lua_type offload_lua_node = {
    .name = "node",
    .user_values = 1,
    .methods = (const luaL_Reg[]){{"after", after}, {"update", update}, {0}},
    .field = node_field,
    .describe = describe_node,
};

void offload_lua_open_node(lua_State *L) { offload_lua_define_type(L, &offload_lua_node); }
