/* lua BACKEND SCRIPT [ARGUMENT...]
 *
 * Runs a script that has the module `faults`, with the plugin "faulty" over the back end.
 *   faults.call(kind, n, fn, ...)  pcall, with a fault at the nth chance. Returns whether the
 *                                  fault struck, then whether fn returned, then its error.
 *   faults.in_state(file, ...)     runs a file in a new Lua state that has `faults` too, closes
 *                                  that, and returns the first result. All are plain strings.
 *   faults.live()                  the plugin's objects, and the blocks from malloc.
 *   faults.recover()               offload_fault_recover. */
#include "../check.h"
#include "core/device/drivers.h"
#include "faults.h"

void *__real_realloc(void *old, size_t size);
void __real_free(void *block);

static void *allocate(void *unused, void *old, size_t old_size, size_t size) {
  static bool owes_retry;
  (void)unused;
  if (!size) {
    __real_free(old);
    return NULL;
  }
  if (old && size <= old_size) return __real_realloc(old, size);
  bool retries = owes_retry && offload_fault.kind == LUA_MEMORY;
  owes_retry = fault_strikes(LUA_MEMORY);
  fault_strikes(ALL_LUA_MEMORY);
  if (retries || owes_retry || (offload_fault.kind == ALL_LUA_MEMORY && offload_fault.struck))
    return NULL;
  return __real_realloc(old, size);
}

static int call(lua_State *L) {
  static const char *const kinds[] = {"none",        "lua_memory", "all_lua_memory",
                                      "c_memory",    "call_fails", "call_lacks_memory",
                                      "device_lost", "killed",     NULL};
  offload_fault = (fault_plan){(fault_kind)luaL_checkoption(L, 1, NULL, kinds),
                               (uint64_t)luaL_checkinteger(L, 2), false};
  int status = lua_pcall(L, lua_gettop(L) - 3, 1, 0);
  bool struck = offload_fault.struck;
  offload_fault = (fault_plan){0};
  lua_pushboolean(L, struck);
  lua_pushboolean(L, status == LUA_OK);
  lua_rotate(L, -3, 2);
  return 3;
}

static int live(lua_State *L) {
  lua_pushinteger(L, offload_fault_objects());
  lua_pushinteger(L, (lua_Integer)offload_fault_blocks());
  return 2;
}

static int recover(lua_State *L) {
  lua_pushstring(L, offload_fault_recover());
  return 1;
}

static int in_state(lua_State *L);

static lua_State *new_state(void) {
#if LUA_VERSION_NUM >= 505
  lua_State *L = lua_newstate(allocate, NULL, 0);
#else
  lua_State *L = lua_newstate(allocate, NULL);
#endif
  CHECK(L != NULL);
  luaL_openlibs(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_offload);
  lua_setfield(L, -2, "offload");
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  luaL_newlib(
      L, ((const luaL_Reg[]){
             {"call", call}, {"in_state", in_state}, {"live", live}, {"recover", recover}, {0}}));
  lua_setfield(L, -2, "faults");
  lua_settop(L, 0);
  return L;
}

static int add_traceback(lua_State *L) {
  luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
  return 1;
}

/* Leaves the result or the error on top. */
static bool run_file(lua_State *L, int count, const char *const *words) {
  lua_pushcfunction(L, add_traceback);
  if (luaL_loadfile(L, words[0]) != LUA_OK) return false;
  for (int i = 1; i < count; i++) lua_pushstring(L, words[i]);
  return lua_pcall(L, count - 1, 1, 1) == LUA_OK;
}

static int in_state(lua_State *L) {
  const char *words[8] = {luaL_checkstring(L, 1)};
  int count = lua_gettop(L);
  luaL_argcheck(L, count <= (int)OFFLOAD_LENGTH(words), count, "too many");
  for (int i = 1; i < count; i++) words[i] = luaL_checkstring(L, i + 1);
  lua_State *guest = new_state();
  bool returned = run_file(guest, count, words);
  lua_pushstring(L, lua_tostring(guest, -1));
  lua_close(guest);
  return returned ? 1 : lua_error(L);
}

int main(int count, char **arguments) {
  CHECK(count >= 3);
  const offload_driver *inner = offload_find_driver(arguments[1], strlen(arguments[1]));
  CHECK(inner != NULL);
  SUCCEEDS(offload_fault_register(inner->backend.plugin));
  offload_fault_counts_blocks = true;
  lua_State *L = new_state();
  bool returned = run_file(L, count - 2, (const char *const *)arguments + 2);
  if (!returned) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return !returned;
}
