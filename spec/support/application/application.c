/* A Lua module that lets a spec play the application: it calls the functions of offload.h. */
#include <lauxlib.h>
#include <offload.h>

static lua_Integer releases;

static void check(lua_State *L, offload_status status) {
  if (status != OFFLOAD_OK) luaL_error(L, "%s", offload_error_message());
}

static void count_release(void *context) { ++*(lua_Integer *)context; }

/* wrap(device, array) gives a second array over the same memory. The first must outlive it. */
static int wrap(lua_State *L) {
  offload_view view;
  check(L, offload_get_view(L, 2, &view));
  check(L, offload_push_wrapped(L, 1, &view, count_release, &releases));
  return 1;
}

/* frame(device, number) wraps the same word of the application's each time, with that value in it.
 */
static int wrap_frame(lua_State *L) {
  static _Alignas(4096) int32_t word;
  word = (int32_t)luaL_checkinteger(L, 2);
  offload_view view = {OFFLOAD_I32, 1, {1}, .address = &word};
  check(L, offload_push_wrapped(L, 1, &view, NULL, NULL));
  return 1;
}

/* through_dlpack(array [, device]) lends the array, and takes the tensor back as a new array. */
static int through_dlpack(lua_State *L) {
  struct DLManagedTensor *tensor;
  check(L, offload_to_dlpack(L, 1, &tensor));
  check(L, offload_push_dlpack(L, lua_isnoneornil(L, 2) ? 0 : 2, tensor));
  return 1;
}

static int revoke(lua_State *L) {
  check(L, offload_revoke(L, 1));
  return 0;
}

static int wait_for(lua_State *L) {
  check(L, offload_wait_for_array(L, 1, OFFLOAD_READ_WRITE));
  return 0;
}

static int count_releases(lua_State *L) {
  lua_pushinteger(L, releases);
  return 1;
}

static int restrict_scripts(lua_State *L) {
  check(L, offload_restrict(L));
  return 0;
}

static int register_pack(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  check(L, offload_register_pack(L, bytes, size));
  return 0;
}

OFFLOAD_API int luaopen_application(lua_State *L);

int luaopen_application(lua_State *L) {
  static const luaL_Reg functions[] = {{"wrap", wrap},
                                       {"frame", wrap_frame},
                                       {"through_dlpack", through_dlpack},
                                       {"revoke", revoke},
                                       {"wait", wait_for},
                                       {"releases", count_releases},
                                       {"restrict", restrict_scripts},
                                       {"register_pack", register_pack},
                                       {0}};
  luaL_newlib(L, functions);
  return 1;
}
