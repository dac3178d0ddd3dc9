/* Queues, and a device acting as its default one. */
#include <stdio.h>

#include "binding/values.h"

offload_queue *offload_lua_check_queue(lua_State *L, int index) {
  if (offload_lua_test(L, index, &offload_lua_device))
    return offload_lua_check_device(L, index)->queue;
  return offload_lua_check(L, index, &offload_lua_queue);
}

static int create_queue(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  offload_handle *handle = offload_lua_new(L, &offload_lua_queue);
  offload_lua_mark_scarce(L, handle);
  offload_queue *queue;
  offload_lua_try(L, offload_queue_create(device, NULL, &queue));
  offload_lua_give(handle, queue);
  return 1;
}

static int sync_queue(lua_State *L) {
  offload_queue *queue = offload_lua_check_queue(L, 1);
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "sync");
  offload_lua_try(L, offload_queue_sync(queue));
  return 0;
}

static int cancel_queue(lua_State *L) {
  offload_queue *queue = offload_lua_check_queue(L, 1);
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "cancel");
  bool whole = offload_lua_test(L, 1, &offload_lua_device);
  offload_lua_try(L, whole ? offload_device_cancel(queue->device) : offload_queue_cancel(queue));
  return 0;
}

/* For Ctrl-C. Returns whether there was work, and the reason if some of it goes on. */
static int cancel_all(lua_State *L) {
  offload_runtime *runtime = offload_lua_get_state(L)->runtime;
  bool any = false, ended = offload_runtime_cancel(runtime, &any) == OFFLOAD_OK;
  lua_pushboolean(L, any);
  lua_pushstring(L, ended ? NULL : offload_error_message());
  offload_work_ended(runtime);
  return 2;
}

static bool queue_field(lua_State *L, void *object, const char *key) {
  if (strcmp(key, "device") != 0) return false;
  offload_lua_push_device(L, ((offload_queue *)object)->device);
  return true;
}

static void describe_queue(void *object, char *text, size_t size) {
  const offload_queue *queue = object;
  snprintf(text, size, "queue %u on %s", queue->number, queue->device->id);
}

const offload_lua_type offload_lua_queue = {
    .name = "queue",
    .closable = true,
    .methods = (const luaL_Reg[]){{"sync", sync_queue}, {"cancel", cancel_queue}, {0}},
    .field = queue_field,
    .describe = describe_queue,
};

void offload_lua_open_queue(lua_State *L) {
  offload_lua_define_type(L, &offload_lua_queue);
  offload_lua_add_methods(
      L, &offload_lua_device,
      (const luaL_Reg[]){
          {"queue", create_queue}, {"sync", sync_queue}, {"cancel", cancel_queue}, {0}});
  offload_lua_add_private(L, (const luaL_Reg[]){{"cancel_all", cancel_all}, {0}});
}
