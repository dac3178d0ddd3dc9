/* Arrays: their fields, their indexing and their views. */
#include <inttypes.h>
#include <stdio.h>

#include "binding/graphed.h"
#include "binding/rows.h"
#include "binding/tables.h"
#include "core/memory/staging.h"

static offload_array *this_array(lua_State *L) { return offload_lua_array_at(L, 1); }

/* Pushes the handle for a view of the array at 1. Check that array afterwards. */
static offload_handle *begin_view(lua_State *L) {
  offload_lua_check_array(L, 1, OFFLOAD_READ);
  return offload_lua_new(L, &offload_lua_array);
}

static int64_t check_index(lua_State *L, const offload_array *array) {
  int64_t index = offload_lua_check_integer(L, 2, "an array's index");
  if (array->rank == 0)
    offload_lua_error(L, "%s has no dimension to index; read it with :item()",
                      offload_array_text(array).text);
  int64_t size = array->axes[0].size;
  if (index >= 1 && index <= size) return index - 1;
  const char *hint = index == 0 ? " (indices start at 1)" : "";
  offload_lua_error(L, "index %" PRId64 " is out of range for %s%s", index,
                    offload_array_text(array).text, hint);
}

static offload_span element_span(const offload_array *array, int64_t index) {
  uint64_t size = offload_type_size(array->type);
  return (offload_span){&array->block->memory,
                        array->offset + (uint64_t)(index * array->axes[0].stride) * size, size};
}

static offload_handle *push_row(lua_State *L, int64_t index) {
  offload_handle *handle = begin_view(L);
  offload_array *row;
  offload_lua_try(L, offload_array_row(this_array(L), index, &row));
  offload_lua_give(handle, row);
  return handle;
}

/* The Lua layer takes ranges, masks and arrays of indices. An expression is a table. */
static bool has_compound_index(lua_State *L) { return lua_istable(L, 2) || lua_isuserdata(L, 2); }

static int call_layer(lua_State *L, const char *name, int results) {
  offload_lua_push_private(L, name);
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, results);
  return results;
}

/* Whether ipairs asks for the item after the last, which must be nil. An expression or a param
 * passes its index on through one function of the Lua layer. */
static bool ends_ipairs(lua_State *L, const offload_array *array) {
  if (array->rank == 0 || lua_tointeger(L, 2) != array->axes[0].size + 1) return false;
  lua_Debug frame;
  for (int level = 1; level <= 2 && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "nS", &frame);
    if (*frame.what == 'C') return strcmp(frame.namewhat, "for iterator") == 0;
  }
  return false;
}

static int get_item(lua_State *L) {
  if (has_compound_index(L)) return call_layer(L, "index", 1);
  offload_handle *handle = offload_lua_check_handle(L, 1, &offload_lua_array);
  const offload_array *array = handle->object;
  if (ends_ipairs(L, array)) return 0;
  int64_t index = check_index(L, array);
  if (array->rank > 1) {
    offload_lua_note_row(L, push_row(L, index));
    return 1;
  }
  if (offload_lua_is_capturing(L, handle->state) && offload_lua_in_graphed(L))
    return call_layer(L, "index", 1);
  offload_lua_check_not_capturing(L, handle->state, "reading an array");
  unsigned char element[OFFLOAD_MAX_ELEMENT_BYTES];
  offload_lua_try(L, offload_download(element, element_span(array, index)));
  offload_lua_push_element(L, array->type, element);
  return 1;
}

static int set_item(lua_State *L) {
  if (lua_type(L, 2) == LUA_TSTRING)
    offload_lua_error(L, "an array's field '%s' cannot be set", lua_tostring(L, 2));
  if (has_compound_index(L)) return call_layer(L, "assign_index", 0);
  const offload_lua_state *state = offload_lua_check_handle(L, 1, &offload_lua_array)->state;
  bool captured = offload_lua_is_capturing(L, state);
  const offload_array *array = this_array(L);
  int64_t index = check_index(L, array);
  unsigned char element[OFFLOAD_MAX_ELEMENT_BYTES];
  if (array->rank == 1 && !captured &&
      offload_lua_to_element(L, 3, (offload_lua_dtype){array->type, false}, element)) {
    array = offload_lua_check_array(L, 1, OFFLOAD_WRITE);
    offload_lua_try(L, offload_upload(element_span(array, index), element));
    return 0;
  }
  if (array->rank == 1 && (lua_type(L, 3) == LUA_TSTRING || lua_isnil(L, 3)))
    offload_lua_error(L, "an element of %s must be a number, got %s",
                      offload_array_text(array).text, offload_lua_kind_of(L, 3));
  bool of_rows = array->rank > 1;
  push_row(L, index);
  (of_rows ? offload_lua_assign_row : offload_lua_assign)(L, lua_gettop(L), 3);
  return 0;
}

