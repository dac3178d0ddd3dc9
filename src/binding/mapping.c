/* Mapping and locking host arrays, requirements, and binding a program's variables. */
#include "core/transfer/mapping.h"

#include <math.h>

#include "binding/values.h"
#include "core/transfer/bound_global.h"

/* Never seen by scripts: it is the user value of the array that `map` returned. */
static const offload_lua_type claim_type = {.name = "mapping"};

static const char *const kind_names[] = {"alloc",   "to",     "from", "tofrom",
                                         "release", "delete", NULL};

static uint32_t read_flags(lua_State *L, int index, const char *const *allowed) {
  offload_lua_check_options(L, index, allowed);
  return (offload_lua_flag_option(L, index, "always") ? OFFLOAD_MAP_ALWAYS : 0) |
         (offload_lua_flag_option(L, index, "present") ? OFFLOAD_MAP_PRESENT : 0) |
         (offload_lua_flag_option(L, index, "close") ? OFFLOAD_MAP_CLOSE : 0);
}

/* Either side of a mapping may be written through the other, so expressions over the host's array,
 * at `host`, and over any copy are told. */
static void prepare(lua_State *L, const char *action, offload_device *device, int host) {
  offload_lua_state *state = offload_lua_get_state(L);
  offload_lua_check_not_capturing(L, state, action);
  offload_lua_before_writing(L, state, host);
  for (const offload_mapping *mapping = device->mappings; state->watched && mapping;) {
    bool watched = mapping->copy && mapping->copy->watchers;
    if (watched) offload_lua_before_write(L, state, mapping->copy);
    mapping = watched ? device->mappings : mapping->next; /* Lua may have changed the table */
  }
}

static offload_array *host_array(lua_State *L) {
  return offload_lua_check(L, 2, &offload_lua_array);
}

static int map(lua_State *L) {
  lua_settop(L, 4);
  offload_device *device = offload_lua_check_device(L, 1);
  offload_lua_resolve(L, 2);
  int kind = offload_lua_check_choice(L, 3, "the map kind",
                                      (const char *const[]){"alloc", "to", "from", "tofrom", NULL});
  uint32_t flags = read_flags(L, 4, (const char *const[]){"always", "present", "close", NULL});
  offload_handle *handle = offload_lua_new(L, &offload_lua_array),
                 *claim_handle = offload_lua_new(L, &claim_type);
  lua_setiuservalue(L, 5, 1);
  prepare(L, "map", device, 2);
  if (device->zero_copy == OFFLOAD_COPYING)
    offload_lua_report_bytes(L, handle->state, host_array(L)->extent);
  offload_array *mapped;
  offload_map_claim *claim = NULL;
  offload_status status =
      offload_map(device, host_array(L), (offload_map_kind)kind, flags, &mapped, &claim);
  if (status == OFFLOAD_NO_MEMORY) {
    lua_gc(L, LUA_GCCOLLECT);
    status = offload_map(device, host_array(L), (offload_map_kind)kind, flags, &mapped, &claim);
  }
  offload_lua_try(L, status);
  offload_lua_give(handle, mapped);
  offload_lua_give(claim_handle, claim);
  return 1;
}

void offload_lua_unmap_closing(lua_State *L) {
  lua_getiuservalue(L, 1, 1);
  offload_handle *handle = offload_lua_test(L, -1, &claim_type);
  if (!handle || !handle->object) return;
  offload_lua_check_not_capturing(L, handle->state, "closing a mapped array");
  offload_lua_before_write(L, handle->state, offload_claimed_array(handle->object)->block);
  if (handle->object) offload_lua_try(L, offload_unmap_claim(handle->object));
  offload_lua_close(handle);
}

static int unmap(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  int position = offload_lua_check_choice(L, 3, "the map kind", kind_names);
  offload_map_kind kind =
      position > OFFLOAD_MAP_RELEASE ? OFFLOAD_MAP_DELETE : (offload_map_kind)position;
  uint32_t flags = read_flags(L, 4, (const char *const[]){"always", "present", NULL});
  offload_lua_resolve(L, 2);
  prepare(L, "unmap", device, 2);
  offload_lua_try(L, offload_unmap(device, host_array(L), kind, flags));
  return 0;
}

static int update(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  bool from =
      offload_lua_check_choice(L, 3, "the direction", (const char *const[]){"to", "from", NULL});
  uint32_t flags = read_flags(L, 4, (const char *const[]){"present", NULL});
  offload_lua_resolve(L, 2);
  prepare(L, "update", device, 2);
  offload_lua_try(L, offload_map_update(device, host_array(L),
                                        from ? OFFLOAD_MAP_FROM : OFFLOAD_MAP_TO, flags));
  return 0;
}

