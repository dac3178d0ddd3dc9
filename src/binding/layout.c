/* What the Lua layer's generated kernels need to know of arrays. None of it is public. */
#include "binding/values.h"
#include "core/memory/leftovers.h"
#include "core/transfer/transfer.h"

enum { IS_OPERAND = 2 }; /* an array's second user value: true once an expression has held it */

static bool has_other_name(const offload_block *block) {
  return block->external || block->uses != &block->resource.uses;
}

/* Returns the key of the array's block, its dtype, shape and device, whether it is contiguous,
 * whether another block may be the same memory, the block's bytes, and whether it is watched. From
 * then on, core.before_close is called before the handle is closed. */
static int describe_operand(lua_State *L) {
  offload_shape shape = offload_array_shape(offload_lua_array_at(L, 1));
  lua_pushlightuserdata(L, offload_lua_array_at(L, 1)->block);
  lua_pushstring(L, offload_type_names[offload_lua_array_at(L, 1)->type]);
  offload_lua_push_shape(L, &shape);
  offload_lua_push_device(L, offload_lua_array_at(L, 1)->device);
  lua_pushboolean(L, offload_lua_array_at(L, 1)->contiguous);
  lua_pushboolean(L, has_other_name(offload_lua_array_at(L, 1)->block));
  lua_pushinteger(L, (lua_Integer)offload_lua_array_at(L, 1)->block->charged);
  lua_pushboolean(L, (offload_lua_array_at(L, 1)->block->watchers & OFFLOAD_WATCHED) != 0);
  lua_pushboolean(L, true);
  lua_setiuservalue(L, 1, IS_OPERAND);
  offload_lua_get_state(L)->watched = 1;
  return 8;
}

/* Has core.before_write called before the next write to the array's memory, or else returns why
 * writes may go unseen. */
static int watch(lua_State *L) {
  offload_block *block = offload_lua_array_at(L, 1)->block;
  if (has_other_name(block) || block->pins) {
    lua_pushstring(L, block->external ? "external" : "aliased");
    return 1;
  }
  block->watchers |= OFFLOAD_WATCHED;
  return 0;
}

static int unwatch(lua_State *L) {
  offload_lua_array_at(L, 1)->block->watchers &= ~(uint32_t)OFFLOAD_WATCHED;
  return 0;
}

/* Refuses all later writes to the array's block. In a capture, the graph has yet to write it. */
static int make_read_only(lua_State *L) {
  offload_lua_state *state = offload_lua_get_state(L);
  uint32_t runs = offload_lua_is_capturing(L, state) ? 0 : OFFLOAD_REFUSES_RUNS;
  offload_lua_array_at(L, 1)->block->watchers |= OFFLOAD_REFUSES_CALLS | runs;
  state->watched = 1;
  return 0;
}

static int is_read_only(lua_State *L) {
  lua_pushboolean(L, (offload_lua_array_at(L, 1)->block->watchers & OFFLOAD_REFUSES_CALLS) != 0);
  return 1;
}

void offload_lua_detach_closing(lua_State *L) {
  int top = lua_gettop(L);
  if (lua_getiuservalue(L, 1, IS_OPERAND) != LUA_TNIL) {
    offload_lua_push_private(L, "before_close");
    lua_pushvalue(L, 1);
    lua_call(L, 1, 0);
  }
  lua_settop(L, top);
}

/* Whether nothing but this handle knows the array's memory, so that it can be given other memory.
 */
static int is_sole(lua_State *L) {
  const offload_array *array = offload_lua_array_at(L, 1);
  const offload_block *block = array->block;
  lua_pushboolean(L, array->object.references == 1 && block->resource.object.references == 1 &&
                         array->contiguous && !has_other_name(block) && !block->pins &&
                         !(block->watchers & OFFLOAD_REFUSES_CALLS) &&
                         block->memory.origin == OFFLOAD_ALLOCATED &&
                         block->memory.kind == OFFLOAD_DEVICE_MEMORY &&
                         lua_getiuservalue(L, 1, 1) == LUA_TNIL);
  return 1;
}

