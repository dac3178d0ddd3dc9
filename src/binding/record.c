/* offload.record, offload.replay and OFFLOAD_RECORD. */
#include <inttypes.h>
#include <stdio.h>

#include "binding/values.h"
#include "core/device/selector.h"
#include "core/record/recorder.h"
#include "core/record/replay.h"

static void describe(void *object, char *text, size_t size) {
  (void)object;
  snprintf(text, size, "part of a recording");
}

/* Scripts never see one. It owns a recorder or a report while Lua may jump out. */
static const offload_lua_type holder = {.name = "recording", .describe = describe};

static int record(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_FILES, "offload.record");
  const char *path = offload_lua_check_text(L, 1, "the recording's path");
  if (!lua_isfunction(L, 2))
    offload_lua_error(L, "expected a function to record, got %s", offload_lua_kind_of(L, 2));
  offload_handle *handle = offload_lua_new(L, &holder);
  lua_insert(L, 2);
  offload_recorder *recorder = NULL;
  offload_lua_try(L, offload_recorder_start(offload_lua_get_state(L)->runtime, path, &recorder));
  offload_lua_give(handle, recorder);
  bool failed = lua_pcall(L, lua_gettop(L) - 3, LUA_MULTRET, 0) != LUA_OK;
  offload_status status = failed ? OFFLOAD_OK : offload_recorder_finish(recorder);
  offload_lua_close(handle);
  if (failed) return lua_error(L);
  if (status != OFFLOAD_OK) lua_settop(L, 2); /* the results may have filled the stack */
  offload_lua_try(L, status);
  return lua_gettop(L) - 2;
}

/* ---- Replaying. Each option stays on the stack, which keeps its string. ---- */

static const char *text_option(lua_State *L, const char *key) {
  return offload_lua_option(L, 2, key) == LUA_TNIL ? NULL : offload_lua_check_text(L, -1, key);
}

static void read_group(lua_State *L, offload_replay_options *options) {
  if (offload_lua_option(L, 2, "group") == LUA_TNIL) return;
  offload_value value;
  offload_lua_to_value(L, -1, &value);
  bool listed = value.kind == OFFLOAD_VALUE_LIST && value.list.count - 1 < 3;
  if (!listed && value.kind != OFFLOAD_VALUE_NUMBER)
    offload_lua_error(L, "group must be a size or a list of up to three, got %s",
                      offload_value_text(&value).text);
  options->group_count = listed ? value.list.count : 1;
  memcpy(options->group, listed ? value.list.items : &value.number,
         options->group_count * sizeof(offload_number));
}

static void read_numbers(lua_State *L, offload_replay_options *options) {
  if (offload_lua_option(L, 2, "times") != LUA_TNIL) {
    int64_t times = offload_lua_check_integer(L, -1, "times");
    if (times < 0) offload_lua_error(L, "times must be 0 or more, got %" PRId64, times);
    options->times = (uint64_t)times;
  }
  int type = offload_lua_option(L, 2, "tolerance");
  options->has_tolerance = type != LUA_TNIL;
  options->tolerance = lua_tonumber(L, -1);
  if (options->has_tolerance && (type != LUA_TNUMBER || !(options->tolerance >= 0)))
    offload_lua_error(L, "tolerance must be a number of 0 or more");
}

static offload_device *device_option(lua_State *L) {
  int type = offload_lua_option(L, 2, "device");
  if (type == LUA_TNIL) return NULL;
  if (type != LUA_TSTRING) return offload_lua_check_device(L, lua_gettop(L));
  offload_device *device = NULL;
  offload_lua_try(L, offload_select_first(offload_lua_get_state(L)->runtime,
                                          offload_lua_check_text(L, -1, "device"), &device));
  return device;
}

static void set_count(lua_State *L, const char *key, uint64_t count) {
  lua_pushinteger(L, (lua_Integer)count);
  lua_setfield(L, -2, key);
}

static void set_number(lua_State *L, const char *key, offload_number number) {
  offload_lua_push_number(L, number);
  lua_setfield(L, -2, key);
}

static void push_difference(lua_State *L, const offload_replay_report *report) {
  lua_newtable(L);
  set_count(L, "launch", report->launch);
  offload_lua_set_text(L, "kernel", report->kernel);
  offload_lua_set_text(L, "place", report->place);
  set_count(L, "index", report->difference.index + 1);
  set_number(L, "expected", report->difference.expected);
  set_number(L, "got", report->difference.got);
}

static void push_timings(lua_State *L, const offload_costs *costs) {
  lua_newtable(L);
  for (size_t i = 0; i < costs->count; i++) {
    const offload_cost *cost = &costs->items[i];
    lua_newtable(L);
    offload_lua_set_text(L, "kernel", cost->kernel);
    set_count(L, "launches", cost->launches);
    set_number(L, "seconds", (offload_number){OFFLOAD_REAL, .real = cost->seconds});
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
}

static void push_report(lua_State *L, const offload_replay_report *report) {
  lua_newtable(L);
  set_number(L, "ok", (offload_number){OFFLOAD_TRUTH, .integer = !report->differing});
  set_number(L, "exact", (offload_number){OFFLOAD_TRUTH, .integer = report->exact});
  set_count(L, "launches", report->launches);
  set_count(L, "differing", report->differing);
  set_number(L, "max_error", (offload_number){OFFLOAD_REAL, .real = report->max_error});
  if (report->device) offload_lua_set_text(L, "device", report->device->id);
  push_timings(L, &report->costs);
  lua_setfield(L, -2, "timings");
  if (!report->differing) return;
  push_difference(L, report);
  lua_setfield(L, -2, "difference");
}

static int replay(lua_State *L) {
  static const char *const keys[] = {"device", "kernel",    "source", "group",
                                     "times",  "tolerance", NULL};
  offload_lua_check_allowed(L, OFFLOAD_LUA_FILES | OFFLOAD_LUA_COMPILING, "offload.replay");
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "offload.replay");
  const char *path = offload_lua_check_text(L, 1, "the recording's path");
  lua_settop(L, 2);
  offload_lua_check_options(L, 2, keys);
  offload_handle *handle = offload_lua_new(L, &holder);
  offload_replay_options options = {.device = device_option(L)};
  options.kernel = text_option(L, "kernel");
  options.source = text_option(L, "source");
  read_group(L, &options);
  read_numbers(L, &options);
  offload_replay_report *report = NULL;
  offload_lua_try(L, offload_replay(offload_lua_get_state(L)->runtime, path, &options, &report));
  offload_lua_give(handle, report);
  push_report(L, report);
  offload_lua_close(handle);
  return 1;
}

/* The registry keeps it until the state closes. */
static void obey_environment(lua_State *L) {
  static const char key;
  if (!getenv("OFFLOAD_RECORD")) return;
  offload_handle *handle = offload_lua_new(L, &holder);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
  offload_recorder *recorder = NULL;
  offload_lua_try(L, offload_recorder_from_environment(handle->state->runtime, &recorder));
  offload_lua_give(handle, recorder);
}

/* Each recorder raises this count by one, and so does a restriction. */
static int is_recording(lua_State *L) {
  const offload_runtime *runtime = offload_lua_get_state(L)->runtime;
  lua_pushboolean(L, runtime->always_erases > (uint32_t)runtime->restricted);
  return 1;
}

void offload_lua_open_record(lua_State *L) {
  offload_lua_define_type(L, &holder);
  offload_lua_add_public(L, (const luaL_Reg[]){{"record", record}, {"replay", replay}, {0}});
  offload_lua_add_private(L, (const luaL_Reg[]){{"is_recording", is_recording}, {0}});
  obey_environment(L);
}
