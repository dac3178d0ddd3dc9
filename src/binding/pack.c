/* offload.preload and OFFLOAD_PACK, and what `offload --pack` needs. */
#include "base/file.h"
#include "binding/values.h"
#include "core/program/pack_writer.h"

static int preload(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING | OFFLOAD_LUA_FILES, "offload.preload");
  const char *path = offload_lua_check_text(L, 1, "the pack's path");
  offload_lua_try(L, offload_packs_add_file(offload_lua_get_state(L)->runtime, path));
  return 0;
}

static offload_status check_output(const char *path, const char *script) {
  return offload_check_output(path, script, (const char *[]){".pack", OFFLOAD_PACK_MAGIC, NULL});
}

/* core.start_pack(path [, script]) */
static int start_pack(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING | OFFLOAD_LUA_FILES, "writing a pack");
  offload_lua_try(
      L, check_output(offload_lua_check_text(L, 1, "the pack's path"), lua_tostring(L, 2)));
  offload_lua_try(L, offload_pack_start(offload_lua_get_state(L)->runtime));
  return 0;
}

/* core.finish_pack(path, target, ...) gives the pack's size. */
static int finish_pack(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING | OFFLOAD_LUA_FILES, "writing a pack");
  const char *path = offload_lua_check_text(L, 1, "the pack's path");
  int count = lua_gettop(L) - 1;
  const char *const *targets = offload_lua_check_texts(L, 2, count, "a target");
  offload_buffer pack = {0};
  offload_status status =
      offload_pack_finish(offload_lua_get_state(L)->runtime, targets, (size_t)count, &pack);
  if (status == OFFLOAD_OK) status = check_output(path, NULL);
  if (status == OFFLOAD_OK)
    status = offload_write_file(path, pack.bytes, pack.size, OFFLOAD_FILE_DURABLE);
  lua_Integer size = (lua_Integer)pack.size;
  offload_buffer_free(&pack);
  offload_lua_try(L, status);
  lua_pushinteger(L, size);
  return 1;
}

/* Whether a pack is being written. */
static int is_packing(lua_State *L) {
  const offload_packs *packs = offload_lua_get_state(L)->runtime->packs;
  lua_pushboolean(L, packs && packs->noting);
  return 1;
}

/* Whether programs go into a pack, or come from packs. */
static int uses_packs(lua_State *L) {
  const offload_packs *packs = offload_lua_get_state(L)->runtime->packs;
  lua_pushboolean(L, packs && (packs->noting || packs->files.count));
  return 1;
}

/* core.packed_backend(device) gives the back end that the device's generated kernels were written
 * for, if they can come only from packs. */
static int packed_backend(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  offload_runtime *runtime = device->runtime;
  if (!runtime->packs) return 0;
  offload_compiler compiler;
  offload_lua_try(L, offload_find_compiler(runtime, &compiler));
  if (compiler.found && !runtime->restricted) return 0;
  lua_pushstring(L, offload_packs_backend(device));
  return 1;
}

void offload_lua_open_pack(lua_State *L) {
  offload_lua_add_public(L, (const luaL_Reg[]){{"preload", preload}, {0}});
  offload_lua_add_private(L, (const luaL_Reg[]){{"start_pack", start_pack},
                                                {"finish_pack", finish_pack},
                                                {"is_packing", is_packing},
                                                {"uses_packs", uses_packs},
                                                {"packed_backend", packed_backend},
                                                {0}});
  const char *path = secure_getenv("OFFLOAD_PACK");
  if (path && path[0] && offload_packs_add_file(offload_lua_get_state(L)->runtime, path))
    offload_lua_error(L, "OFFLOAD_PACK: %s", offload_error_message());
}
