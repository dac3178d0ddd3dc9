/* prog:serve. A program's handle holds its functions by id, and each kernel's handle holds
 * the program's. A weak table leads from the core's program back to those functions. */
#include <inttypes.h>

#include "binding/program.h"
#include "binding/values.h"
#include "core/program/channel.h"

/* The program's user value. */
enum { FUNCTIONS = 2 };

/* Its address is the weak table's key in the registry. */
static const char programs_key = 0;

typedef struct call {
  offload_program *program;
  int32_t id;
  int64_t argument, result;
  bool found;
} call;

static int64_t check_answer(lua_State *L) {
  if (lua_isnil(L, -1)) return 0;
  if (lua_isboolean(L, -1)) return lua_toboolean(L, -1);
  int exact = 0;
  lua_Integer result = lua_type(L, -1) == LUA_TNUMBER ? lua_tointegerx(L, -1, &exact) : 0;
  if (!exact)
    luaL_error(L, "it must return an integer, not %s",
               lua_type(L, -1) == LUA_TNUMBER ? lua_tostring(L, -1) : offload_lua_kind_of(L, -1));
  return result;
}

static int run_function(lua_State *L) {
  call *request = lua_touserdata(L, 1);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &programs_key);
  request->found = lua_rawgetp(L, -1, request->program) == LUA_TTABLE &&
                   lua_rawgeti(L, -1, request->id) != LUA_TNIL;
  if (!request->found) return 0;
  lua_pushinteger(L, request->argument);
  lua_call(L, 1, 1);
  request->result = check_answer(L);
  return 0;
}

static int error_text(lua_State *L) {
  luaL_tolstring(L, 1, NULL);
  return 1;
}

static offload_status answer(void *context, offload_program *program, int32_t id, int64_t argument,
                             int64_t *result) {
  offload_lua_state *state = context;
  lua_State *L = state->launcher;
  if (!lua_checkstack(L, 3)) return offload_out_of_memory();
  call request = {.program = program, .id = id, .argument = argument};
  int top = lua_gettop(L);
  lua_pushcfunction(L, error_text);
  lua_pushcfunction(L, run_function);
  lua_pushlightuserdata(L, &request);
  state->serving = true;
  bool failed = lua_pcall(L, 1, 0, top + 1) != LUA_OK;
  state->serving = false;
  offload_status status = request.found ? OFFLOAD_OK : OFFLOAD_NOT_FOUND;
  if (failed)
    status =
        offload_fail(OFFLOAD_FAILED, "the function for offload_call(%d, %" PRId64 ") failed: %s",
                     id, argument, lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "?");
  lua_settop(L, top);
  *result = request.result;
  return status;
}

/* A function may close the Lua state, with os.exit(code, true). This runs before the
 * runtime waits for the kernel that is still calling. */
static int cancel_calls(lua_State *L) {
  offload_lua_state *state = lua_touserdata(L, lua_upvalueindex(1));
  if (state->serving && state->runtime) offload_channel_cancel_calls(state->runtime);
  return 0;
}

static void push_programs(lua_State *L, offload_lua_state *state) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &programs_key) == LUA_TTABLE) return;
  lua_pop(L, 1);
  lua_newtable(L);
  lua_createtable(L, 0, 2);
  lua_pushliteral(L, "v");
  lua_setfield(L, -2, "__mode");
  lua_pushlightuserdata(L, state);
  lua_pushcclosure(L, cancel_calls, 1);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &programs_key);
}

static bool is_callable(lua_State *L, int index) {
  if (lua_isfunction(L, index)) return true;
  if (luaL_getmetafield(L, index, "__call") == LUA_TNIL) return false;
  lua_pop(L, 1);
  return true;
}

static int program_serve(lua_State *L) {
  lua_settop(L, 3);
  offload_program *program = offload_lua_check_program(L, "serve");
  if (!offload_device_has(program->device, OFFLOAD_FEATURE_HOST_CALLS))
    offload_lua_error(L, "kernels on %s cannot call the host; see dev:has \"host_calls\"",
                      program->device->id);
  int64_t id = offload_lua_check_integer(L, 2, "the call's id");
  if (id < INT32_MIN || id > INT32_MAX)
    offload_lua_error(L, "the call's id must fit an int, and %" PRId64 " does not", id);
  if (!lua_isnil(L, 3) && !is_callable(L, 3))
    offload_lua_error(L, "serve needs a function, or nil to stop serving, not %s",
                      offload_lua_kind_of(L, 3));
  offload_lua_state *state = offload_lua_get_state(L);
  push_programs(L, state);
  if (lua_getiuservalue(L, 1, FUNCTIONS) != LUA_TTABLE) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, 1, FUNCTIONS);
  }
  program = offload_lua_check_program(L, "serve");
  lua_pushvalue(L, 3);
  lua_rawseti(L, -2, id);
  lua_rawsetp(L, -2, program);
  program->answer = answer;
  program->answer_context = state;
  lua_settop(L, 1);
  return 1;
}

void offload_lua_open_serve(lua_State *L) {
  offload_lua_add_methods(L, &offload_lua_program,
                          (const luaL_Reg[]){{"serve", program_serve}, {NULL, NULL}});
}
