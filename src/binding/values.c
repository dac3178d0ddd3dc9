/* Numbers, shapes and arguments, between Lua and the core. */
#include "binding/values.h"

bool offload_lua_to_number(lua_State *L, int index, offload_number *number) {
  if (lua_isinteger(L, index)) {
    *number = (offload_number){OFFLOAD_INTEGER, .integer = lua_tointeger(L, index)};
    return true;
  }
  int type = lua_type(L, index);
  if (type == LUA_TBOOLEAN)
    *number = (offload_number){OFFLOAD_TRUTH, .integer = lua_toboolean(L, index)};
  else if (type != LUA_TNUMBER)
    return false;
  else
    *number = (offload_number){OFFLOAD_REAL, .real = lua_tonumber(L, index)};
  return true;
}

void offload_lua_push_number(lua_State *L, offload_number number) {
  if (number.kind == OFFLOAD_REAL)
    lua_pushnumber(L, number.real);
  else if (number.kind == OFFLOAD_INTEGER)
    lua_pushinteger(L, number.integer);
  else
    lua_pushboolean(L, (int)number.integer);
}

void offload_lua_set_count(lua_State *L, const char *key, uint64_t count) {
  lua_pushinteger(L, count > INT64_MAX ? INT64_MAX : (lua_Integer)count);
  lua_setfield(L, -2, key);
}

void offload_lua_set_text(lua_State *L, const char *key, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, key);
}

void offload_lua_push_weak_table(lua_State *L, const char *mode, int length) {
  lua_createtable(L, length, 0);
  lua_createtable(L, 0, 1);
  offload_lua_set_text(L, "__mode", mode);
  lua_setmetatable(L, -2);
}

offload_type offload_lua_check_type(lua_State *L, int index) {
  const char *names[OFFLOAD_C128 + 1] = {0};
  for (uint32_t type = 0, count = 0; type <= OFFLOAD_C128; type++)
    if (offload_is_element_type(type)) names[count++] = offload_type_names[type];
  int position = offload_lua_check_choice(L, index, "the dtype", names);
  return (offload_type)(position + (position >= OFFLOAD_OPAQUE));
}

uint32_t offload_lua_check_integers(lua_State *L, int index, const char *what, int64_t *items) {
  if (!lua_istable(L, index))
    offload_lua_error(L, "expected a list of integers, got %s", offload_lua_kind_of(L, index));
  index = lua_absindex(L, index);
  uint32_t count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
    if (++count > OFFLOAD_MAX_RANK)
      offload_lua_error(L, "an array has at most %d dimensions", OFFLOAD_MAX_RANK);
  for (uint32_t i = 0; i < count; i++) {
    lua_rawgeti(L, index, i + 1);
    items[i] = offload_lua_check_integer(L, -1, what);
    lua_pop(L, 1);
  }
  return count;
}

void offload_lua_check_shape(lua_State *L, int index, offload_shape *shape) {
  const char *what = "each size in a shape";
  if (lua_type(L, index) == LUA_TNUMBER) {
    shape->rank = 1;
    shape->sizes[0] = offload_lua_check_integer(L, index, what);
  } else if (lua_istable(L, index)) {
    shape->rank = offload_lua_check_integers(L, index, what, shape->sizes);
  } else {
    offload_lua_error(L, "a shape is a number or a list of numbers, got %s",
                      offload_lua_kind_of(L, index));
  }
}

/* Reads the pair on top of the stack into its place in a list. Returns its key, or 0. */
static uint32_t read_item(lua_State *L, offload_number *items, lua_Integer most) {
  lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
  return key >= 1 && key <= most && offload_lua_to_number(L, -1, &items[key - 1]) ? (uint32_t)key
                                                                                  : 0;
}

/* A group or an offset is on top of the stack. Returns its length, or 0 if it is neither. */
static uint32_t read_group(lua_State *L, offload_number *group) {
  if (offload_lua_to_number(L, -1, group)) return 1;
  if (!lua_istable(L, -1)) return 0;
  int table = lua_gettop(L);
  uint32_t count = 0, last = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), count++) {
    uint32_t key = read_item(L, group, 3);
    if (!key) {
      lua_pop(L, 2);
      return 0;
    }
    if (key > last) last = key;
  }
  return count == last ? count : 0;
}

