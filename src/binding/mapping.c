/* Mapping and locking host arrays, requirements, and binding a program's variables. */
#include "core/transfer/mapping.h"

#include <math.h>

#include "binding/values.h"
#include "core/memory/lock.h"
#include "core/transfer/bound_global.h"

/* Never seen by scripts: it is the user value of the array that `map` returned. */
static const offload_lua_type claim_type = {.name = "mapping"};
static const offload_lua_type snapshot_type = {.name = "mappings"};

static const char *const kind_names[] = {"alloc",   "to",     "from", "tofrom",
                                         "release", "delete", NULL};

static uint32_t read_flags(lua_State *L, int index, const char *const *allowed) {
  offload_lua_check_options(L, index, allowed);
  return (offload_lua_flag_option(L, index, "always") ? OFFLOAD_MAP_ALWAYS : 0) |
         (offload_lua_flag_option(L, index, "present") ? OFFLOAD_MAP_PRESENT : 0) |
         (offload_lua_flag_option(L, index, "close") ? OFFLOAD_MAP_CLOSE : 0);
}

/* Either side of a mapping may be written through the other, so expressions over the host's array,
 * at `host`, and over its copy are told. */
static void prepare(lua_State *L, const char *action, offload_device *device, int host) {
  offload_lua_state *state = offload_lua_get_state(L);
  offload_lua_check_not_capturing(L, state, action);
  offload_lua_before_writing(L, state, host);
  const offload_mapping *mapping =
      offload_find_place(&device->mapped, offload_array_place(offload_lua_array_at(L, host)));
  if (mapping && mapping->copy) offload_lua_before_write(L, state, mapping->copy);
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
    offload_lua_report_bytes(L, handle->state, offload_lua_array_at(L, 2)->extent);
  offload_array *mapped;
  offload_map_claim *claim = NULL;
  offload_status status = offload_map(device, offload_lua_array_at(L, 2), (offload_map_kind)kind,
                                      flags, &mapped, &claim);
  if (status == OFFLOAD_NO_MEMORY) {
    lua_gc(L, LUA_GCCOLLECT);
    status = offload_map(device, offload_lua_array_at(L, 2), (offload_map_kind)kind, flags, &mapped,
                         &claim);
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
  offload_lua_try(L, offload_unmap(device, offload_lua_array_at(L, 2), kind, flags));
  return 0;
}

static int update(lua_State *L) {
  offload_device *device = offload_lua_check_device(L, 1);
  bool from =
      offload_lua_check_choice(L, 3, "the direction", (const char *const[]){"to", "from", NULL});
  uint32_t flags = read_flags(L, 4, (const char *const[]){"present", NULL});
  offload_lua_resolve(L, 2);
  prepare(L, "update", device, 2);
  offload_lua_try(L, offload_map_update(device, offload_lua_array_at(L, 2),
                                        from ? OFFLOAD_MAP_FROM : OFFLOAD_MAP_TO, flags));
  return 0;
}

/* A device's table at one moment, since finalizers may change it between any two Lua calls. */
typedef struct snapshot {
  offload_object object;
  size_t count;
  struct snapshot_entry {
    offload_array *host;
    uint64_t count;
    bool locked;
    char *global;
  } entries[]; /* the latest first */
} snapshot;

static void destroy_snapshot(void *object) {
  snapshot *taken = object;
  for (size_t i = 0; i < taken->count; i++) {
    offload_release(taken->entries[i].host);
    free(taken->entries[i].global);
  }
  free(taken);
}

static offload_status take_snapshot(const offload_device *device, offload_handle *handle) {
  size_t count = 0;
  const offload_mapping *mapping;
  LIST_FOREACH(mapping, &device->mappings, link) count++;
  snapshot *taken = offload_new(sizeof *taken + count * sizeof *taken->entries, destroy_snapshot);
  if (!taken) return OFFLOAD_NO_MEMORY;
  offload_lua_give(handle, taken);
  LIST_FOREACH(mapping, &device->mappings, link) {
    const offload_array *host = mapping->host.array;
    struct snapshot_entry *entry = &taken->entries[taken->count++];
    entry->count = mapping->count;
    entry->locked = offload_is_pinned(device, host->block);
    if (mapping->global && !(entry->global = strdup(offload_bound_global_name(mapping->global))))
      return offload_out_of_memory();
    OFFLOAD_TRY(offload_array_like(host, host->block, host->offset, &entry->host));
  }
  return OFFLOAD_OK;
}

static int list_mappings(lua_State *L) {
  offload_device *device = offload_lua_check(L, 1, &offload_lua_device);
  offload_handle *holder = offload_lua_new(L, &snapshot_type);
  offload_lua_try(L, take_snapshot(device, holder));
  const snapshot *taken = holder->object;
  lua_newtable(L);
  for (size_t index = 1; index <= taken->count; index++) {
    const struct snapshot_entry *entry = &taken->entries[taken->count - index];
    lua_createtable(L, 0, 5);
    offload_handle *handle = offload_lua_new(L, &offload_lua_array);
    offload_lua_give(handle, offload_retain(entry->host));
    lua_setfield(L, -2, "host");
    lua_pushstring(L, entry->global);
    lua_setfield(L, -2, "global");
    if (entry->global)
      lua_pushnumber(L, HUGE_VAL);
    else
      lua_pushinteger(L, (lua_Integer)entry->count);
    lua_setfield(L, -2, "count");
    offload_lua_set_count(L, "nbytes", entry->host->extent);
    lua_pushboolean(L, entry->locked);
    lua_setfield(L, -2, "locked");
    lua_rawseti(L, -2, (lua_Integer)index);
  }
  offload_lua_close(holder);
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

static int declare_requirements(lua_State *L) {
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
  offload_lua_try(L, offload_bind_global(program, name, offload_lua_array_at(L, 3)));
  return 0;
}

void offload_lua_open_mapping(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"map", map},   {"unmap", unmap},   {"update", update},       {"mappings", list_mappings},
      {"lock", lock}, {"unlock", unlock}, {"zero_copy", zero_copy}, {0}};
  offload_lua_define_type(L, &claim_type);
  offload_lua_define_type(L, &snapshot_type);
  offload_lua_add_methods(L, &offload_lua_device, methods);
  offload_lua_add_methods(L, &offload_lua_program, (const luaL_Reg[]){{"bind", bind}, {0}});
  offload_lua_add_public(L, (const luaL_Reg[]){{"requires", declare_requirements},
                                               {"map_options", set_map_options},
                                               {0}});
}
