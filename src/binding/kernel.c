/* Kernels. */
#include <stdio.h>

#include "binding/values.h"
#include "language/protocol.h"

/* Any allocation may run a finalizer that reloads the program, so this holds no
 * parameter across one. */
static const offload_parameter *find_parameter(lua_State *L, uint32_t index) {
  static const offload_parameter gone = {.name = "", .type_name = "", .type = OFFLOAD_OPAQUE};
  const offload_kernel *kernel = offload_lua_check(L, 1, &offload_lua_kernel);
  return index < kernel->signature->parameter_count ? &kernel->signature->parameters[index] : &gone;
}

static void push_parameters(lua_State *L, uint32_t count) {
  lua_createtable(L, (int)count, 0);
  for (uint32_t i = 0; i < count; i++) {
    lua_createtable(L, 0, 5);
    offload_lua_set_text(L, "name", find_parameter(L, i)->name);
    offload_lua_set_text(L, "type", find_parameter(L, i)->type_name);
    offload_lua_set_text(L, "dtype", offload_type_names[find_parameter(L, i)->type]);
    offload_lua_set_text(L, "space", offload_space_name(find_parameter(L, i)->space));
    offload_lua_set_text(L, "access",
                         find_parameter(L, i)->access & OFFLOAD_WRITE ? "read_write" : "read");
    lua_rawseti(L, -2, i + 1);
  }
}

static void push_max_group(lua_State *L, offload_kernel *kernel) {
  offload_lua_try(L, offload_kernel_build(kernel));
  lua_pushinteger(L, kernel->info.max_group);
}

static const char *checks_of(const offload_kernel *kernel) {
  if (offload_is_guarded(kernel)) return "all";
  return kernel->checks->judged ? "launch" : "none";
}

static bool kernel_field(lua_State *L, void *object, const char *key) {
  const offload_kernel *kernel = object;
  if (strcmp(key, "name") == 0)
    lua_pushstring(L, kernel->signature->name);
  else if (strcmp(key, "params") == 0)
    push_parameters(L, kernel->argument_count);
  else if (strcmp(key, "device") == 0)
    offload_lua_push_device(L, kernel->device);
  else if (strcmp(key, "checks") == 0)
    lua_pushstring(L, checks_of(kernel));
  else if (strcmp(key, "max_group") == 0)
    push_max_group(L, object);
  else
    return false;
  return true;
}

static void describe_kernel(void *object, char *text, size_t size) {
  const offload_kernel *kernel = object;
  char signature[200];
  offload_signature_text(kernel->signature, signature, sizeof signature);
  snprintf(text, size, "kernel %s on %s", signature, kernel->device->id);
}

static const luaL_Reg metamethods[] = {{"__call", offload_lua_call_kernel}, {NULL, NULL}};

const offload_lua_type offload_lua_kernel = {.name = "kernel",
                                             .user_values = 1,
                                             .metamethods = metamethods,
                                             .field = kernel_field,
                                             .describe = describe_kernel};

void offload_lua_open_kernel(lua_State *L) { offload_lua_define_type(L, &offload_lua_kernel); }
