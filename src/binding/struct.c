/* Tables that stand for structs, between Lua and the core's entries. */
#include "core/launch/struct.h"

#include "binding/values.h"

/* This holds the largest block of arguments, even as single bytes. It also ends a cycle. */
enum { MAX_TABLE_BYTES = 1 << 20 };

static void add_aligned(offload_buffer *buffer, const char *bytes, size_t size) {
  static const char zeros[_Alignof(offload_entry)];
  offload_buffer_add(buffer, bytes, size);
  offload_buffer_add(buffer, zeros, -size % sizeof zeros);
}

/* The name of the key at `index`, or NULL if no field can have it. */
static const char *name_at(lua_State *L, int index) {
  size_t length = 0;
  const char *name = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &length) : NULL;
  return length && strlen(name) == length ? name : NULL;
}

/* Looking the name up would allocate it. */
static bool stands_for_another(lua_State *L, int table) {
  int top = lua_gettop(L);
  bool found = false;
  if (lua_getmetatable(L, table))
    for (lua_pushnil(L); !found && lua_next(L, top + 1); lua_pop(L, 1))
      found = name_at(L, -2) && strcmp(lua_tostring(L, -2), "__offload_value") == 0;
  lua_settop(L, top);
  return found;
}

static void classify_table(lua_State *L, int table, offload_entry *entry) {
  *entry = (offload_entry){OFFLOAD_OTHER_ENTRY, .description = "an expression"};
  if (stands_for_another(L, table)) return;
  lua_Unsigned length = lua_rawlen(L, table), count = 0, named = 0, listed = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), count++) {
    named += name_at(L, -2) != NULL;
    listed += lua_isinteger(L, -2) && (lua_Unsigned)lua_tointeger(L, -2) - 1 < length;
  }
  entry->description = "a table with a hole, or with keys of both kinds";
  if (count != named && (count != listed || count != length)) return;
  entry->kind = named ? OFFLOAD_NAMED_ENTRY : OFFLOAD_LIST_ENTRY;
  entry->count = (uint32_t)count;
}

/* Adds the value on top of the stack. On failure the stack may be left higher. */
static bool add_entry(lua_State *L, offload_buffer *buffer, const char *name, int depth) {
  int value = lua_gettop(L);
  size_t start = buffer->size, length = 0;
  const char *bytes = lua_type(L, value) == LUA_TSTRING ? lua_tolstring(L, value, &length) : NULL;
  if (depth > OFFLOAD_MAX_FIELD_DEPTH || start + strlen(name) + length > MAX_TABLE_BYTES ||
      !lua_checkstack(L, 4))
    return false;
  offload_entry entry = {.kind = OFFLOAD_NUMBER_ENTRY};
  if (bytes)
    entry = (offload_entry){OFFLOAD_BYTES_ENTRY, .count = (uint32_t)length};
  else if (lua_istable(L, value))
    classify_table(L, value, &entry);
  else if (!offload_lua_to_number(L, value, &entry.number))
    entry = (offload_entry){OFFLOAD_OTHER_ENTRY, .description = offload_lua_kind_of(L, value)};
  offload_buffer_add(buffer, &entry, sizeof entry);
  add_aligned(buffer, name, strlen(name) + 1);
  entry.contents = (uint32_t)(buffer->size - start);
  if (bytes) add_aligned(buffer, bytes, length);
  for (uint32_t i = 1; entry.kind == OFFLOAD_LIST_ENTRY && i <= entry.count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, value, i);
    if (!add_entry(L, buffer, "", depth + 1)) return false;
  }
  if (entry.kind == OFFLOAD_NAMED_ENTRY)
    for (lua_pushnil(L); lua_next(L, value); lua_pop(L, 1))
      if (!add_entry(L, buffer, lua_tostring(L, -2), depth + 1)) return false;
  if (buffer->failed) return false;
  entry.size = (uint32_t)(buffer->size - start);
  memcpy(buffer->bytes + start, &entry, sizeof entry);
  return true;
}

bool offload_lua_to_struct(lua_State *L, int table, offload_value *value) {
  offload_entry whole;
  classify_table(L, table, &whole);
  offload_lua_state *state = offload_lua_find_state(L);
  if (whole.kind != OFFLOAD_NAMED_ENTRY || !state->runtime) return false;
  offload_buffer *buffer = &state->last_struct;
  int top = lua_gettop(L);
  buffer->size = 0;
  lua_pushvalue(L, table);
  if (add_entry(L, buffer, "", 0)) {
    *value = (offload_value){OFFLOAD_VALUE_STRUCT, .bytes = {buffer->bytes, buffer->size}};
  } else {
    const char *fault = buffer->failed ? "a table that cannot be read: out of memory"
                                       : "a table that holds itself, or is too large for a struct";
    *value = (offload_value){OFFLOAD_VALUE_OTHER, .description = fault};
    offload_buffer_free(buffer);
  }
  lua_settop(L, top);
  return true;
}

static void push_entry(lua_State *L, const offload_entry *entry) {
  luaL_checkstack(L, 3, NULL);
  const offload_entry *part = offload_first_entry(entry);
  switch (entry->kind) {
  case OFFLOAD_NUMBER_ENTRY: offload_lua_push_number(L, entry->number); return;
  case OFFLOAD_BYTES_ENTRY: lua_pushlstring(L, (const char *)part, entry->count); return;
  case OFFLOAD_OTHER_ENTRY: lua_pushnil(L); return;
  default: lua_newtable(L);
  }
  for (uint32_t i = 1; i <= entry->count; i++, part = offload_next_entry(part)) {
    push_entry(L, part);
    if (entry->kind == OFFLOAD_LIST_ENTRY)
      lua_rawseti(L, -2, i);
    else
      lua_setfield(L, -2, part->name);
  }
}

void offload_lua_push_struct(lua_State *L, const offload_value *value) {
  /* A finalizer may free the value's bytes, but runs only after a string has copied them. */
  const char *kept = lua_pushlstring(L, value->bytes.data, value->bytes.size);
  push_entry(L, memcpy(offload_lua_buffer(L, value->bytes.size), kept, value->bytes.size));
  lua_replace(L, -3);
  lua_pop(L, 1);
}