/* Counted from the oldest. Finalizers may change the table between any two Lua calls. */
static const offload_mapping *mapping_at(const offload_device *device, lua_Integer index) {
  lua_Integer count = 0;
  for (const offload_mapping *mapping = device->mappings; mapping; mapping = mapping->next) count++;
  const offload_mapping *mapping = index <= count ? device->mappings : NULL;
  for (; mapping && count > index; count--) mapping = mapping->next;
  return mapping;
}

static int list_mappings(lua_State *L) {
  offload_device *device = offload_lua_check(L, 1, &offload_lua_device);
  lua_newtable(L);
  for (lua_Integer index = 1; mapping_at(device, index); index++) {
    lua_createtable(L, 0, 5);
    offload_handle *handle = offload_lua_new(L, &offload_lua_array);
    const offload_mapping *mapping = mapping_at(device, index);
    if (!mapping) {
      lua_pop(L, 2);
      break;
    }
    offload_lua_give(handle, offload_retain(mapping->host));
    uint64_t count = mapping->count, bytes = mapping->host->extent;
    bool locked = offload_is_pinned(device, mapping->host->block), global = mapping->global;
    if (global)
      lua_pushstring(L, offload_bound_global_name(mapping->global));
    else
      lua_pushnil(L);
    lua_setfield(L, -3, "global");
    lua_setfield(L, -2, "host");
    if (global)
      lua_pushnumber(L, HUGE_VAL);
    else
      lua_pushinteger(L, (lua_Integer)count);
    lua_setfield(L, -2, "count");
    offload_lua_set_count(L, "nbytes", bytes);
    lua_pushboolean(L, locked);
    lua_setfield(L, -2, "locked");
    lua_rawseti(L, -2, index);
  }
  return 1;
}

static int lock(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  offload_lua_try(L, offload_lock(device, offload_lua_check_array(L, 2, OFFLOAD_READ)));
  return 0;
}

static int unlock(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  offload_lua_try(L, offload_unlock(device, offload_lua_check_array(L, 2, OFFLOAD_READ)));
  return 0;
}

static int zero_copy(lua_State *L) {
  offload_zero_copy mode;
  offload_lua_try(L, offload_zero_copy_mode(offload_lua_check_device(L, 1), &mode));
  if (mode == OFFLOAD_COPYING)
    lua_pushboolean(L, false);
  else
    lua_pushstring(L, mode == OFFLOAD_ZERO_COPY_USM ? "usm" : "auto");
  return 1;
}

static void check_settings(lua_State *L, const char *const *keys) {
  if (!lua_istable(L, 1))
    offload_lua_error(L, "expected a table such as { %s = true }, got %s", keys[0],
                      offload_lua_kind_of(L, 1));
  offload_lua_check_options(L, 1, keys);
}

static int
  requires(lua_State *L)
{
  check_settings(L, (const char *const[]){"unified_shared_memory", NULL});
  bool shared = offload_lua_flag_option(L, 1, "unified_shared_memory");
  offload_lua_try(
      L, offload_require(offload_lua_get_state(L)->runtime,
                         shared ? OFFLOAD_REQUIRES_SHARED_MEMORY : OFFLOAD_REQUIRES_NOTHING));
  return 0;
}

static int set_map_options(lua_State *L) {
  check_settings(L, (const char *const[]){"prefault", "lock", NULL});
  bool prefault = offload_lua_flag_option(L, 1, "prefault"),
       locks = offload_lua_flag_option(L, 1, "lock");
  offload_runtime *runtime = offload_lua_get_state(L)->runtime;
  if (offload_lua_option(L, 1, "prefault") != LUA_TNIL) runtime->prefault = prefault;
  if (offload_lua_option(L, 1, "lock") != LUA_TNIL) runtime->lock_mapped = locks;
  return 0;
}

static int bind(lua_State *L) {
  const char *name = offload_lua_check_text(L, 2, "a variable's name");
  offload_lua_resolve(L, 3);
  prepare(L, "bind", ((offload_program *)offload_lua_check(L, 1, &offload_lua_program))->device, 3);
  offload_program *program = offload_lua_check(L, 1, &offload_lua_program);
  offload_lua_try(L,
                  offload_bind_global(program, name, offload_lua_check(L, 3, &offload_lua_array)));
  return 0;
}

void offload_lua_open_mapping(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"map", map},   {"unmap", unmap},   {"update", update},       {"mappings", list_mappings},
      {"lock", lock}, {"unlock", unlock}, {"zero_copy", zero_copy}, {0}};
  offload_lua_define_type(L, &claim_type);
  offload_lua_add_methods(L, &offload_lua_device, methods);
  offload_lua_add_methods(L, &offload_lua_program, (const luaL_Reg[]){{"bind", bind}, {0}});
  offload_lua_add_public(
      L, (const luaL_Reg[]){{"requires", requires}, {"map_options", set_map_options}, {0}});
}
