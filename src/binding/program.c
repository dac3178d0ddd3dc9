/* Programs. The first user value holds the kernels by name, weakly, so that
 * `prog.name` makes no garbage and keeps no code alive. The second is serve.c's. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "binding/program.h"
#include "binding/program_options.h"
#include "binding/values.h"
#include "core/program/bundle.h"
#include "core/program/pack.h"
#include "core/transfer/bound_global.h"

enum { KERNELS = 1 };

static const char *check_bytes(lua_State *L, int index, size_t *size) {
  if (lua_type(L, index) != LUA_TSTRING)
    offload_lua_error(L, "a program's text must be a string, not %s",
                      offload_lua_kind_of(L, index));
  return lua_tolstring(L, index, size);
}

/* Takes (device, text or path, options), and leaves the program or its build on top. */
static offload_handle *create(lua_State *L, bool from_file, bool may_go_on) {
  lua_settop(L, 3);
  offload_lua_check_device(L, 1);
  const offload_runtime *runtime = offload_lua_get_state(L)->runtime;
  bool only_packs = runtime->restricted && runtime->packs && runtime->packs->entries.count;
  if (!only_packs) offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING, "building a program");
  offload_program_options options;
  bool background = false;
  offload_lua_check_program_options(L, 3, &options, may_go_on ? &background : NULL);
  if (background) offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING, "a background build");
  options.only_packs = only_packs;
  if (only_packs) options.checks = OFFLOAD_YES;
  const char *bytes = NULL;
  size_t size = 0;
  if (from_file) {
    offload_lua_check_allowed(L, OFFLOAD_LUA_FILES, "program_file");
    options.path = offload_lua_check_text(L, 2, "the path");
  } else {
    bytes = check_bytes(L, 2, &size);
  }
  offload_handle *handle =
      offload_lua_new(L, background ? &offload_lua_build : &offload_lua_program);
  offload_device *device = offload_lua_check_device(L, 1);
  offload_program *program = NULL;
  offload_build *build = NULL;
  offload_lua_try(L, background ? offload_build_program(device, bytes, size, &options, &build)
                                : offload_program_create(device, bytes, size, &options, &program));
  if (program) program->registered = only_packs;
  offload_lua_give(handle, background ? (void *)build : program);
  return handle;
}

/* Loaded code is large beside its handle, so the collector is hurried. Its steps take longer as
 * more programs are kept, so they then come less often. */
static void hurry_collector(lua_State *L) {
  enum { PROGRAM_BYTES = 256 << 10, FEW_PROGRAMS = 256 };
  offload_lua_state *state = offload_lua_get_state(L);
  offload_lua_report_bytes(L, state,
                           PROGRAM_BYTES / (1 + state->runtime->code_count / FEW_PROGRAMS));
}

static int device_program(lua_State *L) {
  create(L, false, true);
  hurry_collector(L);
  return 1;
}

static int device_program_file(lua_State *L) {
  create(L, true, true);
  hurry_collector(L);
  return 1;
}

static void push_new_kernel(lua_State *L, int program, const char *name) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_kernel);
  /* The functions that serve the kernel's calls must last as long as it does. */
  lua_pushvalue(L, program);
  lua_setiuservalue(L, -2, 1);
  offload_kernel *kernel = NULL;
  offload_lua_try(L, offload_program_kernel(offload_lua_check(L, program, &offload_lua_program),
                                            name, &kernel));
  offload_lua_give(handle, kernel);
}

static int device_kernel(lua_State *L) {
  offload_handle *handle = create(L, false, false);
  int index = lua_gettop(L);
  const offload_program *program = handle->object;
  const offload_interface *interface = &program->code->interface;
  if (interface->kernel_count != 1) {
    char names[1024];
    offload_program_list_kernels(program, names, sizeof names);
    offload_lua_close(handle);
    offload_lua_error(L, "dev:kernel needs text with one kernel, but this has %s; use dev:program",
                      names);
  }
  push_new_kernel(L, index, interface->kernels[0].name);
  offload_lua_close(handle);
  hurry_collector(L);
  return 1;
}

