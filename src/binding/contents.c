/* Reading and writing the elements of whole arrays. */
#include <inttypes.h>

#include "binding/graphed.h"
#include "binding/tables.h"
#include "core/transfer/transfer.h"

/* Some work needs a temporary array, for which garbage may be in the way. */
static bool should_retry(lua_State *L, offload_status status, int attempt) {
  if (status != OFFLOAD_NO_MEMORY || attempt > 0) offload_lua_try(L, status);
  if (status != OFFLOAD_OK) lua_gc(L, LUA_GCCOLLECT);
  return status != OFFLOAD_OK;
}

bool offload_lua_is_scalar(lua_State *L, int index) {
  if (!lua_istable(L, index) && !lua_isuserdata(L, index)) return false;
  int top = lua_gettop(L);
  bool found = offload_lua_push_private(L, "scalars") == LUA_TTABLE;
  lua_pushvalue(L, index);
  found = found && lua_rawget(L, -2) != LUA_TNIL;
  lua_settop(L, top);
  return found;
}

void offload_lua_fill(lua_State *L, int array, int value) {
  if (offload_lua_is_scalar(L, value)) {
    lua_getfield(L, array, "assign");
    lua_pushvalue(L, array);
    lua_pushvalue(L, value);
    lua_call(L, 2, 1);
    return;
  }
  offload_lua_state *state = offload_lua_get_state(L);
  if (offload_lua_is_capturing(L, state)) {
    offload_lua_before_writing(L, state, array);
    state->capture->fill(L, array, value);
    return;
  }
  offload_lua_resolve(L, value);
  const offload_array *target = offload_lua_check_array(L, array, OFFLOAD_WRITE);
  unsigned char element[OFFLOAD_MAX_ELEMENT_BYTES];
  if (!offload_lua_to_element(L, value, (offload_lua_dtype){target->type, false}, element))
    offload_lua_error(L, "expected a number to fill %s with, got %s",
                      offload_array_text(target).text, offload_lua_kind_of(L, value));
  state->launcher = L;
  offload_lua_try(L, offload_array_fill(target, element));
  lua_pushvalue(L, array);
}

static bool copy_by_generated_kernel(lua_State *L, int to, int from) {
  enum { LEAST_ELEMENTS = 1 << 16 };
  const offload_array *target = offload_lua_array_at(L, to),
                      *source = offload_lua_array_at(L, from);
  /* With a pack, copies of all sizes take the same kernels, so that it serves them all. */
  if (target->size < (target->device->runtime->packs ? 1 : LEAST_ELEMENTS) ||
      (target->contiguous && source->contiguous) ||
      offload_type_size(target->type) > sizeof(uint64_t) || !offload_arrays_alike(target, source))
    return false;
  offload_lua_push_private(L, "copy_strided");
  lua_pushvalue(L, to);
  lua_pushvalue(L, from);
  lua_call(L, 2, 1);
  bool copied = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return copied;
}

void offload_lua_copy(lua_State *L, int to, int from) {
  offload_lua_state *state = offload_lua_get_state(L);
  if (offload_lua_is_capturing(L, state)) {
    if (lua_istable(L, from)) offload_lua_resolve(L, from); /* an expression; a param stays */
    offload_lua_before_writing(L, state, to);
    state->capture->copy(L, to, from);
    return;
  }
  offload_lua_check_array(L, from, OFFLOAD_READ);
  offload_lua_check_array(L, to, OFFLOAD_WRITE);
  bool copied = copy_by_generated_kernel(L, to, from);
  for (int attempt = 0; !copied; attempt++) {
    state->launcher = L;
    copied = !should_retry(
        L, offload_array_copy(offload_lua_array_at(L, to), offload_lua_array_at(L, from)), attempt);
  }
  lua_pushvalue(L, to);
}

int offload_lua_begin_writing(lua_State *L, int array) {
  if (!offload_lua_is_capturing(L, offload_lua_get_state(L))) {
    offload_lua_check_array(L, array, OFFLOAD_WRITE);
    return array;
  }
  const offload_array *target = offload_lua_array_at(L, array);
  offload_shape shape = offload_array_shape(target);
  offload_lua_new_array(L, target->device, target->type, &shape, OFFLOAD_DEVICE_MEMORY, false);
  return lua_gettop(L);
}

void offload_lua_end_writing(lua_State *L, int array, int written) {
  if (written == array)
    lua_pushvalue(L, array);
  else
    offload_lua_copy(L, array, written);
}

void offload_lua_write_bytes(lua_State *L, int array, const void *bytes) {
  int written = offload_lua_begin_writing(L, array);
  for (int attempt = 0;
       should_retry(L, offload_array_write(offload_lua_array_at(L, written), bytes), attempt);)
    attempt++;
  offload_lua_end_writing(L, array, written);
}

