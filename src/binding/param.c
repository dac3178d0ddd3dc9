/* Params: making, reading and changing them. */
#include <stdio.h>

#include "binding/graphed.h"
#include "binding/lua_kernel.h"

static offload_param *param_at(lua_State *L, int index) {
  return offload_lua_check(L, index, &offload_lua_param);
}

static offload_param *check_outside_capture(lua_State *L, int index, const char *action) {
  offload_handle *handle = offload_lua_check_handle(L, index, &offload_lua_param);
  offload_lua_check_not_capturing(L, handle->state, action);
  return handle->object;
}

static void keep_value(lua_State *L, int param, int value) {
  if (lua_istable(L, value))
    lua_pushnil(L);
  else
    lua_pushvalue(L, value);
  lua_setiuservalue(L, param, OFFLOAD_LUA_PARAM_VALUE);
}

static int create_param(lua_State *L) {
  lua_settop(L, 1);
  if (offload_lua_test(L, 1, &offload_lua_param))
    check_outside_capture(L, 1, "making a param from another's value");
  offload_lua_resolve(L, 1);
  offload_handle *handle = offload_lua_new(L, &offload_lua_param);
  offload_value value;
  offload_lua_to_value(L, 1, &value);
  offload_param *param = NULL;
  offload_lua_try(L, offload_param_create(&value, &param));
  offload_lua_give(handle, param);
  keep_value(L, 2, 1);
  return 1;
}

