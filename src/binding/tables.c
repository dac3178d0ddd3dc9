#include "binding/tables.h"

#include <inttypes.h>
#include <stdio.h>

offload_status offload_lua_store(offload_lua_dtype dtype, offload_number number, void *to) {
  OFFLOAD_TRY(offload_store_number(dtype.type, number, to));
  int64_t held;
  if (!dtype.by_default || number.kind != OFFLOAD_INTEGER ||
      (offload_exact_integer(offload_load_number(dtype.type, to), &held) && held == number.integer))
    return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID,
                      "the default dtype f32 cannot hold the integer %" PRId64
                      "; name a dtype, such as \"i64\" or \"f64\"",
                      number.integer);
}

bool offload_lua_to_pair(lua_State *L, int index, offload_number parts[2]) {
  if (!lua_istable(L, index)) return false;
  offload_value value;
  luaL_checkstack(L, 4, NULL);
  offload_lua_to_value(L, index, &value);
  return offload_value_is_pair(&value) && memcpy(parts, value.list.items, 2 * sizeof *parts);
}

bool offload_lua_is_complex(lua_State *L, int index) {
  int type = lua_istable(L, index) ? luaL_getmetafield(L, index, "__name") : LUA_TNIL;
  bool found = type == LUA_TSTRING && strcmp(lua_tostring(L, -1), "offload.complex") == 0;
  lua_pop(L, type != LUA_TNIL);
  return found;
}

bool offload_lua_to_element(lua_State *L, int index, offload_lua_dtype dtype, void *to) {
  offload_number parts[2];
  if (offload_lua_to_number(L, index, parts))
    offload_lua_try(L, offload_lua_store(dtype, parts[0], to));
  else if (offload_is_complex(dtype.type) && offload_lua_to_pair(L, index, parts))
    offload_lua_try(L, offload_store_complex(dtype.type, parts, to));
  else
    return false;
  return true;
}

