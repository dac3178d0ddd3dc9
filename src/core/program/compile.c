#include "core/program/compile.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/table.h"
#include "core/program/job.h"
#include "core/program/pack_writer.h"
#include "core/program/server.h"
#include "language/protocol.h"
#include "language/scan.h"
#include "prefix.h"

static const char program_name[] = "offload-cc";

void offload_artifact_write(const offload_artifact *artifact, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, artifact->format);
  offload_buffer_add_u32(buffer, artifact->described);
  offload_interface_write(&artifact->interface, buffer);
  offload_buffer_add_block(buffer, artifact->image.bytes, artifact->image.size);
  offload_buffer_add_string(buffer, artifact->warnings.size ? artifact->warnings.bytes : "");
  offload_buffer_add_u32(buffer, artifact->partial);
  offload_buffer_add_block(buffer, artifact->saved.bytes, artifact->saved.size);
}

offload_status offload_artifact_read(offload_artifact *artifact, offload_reader *reader) {
  uint32_t format = offload_read_u32(reader);
  artifact->described = offload_read_u32(reader) != 0;
  OFFLOAD_TRY(offload_interface_read(&artifact->interface, reader));
  size_t size, saved_size;
  const char *image = offload_read_block(reader, &size), *warnings = offload_read_string(reader);
  artifact->partial = offload_read_u32(reader) != 0;
  const char *saved = offload_read_block(reader, &saved_size);
  if (reader->failed || format > OFFLOAD_SAVED)
    return offload_fail(OFFLOAD_INVALID, "a compiled program is damaged");
  artifact->format = (offload_format)format;
  OFFLOAD_TRY(offload_buffer_receive(&artifact->warnings, warnings, strlen(warnings)));
  OFFLOAD_TRY(offload_buffer_receive(&artifact->saved, saved, saved_size));
  return offload_buffer_receive(&artifact->image, image, size);
}

void offload_artifact_free(offload_artifact *artifact) {
  offload_buffer_free(&artifact->image);
  offload_interface_free(&artifact->interface);
  offload_buffer_free(&artifact->warnings);
  offload_buffer_free(&artifact->saved);
  *artifact = (offload_artifact){0};
}

static bool always_reports_warnings;

void offload_always_report_warnings(void) { always_reports_warnings = true; }

void offload_report_warnings(offload_runtime *runtime, const offload_artifact *artifact) {
  if (artifact->warnings.size)
    offload_build_log(runtime, always_reports_warnings, "%s", artifact->warnings.bytes);
}

static uint64_t stamp_file(const char *path) {
  struct stat about;
  if (stat(path, &about) != 0) return 0;
  uint64_t changed = (uint64_t)about.st_mtim.tv_sec * 1000000000 + (uint64_t)about.st_mtim.tv_nsec;
  return offload_mix(changed) ^ (uint64_t)about.st_size;
}

static char module_path[PATH_MAX];
static uint64_t module_stamp;

/* Lua may have loaded the module by a relative path, which holds only for now. */
__attribute__((constructor)) static void find_module(void) {
  Dl_info module;
  if (!dladdr(module_path, &module) || !module.dli_fname || !strchr(module.dli_fname, '/') ||
      !realpath(module.dli_fname, module_path))
    module_path[0] = 0;
  module_stamp = stamp_file(module_path);
}

uint64_t offload_library_stamp(void) { return module_stamp; }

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
  if (readlink("/proc/thread-self/exe", executable, sizeof executable - 1) > 0 &&
      find_beside(executable, path))
    return true;
  if (offload_find_executable_in(OFFLOAD_BINDIR, strlen(OFFLOAD_BINDIR), program_name, path))
    return true;
  return offload_find_executable(program_name, path);
}

