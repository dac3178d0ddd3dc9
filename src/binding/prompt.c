/* What help, time, show and the command need from below Lua. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "binding/values.h"
#include "core/device/monitor.h"

/* The doc comments of the public functions, as a Lua chunk. */
static const unsigned char help_chunk[] = {
#include "help_topics.h"
};

static int help_topics(lua_State *L) {
  if (luaL_loadbufferx(L, (const char *)help_chunk, sizeof help_chunk, "=help", "t") != LUA_OK)
    return lua_error(L);
  lua_call(L, 0, 1);
  return 1;
}

/* "array", "device" and so on, or nil. An expression, which is a table, acts as an array. */
static int type_of(lua_State *L) {
  lua_settop(L, 1);
  const offload_handle *handle = offload_lua_any_handle(L, 1);
  bool expression = !handle && luaL_getmetafield(L, 1, "__name") == LUA_TSTRING &&
                    strcmp(lua_tostring(L, -1), "offload.expression") == 0;
  lua_pushstring(L, handle ? handle->type->name : expression ? "array" : NULL);
  return 1;
}

/* Columns, rows, and whether colour is welcome; nothing unless stdout is a terminal. */
static int terminal(lua_State *L) {
  struct winsize size;
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  const char *kind = getenv("TERM"), *refusal = getenv("NO_COLOR");
  lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
  lua_pushinteger(L, size.ws_row ? size.ws_row : 24);
  lua_pushboolean(L, kind && strcmp(kind, "dumb") != 0 && !(refusal && *refusal));
  return 3;
}

/* Waits for every device in use, and gives each one's count of submissions. */
static int settle_devices(lua_State *L) {
  offload_lua_state *state = offload_lua_get_state(L);
  offload_lua_check_not_capturing(L, state, "timing");
  lua_newtable(L);
  for (size_t i = 0; i < state->runtime->devices.count; i++) {
    offload_device *device = state->runtime->devices.items[i];
    if (!device->queue || offload_device_ready(device) != OFFLOAD_OK) continue;
    offload_lua_try(L, offload_device_sync(device));
    uint64_t submitted = 0;
    for (size_t j = 0; j < device->queues.count; j++)
      submitted += device->queues.items[j]->submitted;
    offload_lua_push_device(L, device);
    lua_pushinteger(L, (lua_Integer)submitted);
    lua_rawset(L, -3);
  }
  return 1;
}

/* Raises the fault of a kernel that a script did not wait for. A function that answers a kernel
 * cannot wait for it. */
static int await_faults(lua_State *L) {
  const offload_lua_state *state = offload_lua_find_state(L);
  if (state->runtime && !state->serving) offload_lua_try(L, offload_await_faults(state->runtime));
  return 0;
}

void offload_lua_open_prompt(lua_State *L) {
  static const luaL_Reg functions[] = {{"help_topics", help_topics},
                                       {"type_of", type_of},
                                       {"terminal", terminal},
                                       {"await_faults", await_faults},
                                       {"settle_devices", settle_devices},
                                       {NULL, NULL}};
  offload_lua_add_private(L, functions);
}
