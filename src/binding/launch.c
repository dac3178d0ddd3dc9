/* Launching a kernel, and the values that exist only as its arguments. */
#include <inttypes.h>
#include <stdio.h>

#include "binding/lua_kernel.h"
#include "core/launch/fault.h"
#include "core/launch/image.h"
#include "language/implicit.h"
#include "language/status_source.h"

/* Tells pending expressions of the arrays that the kernel writes. */
static void announce_writes(lua_State *L, offload_lua_state *state, int kernel_index) {
  for (int i = 0; state->watched && kernel_index + 2 + i <= lua_gettop(L); i++) {
    const offload_signature *signature =
        ((offload_kernel *)offload_lua_check(L, kernel_index, &offload_lua_kernel))->signature;
    if ((uint32_t)i < signature->parameter_count && signature->parameters[i].access & OFFLOAD_WRITE)
      offload_lua_before_writing(L, state, kernel_index + 2 + i);
  }
}

/* Converts the usual arguments with few calls to Lua. False leaves it to the general way, which
 * also finds what is wrong. */
static inline bool set_usual_argument(lua_State *L, int index, const offload_kernel *kernel,
                                      const offload_parameter *parameter,
                                      unsigned char *arguments) {
  void *to = arguments + parameter->offset;
  if (parameter->space == OFFLOAD_GLOBAL_POINTER) {
    const offload_handle *handle = offload_lua_test(L, index, &offload_lua_array);
    const offload_array *array = handle ? handle->object : NULL;
    if (!array || !offload_plainly_suits(array, kernel, parameter) ||
        (array->block->watchers && parameter->access & OFFLOAD_WRITE))
      return false;
    *(offload_span *)to = offload_array_span(array);
    return true;
  }
  if (parameter->space != OFFLOAD_BY_VALUE || parameter->lanes != 1) return false;
  if (parameter->type == OFFLOAD_F32 || parameter->type == OFFLOAD_F64) {
    if (lua_type(L, index) != LUA_TNUMBER) return false;
    double number = lua_tonumber(L, index);
    if (parameter->type == OFFLOAD_F64)
      *(double *)to = number;
    else
      *(float *)to = (float)number;
    return number < 0x1p53 && number > -0x1p53; /* else an integer was rounded twice */
  }
  if (parameter->type < OFFLOAD_I32 || parameter->type > OFFLOAD_U64 || !lua_isinteger(L, index))
    return false;
  if (kernel->has_images && offload_is_sampler(parameter)) return false;
  lua_Integer integer = lua_tointeger(L, index);
  if (parameter->size == 8)
    *(int64_t *)to = integer;
  else
    *(int32_t *)to = (int32_t)integer;
  return integer >= 0 && integer <= INT32_MAX;
}

/* Unless `settled`, gives up and returns false at a value that may stand for another, or at a write
 * that is watched. */
static bool try_launch(lua_State *L, const offload_handle *handle, int kernel_index, bool settled) {
  offload_kernel *kernel = handle->object;
  offload_queue *queue = kernel_index > 1 ? offload_lua_check_queue(L, 1) : kernel->device->queue;
  if (queue->device != kernel->device)
    offload_lua_try(
        L, offload_fail(OFFLOAD_INVALID, "kernel '%s' is on device %s, but the queue is on %s",
                        kernel->signature->name, kernel->device->id, queue->device->id));
  offload_value extent, value;
  offload_lua_to_value(L, kernel_index + 1, &extent);
  if (!settled && extent.kind == OFFLOAD_VALUE_OTHER) return false;
  bool shifted = offload_has_offset(&extent);
  if (shifted) offload_lua_try(L, offload_kernel_for_offset(&extent, &kernel));
  const offload_signature *signature = kernel->signature;
  offload_range range;
  if (!kernel->has_images) offload_lua_try(L, offload_set_range(kernel, &extent, &range));
  uint32_t count = (uint32_t)(lua_gettop(L) - kernel_index - 1);
  if (count != kernel->argument_count)
    offload_lua_try(L, offload_check_argument_count(kernel, count));
  _Alignas(16) unsigned char arguments[OFFLOAD_MAX_ARGUMENT_BYTES];
  memset(arguments, 0, signature->argument_bytes);
  for (uint32_t i = 0; i < count; i++) {
    if (set_usual_argument(L, kernel_index + 2 + (int)i, kernel, &signature->parameters[i],
                           arguments))
      continue;
    offload_lua_to_value(L, kernel_index + 2 + (int)i, &value);
    if (!settled && value.kind == OFFLOAD_VALUE_OTHER) return false;
    if (!settled && value.kind == OFFLOAD_VALUE_ARRAY && value.array->block->watchers &&
        signature->parameters[i].access & OFFLOAD_WRITE)
      return false;
    offload_status status = offload_set_argument(kernel, i, &value, arguments);
    if (!settled && status != OFFLOAD_OK) return false; /* a struct may hold params */
    offload_lua_try(L, status);
  }
  if (shifted) offload_set_offset(kernel, &extent, arguments);
  if (kernel->has_images) {
    offload_lua_try(L, offload_kernel_for_images(kernel, arguments, &kernel));
    offload_lua_try(L, offload_set_range(kernel, &extent, &range));
  }
  offload_command command;
  offload_lua_try(L, offload_make_launch(kernel, &range, arguments, &command));
  lua_Debug frame;
  if (offload_wants_place(&command.launch, kernel) &&
      offload_lua_find_caller(L, handle->state, &frame))
    offload_set_place(&command.launch, kernel, frame.short_src, frame.currentline);
  handle->state->launcher = L;
  offload_lua_try(L, offload_submit(queue, &command, kernel));
  return true;
}