offload_status offload_find_compiler(offload_runtime *runtime, offload_compiler *compiler) {
  const char *chosen = runtime->compiler ? runtime->compiler : secure_getenv("OFFLOAD_CC");
  if (!chosen || !chosen[0])
    compiler->found = search(compiler->path);
  else if (strchr(chosen, '/'))
    compiler->found =
        snprintf(compiler->path, PATH_MAX, "%s", chosen) < PATH_MAX && access(chosen, X_OK) == 0;
  else
    compiler->found = offload_find_executable(chosen, compiler->path);
  if (!compiler->found) snprintf(compiler->path, PATH_MAX, "%s", chosen ? chosen : "");
  compiler->runtime = runtime;
  compiler->indirect = runtime->requirement == OFFLOAD_REQUIRES_SHARED_MEMORY;
  compiler->stamp = compiler->found ? stamp_file(compiler->path) : 0;
  compiler->packs = runtime->packs;
  compiler->packs_identity = runtime->packs ? runtime->packs->identity : (offload_hash){0};
  compiler->only_packs = false;
  return offload_server_get(runtime, &compiler->server);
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
                                     const char *target, uint32_t features,
                                     const char *const *options, offload_strings *list) {
  OFFLOAD_TRY(offload_strings_add(list, "%s", compiler->path));
  OFFLOAD_TRY(offload_strings_add(list, "--reply"));
  OFFLOAD_TRY(offload_strings_add(list, "--target=%s", target));
  OFFLOAD_TRY(offload_strings_add(list, "--name=%.1000s", recipe->name));
  if (recipe->standard) OFFLOAD_TRY(offload_strings_add(list, "--std=%s", recipe->standard));
  if (compiler->indirect) OFFLOAD_TRY(offload_strings_add(list, "--indirect"));
  if (recipe->fast_math) OFFLOAD_TRY(offload_strings_add(list, "--fast-math"));
  if (!(features & OFFLOAD_FEATURE_F64)) OFFLOAD_TRY(offload_strings_add(list, "--no-f64"));
  if (!(features & OFFLOAD_FEATURE_F16)) OFFLOAD_TRY(offload_strings_add(list, "--no-f16"));
  for (; options && *options; options++) OFFLOAD_TRY(offload_strings_add(list, "%s", *options));
  OFFLOAD_TRY(offload_add_include_options(recipe, list));
  OFFLOAD_TRY(offload_strings_add(list, "-"));
  return OFFLOAD_APPEND(list, NULL);
}

/* The dynamic loader's status when a library, such as LLVM, is missing. */
enum { EXIT_CANNOT_LOAD = 127 };

static offload_status explain_silence(const offload_recipe *recipe, const offload_process *process,
                                      const char *log) {
  int ending = process->wait_status;
  int signal = ending != -1 && WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
  int exit_code = ending != -1 && WIFEXITED(ending) ? WEXITSTATUS(ending) : 0;
  if (exit_code == OFFLOAD_EXIT_PAST_LIMIT) {
    const char *last_line = strrchr(log, '\n');
    return offload_fail(OFFLOAD_FAILED, "cannot compile %s: %s", recipe->name,
                        last_line ? last_line + 1 : log);
  }
  if (exit_code == EXIT_CANNOT_LOAD)
    return offload_fail(OFFLOAD_NOT_FOUND, "cannot compile %s: %s cannot start\n%s", recipe->name,
                        process->arguments[0], log);
  char how[96] = "gave no answer";
  if (signal)
    snprintf(how, sizeof how, "%swas ended by signal %d",
             signal == SIGSEGV ? "may have found it nested too deeply, and " : "", signal);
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
  size_t size, saved_size;
  const char *image = offload_read_block(&reply, &size);
  artifact->partial = !offload_read_u32(&reply);
  const char *saved = offload_read_block(&reply, &saved_size);
  if (reply.failed) return explain_silence(recipe, process, log);
  artifact->format = OFFLOAD_COMPILED;
  artifact->described = true;
  OFFLOAD_TRY(offload_buffer_receive(&artifact->saved, saved, saved_size));
  return offload_buffer_receive(&artifact->image, image, size);
}

