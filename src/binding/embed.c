/* The functions of offload.h. Each runs its Lua calls in protected mode. */
#include <offload.h>

#include "base/system.h"
#include "base/threads.h"
#include "binding/values.h"
#include "core/device/drivers.h"
#include "core/device/selector.h"
#include "core/memory/foreign.h"
#include "core/memory/leftovers.h"
#include "core/program/pack.h"
#include "core/share/dlpack.h"
#include "core/transfer/mapping.h"

static const char programs_key;

/* Never seen by scripts: it is the user value of a closed array that was over wrapped memory. */
static const offload_lua_type wrapping_type = {.name = "wrapping"};

/* One call of the application's. `work` finds the value it names at index 1. */
typedef struct call {
  offload_status (*work)(lua_State *L, offload_lua_state *state, const struct call *arguments);
  bool pushes;
  offload_status status;
  const char *text;
  const void *input;
  void *output, *context;
  uint64_t number;
  offload_write_text *write;
  void (*release)(void *context);
} call;

static int run_call(lua_State *L) {
  call *request = lua_touserdata(L, 2);
  lua_pushcfunction(L, luaopen_offload_core);
  lua_call(L, 0, 0);
  lua_settop(L, 1);
  request->status = request->work(L, offload_lua_get_state(L), request);
  return request->pushes && request->status == OFFLOAD_OK;
}

/* `index` is 0 when the call names no value. */
static offload_status protect(lua_State *L, int index, call request) {
  if (!lua_checkstack(L, 3)) return offload_out_of_memory();
  int top = lua_gettop(L);
  index = index ? lua_absindex(L, index) : 0;
  lua_pushcfunction(L, run_call);
  if (index < 0 || (index > 0 && index <= top))
    lua_pushvalue(L, index);
  else
    lua_pushnil(L);
  lua_pushlightuserdata(L, &request);
  int result = lua_pcall(L, 2, LUA_MULTRET, 0);
  if (result == LUA_OK) return request.status;
  offload_status status = offload_fail(
      result == LUA_ERRMEM ? OFFLOAD_NO_MEMORY : OFFLOAD_INVALID, "%s",
      lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "a Lua error with no message");
  lua_settop(L, top);
  return status;
}

#define WORK(name)                                                                                 \
  static offload_status name(__attribute__((unused)) lua_State *L,                                 \
                             __attribute__((unused)) offload_lua_state *state,                     \
                             __attribute__((unused)) const call *arguments)

WORK(set_memory_limit) {
  state->runtime->memory_limit = state->memory_ceiling = arguments->number;
  return OFFLOAD_OK;
}

offload_status offload_set_memory_limit(lua_State *L, uint64_t bytes) {
  return protect(L, 0, (call){set_memory_limit, .number = bytes});
}

static offload_status to_nanoseconds(double seconds, uint64_t *nanoseconds) {
  if (!(seconds >= 0)) return offload_fail(OFFLOAD_INVALID, "a time must be 0 seconds or more");
  *nanoseconds = seconds < 1e9 ? (uint64_t)(seconds * 1e9) : OFFLOAD_FOREVER;
  return OFFLOAD_OK;
}

WORK(set_time_limit) {
  state->runtime->stopping.time_limit = state->runtime->stopping.time_ceiling = arguments->number;
  return OFFLOAD_OK;
}

offload_status offload_set_time_limit(lua_State *L, double seconds) {
  uint64_t nanoseconds = 0;
  OFFLOAD_TRY(to_nanoseconds(seconds, &nanoseconds));
  return protect(L, 0,
                 (call){set_time_limit, .number = nanoseconds ? nanoseconds : OFFLOAD_FOREVER});
}

offload_status offload_cancel(lua_State *L) { return offload_request_cancel(L); }

void offload_set_thread_limit(uint32_t count) { offload_limit_threads(count); }