static int launch(lua_State *L, int kernel_index) {
  if (!offload_lua_test(L, kernel_index, &offload_lua_kernel)) {
    bool captured = offload_lua_is_capturing(L, offload_lua_get_state(L));
    if (!captured && offload_lua_repeat_launch(L, kernel_index - 1, kernel_index)) return 0;
    offload_lua_lower(L, kernel_index, captured);
  }
  const offload_handle *handle = offload_lua_check_handle(L, kernel_index, &offload_lua_kernel);
  offload_lua_state *state = handle->state;
  if (offload_lua_is_capturing(L, state)) {
    for (int i = kernel_index + 1; i <= lua_gettop(L); i++) offload_lua_resolve_operand(L, i);
    announce_writes(L, state, kernel_index);
    state->capture->launch(L, kernel_index);
    return 1;
  }
  if (try_launch(L, handle, kernel_index, false)) return 0;
  for (int i = kernel_index + 1; i <= lua_gettop(L); i++) offload_lua_resolve(L, i);
  announce_writes(L, state, kernel_index);
  try_launch(L, offload_lua_check_handle(L, kernel_index, &offload_lua_kernel), kernel_index, true);
  return 0;
}

int offload_lua_call_kernel(lua_State *L) { return launch(L, 1); }

static int launch_on_queue(lua_State *L) {
  offload_lua_check_queue(L, 1);
  return launch(L, 2);
}

static int make_scratch(lua_State *L) {
  int64_t count = offload_lua_check_integer(L, 1, "a scratch size");
  size_t unit = lua_isnoneornil(L, 2) ? 1 : offload_type_size(offload_lua_check_type(L, 2));
  uint64_t bytes = 0;
  offload_lua_try(L, offload_scratch_bytes((offload_number){.integer = count}, unit, &bytes));
  offload_handle *handle = offload_lua_new(L, &offload_lua_scratch);
  offload_scratch *scratch = offload_new(sizeof *scratch, free);
  if (!scratch) offload_lua_raise(L);
  scratch->bytes = bytes;
  offload_lua_give(handle, scratch);
  return 1;
}

static bool scratch_field(lua_State *L, void *object, const char *key) {
  if (strcmp(key, "nbytes") != 0) return false;
  lua_pushinteger(L, (lua_Integer)((offload_scratch *)object)->bytes);
  return true;
}

static void describe_scratch(void *object, char *text, size_t size) {
  snprintf(text, size, "scratch of %" PRIu64 " bytes", ((offload_scratch *)object)->bytes);
}

const offload_lua_type offload_lua_scratch = {
    .name = "scratch", .field = scratch_field, .describe = describe_scratch};

void offload_lua_open_launch(lua_State *L) {
  static const luaL_Reg methods[] = {{"launch", launch_on_queue}, {0}};
  offload_lua_define_type(L, &offload_lua_scratch);
  offload_lua_add_methods(L, &offload_lua_device, methods);
  offload_lua_add_methods(L, &offload_lua_queue, methods);
  offload_lua_add_public(L, (const luaL_Reg[]){{"scratch", make_scratch}, {0}});
  offload_lua_push_core(L);
  lua_pushfstring(L, "%s%s", offload_status_layout_source(), offload_status_functions_source());
  lua_setfield(L, -2, "status_source");
  lua_getfield(L, -1, "api");
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
  lua_pop(L, 2);
}