static offload_status run_compiler(const offload_compiler *compiler, const offload_recipe *recipe,
                                   const char *target, uint32_t features,
                                   const char *const *options, offload_artifact *artifact) {
  if (!compiler->found) {
    if (compiler->path[0])
      return offload_fail(OFFLOAD_NOT_FOUND, "cannot compile %s: there is no offload-cc at '%s'",
                          recipe->name, compiler->path);
    return offload_fail(OFFLOAD_NOT_FOUND,
                        "cannot compile %s: offload-cc was not found; build offload with LLVM, set "
                        "OFFLOAD_CC, or load a bundle or a pack",
                        recipe->name);
  }
  offload_strings arguments = {0};
  offload_buffer input = {0}, output = {0}, log = {0};
  offload_recipe_compose(recipe, &input);
  offload_status status = offload_buffer_status(&input);
  if (status == OFFLOAD_OK)
    status = make_arguments(compiler, recipe, target, features, options, &arguments);
  offload_process process = {
      (const char *const *)arguments.items, input.bytes, input.size, &output, &log, 0};
  if (status == OFFLOAD_OK)
    status = offload_server_run(compiler->server, compiler->stamp, &process);
  if (status == OFFLOAD_OK) status = read_reply(compiler->runtime, recipe, &process, artifact);
  if (status != OFFLOAD_OK) offload_artifact_free(artifact);
  offload_strings_free(&arguments);
  offload_buffer_free(&input);
  offload_buffer_free(&output);
  offload_buffer_free(&log);
  return status;
}

/* Where the name of the source's first kernel begins, or an empty string. */
static const char *first_kernel(const char *source) {
  offload_tokens tokens = {0};
  offload_tokenise(source, &tokens);
  const char *name = "";
  bool in_kernel = false;
  for (size_t i = 0; !*name && i + 1 < tokens.count; i++) {
    const offload_token *token = &tokens.items[i];
    in_kernel |= offload_token_is(token, "kernel") || offload_token_is(token, "__kernel");
    if (in_kernel && offload_token_is(token, "void")) name = token[1].text;
  }
  free(tokens.items);
  return name;
}

static offload_status refuse_unpacked(const offload_recipe *recipe, const char *target,
                                      const char *why_not_compiled) {
  const char *name = offload_recipe_is_source(recipe) ? first_kernel(recipe->bytes.bytes) : "";
  int length = (int)strspn(name, OFFLOAD_IDENTIFIER_LETTERS);
  return offload_fail(
      OFFLOAD_NOT_FOUND,
      "cannot build %s%s%.*s%s: no pack has it for %s (%s); to add it, run the "
      "code that needs it under 'OFFLOAD_PACK=FILE offload --pack FILE SCRIPT', with a --target "
      "that suits this machine",
      recipe->name, length ? " (kernel '" : "", length, name, length ? "')" : "", target,
      why_not_compiled);
}

offload_status offload_compile(const offload_compiler *compiler, const offload_recipe *recipe,
                               const char *target, uint32_t features, const char *const *options,
                               offload_artifact *artifact) {
  bool may_compile = compiler->found && !compiler->only_packs;
  if (compiler->packs && compiler->packs->noting) {
    OFFLOAD_TRY(offload_pack_note(compiler, recipe, target, features, options));
  } else if (compiler->packs && !(may_compile && recipe->needs_headers)) {
    offload_hash key;
    bool found;
    OFFLOAD_TRY(offload_request_key(compiler, recipe, features, options, &key));
    OFFLOAD_TRY(offload_packs_answer(compiler->packs, key, target, &found, artifact));
    if (found) return OFFLOAD_OK;
    if (compiler->only_packs)
      return refuse_unpacked(recipe, target, "the application has restricted this script");
    if (!compiler->found) return refuse_unpacked(recipe, target, "there is no compiler");
    offload_status status = run_compiler(compiler, recipe, target, features, options, artifact);
    if (status != OFFLOAD_NOT_FOUND) return status;
    return refuse_unpacked(recipe, target, offload_error_message());
  }
  return run_compiler(compiler, recipe, target, features, options, artifact);
}
