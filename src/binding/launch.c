/* Launching a kernel, and the values that exist only as its arguments. */
#include <inttypes.h>
#include <stdio.h>

#include "binding/values.h"

/* Turns params and expressions into their values, and warns the watchers of what the kernel writes.
 */
static void settle_arguments(lua_State *L, offload_lua_state *state, int kernel_index) {
  int top = lua_gettop(L), first = kernel_index + 2;
  for (int i = kernel_index + 1; i <= top; i++) offload_lua_resolve(L, i);
  for (int i = first; i <= top && state->watched; i++) {
    const offload_kernel *kernel = offload_lua_check(L, kernel_index, &offload_lua_kernel);
    const offload_signature *signature = kernel->signature;
    const offload_handle *handle = offload_lua_test(L, i, &offload_lua_array);
    if (handle && handle->object && (uint32_t)(i - first) < signature->parameter_count &&
        signature->parameters[i - first].access & OFFLOAD_WRITE)
      offload_lua_before_write(L, state, ((offload_array *)handle->object)->block);
  }
}

/* Unless `settled`, gives up and returns false at a value that may stand for another. */
static bool try_launch(lua_State *L, offload_lua_state *state, int kernel_index, bool settled) {
  offload_kernel *kernel = offload_lua_check(L, kernel_index, &offload_lua_kernel);
  offload_queue *queue = kernel_index > 1 ? offload_lua_check_queue(L, 1) : kernel->device->queue;
  if (queue->device != kernel->device)
    offload_lua_error(L, "kernel '%s' is on device %s, but the queue is on %s",
                      kernel->signature->name, kernel->device->id, queue->device->id);
  offload_value value;
  offload_lua_to_value(L, kernel_index + 1, &value);
  if (!settled && value.kind == OFFLOAD_VALUE_OTHER) return false;
  offload_range range;
  offload_lua_try(L, offload_set_range(kernel, &value, &range));
  uint32_t count = (uint32_t)(lua_gettop(L) - kernel_index - 1);
  offload_lua_try(L, offload_check_argument_count(kernel, count));
  _Alignas(16) unsigned char arguments[OFFLOAD_MAX_ARGUMENT_BYTES];
  memset(arguments, 0, kernel->signature->argument_bytes);
  for (uint32_t i = 0; i < count; i++) {
    offload_lua_to_value(L, kernel_index + 2 + (int)i, &value);
    if (!settled && value.kind == OFFLOAD_VALUE_OTHER) return false;
    offload_lua_try(L, offload_set_argument(kernel, i, &value, arguments));
  }
  offload_command command;
  offload_lua_try(L, offload_make_launch(kernel, &range, arguments, &command));
  state->launcher = L;
  offload_lua_try(L, offload_submit(queue, &command, kernel));
  return true;
}

static int launch(lua_State *L, int kernel_index) {
  offload_lua_state *state = offload_lua_check_handle(L, kernel_index, &offload_lua_kernel)->state;
  if (state->capture) {
    state->capture->launch(L, kernel_index);
    return 1;
  }
  if (!state->watched && try_launch(L, state, kernel_index, false)) return 0;
  settle_arguments(L, state, kernel_index);
  try_launch(L, state, kernel_index, true);
  return 0;
}

int offload_lua_call_kernel(lua_State *L) { return launch(L, 1); }

static int launch_on_queue(lua_State *L) {
  offload_lua_check_queue(L, 1);
  return launch(L, 2);
}

static int make_scratch(lua_State *L) {
  int64_t bytes = offload_lua_check_integer(L, 1, "a scratch size");
  if (bytes < 1) offload_lua_error(L, "a scratch size must be 1 byte or more, got %" PRId64, bytes);
  offload_handle *handle = offload_lua_new(L, &offload_lua_scratch);
  offload_scratch *scratch = offload_new(sizeof *scratch, free);
  if (!scratch) offload_lua_raise(L);
  scratch->bytes = (uint64_t)bytes;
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
  lua_getfield(L, -1, "api");
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
  lua_pop(L, 2);
}
