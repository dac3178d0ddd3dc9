#include "core/program/program.h"

#include <stdio.h>

#include "core/program/code.h"
#include "core/program/globals.h"
#include "core/program/variant.h"
#include "language/implicit.h"

static void destroy_program(void *object) {
  offload_program *program = object;
  if (program->unbind) program->unbind(program);
  offload_release(program->code);
  offload_release(program->shifted);
  free(program->kernels.items);
  free(program->globals.items);
  free(program->reloads.items);
  free(program);
}

static offload_status build(offload_device *device, const void *bytes, size_t size,
                            const offload_program_options *options, const offload_code *old,
                            offload_code **code) {
  offload_job *job = NULL;
  OFFLOAD_TRY(offload_code_plan(device, bytes, size, options, old, false, &job));
  offload_status status = offload_code_finish(job, code);
  offload_job_release(job);
  return status;
}

offload_status offload_program_of(offload_code *code, offload_program **program) {
  offload_program *made = offload_new(sizeof *made, destroy_program);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->device = code->resource.device;
  made->code = offload_retain(code);
  *program = made;
  return OFFLOAD_OK;
}

offload_status offload_program_create(offload_device *device, const void *bytes, size_t size,
                                      const offload_program_options *options,
                                      offload_program **program) {
  offload_code *code = NULL;
  OFFLOAD_TRY(build(device, bytes, size, options, NULL, &code));
  offload_status status = offload_program_of(code, program);
  offload_release(code);
  return status;
}

const char *offload_program_name(const offload_program *program) {
  return program->code->recipe->name;
}

void offload_program_list_kernels(const offload_program *program, char *text, size_t size) {
  const offload_interface *interface = &program->code->interface;
  size_t used = 0;
  snprintf(text, size, "none");
  for (uint32_t i = 0; i < interface->kernel_count && used < size; i++)
    used += (size_t)snprintf(text + used, size - used, "%s%s", i ? ", " : "",
                             interface->kernels[i].name);
  if (used >= size) memcpy(text + size - 4, "...", 4);
}

/* ---- Kernels ---- */

static void forget_proofs(offload_kernel *kernel) {
  offload_summary_free(&kernel->summary);
  free(kernel->prover);
  kernel->prover = NULL;
}

static void forget_siblings(offload_kernel *kernel) {
  while (kernel->siblings.count) offload_release(kernel->siblings.items[--kernel->siblings.count]);
}

static void destroy_kernel(void *object) {
  offload_kernel *kernel = object;
  offload_program *program = kernel->program;
  for (size_t i = 0; i < program->kernels.count; i++)
    if (program->kernels.items[i] == kernel)
      program->kernels.items[i] = program->kernels.items[--program->kernels.count];
  forget_siblings(kernel);
  free(kernel->siblings.items);
  free(kernel->formats);
  offload_release(kernel->code);
  offload_release(program);
  forget_proofs(kernel);
  free(kernel);
}

typedef struct variant_key {
  char text[256];
} variant_key;

static variant_key key_of(const offload_kernel *kernel, const char *kind) {
  variant_key key;
  snprintf(key.text, sizeof key.text, "%s%s", kind, kernel->formats ? kernel->formats : "");
  return key;
}

static offload_status get_variant(const offload_kernel *kernel, const char *key,
                                  const offload_variant **variant) {
  return offload_variant_get(kernel->code, kernel->signature, key_of(kernel, key).text, variant);
}

offload_status offload_kernel_build(offload_kernel *kernel) {
  if (kernel->built) return OFFLOAD_OK;
  OFFLOAD_TRY(get_variant(kernel, kernel->code->usual_key, &kernel->built));
  kernel->info = kernel->built->info;
  kernel->searched = (offload_range){0};
  return OFFLOAD_OK;
}

offload_status offload_kernel_build_checked(offload_kernel *kernel) {
  offload_code *code = kernel->code;
  return get_variant(kernel, code->saved ? OFFLOAD_CHECKED_VARIANT : code->usual_key,
                     &kernel->checked);
}

offload_status offload_kernel_start_job(offload_kernel *kernel, offload_job **job) {
  return offload_variant_start(kernel->code, kernel->signature,
                               key_of(kernel, kernel->code->usual_key).text, job);
}

offload_status offload_kernel_start(offload_kernel *kernel) {
  offload_job *job;
  return offload_kernel_start_job(kernel, &job);
}

/* The code has the kernel. */
static void bind_kernel(offload_kernel *kernel, offload_code *code, const char *name) {
  kernel->signature = offload_interface_kernel(&code->interface, name);
  kernel->checks = &code->interface.checks[kernel->signature - code->interface.kernels];
  kernel->built = kernel->checked = NULL;
  kernel->argument_count = offload_declared_parameter_count(kernel->signature);
  kernel->has_images = offload_takes_images(kernel->signature);
  forget_siblings(kernel);
  forget_proofs(kernel);
  kernel->info = (offload_function_info){.uneven_groups = true};
  kernel->searched = (offload_range){0};
  offload_release(kernel->code);
  kernel->code = offload_retain(code);
}

offload_status offload_kernel_sibling(offload_kernel *kernel, offload_code *code,
                                      const char *formats, offload_kernel **sibling) {
  for (size_t i = 0; i < kernel->siblings.count; i++) {
    *sibling = kernel->siblings.items[i];
    if ((*sibling)->code == code && strcmp((*sibling)->formats, formats) == 0) return OFFLOAD_OK;
  }
  if (!offload_interface_kernel(&code->interface, kernel->signature->name))
    return offload_fail(OFFLOAD_NOT_FOUND, "its source no longer has it");
  OFFLOAD_TRY(OFFLOAD_RESERVE(&kernel->siblings, 1));
  char *copy = strdup(formats);
  offload_kernel *made = copy ? offload_new(sizeof *made, destroy_kernel) : NULL;
  if (!made) {
    free(copy);
    return offload_out_of_memory();
  }
  made->device = kernel->device;
  made->program = offload_retain(kernel->program);
  made->formats = copy;
  bind_kernel(made, code, kernel->signature->name);
  *sibling = kernel->siblings.items[kernel->siblings.count++] = made;
  return OFFLOAD_OK;
}

