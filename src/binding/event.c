/* Events, and the methods of queues that take them. */
#include "core/device/event.h"

#include <inttypes.h>
#include <stdio.h>

#include "binding/values.h"

static offload_event *check_event(lua_State *L, int index, const char *action) {
  offload_handle *handle = offload_lua_check_handle(L, index, &offload_lua_event);
  offload_lua_check_not_capturing(L, handle->state, action);
  return handle->object;
}

static void push_event(lua_State *L, offload_device *device, uint32_t flags) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_event);
  if (flags & OFFLOAD_EVENT_EXPORTABLE) offload_lua_mark_scarce(L, handle);
  offload_event *event;
  offload_lua_try(L, offload_event_create(device, flags, &event));
  offload_lua_give(handle, event);
}

static int create_event(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  offload_lua_check_options(L, 2, (const char *const[]){"ipc", NULL});
  bool exportable = offload_lua_flag_option(L, 2, "ipc");
  if (exportable) offload_lua_check_allowed(L, OFFLOAD_LUA_SHARING, "ipc = true");
  push_event(L, device, exportable ? OFFLOAD_EVENT_EXPORTABLE : OFFLOAD_EVENT_TIMED);
  return 1;
}

static int record_event(lua_State *L) {
  lua_settop(L, 2);
  offload_device *device = offload_lua_check_queue(L, 1)->device;
  if (lua_isnil(L, 2)) push_event(L, device, OFFLOAD_EVENT_TIMED);

  offload_lua_try(
      L, offload_event_record(check_event(L, -1, "record"), offload_lua_check_queue(L, 1)));
  return 1;
}

/* 0 stands for the latest record. */
static uint64_t optional_count(lua_State *L, int index) {
  return lua_isnoneornil(L, index) ? 0 : offload_lua_check_size(L, index, "a record's number");
}

/* Record 0 is the start, which has always been reached. */
static bool names_start(lua_State *L, int index) {
  return !lua_isnoneornil(L, index) && optional_count(L, index) == 0;
}

static int queue_wait(lua_State *L) {
  offload_queue *queue = offload_lua_check_queue(L, 1);
  offload_event *event = check_event(L, 2, "wait");
  if (!names_start(L, 3))
    offload_lua_try(L, offload_event_precede(event, optional_count(L, 3), queue));
  return 0;
}

static bool has_completed(lua_State *L, uint64_t count, uint64_t nanoseconds) {
  bool done;
  offload_lua_try(
      L, offload_event_wait(check_event(L, 1, "waiting for an event"), count, nanoseconds, &done));
  return done;
}

static int event_ready(lua_State *L) {
  lua_pushboolean(L, has_completed(L, 0, 0));
  return 1;
}

uint64_t offload_lua_time_out(lua_State *L, int index) {
  if (lua_isnoneornil(L, index)) return OFFLOAD_FOREVER;
  double seconds = lua_type(L, index) == LUA_TNUMBER ? lua_tonumber(L, index) : -1;
  if (!(seconds >= 0)) offload_lua_error(L, "a time-out must be a number of seconds, 0 or more");
  return seconds < 1e9 ? (uint64_t)(seconds * 1e9) : OFFLOAD_FOREVER;
}

static int event_wait(lua_State *L) {
  check_event(L, 1, "wait");
  uint64_t nanoseconds = offload_lua_time_out(L, 2);
  lua_pushboolean(L, names_start(L, 3) || has_completed(L, optional_count(L, 3), nanoseconds));
  return 1;
}

/* The event is at 1, and the number of the awaited record at 2. */
static int resume_await(lua_State *L, int status, lua_KContext context) {
  (void)status;
  lua_settop(L, 2);
  if (has_completed(L, (uint64_t)lua_tointeger(L, 2), lua_isyieldable(L) ? 0 : OFFLOAD_FOREVER))
    return 0;
  lua_pushvalue(L, 1);
  return lua_yieldk(L, 1, context, resume_await);
}

static int event_await(lua_State *L) {
  uint64_t count = offload_event_count(check_event(L, 1, "await"));
  if (count == 0) return 0;
  lua_settop(L, 1);
  lua_pushinteger(L, (lua_Integer)count);
  return resume_await(L, LUA_OK, 0);
}

static int event_descriptor(lua_State *L) {
  offload_lua_mark_scarce(L, offload_lua_check_handle(L, 1, &offload_lua_event));
  int descriptor;
  offload_status status = offload_event_descriptor(check_event(L, 1, "descriptor"), &descriptor);
  if (status == OFFLOAD_NO_MEMORY) {
    lua_gc(L, LUA_GCCOLLECT);
    status = offload_event_descriptor(check_event(L, 1, "descriptor"), &descriptor);
  }
  offload_lua_try(L, status);
  lua_pushinteger(L, descriptor);
  return 1;
}

static int event_since(lua_State *L) {
  offload_event *later = check_event(L, 1, "since");
  double seconds;
  offload_lua_try(L, offload_event_interval(check_event(L, 2, "since"), later, &seconds));
  lua_pushnumber(L, seconds);
  return 1;
}

static bool event_field(lua_State *L, void *object, const char *key) {
  const offload_event *event = object;
  if (strcmp(key, "count") == 0)
    lua_pushinteger(L, (lua_Integer)offload_event_count(event));
  else if (strcmp(key, "device") == 0)
    offload_lua_push_device(L, event->resource.device);
  else
    return false;
  return true;
}

static void describe_event(void *object, char *text, size_t size) {
  const offload_event *event = object;
  uint64_t count = offload_event_count(event);
  snprintf(text, size, "event on %s, %" PRIu64 " record%s", event->resource.device->id, count,
           count == 1 ? "" : "s");
}

const offload_lua_type offload_lua_event = {
    .name = "event",
    .closable = true,
    .methods = (const luaL_Reg[]){{"ready", event_ready},
                                  {"wait", event_wait},
                                  {"await", event_await},
                                  {"descriptor", event_descriptor},
                                  {"since", event_since},
                                  {0}},
    .field = event_field,
    .describe = describe_event,
};

void offload_lua_open_event(lua_State *L) {
  static const luaL_Reg queue_methods[] = {{"record", record_event}, {"wait", queue_wait}, {0}};
  offload_lua_define_type(L, &offload_lua_event);
  offload_lua_add_methods(L, &offload_lua_queue, queue_methods);
  offload_lua_add_methods(L, &offload_lua_device, queue_methods);
  offload_lua_add_methods(L, &offload_lua_device, (const luaL_Reg[]){{"event", create_event}, {0}});
}
