/* Runs a Lua script, and notes what the Level Zero driver says to each kind of call that the plugin
 * makes. Usage: census SCRIPT
 *
 * The file that ZE_CENSUS names gets the line "NAME listed" for every call that the plugin needs,
 * and then "NAME accepted" or "NAME refused" when that first happens. The script has
 * `adopt(array)`, which adopts the array's device and returns it, with the array wrapped on it. */
#include "../../../c/check.h"
#include "base/system.h"
#include "plugins/level_zero/loader.h"

static void note(const char *name, const char *verdict) {
  const char *path = getenv("ZE_CENSUS");
  FILE *file = path ? fopen(path, "ae") : NULL;
  CHECK(file && fprintf(file, "%s %s\n", name, verdict) > 0 && fclose(file) == 0);
}

/* Intel's driver exists only for x86-64, where this passes on the arguments of any of its calls:
 * six in registers, and the rest on the stack. */
typedef struct stacked {
  uintptr_t words[12];
} stacked;
typedef ze_result_t any_call(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                             stacked);

#define EACH_CALL(X) OFFLOAD_ZE_CALLS(X) X(zeKernelSetGlobalOffsetExp)

#define DEFINE(name)                                                                               \
  static any_call *real_##name;                                                                    \
  static ze_result_t noting_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,             \
                                   uintptr_t e, uintptr_t f, stacked rest) {                       \
    static _Atomic bool noted[2];                                                                  \
    ze_result_t result = real_##name(a, b, c, d, e, f, rest);                                      \
    bool refused = result != ZE_RESULT_SUCCESS && result != ZE_RESULT_NOT_READY;                   \
    if (!noted[refused]) note(#name, refused ? "refused" : "accepted");                            \
    noted[refused] = true;                                                                         \
    return result;                                                                                 \
  }
EACH_CALL(DEFINE)

/* The linker's --wrap puts this between the plugin and the loader. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(offload_load_library) __real_offload_load_library, __wrap_offload_load_library;

offload_status __wrap_offload_load_library(const char *const *names, const offload_symbol *symbols,
                                           size_t count, void *table, void **library) {
  OFFLOAD_TRY(__real_offload_load_library(names, symbols, count, table, library));
  if (table != &offload_ze) return OFFLOAD_OK;
#define INSERT(name)                                                                               \
  note(#name, "listed");                                                                           \
  real_##name = (any_call *)(void (*)(void))offload_ze.name;                                       \
  offload_ze.name = (__typeof__(offload_ze.name))(void (*)(void))noting_##name;
  EACH_CALL(INSERT)
  return OFFLOAD_OK;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int adopt(lua_State *L) {
  offload_native native;
  offload_view view;
  lua_getfield(L, 1, "device");
  SUCCEEDS(offload_get_native(L, 2, &native));
  SUCCEEDS(offload_get_view(L, 1, &view));
  SUCCEEDS(offload_push_adopted_device(L, "level_zero", &native));
  SUCCEEDS(offload_push_wrapped(L, 3, &view, NULL, NULL));
  return 2;
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  lua_State *L = open_state();
  lua_register(L, "adopt", adopt);
  lua_pushstring(L, arguments[1]);
  lua_setglobal(L, "script");
  run(L, "dofile(script)");
  lua_close(L);
  return 0;
}