WORK(set_compiler) {
  char *path = arguments->text ? strdup(arguments->text) : NULL;
  if (arguments->text && !path) return offload_out_of_memory();
  free(state->runtime->compiler);
  state->runtime->compiler = path;
  return OFFLOAD_OK;
}

offload_status offload_set_compiler(lua_State *L, const char *path) {
  return protect(L, 0, (call){set_compiler, .text = path});
}

WORK(set_log) {
  state->runtime->log_topics = arguments->write ? offload_parse_log_topics(arguments->text) : 0;
  state->runtime->log = (offload_text_hook){arguments->write, arguments->context};
  return OFFLOAD_OK;
}

offload_status offload_set_log(lua_State *L, const char *topics, offload_write_text *write,
                               void *context) {
  return protect(L, 0, (call){set_log, .text = topics, .write = write, .context = context});
}

WORK(set_output) {
  state->runtime->output = arguments->write
                               ? (offload_text_hook){arguments->write, arguments->context}
                               : offload_standard_output();
  return OFFLOAD_OK;
}

offload_status offload_set_output(lua_State *L, offload_write_text *write, void *context) {
  return protect(L, 0, (call){set_output, .write = write, .context = context});
}

WORK(register_program) {
  if (!arguments->text || !arguments->input)
    return offload_fail(OFFLOAD_INVALID, "a program needs a name and bytes");
  lua_rawgetp(L, LUA_REGISTRYINDEX, &programs_key);
  lua_pushlstring(L, arguments->input, arguments->number);
  lua_setfield(L, -2, arguments->text);
  return OFFLOAD_OK;
}

offload_status offload_register_program(lua_State *L, const char *name, const void *bytes,
                                        size_t size) {
  return protect(L, 0, (call){register_program, .text = name, .input = bytes, .number = size});
}

WORK(register_pack) {
  if (!arguments->input) return offload_fail(OFFLOAD_INVALID, "a pack needs bytes");
  return offload_packs_add(state->runtime, "given to offload_register_pack", arguments->input,
                           arguments->number);
}

offload_status offload_register_pack(lua_State *L, const void *bytes, size_t size) {
  return protect(L, 0, (call){register_pack, .input = bytes, .number = size});
}

static int build_registered(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  const char *name = offload_lua_check_text(L, 2, "a program's name");
  lua_rawgetp(L, LUA_REGISTRYINDEX, &programs_key);
  if (lua_getfield(L, -1, name) != LUA_TSTRING)
    offload_lua_error(L, "the application has registered no program named '%.80s'", name);
  size_t size;
  const char *bytes = lua_tolstring(L, -1, &size);
  offload_handle *handle = offload_lua_new(L, &offload_lua_program);
  offload_program *program;
  offload_lua_try(L, offload_program_create(device, bytes, size,
                                            &(offload_program_options){.name = name}, &program));
  program->registered = true;
  offload_lua_give(handle, program);
  return 1;
}

WORK(restrict_scripts) {
  state->runtime->always_erases++;
  state->runtime->restricted = true;
  state->forbidden = OFFLOAD_LUA_COMPILING | OFFLOAD_LUA_FILES | OFFLOAD_LUA_SHARING;
  return OFFLOAD_OK;
}

offload_status offload_restrict(lua_State *L) {
  return protect(L, 0, (call){.work = restrict_scripts});
}

offload_status offload_register_plugin(const offload_plugin *plugin) {
  return offload_add_driver(plugin);
}

WORK(push_device) {
  offload_device *device;
  OFFLOAD_TRY(arguments->input
                  ? offload_device_adopt(state->runtime, arguments->text, arguments->input, &device)
                  : offload_select_first(state->runtime, arguments->text, &device));
  offload_lua_push_device(L, device);
  return OFFLOAD_OK;
}

offload_status offload_push_device(lua_State *L, const char *selector) {
  return protect(L, 0, (call){push_device, .pushes = true, .text = selector});
}