/* The program is at 1 and the name at 2. */
static void push_kernel(lua_State *L) {
  if (lua_getiuservalue(L, 1, KERNELS) != LUA_TTABLE) {
    lua_pop(L, 1);
    offload_lua_push_weak_table(L, "v", 0);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, 1, KERNELS);
  }
  int kernels = lua_gettop(L);
  lua_pushvalue(L, 2);
  lua_rawget(L, kernels);
  const offload_handle *known = offload_lua_test(L, -1, &offload_lua_kernel);
  if (!known || !known->object) {
    lua_pop(L, 1);
    push_new_kernel(L, 1, offload_lua_check_text(L, 2, "a kernel's name"));
    lua_pushvalue(L, 2);
    lua_pushvalue(L, -2);
    lua_rawset(L, kernels);
  }
  lua_remove(L, kernels);
}

/* `prog.reload(n, x)` is how a kernel that shares a method's name would be launched. */
offload_program *offload_lua_check_program(lua_State *L, const char *method) {
  if (!offload_lua_test(L, 1, &offload_lua_program))
    offload_lua_error(L,
                      "'%s' is a method of programs: call it as prog:%s(...), or get a kernel of "
                      "that name with prog:kernel(\"%s\")",
                      method, method, method);
  return offload_lua_check(L, 1, &offload_lua_program);
}

static int program_kernel(lua_State *L) {
  offload_lua_check_program(L, "kernel");
  offload_lua_check_text(L, 2, "a kernel's name");
  push_kernel(L);
  return 1;
}

static bool program_field(lua_State *L, void *object, const char *key) {
  (void)object, (void)key;
  push_kernel(L);
  return true;
}

static int program_kernels(lua_State *L) {
  offload_lua_check_program(L, "kernels");
  lua_newtable(L);
  for (uint32_t i = 0;; i++) {
    const offload_interface *interface = &offload_lua_check_program(L, "kernels")->code->interface;
    if (i >= interface->kernel_count) return 1;
    lua_pushstring(L, interface->kernels[i].name);
    lua_rawseti(L, -2, i + 1);
  }
}

static int program_global(lua_State *L) {
  offload_lua_check_program(L, "global");
  const char *name = offload_lua_check_text(L, 2, "a variable's name");
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_array *array = NULL;
  offload_lua_try(L, offload_global_storage(offload_lua_check_program(L, "global"), name, &array));
  offload_lua_give(handle, array);
  return 1;
}

/* `background` says how to build, and is no option of the program. */
static bool has_options(lua_State *L, int index) {
  if (lua_isnil(L, index)) return false;
  int count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) count++;
  bool only_background = offload_lua_option(L, index, "background") != LUA_TNIL && count == 1;
  lua_pop(L, 1);
  return !only_background;
}

static int reload_in_background(lua_State *L, const char *bytes, size_t size,
                                const offload_program_options *options) {
  offload_handle *handle = offload_lua_new(L, &offload_lua_build);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  offload_build *build = NULL;
  offload_lua_try(L, offload_build_reload(offload_lua_check_program(L, "reload"), bytes, size,
                                          options, &build));
  offload_lua_give(handle, build);
  return 1;
}

static int program_reload(lua_State *L) {
  lua_settop(L, 3);
  offload_lua_check_program(L, "reload");
  offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING, "reloading a program");
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), "reload");
  size_t size = 0;
  const char *bytes = lua_isnil(L, 2) ? NULL : check_bytes(L, 2, &size);
  offload_program_options options;
  bool background;
  offload_lua_check_program_options(L, 3, &options, &background);
  const offload_program_options *given = has_options(L, 3) ? &options : NULL;
  if (background) return reload_in_background(L, bytes, size, given);
  offload_status status =
      offload_program_reload(offload_lua_check_program(L, "reload"), bytes, size, given);
  if (status == OFFLOAD_INVALID) {
    offload_lua_drop_garbage(L);
    status = offload_program_reload(offload_lua_check_program(L, "reload"), bytes, size, given);
  }
  offload_lua_try(L, status);
  lua_settop(L, 1);
  return 1;
}

static void let_go(offload_program *program) {
  offload_program_cancel_builds(program);
  offload_release_bound_program(program);
}

static void closing(lua_State *L) { let_go(offload_lua_test(L, 1, &offload_lua_program)->object); }

static int program_close(lua_State *L) {
  offload_handle *handle = offload_lua_test(L, 1, &offload_lua_program);
  if (!handle || handle->object) let_go(offload_lua_check_program(L, "close"));
  if (handle) offload_lua_close(handle);
  return 0;
}

/* For generated code, which never casts `const` away. The compiler cannot prove that of a pointer
 * whose alignment is tested, and a driver proves nothing. Call it before taking any kernel. */
