#include "core/program/compile.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "language/protocol.h"
#include "prefix.h"

static const char program_name[] = "offload-cc";

void offload_artifact_write(const offload_artifact *artifact, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, artifact->format);
  offload_buffer_add_u32(buffer, artifact->described);
  offload_interface_write(&artifact->interface, buffer);
  offload_buffer_add_block(buffer, artifact->image.bytes, artifact->image.size);
  offload_buffer_add_string(buffer, artifact->warnings.size ? artifact->warnings.bytes : "");
}

offload_status offload_artifact_read(offload_artifact *artifact, offload_reader *reader) {
  uint32_t format = offload_read_u32(reader);
  artifact->described = offload_read_u32(reader) != 0;
  OFFLOAD_TRY(offload_interface_read(&artifact->interface, reader));
  size_t size;
  const char *image = offload_read_block(reader, &size), *warnings = offload_read_string(reader);
  if (reader->failed || format > OFFLOAD_SAVED)
    return offload_fail(OFFLOAD_INVALID, "a compiled program is damaged");
  artifact->format = (offload_format)format;
  OFFLOAD_TRY(offload_buffer_receive(&artifact->warnings, warnings, strlen(warnings)));
  return offload_buffer_receive(&artifact->image, image, size);
}

void offload_artifact_free(offload_artifact *artifact) {
  offload_buffer_free(&artifact->image);
  offload_interface_free(&artifact->interface);
  offload_buffer_free(&artifact->warnings);
  *artifact = (offload_artifact){0};
}

static bool always_reports_warnings;

void offload_always_report_warnings(void) { always_reports_warnings = true; }

void offload_report_warnings(offload_runtime *runtime, const offload_artifact *artifact) {
  bool wanted = always_reports_warnings || runtime->log_topics & OFFLOAD_LOG_COMPILES;
  if (!wanted || !artifact->warnings.size || !runtime->log.write) return;
  offload_buffer lines = {0};
  offload_buffer_print(&lines, "offload: %s\n", artifact->warnings.bytes);
  if (!lines.failed) runtime->log.write(runtime->log.context, lines.bytes, lines.size);
  offload_buffer_free(&lines);
}

static void stamp_file(const char *path, uint64_t *stamp) {
  struct stat about;
  if (stat(path, &about) != 0) about = (struct stat){0};
  stamp[0] = (uint64_t)about.st_size;
  stamp[1] = (uint64_t)about.st_mtim.tv_sec;
  stamp[2] = (uint64_t)about.st_mtim.tv_nsec;
}

static char module_path[PATH_MAX];
static uint64_t module_stamp[3];

/* Lua may have loaded the module by a relative path, which holds only for now. */
__attribute__((constructor)) static void find_module(void) {
  Dl_info module;
  if (!dladdr(module_path, &module) || !module.dli_fname || !strchr(module.dli_fname, '/') ||
      !realpath(module.dli_fname, module_path))
    module_path[0] = 0;
  stamp_file(module_path, module_stamp);
}

/* From build/offload/core.so, PREFIX/lib/NAME.so and PREFIX/lib/lua/5.4/offload/core.so. */
static bool find_beside(const char *file, char *path) {
  static const char *const names[] = {program_name, "bin/offload-cc", "../bin/offload-cc",
                                      "../../../../bin/offload-cc"};
  const char *slash = strrchr(file, '/');
  for (size_t i = 0; slash && i < OFFLOAD_LENGTH(names); i++)
    if (offload_find_executable_in(file, (size_t)(slash - file), names[i], path)) return true;
  return false;
}

static bool search(char *path) {
  if (find_beside(module_path, path)) return true;
  char executable[PATH_MAX] = "";
  if (readlink("/proc/self/exe", executable, sizeof executable - 1) > 0 &&
      find_beside(executable, path))
    return true;
  if (offload_find_executable_in(OFFLOAD_BINDIR, strlen(OFFLOAD_BINDIR), program_name, path))
    return true;
  return offload_find_executable(program_name, path);
}

static const char *chosen_compiler(const offload_runtime *runtime) {
  const char *chosen = runtime->compiler ? runtime->compiler : secure_getenv("OFFLOAD_CC");
  return chosen && chosen[0] ? chosen : NULL;
}

void offload_find_compiler(const offload_runtime *runtime, offload_compiler *compiler) {
  const char *chosen = chosen_compiler(runtime);
  bool found;
  if (!chosen)
    found = search(compiler->path);
  else if (strchr(chosen, '/'))
    found =
        snprintf(compiler->path, PATH_MAX, "%s", chosen) < PATH_MAX && access(chosen, X_OK) == 0;
  else
    found = offload_find_executable(chosen, compiler->path);
  if (!found) compiler->path[0] = 0;
  compiler->indirect = runtime->requirement == OFFLOAD_REQUIRES_SHARED_MEMORY;
  stamp_file(compiler->path, compiler->stamp);
  memcpy(compiler->stamp + OFFLOAD_LENGTH(module_stamp), module_stamp, sizeof module_stamp);
}

offload_status offload_add_include_options(const offload_recipe *recipe, offload_strings *options) {
  if (!recipe->needs_headers) return OFFLOAD_OK;
  const char *slash = recipe->path ? strrchr(recipe->path, '/') : NULL;
  if (slash)
    OFFLOAD_TRY(offload_strings_add(options, "-I%.*s/", (int)(slash - recipe->path), recipe->path));
  for (size_t i = 0; i < recipe->includes.count; i++)
    OFFLOAD_TRY(offload_strings_add(options, "-I%s", recipe->includes.items[i]));
  return offload_strings_add(options, "-I.");
}

