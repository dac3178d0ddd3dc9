/* What the Lua layer can ask about vendor libraries. */
#include "core/program/library.h"

#include "base/system.h"
#include "binding/binding.h"

/* core.library(device, routine) gives the name and the version of the library, or nothing. */
static int find_library(lua_State *L) {
  const offload_device *device = offload_lua_check(L, 1, &offload_lua_device);
  size_t length;
  const char *routine = luaL_checklstring(L, 2, &length);
  const offload_library *library = offload_find_library(device, routine, length);
  if (!library || device->runtime->restricted) return 0; /* no library checks its bounds */
  lua_pushstring(L, library->name);
  lua_pushstring(L, library->load());
  return 2;
}

/* A few words on each library that the device could use. */
static int list_libraries(lua_State *L) {
  const offload_device *device = offload_lua_check(L, 1, &offload_lua_device);
  const offload_library *const *libraries = device->backend->libraries;
  lua_newtable(L);
  for (int i = 0; libraries && libraries[i]; i++) {
    const char *state =
        offload_is_switched_off("OFFLOAD_LIBRARIES") ? "turned off" : libraries[i]->load();
    lua_pushfstring(L, "%s %s", libraries[i]->name, state ? state : "not found");
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

void offload_lua_open_library(lua_State *L) {
  offload_lua_add_private(
      L, (const luaL_Reg[]){{"library", find_library}, {"list_libraries", list_libraries}, {0}});
}
