/* Working in an application's context and queue, on its device memory.
 *
 * One Lua state plays the application: its driver objects and its array's native handle
 * are all that the second state is given. */
#include "check.h"

int main(void) {
  lua_State *owner = open_state(), *guest = open_state();
  run(owner,
      "a, queue = dev:arange(8, 'i32'), dev:queue(); return dev.backend, queue, a:slice(2, 7)");
  const char *backend = lua_tostring(owner, 1);
  offload_native native = {0};
  if (strcmp(backend, "host") == 0) {
    FAILS(offload_get_native(owner, 2, &native), "no driver objects");
    FAILS(offload_push_adopted_device(guest, backend, &native), "no contexts");
  } else {
    offload_view view;
    SUCCEEDS(offload_get_native(owner, 2, &native));
    SUCCEEDS(offload_get_view(owner, 3, &view));
    SUCCEEDS(offload_wait_for_array(owner, 3, OFFLOAD_READ_WRITE));
    SUCCEEDS(offload_push_adopted_device(guest, backend, &native));
    SUCCEEDS(offload_push_wrapped(guest, 1, &view, NULL, NULL));
    offload_native seen = {0};
    SUCCEEDS(offload_get_native(guest, 1, &seen));
    CHECK(seen.context == native.context && seen.queue == native.queue);
    lua_setglobal(guest, "a");
    lua_setglobal(guest, "dev");
    run(guest, BUILD_ADD "assert(a[1] == 1); add(6, a, 10); a:slice(2, 3):fill(0)");
    /* No wait in the guest: its work is in the owner's queue. */
    run(owner, "queue:sync(); assert(table.concat(a:totable(), ' ') == '0 11 0 0 14 15 16 7')");
  }
  lua_close(guest);
  run(owner, BUILD_ADD "queue:launch(add, 8, a, 1); assert(a[8] == 8)");
  lua_close(owner);
  return 0;
}