static offload_status make_arguments(const offload_compiler *compiler, const offload_recipe *recipe,
                                     const char *target, uint32_t features, offload_strings *list) {
  OFFLOAD_TRY(offload_strings_add(list, "%s", compiler->path));
  OFFLOAD_TRY(offload_strings_add(list, "--reply"));
  OFFLOAD_TRY(offload_strings_add(list, "--target=%s", target));
  OFFLOAD_TRY(offload_strings_add(list, "--name=%.1000s", recipe->name));
  if (recipe->standard) OFFLOAD_TRY(offload_strings_add(list, "--std=%s", recipe->standard));
  if (compiler->indirect) OFFLOAD_TRY(offload_strings_add(list, "--indirect"));
  if (recipe->fast_math) OFFLOAD_TRY(offload_strings_add(list, "--fast-math"));
  if (!(features & OFFLOAD_FEATURE_F64)) OFFLOAD_TRY(offload_strings_add(list, "--no-f64"));
  if (!(features & OFFLOAD_FEATURE_F16)) OFFLOAD_TRY(offload_strings_add(list, "--no-f16"));
  OFFLOAD_TRY(offload_add_include_options(recipe, list));
  OFFLOAD_TRY(offload_strings_add(list, "-"));
  return OFFLOAD_APPEND(list, NULL);
}

static offload_status explain_silence(const offload_recipe *recipe, const offload_process *process,
                                      const char *log) {
  int ending = process->wait_status;
  int signal = ending != -1 && WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
  if (signal == SIGINT) return offload_fail(OFFLOAD_INTERRUPTED, "interrupted");
  char how[48] = "gave no answer";
  if (signal) snprintf(how, sizeof how, "was ended by signal %d", signal);
  if (process->output->size) snprintf(how, sizeof how, "is not of this version of offload");
  return offload_fail(OFFLOAD_FAILED, "cannot compile %s: %s %s%s%s", recipe->name,
                      process->arguments[0], how, log[0] ? "\n" : "", log);
}

static offload_status read_reply(offload_runtime *runtime, const offload_recipe *recipe,
                                 const offload_process *process, offload_artifact *artifact) {
  offload_buffer *output = process->log;
  while (output->size && output->bytes[output->size - 1] == '\n') output->bytes[--output->size] = 0;
  const char *log = output->size ? output->bytes : "";
  offload_reader reply = {.next = process->output->bytes, .left = process->output->size};
  uint32_t version = offload_read_u32(&reply), status = offload_read_u32(&reply);
  if (reply.failed || version != OFFLOAD_REPLY_VERSION || status > OFFLOAD_FAILED)
    return explain_silence(recipe, process, log);
  if (status != OFFLOAD_OK) {
    const char *message = offload_read_string(&reply);
    if (!log[0] && strncmp(message, recipe->name, strlen(recipe->name)) == 0)
      return offload_fail((offload_status)status, "cannot compile %s", message);
    return offload_fail((offload_status)status, "cannot compile %s:%s%s%s%s", recipe->name,
                        message[0] ? " " : "", message, log[0] ? "\n" : "", log);
  }
  OFFLOAD_TRY(offload_buffer_receive(&artifact->warnings, log, strlen(log)));
  offload_report_warnings(runtime, artifact);
  OFFLOAD_TRY(offload_interface_read(&artifact->interface, &reply));
  size_t size;
  const char *image = offload_read_block(&reply, &size);
  if (reply.failed) return explain_silence(recipe, process, log);
  artifact->format = OFFLOAD_COMPILED;
  artifact->described = true;
  return offload_buffer_receive(&artifact->image, image, size);
}

offload_status offload_compile(offload_runtime *runtime, const offload_compiler *compiler,
                               const offload_recipe *recipe, const char *target, uint32_t features,
                               offload_artifact *artifact) {
  if (!compiler->path[0]) {
    const char *chosen = chosen_compiler(runtime);
    if (chosen)
      return offload_fail(OFFLOAD_NOT_FOUND, "cannot compile %s: there is no offload-cc at '%s'",
                          recipe->name, chosen);
    return offload_fail(OFFLOAD_NOT_FOUND,
                        "cannot compile %s: offload-cc was not found; build offload with LLVM, set "
                        "OFFLOAD_CC, or load a bundle",
                        recipe->name);
  }
  offload_strings arguments = {0};
  offload_buffer input = {0}, output = {0}, log = {0};
  offload_recipe_compose(recipe, &input);
  offload_status status = offload_buffer_status(&input);
  if (status == OFFLOAD_OK) status = make_arguments(compiler, recipe, target, features, &arguments);
  offload_process process = {
      (const char *const *)arguments.items, input.bytes, input.size, &output, &log, 0};
  if (status == OFFLOAD_OK) status = offload_run_process(&process);
  if (status == OFFLOAD_OK) status = read_reply(runtime, recipe, &process, artifact);
  if (status != OFFLOAD_OK) offload_artifact_free(artifact);
  offload_strings_free(&arguments);
  offload_buffer_free(&input);
  offload_buffer_free(&output);
  offload_buffer_free(&log);
  return status;
}
