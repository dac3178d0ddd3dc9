/* The object of a Lua kernel, and the nodes of graphs that are lowered from its launches. */
#include "binding/lua_kernel.h"

/* A Lua kernel holds the address of the first. They are also keys in the registry: of its
 * metatable, and of a weak table of the anchors by their addresses. */
static const char kernel_key, anchors_key;

bool offload_lua_is_lua_kernel(lua_State *L, int index) {
  const char *const *tag = lua_touserdata(L, index);
  return tag && lua_rawlen(L, index) == sizeof *tag && *tag == &kernel_key;
}

void offload_lua_push_kernel_state(lua_State *L, int index) { lua_getiuservalue(L, index, 1); }

/* core.lua_kernel(state) */
static int create_kernel(lua_State *L) {
  *(const char **)lua_newuserdatauv(L, sizeof(const char *), 1) = &kernel_key;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &kernel_key);
  lua_setmetatable(L, -2);
  return 1;
}

static int get_state(lua_State *L) {
  if (!offload_lua_is_lua_kernel(L, 1)) return 0;
  offload_lua_push_kernel_state(L, 1);
  return 1;
}

/* ---- Anchors ---- */

static int note_anchor(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &anchors_key);
  lua_pushvalue(L, 1);
  lua_rawsetp(L, -2, lua_topointer(L, 1));
  return 0;
}

/* Pushes the anchor with this key, or nil. */
static bool push_anchor(lua_State *L, const void *key) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &anchors_key);
  bool found = lua_rawgetp(L, -1, key) != LUA_TNIL;
  lua_remove(L, -2);
  return found;
}

const void *offload_lua_keep_anchor(lua_State *L, int holder, int index) {
  if (!offload_lua_test(L, index, &offload_lua_param)) return NULL;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  bool found = push_anchor(L, lua_topointer(L, index));
  lua_pop(L, 1);
  return found ? offload_lua_keep_task(L, holder, index) : NULL;
}

void offload_lua_lower(lua_State *L, int kernel, bool as_node) {
  if (!offload_lua_is_lua_kernel(L, kernel)) return;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  offload_lua_push_private(L, "lower_launch");
  offload_lua_push_kernel_state(L, kernel);
  lua_pushboolean(L, as_node);
  lua_remove(L, kernel);
  lua_rotate(L, kernel, 3);
  lua_call(L, lua_gettop(L) - kernel, LUA_MULTRET);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
}

/* ---- Replacing launches ----
 * A lowered launch is a table; see offload.Lowered. Reading one neither raises nor allocates. */

static void *object_in(lua_State *L, int lowered, int position, const offload_lua_type *type) {
  lua_rawgeti(L, lowered, position);
  const offload_handle *handle = offload_lua_test(L, -1, type);
  lua_pop(L, 1);
  return handle ? handle->object : NULL;
}

/* An operation that has its operands, but is not finished. */
static offload_status make_launch(lua_State *L, int lowered, const void *anchor,
                                  const offload_operation *old, offload_operation **operation) {
  offload_kernel *kernel = object_in(L, lowered, 1, &offload_lua_kernel);
  if (!kernel) return offload_fail(OFFLOAD_INVALID, "the kernel is closed");
  uint32_t count = (uint32_t)lua_rawlen(L, lowered) - 1;
  OFFLOAD_TRY(offload_operation_create(kernel->device->runtime, OFFLOAD_LAUNCHES, kernel, anchor,
                                       count, operation));
  offload_status status = OFFLOAD_OK;
  lua_getfield(L, lowered, "kept");
  for (uint32_t i = 0; i < count && status == OFFLOAD_OK; i++, lua_pop(L, 2)) {
    bool is_kept = lua_rawgeti(L, -1, i + 2) != LUA_TNIL;
    lua_rawgeti(L, lowered, i + 2);
    status = is_kept ? offload_operation_inherit(*operation, i, old, (uint32_t)lua_tointeger(L, -2))
                     : offload_lua_set_operand(L, lua_gettop(L), *operation, i);
  }
  lua_pop(L, 1);
  return status;
}

/* The graph lets go of an anchor that no node has any more. */
static void release_anchor(lua_State *L, int graph, const void *key) {
  push_anchor(L, key);
  const offload_handle *handle = offload_lua_test(L, -1, &offload_lua_param);
  const offload_param *anchor = handle ? handle->object : NULL;
  if (!anchor || anchor->operands || lua_getiuservalue(L, graph, 1) != LUA_TTABLE) return;
  lua_pushnil(L);
  lua_rawsetp(L, -2, key);
}

static offload_choice *choice_of(lua_State *L, int node) {
  offload_choice *choice =
      offload_node_in_use(offload_lua_check(L, node, &offload_lua_node))->choice;
  if (!choice) offload_lua_error(L, "the node is closed");
  return choice;
}