static void write_table(lua_State *L, int array, int data) {
  const offload_array *target = offload_lua_array_at(L, array);
  offload_shape shape = offload_array_shape(target), given;
  offload_lua_measure_table(L, data, target->type, &given);
  bool flat = given.rank == 1 && (uint64_t)given.sizes[0] == target->size;
  if (!flat && (shape.rank == 0 || given.sizes[0] != shape.sizes[0]))
    offload_lua_error(L, "cannot write a table of %" PRId64 " elements into %s: the shapes differ",
                      given.sizes[0], offload_array_text(target).text);
  offload_lua_write_bytes(L, array,
                          offload_lua_pack_table(L, data, (offload_lua_dtype){target->type, false},
                                                 flat ? &given : &shape));
}

void offload_lua_write(lua_State *L, int array, int data) {
  /* In a capture a param stays itself, so its value is looked at in a copy. */
  if (lua_istable(L, data)) offload_lua_resolve(L, data);
  lua_pushvalue(L, data);
  offload_lua_resolve(L, -1);
  int value = lua_gettop(L), type = lua_type(L, value);
  const offload_array *target = offload_lua_check_array(L, array, OFFLOAD_READ);
  /* Two numbers are one complex number, unless they are all of a list's elements. */
  bool is_pair = offload_is_complex(target->type) && !(target->rank == 1 && target->size == 2) &&
                 offload_lua_to_pair(L, value, (offload_number[2]){0});
  if (type == LUA_TNUMBER || type == LUA_TBOOLEAN || is_pair || offload_lua_is_complex(L, value) ||
      offload_lua_is_scalar(L, value)) {
    offload_lua_fill(L, array, data);
  } else if (type != LUA_TUSERDATA && lua_type(L, data) == LUA_TUSERDATA &&
             offload_lua_is_capturing(L, offload_lua_get_state(L))) {
    offload_lua_error(L,
                      "a captured write cannot follow a param that holds %s; give the param an "
                      "array, made with dev:array",
                      offload_lua_kind_of(L, value));
  } else if (type == LUA_TTABLE) {
    write_table(L, array, value);
  } else if (type != LUA_TSTRING) {
    offload_lua_copy(L, array, data);
  } else if (lua_rawlen(L, value) == offload_array_bytes(target)) {
    offload_lua_write_bytes(L, array, lua_tostring(L, value));
  } else {
    offload_lua_error(L, "cannot write a string of %zu bytes into %s, which has %" PRIu64,
                      (size_t)lua_rawlen(L, value), offload_array_text(target).text,
                      offload_array_bytes(target));
  }
}

static int fill_method(lua_State *L) {
  lua_settop(L, 2);
  offload_lua_fill(L, 1, 2);
  return offload_lua_return_target(L);
}

static int copy_method(lua_State *L) {
  lua_settop(L, 2);
  offload_lua_copy(L, 1, 2);
  return offload_lua_return_target(L);
}

static int write_method(lua_State *L) {
  lua_settop(L, 2);
  offload_lua_write(L, 1, 2);
  return offload_lua_return_target(L);
}

static const offload_array *begin_reading(lua_State *L) {
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "reading an array");
  return offload_lua_check_array(L, 1, OFFLOAD_READ);
}

static int to_table(lua_State *L) {
  const offload_array *array = begin_reading(L);
  offload_shape shape = offload_array_shape(array);
  offload_type type = array->type;
  void *bytes = offload_lua_buffer(L, offload_array_bytes(array));
  offload_lua_try(L, offload_array_read(offload_lua_array_at(L, 1), bytes));
  offload_lua_push_table(L, bytes, type, &shape);
  return 1;
}

static int to_bytes(lua_State *L) {
  size_t size = offload_array_bytes(begin_reading(L));
  luaL_Buffer buffer;
  char *bytes = luaL_buffinitsize(L, &buffer, size);
  offload_lua_try(L, offload_array_read(offload_lua_array_at(L, 1), bytes));
  luaL_pushresultsize(&buffer, size);
  return 1;
}

static int to_item(lua_State *L) {
  const offload_array *array = begin_reading(L);
  if (array->size != 1)
    offload_lua_error(L, "item needs an array of one element, got %s",
                      offload_array_text(array).text);
  unsigned char element[OFFLOAD_MAX_ELEMENT_BYTES];
  offload_lua_try(L, offload_array_read(array, element));
  offload_lua_push_element(L, array->type, element);
  return 1;
}

void offload_lua_open_contents(lua_State *L) {
  static const luaL_Reg methods[] = {{"fill", fill_method},
                                     {"copy", copy_method},
                                     {"write", write_method},
                                     {"totable", to_table},
                                     {"bytes", to_bytes},
                                     {"item", to_item},
                                     {0}};
  offload_lua_add_methods(L, &offload_lua_array, methods);
}