offload_status offload_push_adopted_device(lua_State *L, const char *backend,
                                           const offload_native *native) {
  if (!backend || !native)
    return offload_fail(OFFLOAD_INVALID, "adopting needs a back end's name and its objects");
  return protect(L, 0, (call){push_device, .pushes = true, .text = backend, .input = native});
}

WORK(get_native) {
  offload_queue *queue = offload_lua_check_queue(L, 1);
  offload_device *device = queue->device;
  if (!device->plugin->get_native)
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s has no driver objects", device->id);
  queue->adopted = true; /* the application may now put its own work there */
  return device->plugin->get_native(device->handle, queue->handle, arguments->output);
}

offload_status offload_get_native(lua_State *L, int index, offload_native *native) {
  return protect(L, index, (call){get_native, .output = native});
}

/* A new array over mapped memory shares the mapping only if a script could still reach that. The
 * answer must not depend on when the collector last ran. */
static void give_wrapped(lua_State *L, offload_handle *handle, offload_array *array) {
  offload_lua_give(handle, array);
  if (!offload_is_mapped(array)) return;
  offload_uncount_array(array->block);
  /* What a finalizer or a retired graph lets go of is found by the round after it. */
  for (int round = 0; round < 2 && offload_is_mapped(array); round++) {
    lua_gc(L, LUA_GCCOLLECT);
    offload_runtime_settle(array->device->runtime);
  }
  offload_count_array(array->block);
}

WORK(push_wrapped) {
  offload_device *device = offload_lua_check_device(L, 1);
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_array *array;
  OFFLOAD_TRY(
      offload_array_wrap(device, arguments->input, arguments->release, arguments->context, &array));
  give_wrapped(L, handle, array);
  return OFFLOAD_OK;
}

offload_status offload_push_wrapped(lua_State *L, int device, const offload_view *view,
                                    void (*release)(void *context), void *context) {
  return protect(
      L, device,
      (call){push_wrapped, .pushes = true, .input = view, .release = release, .context = context});
}

void offload_lua_keep_wrapping(lua_State *L) {
  const offload_handle *closing = offload_lua_test(L, 1, &offload_lua_array);
  const offload_array *array = closing->object;
  if (!array || !array->block->wrapping) return;
  offload_handle *handle = offload_lua_new(L, &wrapping_type);
  if (!closing->object) return; /* a finalizer has closed it meanwhile */
  offload_lua_give(handle, offload_retain(array->block->wrapping));
  lua_setiuservalue(L, 1, 1);
}

/* The wrapping that the array at 1 had before a script closed it, or NULL. */
static const offload_wrapping *kept_wrapping(lua_State *L) {
  const offload_handle *handle = offload_lua_test(L, 1, &offload_lua_array);
  if (!handle || handle->object) return NULL;
  lua_getiuservalue(L, 1, 1);
  const offload_handle *kept = offload_lua_test(L, -1, &wrapping_type);
  return kept ? kept->object : NULL;
}

/* It runs no Lua code, which a script could make fail. No expression waits to read such memory. */
WORK(revoke_array) {
  const offload_wrapping *kept = kept_wrapping(L);
  if (kept) return offload_wrapping_revoke(kept);
  const offload_array *array = offload_lua_check_array(L, 1, OFFLOAD_READ);
  if (array->block->wrapping) return offload_wrapping_revoke(array->block->wrapping);
  return offload_fail(OFFLOAD_INVALID, "%s is not wrapped memory", offload_array_text(array).text);
}

offload_status offload_revoke(lua_State *L, int index) {
  return protect(L, index, (call){.work = revoke_array});
}

WORK(get_view) {
  return offload_array_expose(offload_lua_check_array(L, 1, OFFLOAD_WRITE), arguments->output);
}

offload_status offload_get_view(lua_State *L, int index, offload_view *view) {
  return protect(L, index, (call){get_view, .output = view});
}

