/* What the Lua layer's generated kernels need to know of arrays. None of it is public. */
#include <math.h>

#include "binding/values.h"
#include "core/graph/operation.h"
#include "core/memory/leftovers.h"

enum { IS_OPERAND = 2 }; /* an array's second user value: true once an expression has held it */

static offload_array *array_at(lua_State *L, int index) {
  return offload_lua_check(L, index, &offload_lua_array);
}

/* Has core.before_write called before the next write to the array's memory. Returns the key for
 * that, the dtype, shape and device, whether it is contiguous, and why writes may go unseen. */
static int watch(lua_State *L) {
  offload_shape shape = offload_array_shape(array_at(L, 1));
  lua_pushlightuserdata(L, array_at(L, 1)->block);
  lua_pushstring(L, offload_type_names[array_at(L, 1)->type]);
  offload_lua_push_shape(L, &shape);
  offload_lua_push_device(L, array_at(L, 1)->device);
  lua_pushboolean(L, array_at(L, 1)->contiguous);
  offload_block *block = array_at(L, 1)->block;
  lua_pushboolean(L, true);
  lua_setiuservalue(L, 1, IS_OPERAND);
  block->watchers = 1;
  offload_lua_get_state(L)->watched = 1;
  if (block->external)
    lua_pushliteral(L, "external");
  else if (block->pins || block->uses != &block->resource.uses)
    lua_pushliteral(L, "aliased");
  else
    lua_pushnil(L);
  return 6;
}

void offload_lua_detach_closing(lua_State *L) {
  /* Expressions hold this handle, so they must read it now. */
  if (lua_getiuservalue(L, 1, IS_OPERAND) != LUA_TNIL)
    offload_lua_before_write(L, offload_lua_get_state(L), array_at(L, 1)->block);
  lua_pop(L, 1);
}

static int get_strides(lua_State *L) {
  const offload_array *array = array_at(L, 1);
  offload_shape strides = {.rank = array->rank};
  for (uint32_t i = 0; i < array->rank; i++) strides.sizes[i] = array->axes[i].stride;
  offload_lua_push_shape(L, &strides);
  return 1;
}

static int push_view(lua_State *L, uint32_t rank, const offload_axis *axes) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  const offload_array *array = array_at(L, 1);
  offload_array *view;
  offload_lua_try(
      L, offload_array_strided(array->block, array->offset, array->type, rank, axes, &view));
  offload_lua_give(handle, view);
  return 1;
}

static int strided_view(lua_State *L) {
  offload_shape shape, strides;
  offload_lua_check_shape(L, 2, &shape);
  offload_lua_check_shape(L, 3, &strides);
  luaL_argcheck(L, strides.rank == shape.rank, 3, "one stride for each size");
  offload_axis axes[OFFLOAD_MAX_RANK] = {0};
  for (uint32_t i = 0; i < shape.rank; i++)
    axes[i] = (offload_axis){shape.sizes[i], strides.sizes[i]};
  return push_view(L, shape.rank, axes);
}

/* Everything from the first element to the last, as one dimension. */
static int get_span(lua_State *L) {
  const offload_array *array = array_at(L, 1);
  return push_view(L, 1,
                   &(offload_axis){(int64_t)(array->extent / offload_type_size(array->type)), 1});
}

static int overlaps_unevenly(lua_State *L) {
  lua_pushboolean(L, offload_arrays_overlap_unevenly(array_at(L, 1), array_at(L, 2)));
  return 1;
}

static int check_shape(lua_State *L) {
  offload_shape shape;
  uint64_t bytes;
  offload_lua_check_shape(L, 1, &shape);
  offload_lua_try(L, offload_shape_bytes(&shape, OFFLOAD_U8, &bytes));
  offload_lua_push_shape(L, &shape);
  return 1;
}

/* Says that a kernel is about to write all of the array, before anything reads it. */
static int will_overwrite(lua_State *L) {
  if (array_at(L, 1)->contiguous) offload_kernel_will_overwrite(offload_array_span(array_at(L, 1)));
  return 0;
}

/* Even in a capture: for state that lasts from one run to the next. */
static int zero_now(lua_State *L) {
  offload_lua_try(L, offload_array_fill(array_at(L, 1), &(uint64_t){0}));
  return 0;
}

/* The nearest number that the type holds. */
static int round_number(lua_State *L) {
  offload_type type = offload_lua_check_type(L, 1);
  offload_number number;
  unsigned char element[8];
  luaL_argexpected(L, offload_lua_to_number(L, 2, &number), 2, "number");
  offload_lua_try(L, offload_store_number(type, number, element));
  offload_lua_push_number(L, offload_load_number(type, element));
  return 1;
}

/* Applies the C library's counterpart of a function of offload.math to numbers. */
static int call_libm(lua_State *L) {
  static const struct {
    const char *name;
    double (*of_one)(double), (*of_two)(double, double);
  } functions[] = {{"cbrt", cbrt, NULL},   {"exp2", exp2, NULL},        {"expm1", expm1, NULL},
                   {"log2", log2, NULL},   {"log10", log10, NULL},      {"log1p", log1p, NULL},
                   {"sinh", sinh, NULL},   {"cosh", cosh, NULL},        {"tanh", tanh, NULL},
                   {"asinh", asinh, NULL}, {"acosh", acosh, NULL},      {"atanh", atanh, NULL},
                   {"erf", erf, NULL},     {"floor", floor, NULL},      {"ceil", ceil, NULL},
                   {"trunc", trunc, NULL}, {"round", rint, NULL},       {"sqrt", sqrt, NULL},
                   {"exp", exp, NULL},     {"log", log, NULL},          {"sin", sin, NULL},
                   {"cos", cos, NULL},     {"tan", tan, NULL},          {"asin", asin, NULL},
                   {"acos", acos, NULL},   {"atan", atan, NULL},        {"atan2", NULL, atan2},
                   {"hypot", NULL, hypot}, {"copysign", NULL, copysign}};
  const char *name = luaL_checkstring(L, 1);
  double x = luaL_checknumber(L, 2);
  for (size_t i = 0; i < OFFLOAD_LENGTH(functions); i++) {
    if (strcmp(functions[i].name, name) != 0) continue;
    lua_pushnumber(L, functions[i].of_one ? functions[i].of_one(x)
                                          : functions[i].of_two(x, luaL_checknumber(L, 3)));
    return 1;
  }
  return luaL_argerror(L, 1, "no such function");
}

void offload_lua_open_layout(lua_State *L) {
  static const luaL_Reg functions[] = {{"watch", watch},
                                       {"round", round_number},
                                       {"libm", call_libm},
                                       {"strides", get_strides},
                                       {"strided_view", strided_view},
                                       {"span", get_span},
                                       {"overlaps_unevenly", overlaps_unevenly},
                                       {"check_shape", check_shape},
                                       {"will_overwrite", will_overwrite},
                                       {"zero_now", zero_now},
                                       {0}};
  offload_lua_add_private(L, functions);
}