/* Returns NULL, or a description of a table that is neither vector nor range. */
static const char *read_list(lua_State *L, int table, offload_value *value) {
  uint32_t count = 0, last = 0;
  value->list.group_count = value->list.offset_count = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    const char *fault = NULL;
    if (lua_type(L, -2) != LUA_TSTRING) {
      uint32_t key = read_item(L, value->list.items, OFFLOAD_LENGTH(value->list.items));
      if (!key) fault = "a table that is not a short list of numbers (dev:array makes an array)";
      if (key > last) last = key;
      count++;
    } else if (strcmp(lua_tostring(L, -2), "group") == 0) {
      value->list.group_count = read_group(L, value->list.group);
      if (!value->list.group_count) fault = "a table whose group is not one to three numbers";
    } else if (strcmp(lua_tostring(L, -2), "offset") == 0) {
      value->list.offset_count = read_group(L, value->list.offset);
      if (!value->list.offset_count) fault = "a table whose offset is not one to three numbers";
    } else {
      fault = "a table with an unknown key (a range's options are 'group' and 'offset')";
    }
    if (fault) {
      lua_pop(L, 2);
      return fault;
    }
  }
  value->list.count = count;
  return count == 0 ? OFFLOAD_EMPTY_TABLE : count != last ? "a table with a hole" : NULL;
}

void offload_lua_to_value(lua_State *L, int index, offload_value *value) {
  const char *description = NULL;
  const offload_handle *handle;
  switch (lua_type(L, index)) {
  case LUA_TNUMBER:
  case LUA_TBOOLEAN:
    value->kind = OFFLOAD_VALUE_NUMBER;
    offload_lua_to_number(L, index, &value->number);
    return;
  case LUA_TUSERDATA:
    handle = offload_lua_test(L, index, &offload_lua_array);
    if (handle && handle->object && handle->state->runtime) {
      value->kind = OFFLOAD_VALUE_ARRAY;
      value->array = handle->object;
      return;
    }
    if (handle) description = "a closed array";
    handle = offload_lua_test(L, index, &offload_lua_scratch);
    if (handle && handle->object && handle->state->runtime) {
      value->kind = OFFLOAD_VALUE_SCRATCH;
      value->scratch = ((const offload_scratch *)handle->object)->bytes;
      return;
    }
    break;
  case LUA_TSTRING:
    value->kind = OFFLOAD_VALUE_BYTES;
    value->bytes.data = lua_tolstring(L, index, &value->bytes.size);
    return;
  case LUA_TTABLE:
    value->kind = OFFLOAD_VALUE_LIST;
    if (index < 0) index = lua_absindex(L, index);
    description = read_list(L, index, value);
    if (!description || offload_lua_to_struct(L, index, value)) return;
    break;
  case LUA_TLIGHTUSERDATA:
    value->kind = OFFLOAD_VALUE_NULL;
    if (!lua_touserdata(L, index)) return;
    break;
  default: break;
  }
  value->kind = OFFLOAD_VALUE_OTHER;
  value->description = description ? description : offload_lua_kind_of(L, index);
}

void offload_lua_unwrap(lua_State *L, int index) {
  for (int depth = 0; !offload_lua_test(L, index, &offload_lua_array) &&
                      luaL_callmeta(L, index, "__offload_value");
       depth++) {
    if (depth == 16) offload_lua_error(L, "a value stands for itself");
    lua_replace(L, index);
  }
}

void offload_lua_resolve(lua_State *L, int index) {
  index = lua_absindex(L, index);
  if (!lua_istable(L, index) ||
      !offload_lua_replace_table(L, index, offload_lua_is_capturing(L, offload_lua_find_state(L))))
    offload_lua_unwrap(L, index);
}

void offload_lua_tell_watchers(lua_State *L, offload_block *block) {
  luaL_checkstack(L, 4, NULL);
  offload_lua_push_private(L, "before_write");
  if (block)
    lua_pushlightuserdata(L, block);
  else
    lua_pushnil(L);
  offload_retain(block);
  bool told = lua_pcall(L, 1, 0, 0) == LUA_OK;
  if (block && told) block->watchers &= ~(uint32_t)OFFLOAD_WATCHED;
  offload_release(block);
  if (!told) lua_error(L);
}

void offload_lua_before_write(lua_State *L, offload_lua_state *state, offload_block *block) {
  if (!state->watched || (block && !block->watchers)) return;
  if (block && block->watchers & OFFLOAD_REFUSES_CALLS)
    offload_lua_try(L, offload_block_refuse_write());
  offload_lua_tell_watchers(L, block);
}

void offload_lua_before_writing(lua_State *L, offload_lua_state *state, int index) {
  if (!state->watched) return;
  lua_pushvalue(L, index);
  offload_lua_resolve(L, -1);
  const offload_handle *handle = offload_lua_test(L, -1, &offload_lua_array);
  if (handle && handle->object)
    offload_lua_before_write(L, state, ((offload_array *)handle->object)->block);
  lua_pop(L, 1);
}

offload_array *offload_lua_check_array(lua_State *L, int index, offload_access access) {
  offload_lua_resolve(L, index);
  offload_handle *handle = offload_lua_check_handle(L, index, &offload_lua_array);
  offload_array *array = handle->object;
  if (!(access & OFFLOAD_WRITE) || !array->block->watchers) return array;
  offload_lua_before_write(L, handle->state, array->block);
  return offload_lua_array_at(L, index);
}