static void push_numbers(lua_State *L, const offload_number *numbers, uint32_t count) {
  lua_createtable(L, (int)count, 0);
  for (uint32_t i = 0; i < count; i++) {
    offload_lua_push_number(L, numbers[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

/* The value of the param at 1, in a capture too. */
static int push_value(lua_State *L) {
  offload_value value;
  offload_held_value(&param_at(L, 1)->value, &value);
  if (value.kind == OFFLOAD_VALUE_NUMBER) {
    offload_lua_push_number(L, value.number);
    return 1;
  }
  if (value.kind == OFFLOAD_VALUE_STRUCT) {
    offload_lua_push_struct(L, &value);
    return 1;
  }
  if (value.kind == OFFLOAD_VALUE_LIST) {
    push_numbers(L, value.list.items, value.list.count);
    if (value.list.group_count) {
      push_numbers(L, value.list.group, value.list.group_count);
      lua_setfield(L, -2, "group");
    }
    if (value.list.offset_count) {
      push_numbers(L, value.list.offset, value.list.offset_count);
      lua_setfield(L, -2, "offset");
    }
    return 1;
  }
  lua_getiuservalue(L, 1, OFFLOAD_LUA_PARAM_VALUE);
  const offload_handle *given = offload_lua_test(L, -1, &offload_lua_array);
  if (!given || given->object) return 1;
  /* The script has closed its handle, but the param still holds the array. */
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  const offload_held *held = &param_at(L, 1)->value;
  if (held->kind != OFFLOAD_VALUE_ARRAY) return push_value(L);
  offload_lua_give(handle, offload_retain(held->array));
  keep_value(L, 1, lua_gettop(L));
  return 1;
}

static int get(lua_State *L) {
  check_outside_capture(L, 1, "reading a param with get");
  return push_value(L);
}

/* ---- Changing params ----
 * The stack holds one param and its new value, or two of each. */

static bool has_rules(lua_State *L, int index) {
  bool found = lua_getiuservalue(L, index, OFFLOAD_LUA_PARAM_RULES) != LUA_TNIL;
  lua_pop(L, 1);
  return found;
}

/* Most rules look only at an array's layout, so another array like it concerns none of them. */
static bool concerns_rules(lua_State *L, int index, const offload_param *param,
                           const offload_value *value) {
  bool alike = value->kind == OFFLOAD_VALUE_ARRAY && param->value.kind == OFFLOAD_VALUE_ARRAY &&
               offload_arrays_alike(param->value.array, value->array);
  bool concerns =
      lua_getiuservalue(L, index, alike ? OFFLOAD_LUA_WATCHES_ARRAYS : OFFLOAD_LUA_PARAM_RULES) !=
      LUA_TNIL;
  lua_pop(L, 1);
  return concerns;
}

/* Makes all the changes that the rules ask for, or none: a list of a param, its value, and a
 * kernel or false, for each. */
static int apply_rules(lua_State *L) {
  offload_lua_push_private(L, "follow_params");
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 1);
  size_t count = lua_rawlen(L, 1) / 3, made = 0;
  offload_param_change *changes =
      offload_lua_buffer(L, (count + offload_lua_count_launches(L, 1)) * sizeof *changes);
  for (size_t i = 0; i < count; i++, lua_settop(L, 2)) {
    lua_rawgeti(L, 1, 3 * (lua_Integer)i + 1);
    bool keeps_kernel = lua_rawgeti(L, 1, 3 * (lua_Integer)i + 3) == LUA_TBOOLEAN;
    changes[i] = (offload_param_change){
        param_at(L, 3),
        .kernel = keeps_kernel ? NULL : offload_lua_check(L, 4, &offload_lua_kernel)};
  }
  offload_status status = OFFLOAD_OK;
  for (; made < count && status == OFFLOAD_OK; made++, lua_settop(L, 2)) {
    offload_value value;
    lua_rawgeti(L, 1, 3 * (lua_Integer)made + 2);
    offload_lua_to_value(L, 3, &value);
    status = offload_hold_for_param(&value, &changes[made].value);
  }
  if (status == OFFLOAD_OK) status = offload_lua_change_params(L, 1, changes, count);
  while (made) offload_held_free(&changes[--made].value);
  offload_lua_try(L, status);
  for (lua_Integer at = 1; at <= 3 * (lua_Integer)count; at += 3, lua_settop(L, 2)) {
    lua_rawgeti(L, 1, at);
    lua_rawgeti(L, 1, at + 1);
    keep_value(L, 3, 4);
  }
  offload_lua_commit_launches(L, 1);
  return 0;
}

/* The same for a new number, by the rules' shortcuts, which leave params and numbers on the stack.
 */
static int apply_shortcuts(lua_State *L) {
  enum { RULES = 1, RULE, PARAM, NUMBER };
  lua_getiuservalue(L, 1, OFFLOAD_LUA_PARAM_RULES);
  lua_pushnil(L);
  lua_rotate(L, RULES, 2);
  for (lua_pushnil(L); lua_next(L, RULES); lua_pushvalue(L, RULE)) {
    lua_insert(L, -2);
    lua_replace(L, RULE);
    lua_pushvalue(L, NUMBER);
    lua_call(L, 1, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
  }
  int top = lua_gettop(L);
  size_t count = 0, most = (size_t)top / 2;
  offload_param_change few[16], *changes = few;
  if (most > OFFLOAD_LENGTH(few)) changes = offload_lua_buffer(L, most * sizeof *changes);
  for (int at = PARAM; at < top; at += 2) {
    if (lua_isnil(L, at)) continue;
    offload_param_change *change = &changes[count++];
    *change = (offload_param_change){param_at(L, at), .value.kind = OFFLOAD_VALUE_NUMBER};
    if (!offload_lua_to_number(L, at + 1, &change->value.number)) return luaL_error(L, "no number");
  }
  offload_lua_try(L, offload_params_change(changes, count));
  offload_held_free(&changes[0].value);
  return 0;
}

static bool change_by_shortcuts(lua_State *L) {
  if (lua_type(L, 2) != LUA_TNUMBER) return false;
  lua_pushcfunction(L, apply_shortcuts);
  lua_pushvalue(L, 1);
  lua_pushvalue(L, 2);
  if (lua_pcall(L, 2, 0, 0) == LUA_OK) return true;
  /* An interruption comes only once, so it must not be taken for a refusal. */
  const char *problem = lua_tostring(L, -1);
  if (!problem || strstr(problem, "interrupted")) lua_error(L);
  lua_pop(L, 1);
  return false;
}

static void change_by_rules(lua_State *L) {
  int count = lua_gettop(L);
  for (int attempt = 0; attempt < 2; attempt++) {
    lua_settop(L, count);
    if (attempt) offload_lua_drop_garbage(L);
    lua_pushcfunction(L, apply_rules);
    for (int i = 1; i <= count; i++) lua_pushvalue(L, i);
    if (lua_pcall(L, count, 0, 0) == LUA_OK) return;
  }
  lua_error(L);
}

static int set(lua_State *L) {
  lua_settop(L, 2);
  check_outside_capture(L, 1, "changing a param with set");
  offload_value value;
  offload_lua_to_value(L, 2, &value);
  if (value.kind == OFFLOAD_VALUE_OTHER || value.kind == OFFLOAD_VALUE_STRUCT) {
    offload_lua_resolve(L, 2);
    offload_lua_to_value(L, 2, &value);
  }
  offload_param *param = param_at(L, 1);
  bool changed = concerns_rules(L, 1, param, &value)
                     ? change_by_shortcuts(L)
                     : offload_param_set(param, &value) == OFFLOAD_OK;
  if (!changed) change_by_rules(L);
  keep_value(L, 1, 2);
  lua_settop(L, 1);
  return 1;
}

static int swap(lua_State *L) {
  lua_settop(L, 2);
  for (int i = 1; i <= 2; i++)
    if (!offload_lua_test(L, i, &offload_lua_param))
      offload_lua_error(L, "swap takes two params, got %s", offload_lua_kind_of(L, i));
  offload_param *first = check_outside_capture(L, 1, "swap"), *second = param_at(L, 2);
  if (first == second) return 0;
  offload_value values[2];
  offload_held_value(&second->value, &values[0]);
  offload_held_value(&first->value, &values[1]);
  /* Each change borrows the other param's value. */
  offload_param_change changes[] = {{first, NULL, second->value}, {second, NULL, first->value}};
  if (concerns_rules(L, 1, first, &values[0]) || concerns_rules(L, 2, second, &values[1]) ||
      offload_params_change(changes, 2) != OFFLOAD_OK) {
    for (int i = 2; i >= 1; i--) {
      lua_pushcfunction(L, push_value);
      lua_pushvalue(L, i);
      lua_call(L, 1, 1);
    }
    lua_rotate(L, 2, -1);
    lua_rotate(L, 3, 1);
    change_by_rules(L);
    return 0;
  }
  lua_getiuservalue(L, 1, OFFLOAD_LUA_PARAM_VALUE);
  lua_getiuservalue(L, 2, OFFLOAD_LUA_PARAM_VALUE);
  lua_setiuservalue(L, 1, OFFLOAD_LUA_PARAM_VALUE);
  lua_setiuservalue(L, 2, OFFLOAD_LUA_PARAM_VALUE);
  return 0;
}

/* Gives the param at 1 the set at 2 for its rules, unless it has one. Returns the one it has. */
static int get_rules(lua_State *L) {
  param_at(L, 1);
  if (!has_rules(L, 1) && lua_istable(L, 2)) lua_setiuservalue(L, 1, OFFLOAD_LUA_PARAM_RULES);
  lua_getiuservalue(L, 1, OFFLOAD_LUA_PARAM_RULES);
  return 1;
}

static int watch_arrays(lua_State *L) {
  param_at(L, 1);
  lua_pushboolean(L, true);
  lua_setiuservalue(L, 1, OFFLOAD_LUA_WATCHES_ARRAYS);
  return 0;
}

static int fill(lua_State *L) {
  lua_settop(L, 2);
  param_at(L, 1);
  offload_lua_fill(L, 1, 2);
  return offload_lua_return_target(L);
}

static int copy(lua_State *L) {
  lua_settop(L, 2);
  param_at(L, 1);
  offload_lua_copy(L, 1, 2);
  return offload_lua_return_target(L);
}

/* Another handle of the param, for use until the capture ends. */
static int tie_layout(lua_State *L) {
  lua_settop(L, 1);
  push_value(L);
  offload_handle *handle = offload_lua_new(L, &offload_lua_param);
  offload_lua_give(handle, offload_retain(param_at(L, 1)));
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, OFFLOAD_LUA_PARAM_VALUE);
  lua_pushboolean(L, true);
  lua_setiuservalue(L, -2, OFFLOAD_LUA_TIES_LAYOUT);
  return 1;
}

static void describe_param(void *object, char *text, size_t size) {
  offload_value value;
  offload_held_value(&((offload_param *)object)->value, &value);
  snprintf(text, size, "param holding %s", offload_value_text(&value).text);
}

const offload_lua_type offload_lua_param = {
    .name = "param",
    .user_values = OFFLOAD_LUA_FOLLOWER_RULE,
    .methods = (const luaL_Reg[]){{"get", get}, {"set", set}, {"fill", fill}, {"copy", copy}, {0}},
    .metamethods = (const luaL_Reg[]){{"__offload_value", push_value}, {0}},
    .describe = describe_param,
};

/* ---- Scratch whose size is a param ---- */

/* Its address is the registry's key for the offload.scratch that takes only numbers. */
static const char plain_scratch_key;

static int make_plain_scratch(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &plain_scratch_key);
  lua_insert(L, -3);
  lua_call(L, 2, 1);
  return 1;
}

static int make_scratch(lua_State *L) {
  lua_settop(L, 2);
  if (!offload_lua_test(L, 1, &offload_lua_param)) return make_plain_scratch(L);
  offload_type type = lua_isnil(L, 2) ? OFFLOAD_U8 : offload_lua_check_type(L, 2);
  offload_handle *handle = offload_lua_new(L, &offload_lua_sized_scratch);
  offload_lua_give(handle, offload_retain(param_at(L, 1)));
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, 3, 1);
  lua_pushinteger(L, type);
  lua_setiuservalue(L, 3, OFFLOAD_LUA_SCRATCH_TYPE);
  return 1;
}

static int push_present_scratch(lua_State *L) {
  offload_lua_check(L, 1, &offload_lua_sized_scratch);
  lua_getiuservalue(L, 1, 1);
  offload_lua_resolve(L, -1);
  lua_getiuservalue(L, 1, OFFLOAD_LUA_SCRATCH_TYPE);
  lua_pushstring(L, offload_type_names[lua_tointeger(L, -1)]);
  lua_remove(L, -2);
  return make_plain_scratch(L);
}

const offload_lua_type offload_lua_sized_scratch = {
    .name = "scratch sized by a param",
    .user_values = 2,
    .metamethods = (const luaL_Reg[]){{"__offload_value", push_present_scratch}, {0}},
};

void offload_lua_open_param(lua_State *L) {
  offload_lua_define_type(L, &offload_lua_param);
  offload_lua_define_type(L, &offload_lua_sized_scratch);
  offload_lua_push_private(L, "api");
  lua_getfield(L, -1, "scratch");
  lua_rawsetp(L, LUA_REGISTRYINDEX, &plain_scratch_key);
  lua_pop(L, 1);
  offload_lua_add_public(
      L,
      (const luaL_Reg[]){{"param", create_param}, {"swap", swap}, {"scratch", make_scratch}, {0}});
  offload_lua_add_private(L, (const luaL_Reg[]){{"param_value", push_value},
                                                {"tie_layout", tie_layout},
                                                {"rules_of", get_rules},
                                                {"watch_arrays", watch_arrays},
                                                {0}});
}
