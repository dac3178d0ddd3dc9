/* The module offload.mpi_core, private to offload.mpi, which has checked every argument.
 *
 * A buffer is a table { address, count, dtype }. A function returns a message on failure. */
#include <lauxlib.h>

#include "binding/mpi/messages.h"

static int report(lua_State *L, offload_status status) {
  if (status == OFFLOAD_OK) return 0;
  lua_pushstring(L, offload_error_message());
  return 1;
}

static offload_mpi_buffer to_buffer(lua_State *L, int index) {
  if (!lua_istable(L, index)) return (offload_mpi_buffer){0};
  lua_getfield(L, index, "address");
  lua_getfield(L, index, "count");
  lua_getfield(L, index, "dtype");
  int top = lua_gettop(L);
  offload_mpi_buffer buffer = {
      .bytes = lua_touserdata(L, top - 2),
      .count = (uint64_t)lua_tointeger(L, top - 1),
      .type = (offload_type)luaL_checkoption(L, top, NULL, offload_mpi_type_names)};
  lua_pop(L, 3);
  return buffer;
}

static int to_rank(lua_State *L, int index) {
  return (int)luaL_optinteger(L, index, OFFLOAD_MPI_NOBODY);
}

/* Returns nil, and then the four numbers. */
static int join(lua_State *L) {
  offload_mpi_world world;
  if (report(L, offload_mpi_join(&world))) return 1;
  lua_pushnil(L);
  lua_pushinteger(L, world.rank);
  lua_pushinteger(L, world.size);
  lua_pushinteger(L, world.local_rank);
  lua_pushinteger(L, world.local_size);
  return 5;
}

static int exchange(lua_State *L) {
  return report(
      L, offload_mpi_exchange(to_buffer(L, 1), to_rank(L, 2), to_buffer(L, 3), to_rank(L, 4)));
}

static int broadcast(lua_State *L) {
  return report(L, offload_mpi_broadcast(to_buffer(L, 1), to_rank(L, 2)));
}

static int all_reduce(lua_State *L) {
  static const char *const operations[] = {"sum", "product", "min", "max", NULL};
  offload_mpi_operation operation = (offload_mpi_operation)luaL_checkoption(L, 2, NULL, operations);
  return report(L, offload_mpi_all_reduce(to_buffer(L, 1), operation));
}

static int barrier(lua_State *L) { return report(L, offload_mpi_barrier()); }

OFFLOAD_API int luaopen_offload_mpi_core(lua_State *L);

int luaopen_offload_mpi_core(lua_State *L) {
  static const luaL_Reg functions[] = {{"join", join},           {"exchange", exchange},
                                       {"broadcast", broadcast}, {"all_reduce", all_reduce},
                                       {"barrier", barrier},     {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