static int trust_const(lua_State *L) {
  offload_program *program = offload_lua_check(L, 1, &offload_lua_program);
  program->is_generated = true;
  const offload_interface *interface = &program->code->interface;
  for (uint32_t k = 0; k < interface->kernel_count; k++)
    for (uint32_t i = 0; i < interface->kernels[k].parameter_count; i++) {
      offload_parameter *parameter = (offload_parameter *)&interface->kernels[k].parameters[i];
      if (parameter->type_name && strncmp(parameter->type_name, "const ", strlen("const ")) == 0)
        parameter->access = OFFLOAD_READ;
    }
  return 0;
}

/* core.compile_bundle(source, output, options, target, ...) */
static int compile_bundle(lua_State *L) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING | OFFLOAD_LUA_FILES, "compiling a bundle");
  const char *source = offload_lua_check_text(L, 1, "the source's path");
  const char *output = offload_lua_check_text(L, 2, "the bundle's path");
  int count = lua_gettop(L) > 3 ? lua_gettop(L) - 3 : 0;
  const char *const *targets = offload_lua_check_texts(L, 4, count, "a target");
  offload_program_options options;
  offload_lua_check_program_options(L, 3, &options, NULL);
  options.path = source;
  offload_buffer bundle = {0};
  offload_status status = offload_bundle_compile(offload_lua_get_state(L)->runtime, &options,
                                                 targets, (size_t)count, &bundle);
  if (status == OFFLOAD_OK)
    status = offload_check_output(output, source,
                                  (const char *[]){".bundle", OFFLOAD_BUNDLE_MAGIC, NULL});
  if (status == OFFLOAD_OK)
    status = offload_write_file(output, bundle.bytes, bundle.size, OFFLOAD_FILE_DURABLE);
  offload_buffer_free(&bundle);
  offload_lua_try(L, status);
  return 0;
}

/* The hashes of what a program was built from and of what a reload would build it from. Nothing if
 * only the compiler can find its headers. */
static int hash_sources(lua_State *L) {
  const offload_program *program = offload_lua_check(L, 1, &offload_lua_program);
  offload_lua_check_allowed(L, OFFLOAD_LUA_COMPILING, "reloading a program");
  const offload_recipe *old = program->code->recipe;
  offload_hash was = program->code->identity, now = was;
  if (old->needs_headers) return 0;
  if (old->path || old->given.bytes) {
    offload_recipe *recipe = NULL;
    offload_lua_try(L, offload_recipe_create(program->device->plugin, NULL, 0, NULL, old, &recipe));
    offload_status status = offload_recipe_identify(recipe, &now);
    offload_release(recipe);
    offload_lua_try(L, status);
  }
  lua_pushlstring(L, (const char *)was.bytes, sizeof was.bytes);
  lua_pushlstring(L, (const char *)now.bytes, sizeof now.bytes);
  return 2;
}

static void describe_program(void *object, char *text, size_t size) {
  const offload_program *program = object;
  char names[128];
  offload_program_list_kernels(program, names, sizeof names);
  snprintf(text, size, "program %s on %s (kernels: %s)", offload_program_name(program),
           program->device->id, names);
}

static const luaL_Reg methods[] = {{"kernel", program_kernel},
                                   {"kernels", program_kernels},
                                   {"global", program_global},
                                   {"reload", program_reload},
                                   {NULL, NULL}};

const offload_lua_type offload_lua_program = {.name = "program",
                                              .closable = true,
                                              .user_values = 2,
                                              .methods = methods,
                                              .field = program_field,
                                              .describe = describe_program,
                                              .closing = closing};

void offload_lua_open_program(lua_State *L) {
  offload_lua_define_type(L, &offload_lua_program);
  offload_lua_define_type(L, &offload_lua_build);
  offload_lua_add_methods(L, &offload_lua_program,
                          (const luaL_Reg[]){{"close", program_close}, {NULL, NULL}});
  offload_lua_add_methods(L, &offload_lua_device,
                          (const luaL_Reg[]){{"program", device_program},
                                             {"program_file", device_program_file},
                                             {"kernel", device_kernel},
                                             {NULL, NULL}});
  offload_lua_add_private(L, (const luaL_Reg[]){{"compile_bundle", compile_bundle},
                                                {"trust_const", trust_const},
                                                {"hash_sources", hash_sources},
                                                {NULL, NULL}});
}