WORK(wait_for_array) {
  offload_access access = (offload_access)arguments->number;
  const offload_wrapping *kept = kept_wrapping(L);
  if (!kept) return offload_block_wait(offload_lua_check_array(L, 1, access)->block, access);
  /* Nothing may hold the block, and the sweep of a wait could free it. */
  return kept->block ? offload_uses_wait(kept->block->uses, access) : OFFLOAD_OK;
}

offload_status offload_wait_for_array(lua_State *L, int index, offload_access access) {
  return protect(L, index, (call){wait_for_array, .number = access});
}

static bool is_available(offload_block *block, offload_access access) {
  const offload_device *device = block->resource.device;
  for (size_t i = 0; block->external && i < device->queues.count; i++)
    if (!offload_queue_idle(device->queues.items[i])) return false;
  return offload_uses_idle(block->uses, access);
}

WORK(poll_array) {
  offload_access access = (offload_access)arguments->number;
  const offload_wrapping *kept = kept_wrapping(L);
  offload_block *block = kept ? kept->block : offload_lua_check_array(L, 1, access)->block;
  uint64_t began = offload_nanoseconds(), nanoseconds = *(const uint64_t *)arguments->input;
  if (block && !block->revoked) OFFLOAD_TRY(offload_erase_leftovers(block));
  while (block && !block->revoked && !is_available(block, access)) {
    if (offload_nanoseconds() - began >= nanoseconds) return OFFLOAD_OK;
    OFFLOAD_TRY(offload_check_wait(state->runtime, &began));
    offload_back_off(began);
  }
  OFFLOAD_TRY(wait_for_array(L, state, arguments));
  *(bool *)arguments->output = true;
  return OFFLOAD_OK;
}

offload_status offload_wait_for_array_within(lua_State *L, int index, offload_access access,
                                             double seconds, bool *done) {
  uint64_t nanoseconds = 0;
  *done = false;
  OFFLOAD_TRY(to_nanoseconds(seconds, &nanoseconds));
  return protect(L, index,
                 (call){poll_array, .number = access, .input = &nanoseconds, .output = done});
}

WORK(to_dlpack) {
  return offload_export_tensor(offload_lua_check_array(L, 1, OFFLOAD_WRITE), arguments->number,
                               arguments->output);
}

offload_status offload_to_dlpack(lua_State *L, int index, struct DLManagedTensor **tensor) {
  return protect(L, index, (call){to_dlpack, .output = tensor});
}

offload_status offload_to_dlpack_versioned(lua_State *L, int index,
                                           struct DLManagedTensorVersioned **tensor) {
  return protect(L, index, (call){to_dlpack, .output = tensor, .number = true});
}

WORK(push_dlpack) {
  offload_device *device = lua_isnil(L, 1) ? NULL : offload_lua_check_device(L, 1);
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_array *array;
  OFFLOAD_TRY(
      offload_import_tensor(state->runtime, device, arguments->number, arguments->context, &array));
  give_wrapped(L, handle, array);
  return OFFLOAD_OK;
}

offload_status offload_push_dlpack(lua_State *L, int device, struct DLManagedTensor *tensor) {
  return protect(L, device, (call){push_dlpack, .pushes = true, .context = tensor});
}

offload_status offload_push_dlpack_versioned(lua_State *L, int device,
                                             struct DLManagedTensorVersioned *tensor) {
  return protect(L, device, (call){push_dlpack, .pushes = true, .context = tensor, .number = true});
}

void offload_lua_open_embed(lua_State *L) {
  offload_lua_define_type(L, &wrapping_type);
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &programs_key);
  offload_lua_add_methods(L, &offload_lua_device,
                          (const luaL_Reg[]){{"registered", build_registered}, {0}});
  offload_lua_push_private(L, "api");
  lua_pushliteral(L, OFFLOAD_VERSION);
  lua_setfield(L, -2, "version");
  lua_pop(L, 1);
}