static int length(lua_State *L) {
  const offload_array *array = this_array(L);
  if (array->rank == 0)
    offload_lua_error(L, "%s has no dimension, so no length", offload_array_text(array).text);
  lua_pushinteger(L, array->axes[0].size);
  return 1;
}

static int next_item(lua_State *L) {
  int64_t index = offload_lua_check_integer(L, 2, "an array's index");
  length(L);
  if (index >= lua_tointeger(L, -1)) return 0;
  lua_settop(L, 1);
  lua_pushinteger(L, index + 1);
  get_item(L);
  return 2;
}

static int iterate(lua_State *L) {
  this_array(L);
  lua_pushcfunction(L, next_item);
  lua_pushvalue(L, 1);
  lua_pushinteger(L, 0);
  return 3;
}

static uint32_t check_axis(lua_State *L, const offload_array *array, int64_t axis) {
  if (axis < 0 && axis >= -(int64_t)array->rank) axis += array->rank + 1;
  if (axis >= 1 && axis <= array->rank) return (uint32_t)axis - 1;
  offload_lua_error(L, "%s has no axis %" PRId64 "%s", offload_array_text(array).text, axis,
                    axis == 0 ? ": axes start at 1 in Lua" : "");
}

static int slice(lua_State *L) {
  lua_settop(L, 5);
  offload_handle *handle = begin_view(L);
  const offload_array *array = this_array(L);
  int64_t from = offload_lua_check_integer(L, 2, "a slice's first index"),
          to = offload_lua_check_integer(L, 3, "a slice's last index");
  uint32_t axis =
      check_axis(L, array, lua_isnil(L, 4) ? 1 : offload_lua_check_integer(L, 4, "the axis"));
  int64_t size = array->axes[axis].size, first = from < 0 ? from + size + 1 : from,
          last = to < 0 ? to + size + 1 : to;
  if (first < 1 || last > size || last < first - 1)
    offload_lua_error(L, "the slice %" PRId64 " to %" PRId64 " is out of range for axis %u of %s%s",
                      from, to, axis + 1, offload_array_text(array).text,
                      from == 0 ? " (indices start at 1)" : "");
  int64_t step = lua_isnil(L, 5) ? 1 : offload_lua_check_integer(L, 5, "a slice's step");
  if (step < 1) offload_lua_error(L, "a slice's step must be 1 or more, got %" PRId64, step);
  offload_array *view;
  offload_lua_try(L, offload_array_slice(array, axis, first - 1, last - first + 1, &view));
  offload_lua_give(handle, view);
  if (step == 1 || last <= first) return 1;
  offload_axis axes[OFFLOAD_MAX_RANK];
  memcpy(axes, view->axes, view->rank * sizeof *axes);
  axes[axis].size = (last - first) / step + 1;
  if (axes[axis].size > 1) axes[axis].stride *= step;
  offload_lua_try(
      L, offload_array_strided(view->block, view->offset, view->type, view->rank, axes, &view));
  offload_lua_give(handle, view);
  return 1;
}

static int transpose(lua_State *L) {
  lua_settop(L, 2);
  offload_handle *handle = begin_view(L);
  const offload_array *array = this_array(L);
  int64_t axes[OFFLOAD_MAX_RANK];
  for (uint32_t i = 0; i < array->rank; i++) axes[i] = array->rank - i;
  if (!lua_isnil(L, 2) && offload_lua_check_integers(L, 2, "each axis", axes) != array->rank)
    offload_lua_error(L, "transposing %s takes a list of %u axes", offload_array_text(array).text,
                      array->rank);
  uint32_t order[OFFLOAD_MAX_RANK], seen = 0;
  for (uint32_t i = 0; i < array->rank; i++) {
    order[i] = check_axis(L, array, axes[i]);
    if (seen & 1U << order[i]) offload_lua_error(L, "axis %u is named twice", order[i] + 1);
    seen |= 1U << order[i];
  }
  offload_array *view;
  offload_lua_try(L, offload_array_transpose(array, order, &view));
  offload_lua_give(handle, view);
  return 1;
}