/* Gives each of two handles the other's array. */
static int exchange(lua_State *L) {
  offload_array *first = offload_lua_array_at(L, 1), *second = offload_lua_array_at(L, 2);
  offload_retain(first);
  offload_lua_give(lua_touserdata(L, 1), offload_retain(second));
  offload_lua_give(lua_touserdata(L, 2), first);
  return 0;
}

static int get_strides(lua_State *L) {
  const offload_array *array = offload_lua_array_at(L, 1);
  offload_shape strides = {.rank = array->rank};
  for (uint32_t i = 0; i < array->rank; i++) strides.sizes[i] = array->axes[i].stride;
  offload_lua_push_shape(L, &strides);
  return 1;
}

static int push_view(lua_State *L, uint64_t skipped, uint32_t rank, const offload_axis *axes) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  const offload_array *array = offload_lua_array_at(L, 1);
  offload_array *view;
  uint64_t offset = array->offset + skipped * offload_type_size(array->type);
  offload_lua_try(L, offload_array_strided(array->block, offset, array->type, rank, axes, &view));
  offload_lua_give(handle, view);
  return 1;
}

/* core.strided_view(array, sizes, strides [, elements to skip]) */
static int strided_view(lua_State *L) {
  offload_shape shape, strides;
  offload_lua_check_shape(L, 2, &shape);
  offload_lua_check_shape(L, 3, &strides);
  luaL_argcheck(L, strides.rank == shape.rank, 3, "one stride for each size");
  offload_axis axes[OFFLOAD_MAX_RANK] = {0};
  for (uint32_t i = 0; i < shape.rank; i++)
    axes[i] = (offload_axis){shape.sizes[i], strides.sizes[i]};
  return push_view(L, (uint64_t)luaL_optinteger(L, 4, 0), shape.rank, axes);
}

/* Everything from the first element to the last, as one dimension. */
static int get_span(lua_State *L) {
  const offload_array *array = offload_lua_array_at(L, 1);
  return push_view(L, 0, 1,
                   &(offload_axis){(int64_t)(array->extent / offload_type_size(array->type)), 1});
}

static int overlaps_unevenly(lua_State *L) {
  lua_pushboolean(
      L, offload_arrays_overlap_unevenly(offload_lua_array_at(L, 1), offload_lua_array_at(L, 2)));
  return 1;
}

static int overlaps(lua_State *L) {
  lua_pushboolean(L,
                  offload_arrays_overlap(offload_lua_array_at(L, 1), offload_lua_array_at(L, 2)));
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
  if (offload_lua_array_at(L, 1)->contiguous)
    offload_kernel_will_overwrite(offload_array_span(offload_lua_array_at(L, 1)));
  return 0;
}

/* Call after the last launch into a core.workspace, before a script or a library may read it. A
 * graph's run sees to its own arrays. */
static int erase_if_cancelled(lua_State *L) {
  if (!offload_lua_is_capturing(L, offload_lua_get_state(L)))
    offload_lua_try(L, offload_erase_if_cancelled(offload_lua_array_at(L, 1)->block));
  return 0;
}

/* Even in a capture: for state that lasts from one run to the next. */
static int zero_now(lua_State *L) {
  offload_lua_try(
      L, offload_array_fill(offload_lua_array_at(L, 1), (char[OFFLOAD_MAX_ELEMENT_BYTES]){0}));
  return 0;
}

void offload_lua_open_layout(lua_State *L) {
  static const luaL_Reg functions[] = {{"describe_operand", describe_operand},
                                       {"watch", watch},
                                       {"unwatch", unwatch},
                                       {"make_read_only", make_read_only},
                                       {"is_read_only", is_read_only},
                                       {"is_sole", is_sole},
                                       {"exchange", exchange},
                                       {"overlaps", overlaps},
                                       {"strides", get_strides},
                                       {"strided_view", strided_view},
                                       {"span", get_span},
                                       {"overlaps_unevenly", overlaps_unevenly},
                                       {"check_shape", check_shape},
                                       {"will_overwrite", will_overwrite},
                                       {"erase_if_cancelled", erase_if_cancelled},
                                       {"zero_now", zero_now},
                                       {0}};
  offload_lua_add_private(L, functions);
}
