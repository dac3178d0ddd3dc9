/* a:export(), ev:export() and dev:import(handle), and the MPI module's way into arrays. */
#include "core/share/share.h"
#include "binding/values.h"

/* Uncollected imports and exports hold descriptors, so a shortage is worth one collection. */
static bool collected_for_retry(lua_State *L, offload_status status, int attempt) {
  if (status == OFFLOAD_OK) return false;
  if (status != OFFLOAD_NO_MEMORY || attempt > 0) offload_lua_raise(L);
  lua_gc(L, LUA_GCCOLLECT);
  return true;
}

static int export_array(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_SHARING, "export");
  char text[OFFLOAD_HANDLE_BYTES];
  offload_status status;
  int attempt = 0;
  do status = offload_export_array(offload_lua_check_array(L, 1, OFFLOAD_WRITE), text);
  while (collected_for_retry(L, status, attempt++));
  lua_pushstring(L, text);
  return 1;
}

static int export_event(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_SHARING, "export");
  char text[OFFLOAD_HANDLE_BYTES];
  offload_status status;
  int attempt = 0;
  do status = offload_export_event(offload_lua_check(L, 1, &offload_lua_event), text);
  while (collected_for_retry(L, status, attempt++));
  lua_pushstring(L, text);
  return 1;
}

static offload_status import_into(offload_handle *result, offload_device *device,
                                  const offload_share_handle *handle) {
  offload_event *event = NULL;
  offload_array *array = NULL;
  OFFLOAD_TRY(handle->is_event ? offload_import_event(device, handle, &event)
                               : offload_import_array(device, handle, &array));
  offload_lua_give(result, event ? (void *)event : (void *)array);
  return OFFLOAD_OK;
}

static int import(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_SHARING, "import");
  offload_lua_check_device(L, 1);
  if (lua_type(L, 2) != LUA_TSTRING)
    offload_lua_error(L, "import: expected a handle, which is a string, got %s",
                      offload_lua_kind_of(L, 2));
  size_t size = 0;
  const char *text = lua_tolstring(L, 2, &size);
  offload_share_handle handle;
  offload_lua_try(L, offload_parse_handle(text, size, &handle));
  offload_handle *result =
      offload_lua_new(L, handle.is_event ? &offload_lua_event : &offload_lua_array);
  offload_lua_mark_scarce(L, result);
  offload_status status;
  int attempt = 0;
  do status = import_into(result, offload_lua_check_device(L, 1), &handle);
  while (collected_for_retry(L, status, attempt++));
  return 1;
}

/* core.expose(array, writes) waits for the array, and returns the address of its bytes and
 * a second handle that keeps them. It returns nothing if the host cannot reach them in one run. */
static int expose(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_SHARING, "passing a message");
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "passing a message");
  offload_access access = lua_toboolean(L, 2) ? OFFLOAD_READ_WRITE : OFFLOAD_READ;
  offload_handle *keeper = offload_lua_new(L, &offload_lua_array);
  offload_array *array = offload_lua_check_array(L, 1, access);
  char *bytes = array->block->memory.host;
  /* Shared memory may migrate on a fault, which a system call or a network card cannot raise. */
  if (!bytes || !array->contiguous || array->block->memory.kind == OFFLOAD_SHARED_MEMORY) return 0;
  offload_lua_try(L, offload_block_wait(array->block, access));
  offload_lua_give(keeper, offload_retain(array));
  lua_pushlightuserdata(L, bytes + array->offset);
  lua_insert(L, -2);
  return 2;
}

void offload_lua_open_share(lua_State *L) {
  static const luaL_Reg array_methods[] = {{"export", export_array}, {NULL, NULL}};
  static const luaL_Reg event_methods[] = {{"export", export_event}, {NULL, NULL}};
  static const luaL_Reg device_methods[] = {{"import", import}, {NULL, NULL}};
  static const luaL_Reg private_functions[] = {{"expose", expose}, {NULL, NULL}};
  offload_lua_add_private(L, private_functions);
  offload_lua_add_methods(L, &offload_lua_array, array_methods);
  offload_lua_add_methods(L, &offload_lua_event, event_methods);
  offload_lua_add_methods(L, &offload_lua_device, device_methods);
}