bool offload_lua_update_lowered(lua_State *L, int node, int graph, int options) {
  int kernel = options, range = options + 1, arguments = options + 2, top = lua_gettop(L);
  const offload_operation *old = offload_choice_active(choice_of(L, node));
  bool was_lua = old->kernel && old->task,
       is_lua = lua_isnil(L, kernel) ? was_lua : offload_lua_is_lua_kernel(L, kernel);
  if (!old->kernel) return false;
  if (was_lua != is_lua && (lua_isnil(L, range) || lua_isnil(L, arguments)))
    offload_lua_error(L,
                      "between a Lua kernel and one in OpenCL C, update needs range and args too");
  if (!is_lua) return false;
  offload_lua_push_private(L, "lower_update");
  const void *old_anchor = old->task;
  push_anchor(L, old_anchor);
  if (lua_isnil(L, kernel))
    lua_pushnil(L);
  else
    offload_lua_push_kernel_state(L, kernel);
  lua_pushvalue(L, range);
  lua_pushvalue(L, arguments);
  lua_pushboolean(L, !old->choice->plain);
  lua_call(L, 5, 1);
  lua_rawgeti(L, top + 1, 2);
  const void *anchor = offload_lua_keep_task(L, graph, top + 2);
  offload_choice *choice = choice_of(L, node);
  if (offload_choice_active(choice) != old)
    offload_lua_error(L, "the node changed during its update");
  offload_operation *operation = NULL;
  offload_status status = make_launch(L, top + 1, anchor, old, &operation);
  if (status == OFFLOAD_OK) status = offload_operation_finish(operation);
  if (status == OFFLOAD_OK) status = offload_choice_replace(choice, operation);
  offload_release(operation);
  offload_lua_try(L, status);
  if (was_lua) release_anchor(L, graph, old_anchor);
  return true;
}

size_t offload_lua_count_launches(lua_State *L, int list) {
  size_t count = 0;
  if (lua_getfield(L, list, "launches") == LUA_TTABLE)
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) count++;
  lua_pop(L, 1);
  return count;
}

typedef OFFLOAD_LIST(offload_replacement) replacement_list;

/* Sub-graphs have copies of a node, so several operations may have the anchor. */
static offload_status add_replacements(lua_State *L, int lowered, offload_param_change *change,
                                       replacement_list *list) {
  *change = (offload_param_change){.param = object_in(L, lowered, 2, &offload_lua_param)};
  if (!change->param) return offload_fail(OFFLOAD_INVALID, "the node is closed");
  offload_value range;
  lua_getfield(L, lowered, "range");
  offload_lua_to_value(L, -1, &range);
  lua_pop(L, 1);
  OFFLOAD_TRY(offload_hold_for_param(&range, &change->value));
  /* New operands go to the front, so they are not visited. */
  for (offload_link *link = change->param->operands; link; link = link->next) {
    offload_operation *old = OFFLOAD_CONTAINER(link, offload_operand, link)->operation;
    OFFLOAD_TRY(OFFLOAD_APPEND(list, ((offload_replacement){old, NULL})));
    OFFLOAD_TRY(make_launch(L, lowered, old->task, old, &list->items[list->count - 1].made));
  }
  return OFFLOAD_OK;
}

offload_status offload_lua_change_params(lua_State *L, int list, offload_param_change *changes,
                                         size_t count) {
  int top = lua_gettop(L);
  size_t all = count;
  replacement_list replacements = {0};
  offload_status status = OFFLOAD_OK;
  if (lua_getfield(L, list, "launches") == LUA_TTABLE)
    for (lua_pushnil(L); status == OFFLOAD_OK && lua_next(L, top + 1); lua_pop(L, 1))
      status = add_replacements(L, top + 3, &changes[all++], &replacements);
  lua_settop(L, top);
  if (status == OFFLOAD_OK)
    status = offload_replace_launches(changes, all, replacements.items, replacements.count);
  while (all > count) offload_held_free(&changes[--all].value);
  while (replacements.count) offload_release(replacements.items[--replacements.count].made);
  free(replacements.items);
  return status;
}

void offload_lua_commit_launches(lua_State *L, int list) {
  if (lua_getfield(L, list, "launches") == LUA_TTABLE)
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
      lua_getfield(L, -1, "commit");
      lua_call(L, 0, 0);
    }
  lua_pop(L, 1);
}

/* core.replace_launches { launches = } */
static int replace_launches(lua_State *L) {
  offload_param_change *changes =
      offload_lua_buffer(L, offload_lua_count_launches(L, 1) * sizeof *changes);
  offload_lua_try(L, offload_lua_change_params(L, 1, changes, 0));
  offload_lua_commit_launches(L, 1);
  return 0;
}

static int collect(lua_State *L) {
  lua_gc(L, LUA_GCCOLLECT);
  return 0;
}

void offload_lua_open_lowering(lua_State *L) {
  offload_lua_push_weak_table(L, "v", 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &anchors_key);
  offload_lua_add_private(L, (const luaL_Reg[]){{"lua_kernel", create_kernel},
                                                {"lua_kernel_state", get_state},
                                                {"replace_launches", replace_launches},
                                                {"note_anchor", note_anchor},
                                                {"collect", collect},
                                                {0}});
  offload_lua_push_core(L);
  luaL_getsubtable(L, -1, "lua_kernel_metatable");
  lua_pushliteral(L, "offload.kernel");
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "__name");
  lua_setfield(L, -2, "__metatable");
  lua_pushcfunction(L, offload_lua_call_kernel);
  lua_setfield(L, -2, "__call");
  lua_rawsetp(L, LUA_REGISTRYINDEX, &kernel_key);
  lua_pop(L, 1);
}
