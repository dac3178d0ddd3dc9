/* Builds. The user value is what `wait` returns: the program, once there is one. */
#include <stdio.h>

#include "binding/program.h"
#include "binding/values.h"

static offload_build *build_at(lua_State *L) { return offload_lua_check(L, 1, &offload_lua_build); }

static bool is_done(lua_State *L, uint64_t nanoseconds) {
  bool done;
  offload_lua_try(L, offload_build_wait(build_at(L), nanoseconds, &done));
  return done;
}

static int build_ready(lua_State *L) {
  lua_pushboolean(L, is_done(L, 0));
  return 1;
}

static void finish_reload(lua_State *L) {
  if (build_at(L)->finished) return;
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "reload");
  lua_getiuservalue(L, 1, 1);
  const offload_handle *program = offload_lua_test(L, -1, &offload_lua_program);
  if (!program || !program->object)
    offload_lua_error(L, "the program was closed before its reload took effect");
  offload_status status = offload_build_finish(build_at(L));
  if (status == OFFLOAD_INVALID) {
    offload_lua_drop_garbage(L);
    status = offload_build_finish(build_at(L));
  }
  offload_lua_try(L, status);
}

static void finish_program(lua_State *L) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_program);
  offload_build *build = build_at(L);
  if (build->finished) return;
  offload_lua_try(L, offload_build_finish(build));
  offload_lua_give(handle, build->program);
  build->program = NULL;
  lua_setiuservalue(L, 1, 1);
}

/* The build is done. */
static int push_result(lua_State *L) {
  offload_build_kind kind = build_at(L)->kind;
  if (kind == OFFLOAD_BUILDS_KERNELS) {
    offload_lua_try(L, offload_build_finish(build_at(L)));
    lua_pushboolean(L, true);
    return 1;
  }
  if (kind == OFFLOAD_BUILDS_RELOAD)
    finish_reload(L);
  else
    finish_program(L);
  lua_getiuservalue(L, 1, 1);
  return 1;
}

static int build_wait(lua_State *L) {
  build_at(L);
  if (is_done(L, offload_lua_time_out(L, 2))) return push_result(L);
  lua_pushboolean(L, false);
  return 1;
}

static int resume_await(lua_State *L, int status, lua_KContext context) {
  (void)status;
  lua_settop(L, 1);
  if (is_done(L, lua_isyieldable(L) ? 0 : OFFLOAD_FOREVER)) return push_result(L);
  lua_pushvalue(L, 1);
  return lua_yieldk(L, 1, context, resume_await);
}

static int build_await(lua_State *L) { return resume_await(L, LUA_OK, 0); }

static int build_descriptor(lua_State *L) {
  offload_lua_mark_scarce(L, offload_lua_check_handle(L, 1, &offload_lua_build));
  int descriptor;
  offload_lua_try(L, offload_build_descriptor(build_at(L), &descriptor));
  lua_pushinteger(L, descriptor);
  return 1;
}

static bool build_field(lua_State *L, void *object, const char *key) {
  if (strcmp(key, "device") != 0) return false;
  offload_lua_push_device(L, ((offload_build *)object)->resource.device);
  return true;
}

static void describe_build(void *object, char *text, size_t size) {
  static const char *const kinds[] = {"a program", "a reload", "kernels"};
  const offload_build *build = object;
  snprintf(text, size, "build of %s on %s, %s", kinds[build->kind], build->resource.device->id,
           build->job->state == OFFLOAD_JOB_DONE ? "ready" : "under way");
}

static void cancel(lua_State *L) {
  const offload_build *build = offload_lua_test(L, 1, &offload_lua_build)->object;
  offload_job_cancel(build->job);
}

const offload_lua_type offload_lua_build = {
    .name = "build",
    .closable = true,
    .user_values = 1,
    .methods = (const luaL_Reg[]){{"ready", build_ready},
                                  {"wait", build_wait},
                                  {"await", build_await},
                                  {"descriptor", build_descriptor},
                                  {0}},
    .field = build_field,
    .describe = describe_build,
    .closing = cancel,
};