static offload_status refuse_kernel(const offload_program *program, const char *name) {
  const offload_interface *interface = &program->code->interface;
  for (size_t i = 0; i < interface->refusals.count; i++)
    if (strcmp(interface->refusals.items[i].kernel, name) == 0)
      return offload_fail(OFFLOAD_UNSUPPORTED, "%s", interface->refusals.items[i].reason);
  char names[1024];
  offload_program_list_kernels(program, names, sizeof names);
  return offload_fail(OFFLOAD_NOT_FOUND, "%s has no kernel '%.200s'; it has %s",
                      offload_program_name(program), name, names);
}

offload_status offload_program_kernel(offload_program *program, const char *name,
                                      offload_kernel **kernel) {
  const offload_signature *signature = offload_interface_kernel(&program->code->interface, name);
  if (!signature) return refuse_kernel(program, name);
  for (size_t i = 0; i < program->kernels.count; i++) {
    if (program->kernels.items[i]->signature != signature) continue;
    *kernel = offload_retain(program->kernels.items[i]);
    return OFFLOAD_OK;
  }
  OFFLOAD_TRY(OFFLOAD_RESERVE(&program->kernels, 1));
  offload_kernel *made = offload_new(sizeof *made, destroy_kernel);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->device = program->device;
  made->program = offload_retain(program);
  bind_kernel(made, program->code, name);
  program->kernels.items[program->kernels.count++] = made;
  /* Where that compiles nothing, a signature that the code contradicts is reported now. */
  offload_status status = program->code->whole ? offload_kernel_build(made) : OFFLOAD_OK;
  if (status == OFFLOAD_OK)
    *kernel = made;
  else
    offload_release(made);
  return status;
}

/* ---- Reloading ---- */

/* Arguments are passed by position, so a parameter that moved would get another's value. */
static offload_status check_order(const offload_signature *old, const offload_signature *fresh) {
  for (uint32_t was = 0; was < old->parameter_count; was++) {
    const char *name = old->parameters[was].name;
    for (uint32_t now = 0; name[0] && now < fresh->parameter_count; now++)
      if (now != was && strcmp(name, fresh->parameters[now].name) == 0)
        return offload_fail(OFFLOAD_INVALID,
                            "kernel '%s' is in use and has reordered its parameters: '%s' was "
                            "parameter %u, and is now %u",
                            old->name, name, was + 1, now + 1);
  }
  return OFFLOAD_OK;
}

static offload_status check_kernels(const offload_program *program, offload_code *code) {
  for (size_t i = 0; i < program->kernels.count; i++) {
    const offload_signature *old = program->kernels.items[i]->signature;
    const offload_signature *fresh = offload_interface_kernel(&code->interface, old->name);
    if (!fresh)
      return offload_fail(OFFLOAD_INVALID, "kernel '%s' is in use, and missing from the new code",
                          old->name);
    OFFLOAD_TRY(check_order(old, fresh));
    const offload_variant *variant;
    if (program->kernels.items[i]->built)
      OFFLOAD_TRY(offload_variant_get(code, fresh, code->usual_key, &variant));
  }
  return OFFLOAD_OK;
}

/* The caller holds both the old code and the new, which has each variant that is in use. */
static void switch_code(offload_program *program, offload_code *code) {
  for (size_t i = 0; i < program->kernels.count; i++) {
    offload_kernel *kernel = program->kernels.items[i];
    bool built = kernel->built;
    bind_kernel(kernel, code, kernel->signature->name);
    if (built) offload_kernel_build(kernel);
  }
  offload_release(program->code);
  offload_release(program->shifted);
  program->code = offload_retain(code);
  program->shifted = NULL;
}

static offload_status replace_code(offload_program *program, offload_code *old,
                                   offload_code *code) {
  OFFLOAD_TRY(check_kernels(program, code));
  OFFLOAD_TRY(offload_globals_copy(program, code));
  switch_code(program, code);
  offload_runtime *runtime = program->device->runtime;
  for (offload_reload_watcher *watcher = runtime->reload_watchers; watcher;
       watcher = watcher->next) {
    offload_status status = watcher->check(watcher, program);
    if (status == OFFLOAD_OK) continue;
    switch_code(program, old);
    return status;
  }
  offload_globals_move(program, code);
  for (offload_reload_watcher *watcher = runtime->reload_watchers; watcher; watcher = watcher->next)
    watcher->commit(watcher, program);
  return OFFLOAD_OK;
}

offload_status offload_program_replace(offload_program *program, offload_code *code) {
  offload_code *old = offload_retain(program->code);
  offload_status status = replace_code(program, old, code);
  if (status != OFFLOAD_OK)
    offload_fail(status, "cannot reload %s: %s", old->recipe->name, offload_error_message());
  offload_release(old);
  return status;
}

offload_status offload_program_reload(offload_program *program, const void *bytes, size_t size,
                                      const offload_program_options *options) {
  offload_code *code = NULL;
  OFFLOAD_TRY(build(program->device, bytes, size, options, program->code, &code));
  offload_status status = offload_program_replace(program, code);
  offload_release(code);
  return status;
}