void offload_lua_push_element(lua_State *L, offload_type type, const void *from) {
  offload_type part = offload_part_type(type);
  if (part == type) {
    offload_lua_push_number(L, offload_load_number(type, from));
    return;
  }
  lua_createtable(L, 2, 0);
  for (size_t i = 0; i < 2; i++) {
    offload_lua_push_element(L, part, (const char *)from + i * offload_type_size(part));
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  offload_lua_push_private(L, "Complex");
  lua_setmetatable(L, -2);
}

int offload_lua_measure_table(lua_State *L, int index, offload_type type, offload_shape *shape) {
  shape->rank = 0;
  lua_pushvalue(L, index);
  while (lua_istable(L, -1) && !offload_lua_is_complex(L, -1)) {
    if (offload_is_complex(type) && shape->rank &&
        offload_lua_to_pair(L, -1, (offload_number[2]){0}))
      break;
    if (shape->rank == OFFLOAD_MAX_RANK)
      offload_lua_error(L, "the table is nested too deep: an array has at most %d dimensions",
                        OFFLOAD_MAX_RANK);
    shape->sizes[shape->rank++] = (int64_t)lua_rawlen(L, -1);
    lua_rawgeti(L, -1, 1);
    lua_remove(L, -2);
  }
  int leaf = lua_type(L, -1);
  lua_pop(L, 1);
  return leaf;
}

typedef struct packing {
  offload_lua_dtype dtype;
  const offload_shape *shape;
  offload_axis axes[OFFLOAD_MAX_RANK];
  int64_t path[OFFLOAD_MAX_RANK]; /* the indices that lead to the value in hand */
} packing;

static _Noreturn void raise_at(lua_State *L, const packing *p, uint32_t depth) {
  char place[OFFLOAD_MAX_RANK * 24] = "";
  for (uint32_t i = 0; i < depth; i++)
    snprintf(place + strlen(place), sizeof place - strlen(place), "[%" PRId64 "]", p->path[i]);
  offload_lua_error(L, "data%s: %s", place, offload_error_message());
}

static offload_status refuse_row(lua_State *L, int table, int64_t size) {
  int64_t length = 0, keys = 0;
  while (lua_rawgeti(L, table, length + 1) != LUA_TNIL) {
    lua_pop(L, 1);
    length++;
  }
  for (; lua_next(L, table); lua_pop(L, 1)) keys += lua_isinteger(L, -2);
  if (keys > length)
    return offload_fail(OFFLOAD_INVALID, "the table has a hole at index %" PRId64, length + 1);
  return offload_fail(OFFLOAD_INVALID, "ragged row: expected %" PRId64 " elements, got %" PRId64,
                      size, length);
}

static offload_status pack_element(lua_State *L, offload_lua_dtype dtype, unsigned char *to) {
  offload_number parts[2];
  if (offload_lua_to_number(L, -1, parts)) return offload_lua_store(dtype, parts[0], to);
  bool is_complex = offload_is_complex(dtype.type);
  if (is_complex && offload_lua_to_pair(L, -1, parts))
    return offload_store_complex(dtype.type, parts, to);
  return offload_fail(OFFLOAD_INVALID, "%sexpected a number%s, got %s",
                      lua_istable(L, -1) && !offload_lua_is_complex(L, -1) ? "ragged row: " : "",
                      is_complex ? " or { re, im }" : "", offload_lua_kind_of(L, -1));
}

/* Packs the value on top of the stack. A table's keys are walked, so none is missed. */
static void pack(lua_State *L, packing *p, uint32_t depth, unsigned char *to) {
  if (depth == p->shape->rank) {
    if (pack_element(L, p->dtype, to) != OFFLOAD_OK) raise_at(L, p, depth);
    return;
  }
  int table = lua_gettop(L);
  int64_t size = p->shape->sizes[depth], count = 0;
  if (!lua_istable(L, table) ||
      (depth + 1 == p->shape->rank && size == 2 && offload_lua_is_complex(L, table))) {
    offload_fail(OFFLOAD_INVALID, "ragged row: expected a table of %" PRId64 " elements, got %s",
                 size, offload_lua_kind_of(L, table));
    raise_at(L, p, depth);
  }
  size_t step = (size_t)p->axes[depth].stride * offload_type_size(p->dtype.type);
  bool fits = true;
  for (lua_pushnil(L); fits && lua_next(L, table); lua_pop(L, 1)) {
    int64_t key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (key < 1) {
      /* table.pack's count is no element. */
      if (lua_type(L, -2) == LUA_TSTRING && strcmp(lua_tostring(L, -2), "n") == 0 &&
          lua_tointeger(L, -1) == size)
        continue;
      offload_fail(OFFLOAD_INVALID,
                   "expected a list with keys from 1, but the table has the key %s",
                   luaL_tolstring(L, -2, NULL));
      raise_at(L, p, depth);
    }
    fits = key <= size;
    p->path[depth] = key;
    if (fits) pack(L, p, depth + 1, to + (size_t)(key - 1) * step);
    count++;
  }
  if (fits && count == size) return;
  refuse_row(L, table, size);
  raise_at(L, p, depth);
}

void *offload_lua_pack_table(lua_State *L, int index, offload_lua_dtype dtype,
                             const offload_shape *shape) {
  index = lua_absindex(L, index);
  uint64_t bytes;
  offload_lua_try(L, offload_shape_bytes(shape, dtype.type, &bytes));
  luaL_checkstack(L, 2 * OFFLOAD_MAX_RANK + 8, NULL);
  void *buffer = offload_lua_buffer(L, bytes);
  packing p = {.dtype = dtype, .shape = shape};
  offload_dense_axes(shape, p.axes);
  lua_pushvalue(L, index);
  pack(L, &p, 0, buffer);
  lua_pop(L, 1);
  return buffer;
}

static const char *push_rows(lua_State *L, const char *bytes, offload_type type,
                             const offload_shape *shape, uint32_t depth) {
  if (depth == shape->rank) {
    offload_lua_push_element(L, type, bytes);
    return bytes + offload_type_size(type);
  }
  lua_createtable(L, (int)shape->sizes[depth], 0);
  for (int64_t i = 1; i <= shape->sizes[depth]; i++) {
    bytes = push_rows(L, bytes, type, shape, depth + 1);
    lua_rawseti(L, -2, i);
  }
  return bytes;
}

void offload_lua_push_table(lua_State *L, const void *bytes, offload_type type,
                            const offload_shape *shape) {
  /* Even an empty array may have very many rows. */
  const int64_t most = 1 << 28;
  int64_t entries = 1;
  for (uint32_t i = 0; i < shape->rank && entries; i++) {
    entries *= shape->sizes[i];
    if (entries > most)
      offload_lua_error(L, "the array is too large for a table: the limit is %" PRId64 " entries",
                        most);
  }
  luaL_checkstack(L, OFFLOAD_MAX_RANK + 4, NULL);
  push_rows(L, bytes, type, shape, 0);
}
