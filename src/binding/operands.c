/* Making operations from the values on the Lua stack. */
#include "binding/graphs.h"

static offload_handle *param_handle(lua_State *L, int index) {
  offload_handle *handle = offload_lua_test(L, index, &offload_lua_param);
  return handle ? handle : offload_lua_test(L, index, &offload_lua_sized_scratch);
}

void offload_lua_resolve_operand(lua_State *L, int index) {
  int type = lua_type(L, index);
  if (type == LUA_TTABLE ? !offload_lua_replace_table(L, index, true)
                         : type == LUA_TUSERDATA && !param_handle(L, index))
    offload_lua_unwrap(L, index);
}

offload_status offload_lua_set_operand(lua_State *L, int index, offload_operation *operation,
                                       uint32_t operand) {
  const offload_handle *handle = param_handle(L, index);
  if (handle && handle->object) {
    bool tied = lua_getiuservalue(L, index, OFFLOAD_LUA_TIES_LAYOUT) == LUA_TBOOLEAN;
    lua_pop(L, 1);
    offload_param_use use = tied ? OFFLOAD_AS_LAYOUT : OFFLOAD_AS_VALUE;
    size_t unit = 0;
    if (handle->type == &offload_lua_sized_scratch) {
      use = OFFLOAD_AS_SCRATCH;
      lua_getiuservalue(L, index, OFFLOAD_LUA_SCRATCH_TYPE);
      unit = offload_type_size((offload_type)lua_tointeger(L, -1));
      lua_pop(L, 1);
    }
    offload_operation_bind(operation, operand, handle->object, use, (uint32_t)unit);
    return OFFLOAD_OK;
  }
  offload_value value;
  offload_lua_to_value(L, index, &value);
  return offload_operation_set(operation, operand, &value);
}

offload_status offload_lua_make_operation(lua_State *L, offload_operation_kind kind,
                                          offload_kernel *kernel, const void *task, int first,
                                          int count, offload_operation **operation) {
  offload_operation *made = NULL;
  OFFLOAD_TRY(offload_operation_create(offload_lua_find_state(L)->runtime, kind, kernel, task,
                                       (uint32_t)count, &made));
  offload_status status = OFFLOAD_OK;
  for (int i = 0; i < count && status == OFFLOAD_OK; i++)
    status = offload_lua_set_operand(L, first + i, made, (uint32_t)i);
  if (status == OFFLOAD_OK) status = offload_operation_finish(made);
  if (status == OFFLOAD_OK)
    *operation = made;
  else
    offload_release(made);
  return status;
}
