/* Devices: finding them, and asking about them. */
#include <stdio.h>

#include "binding/values.h"
#include "core/device/selector.h"

static const char devices_key;

static const char *const feature_names[] = {
    "f64",        "f16",           "atomics64",    "shared_memory", "ipc", "globals",
    "host_calls", "native_graphs", "native_loops", "spirv",         NULL};

static bool has_feature(const offload_device *device, size_t position) {
  static const uint32_t bits[] = {OFFLOAD_FEATURE_F64,
                                  OFFLOAD_FEATURE_F16,
                                  OFFLOAD_FEATURE_ATOMICS_64,
                                  OFFLOAD_FEATURE_SHARED_MEMORY,
                                  OFFLOAD_FEATURE_IPC_MEMORY | OFFLOAD_FEATURE_IPC_EVENTS,
                                  OFFLOAD_FEATURE_GLOBALS,
                                  OFFLOAD_FEATURE_HOST_CALLS,
                                  OFFLOAD_FEATURE_NATIVE_GRAPHS,
                                  OFFLOAD_FEATURE_GRAPH_CONTROL};
  if (position < OFFLOAD_LENGTH(bits)) return offload_device_has(device, bits[position]);
  /* offload-cc translates SPIR-V for every target that it has. */
  return device->info->target[0] || device->info->formats & 1U << OFFLOAD_SPIRV;
}

void offload_lua_push_device(lua_State *L, offload_device *device) {
  luaL_checkstack(L, 4, NULL);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &devices_key);
  if (lua_rawgetp(L, -1, device) == LUA_TNIL) {
    lua_pop(L, 1);
    offload_handle *handle = offload_lua_new(L, &offload_lua_device);
    offload_lua_give(handle, offload_retain(device));
    lua_pushvalue(L, -1);
    lua_rawsetp(L, -3, device);
  }
  lua_remove(L, -2);
}

offload_device *offload_lua_check_device(lua_State *L, int index) {
  offload_device *device = offload_lua_check(L, index, &offload_lua_device);
  offload_lua_try(L, offload_device_ready(device));
  return device;
}

static const char *optional_selector(lua_State *L) {
  return lua_isnoneornil(L, 1) ? NULL : offload_lua_check_text(L, 1, "a device selector");
}

static int first_device(lua_State *L) {
  offload_device *device;
  offload_lua_try(
      L, offload_select_first(offload_lua_get_state(L)->runtime, optional_selector(L), &device));
  offload_lua_push_device(L, device);
  return 1;
}

static int list_devices(lua_State *L) {
  offload_device_list found;
  offload_lua_try(
      L, offload_select_all(offload_lua_get_state(L)->runtime, optional_selector(L), &found));
  lua_createtable(L, (int)found.count, 0);
  for (size_t i = 0; i < found.count; i++) {
    offload_lua_push_device(L, found.items[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

static bool device_field(lua_State *L, void *object, const char *key) {
  const offload_device *device = object;
  if (strcmp(key, "id") == 0)
    lua_pushstring(L, device->id);
  else if (strcmp(key, "name") == 0)
    lua_pushstring(L, device->info->name);
  else if (strcmp(key, "backend") == 0)
    lua_pushstring(L, device->plugin->name);
  else if (strcmp(key, "type") == 0)
    lua_pushstring(L, offload_device_type_name(device->info->type));
  else
    return false;
  return true;
}

static int device_info(lua_State *L) {
  static const char *const fields[] = {"id", "name", "backend", "type"};
  offload_device *device = offload_lua_check(L, 1, &offload_lua_device);
  const offload_device_info *info = device->info;
  lua_newtable(L);
  for (size_t i = 0; i < OFFLOAD_LENGTH(fields); i++) {
    device_field(L, device, fields[i]);
    lua_setfield(L, -2, fields[i]);
  }
  offload_lua_set_text(L, "vendor", info->vendor);
  offload_lua_set_text(L, "driver", info->driver);
  if (info->target[0]) offload_lua_set_text(L, "target", info->target);
  offload_lua_set_count(L, "compute_units", info->compute_units);
  offload_lua_set_count(L, "max_group", info->max_group);
  offload_lua_set_count(L, "memory", info->memory);
  offload_lua_set_count(L, "max_allocation", info->max_allocation);
  offload_lua_set_count(L, "local_memory", info->local_memory);
  lua_newtable(L);
  for (int i = 0; i < 3; i++) {
    lua_pushinteger(L, info->max_group_sizes[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "max_group_sizes");
  lua_newtable(L);
  for (size_t i = 0; feature_names[i]; i++) {
    lua_pushboolean(L, has_feature(device, i));
    lua_setfield(L, -2, feature_names[i]);
  }
  lua_setfield(L, -2, "features");
  return 1;
}

static int device_has(lua_State *L) {
  const offload_device *device = offload_lua_check(L, 1, &offload_lua_device);
  lua_pushboolean(
      L, has_feature(device, (size_t)offload_lua_check_choice(L, 2, "the feature", feature_names)));
  return 1;
}

static int device_memory(lua_State *L) {
  offload_memory_use use = offload_pool_use(offload_lua_check(L, 1, &offload_lua_device));
  lua_createtable(L, 0, 3);
  offload_lua_set_count(L, "used", use.used);
  offload_lua_set_count(L, "cached", use.cached);
  offload_lua_set_count(L, "peak", use.peak);
  return 1;
}

static int device_trim(lua_State *L) {
  offload_lua_try(L, offload_pool_trim(offload_lua_check(L, 1, &offload_lua_device)));
  return 0;
}

static int device_counters(lua_State *L) {
  offload_traffic traffic =
      ((offload_device *)offload_lua_check(L, 1, &offload_lua_device))->traffic;
  lua_createtable(L, 0, 5);
  offload_lua_set_count(L, "launches", traffic.launches);
  offload_lua_set_count(L, "uploads", traffic.uploads);
  offload_lua_set_count(L, "downloads", traffic.downloads);
  offload_lua_set_count(L, "uploaded_bytes", traffic.uploaded_bytes);
  offload_lua_set_count(L, "downloaded_bytes", traffic.downloaded_bytes);
  return 1;
}

static void describe_device(void *object, char *text, size_t size) {
  const offload_device *device = object;
  snprintf(text, size, "%s (%s, %s)", device->id, device->info->name,
           offload_device_type_name(device->info->type));
}

const offload_lua_type offload_lua_device = {
    .name = "device",
    .methods = (const luaL_Reg[]){{"info", device_info},
                                  {"has", device_has},
                                  {"memory", device_memory},
                                  {"trim", device_trim},
                                  {"counters", device_counters},
                                  {0}},
    .field = device_field,
    .describe = describe_device,
};

void offload_lua_open_device(lua_State *L) {
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &devices_key);
  offload_lua_define_type(L, &offload_lua_device);
  offload_lua_add_public(
      L, (const luaL_Reg[]){{"device", first_device}, {"devices", list_devices}, {0}});
}