/* Reads the shape at 2, in which one size may be -1 for whatever is left. */
static void check_new_shape(lua_State *L, offload_shape *shape) {
  if (lua_istable(L, 2))
    shape->rank = offload_lua_check_integers(L, 2, "each size of a shape", shape->sizes);
  else
    *shape = (offload_shape){1, {offload_lua_check_integer(L, 2, "a shape")}};
  const offload_array *array = this_array(L);
  int64_t *open = NULL, left = (int64_t)array->size;
  bool divides = true;
  for (uint32_t i = 0; i < shape->rank; i++) {
    int64_t size = shape->sizes[i];
    if (size == -1 && open) offload_lua_error(L, "only one size of a new shape can be -1");
    if (size == -1) open = &shape->sizes[i];
    divides &= size < 0 || (size > 0 && left % size == 0);
    if (size > 0) left /= size;
  }
  if (open && !divides)
    offload_lua_error(L, "cannot reshape %s: no size in place of -1 gives its %" PRIu64 " elements",
                      offload_array_text(array).text, array->size);
  if (open) *open = left;
}

static int reshape(lua_State *L) {
  lua_settop(L, 2);
  offload_handle *handle = begin_view(L);
  offload_shape shape;
  check_new_shape(L, &shape);
  offload_array *view;
  offload_lua_try(L, offload_array_reshape(this_array(L), &shape, &view));
  offload_lua_give(handle, view);
  return 1;
}

static int retype(lua_State *L) {
  lua_settop(L, 2);
  offload_handle *handle = begin_view(L);
  offload_array *view;
  offload_lua_try(L, offload_array_retype(this_array(L), offload_lua_check_type(L, 2), &view));
  offload_lua_give(handle, view);
  return 1;
}

void offload_lua_push_shape(lua_State *L, const offload_shape *shape) {
  lua_createtable(L, (int)shape->rank, 0);
  for (uint32_t i = 0; i < shape->rank; i++) {
    lua_pushinteger(L, shape->sizes[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

/* The shape backwards; dimensions past the third are folded into it. */
static offload_shape range_of(const offload_array *array) {
  offload_shape range = {.rank = array->rank < 1   ? 1
                                 : array->rank > 3 ? 3
                                                   : array->rank,
                         .sizes = {1, 1, 1}};
  for (uint32_t i = 0; i < array->rank; i++)
    range.sizes[i < 2 ? i : 2] *= array->axes[array->rank - 1 - i].size;
  return range;
}

static bool array_field(lua_State *L, void *object, const char *key) {
  const offload_array *array = object;
  if (strcmp(key, "size") == 0) {
    lua_pushinteger(L, (lua_Integer)array->size);
  } else if (strcmp(key, "dtype") == 0) {
    lua_pushstring(L, offload_type_names[array->type]);
  } else if (strcmp(key, "shape") == 0 || strcmp(key, "range") == 0) {
    offload_shape sizes = key[0] == 's' ? offload_array_shape(array) : range_of(array);
    offload_lua_push_shape(L, &sizes);
  } else if (strcmp(key, "device") == 0) {
    offload_lua_push_device(L, array->device);
  } else if (strcmp(key, "nbytes") == 0) {
    lua_pushinteger(L, (lua_Integer)offload_array_bytes(array));
  } else if (strcmp(key, "contiguous") == 0) {
    lua_pushboolean(L, array->contiguous);
  } else if (strcmp(key, "kind") == 0) {
    lua_pushstring(L, offload_lua_memory_kinds[array->block->memory.kind]);
  } else {
    return false;
  }
  return true;
}

static void describe_array(void *object, char *text, size_t size) {
  const offload_array *array = object;
  snprintf(text, size, "%s on %s", offload_array_text(array).text, array->device->id);
}

static void closing(lua_State *L) {
  offload_lua_detach_closing(L);
  offload_lua_unmap_closing(L);
  offload_lua_keep_wrapping(L);
}

const offload_lua_type offload_lua_array = {
    .name = "array",
    .closable = true,
    .user_values = 2, /* its claim on a mapping, and what the Lua layer attaches */
    .methods = (const luaL_Reg[]){{"slice", slice},
                                  {"transpose", transpose},
                                  {"reshape", reshape},
                                  {"view", retype},
                                  {0}},
    .metamethods =
        (const luaL_Reg[]){{"__newindex", set_item}, {"__len", length}, {"__pairs", iterate}, {0}},
    .field = array_field,
    .index = get_item,
    .describe = describe_array,
    .closing = closing,
};

void offload_lua_open_array(lua_State *L) {
  offload_lua_define_type(L, &offload_lua_array);
  offload_lua_open_rows(L);
}
