#include "core/program/variant.h"

#include "base/system.h"
#include "core/program/channel.h"
#include "core/program/exit.h"
#include "core/program/globals.h"
#include "core/program/library.h"

offload_status offload_saved_program_create(offload_module *module, offload_saved_program **saved) {
  offload_buffer *bytes = &module->artifact.saved;
  *saved = NULL;
  if (!bytes->size) return OFFLOAD_OK;
  size_t name_bytes = strlen(module->name) + 1;
  offload_saved_program *made = malloc(sizeof *made + name_bytes);
  if (!made) return offload_out_of_memory();
  *made = (offload_saved_program){1, *bytes, offload_hash_bytes(bytes->bytes, bytes->size),
                                  module->fast_math, module->artifact.precompiled};
  memcpy(made->name, module->name, name_bytes);
  *bytes = (offload_buffer){0};
  *saved = made;
  return OFFLOAD_OK;
}

void offload_saved_program_release(offload_saved_program *saved) {
  if (!saved || --saved->references) return;
  offload_buffer_free(&saved->bytes);
  free(saved);
}

bool offload_compiles_variants(const offload_code *code) {
  return code->saved && !code->saved->precompiled;
}

/* ---- The job ---- */

typedef struct variant_job {
  offload_job job;
  offload_module module;
  offload_saved_program *saved;
  offload_memory address_lists[2];
  const char *key;
  char kernel[];
} variant_job;

static offload_status identify(const variant_job *self, offload_hash *identity) {
  offload_buffer parts = {0};
  offload_buffer_add(&parts, &self->saved->hash, sizeof self->saved->hash);
  offload_buffer_add_u32(&parts, self->saved->fast_math);
  offload_buffer_add_string(&parts, self->kernel);
  offload_buffer_add_string(&parts, self->key);
  *identity = offload_hash_bytes(parts.bytes, parts.size);
  offload_status status = offload_buffer_status(&parts);
  offload_buffer_free(&parts);
  return status;
}

static offload_status compile(variant_job *self, offload_hash identity) {
  offload_module *module = &self->module;
  const offload_device_info *info = module->device->info;
  offload_recipe saved = {.kind = OFFLOAD_RECIPE_BITCODE,
                          .name = self->saved->name,
                          .fast_math = module->fast_math,
                          .bytes = self->saved->bytes};
  offload_status status = offload_compile(
      &module->compiler, &saved, info->target, info->features,
      (const char *[]){"--kernel", self->kernel, "--variant", self->key, NULL}, &module->artifact);
  OFFLOAD_TRY(status == OFFLOAD_NOT_FOUND ? OFFLOAD_UNSUPPORTED : status);
  OFFLOAD_TRY(offload_module_load(module, NULL));
  offload_module_store(module, identity);
  return OFFLOAD_OK;
}

/* Loads the checked code that came in a bundle. That has every kernel. */
static offload_status unpack(variant_job *self) {
  offload_artifact *artifact = &self->module.artifact;
  offload_reader reader = {.next = self->saved->bytes.bytes, .left = self->saved->bytes.size};
  artifact->format = OFFLOAD_COMPILED;
  artifact->described = true;
  OFFLOAD_TRY(offload_interface_read(&artifact->interface, &reader));
  size_t size;
  const char *image = offload_read_block(&reader, &size);
  if (reader.failed || !offload_interface_kernel(&artifact->interface, self->kernel))
    return offload_fail(OFFLOAD_INVALID, "%s is a damaged bundle", self->saved->name);
  OFFLOAD_TRY(offload_buffer_receive(&artifact->image, image, size));
  return offload_module_load(&self->module, NULL);
}

static offload_status run_job(void *job) {
  variant_job *self = job;
  if (self->saved->precompiled) return unpack(self);
  uint64_t began = offload_nanoseconds();
  offload_hash identity;
  OFFLOAD_TRY(identify(self, &identity));
  offload_status status = offload_module_recall(&self->module, identity, NULL);
  bool recalled = status == OFFLOAD_OK;
  if (!recalled && !offload_is_final(status)) status = compile(self, identity);
  if (status != OFFLOAD_OK)
    return offload_fail(status, "kernel '%s': %s", self->kernel, offload_error_message());
  offload_buffer_free(&self->module.artifact.image);
  offload_build_log(self->job.runtime, false, "%s: kernel '%s' of %s %s in %llu ms",
                    self->module.device->id, self->kernel, self->saved->name,
                    recalled                       ? "loaded from the cache"
                    : self->module.artifact.packed ? "loaded from a pack"
                                                   : "compiled",
                    (unsigned long long)((offload_nanoseconds() - began) / 1000000));
  return OFFLOAD_OK;
}

static void clear_job(void *job) {
  variant_job *self = job;
  offload_module_clear(&self->module);
  offload_saved_program_release(self->saved);
}

offload_job *offload_variant_job(offload_device *device, const offload_compiler *compiler,
                                 offload_saved_program *saved, const char *kernel,
                                 const char *key) {
  size_t name_bytes = strlen(kernel) + 1;
  variant_job *made = offload_job_new(sizeof *made + name_bytes + strlen(key) + 1, device->runtime,
                                      run_job, clear_job);
  if (!made) return NULL;
  made->module = (offload_module){
      .device = device, .name = saved->name, .fast_math = saved->fast_math, .compiler = *compiler};
  saved->references++;
  made->saved = saved;
  made->key = memcpy(made->kernel + name_bytes, key, strlen(key) + 1);
  memcpy(made->kernel, kernel, name_bytes);
  return &made->job;
}

/* ---- A code's variants ---- */

static offload_status find_variant(offload_code *code, const offload_signature *kernel,
                                   const char *key, offload_variant **variant) {
  offload_variant **link = &code->variants[kernel - code->interface.kernels];
  while (*link && strcmp((*link)->key, key) != 0) link = &(*link)->next;
  if (!*link) {
    *link = calloc(1, sizeof **link + strlen(key) + 1);
    if (!*link) return offload_out_of_memory();
    (*link)->key = memcpy(*link + 1, key, strlen(key) + 1);
  }
  *variant = *link;
  return OFFLOAD_OK;
}

static bool is_in_own_module(const offload_code *code, const char *key) {
  return code->whole && strcmp(key, code->usual_key) == 0;
}

/* Leaves the variant with a job that has succeeded, or may yet. */
static offload_status provide_job(offload_code *code, const offload_signature *kernel,
                                  offload_variant *variant) {
  offload_job *old = variant->job;
  if (old && (old->state == OFFLOAD_JOB_DONE ? old->status == OFFLOAD_OK : !old->cancelled))
    return OFFLOAD_OK;
  if (!code->saved)
    return offload_fail(OFFLOAD_UNSUPPORTED, "kernel '%s' has no %s variant", kernel->name,
                        variant->key);
  offload_device *device = code->resource.device;
  offload_compiler compiler;
  OFFLOAD_TRY(offload_find_compiler(device->runtime, &compiler));
  variant->job = offload_variant_job(device, &compiler, code->saved, kernel->name, variant->key);
  offload_job_release(old);
  return variant->job ? OFFLOAD_OK : OFFLOAD_NO_MEMORY;
}

static offload_status find_function(const offload_code *code, void *module,
                                    offload_variant *variant) {
  const offload_signature *signature = variant->signature;
  for (uint32_t i = 0; i < signature->parameter_count; i++)
    if (!signature->parameters[i].type_name)
      return offload_fail(OFFLOAD_INVALID,
                          "%s does not tell the types of kernel '%s'; give its %u parameters as in "
                          "signatures = { %s = \"float *x, int n\" }",
                          code->recipe->name, signature->name, signature->parameter_count,
                          signature->name);
  offload_device *device = code->resource.device;
  offload_load_wait wait = {.runtime = device->runtime};
  offload_begin_load(&wait);
  offload_status status = device->plugin->find_function(device->handle, module, signature,
                                                        &variant->function, &variant->info);
  offload_end_load(&wait);
  return offload_device_check(device, status);
}

static bool takes_same_arguments(const offload_signature *variant,
                                 const offload_signature *kernel) {
  bool same = offload_own_parameter_count(variant) == kernel->parameter_count &&
              variant->argument_bytes <= kernel->argument_bytes;
  for (uint32_t i = 0; same && i < kernel->parameter_count; i++)
    same = variant->parameters[i].space == kernel->parameters[i].space &&
           variant->parameters[i].offset == kernel->parameters[i].offset;
  return same;
}

/* Makes the variant a call of the library that stands in for the kernel, if there is one. */
static offload_status try_library(offload_code *code, const offload_signature *kernel,
                                  offload_variant *variant) {
  offload_device *device = code->resource.device;
  const offload_library *library = offload_library_of(device, code->recipe);
  if (!library) return OFFLOAD_OK;
  offload_status status =
      offload_library_open(library, device, kernel, &variant->function, &variant->info);
  if (status != OFFLOAD_OK) return status == OFFLOAD_UNSUPPORTED ? OFFLOAD_OK : status;
  variant->library = library;
  variant->signature = kernel;
  return OFFLOAD_OK;
}

static offload_status build(offload_code *code, const offload_signature *kernel,
                            offload_variant *variant) {
  size_t index = (size_t)(kernel - code->interface.kernels);
  variant->code = code;
  variant->signature = &code->own_signatures[index];
  variant->checks = &code->interface.checks[index];
  OFFLOAD_TRY(try_library(code, kernel, variant));
  if (variant->library) return OFFLOAD_OK;
  if (is_in_own_module(code, variant->key)) return find_function(code, code->handle, variant);
  OFFLOAD_TRY(provide_job(code, kernel, variant));
  OFFLOAD_TRY(offload_device_check(code->resource.device, offload_job_finish(variant->job)));
  variant_job *job = (variant_job *)variant->job;
  const offload_module *module = &job->module;
  const offload_interface *interface = &module->artifact.interface;
  variant->signature = offload_interface_kernel(interface, kernel->name);
  if (!variant->signature || !takes_same_arguments(variant->signature, kernel))
    return offload_fail(OFFLOAD_INVALID, "the %s variant of kernel '%s' is damaged", variant->key,
                        kernel->name);
  variant->checks = &interface->checks[variant->signature - interface->kernels];
  if (kernel->uses & OFFLOAD_USES_GLOBALS)
    OFFLOAD_TRY(offload_globals_share(code->origin ? code->origin : code, module->handle,
                                      job->address_lists));
  OFFLOAD_TRY(offload_channel_open(code, module->handle, variant->signature->uses));
  return find_function(code, module->handle, variant);
}

static bool has_messages(const offload_recipe *recipe) {
  return recipe && offload_recipe_is_source(recipe) &&
         strstr(recipe->bytes.bytes, OFFLOAD_MESSAGE_MARK);
}

/* Checked code takes sizes unless there is no pointer to give one for. */
static bool may_fault(const offload_variant *variant, const offload_signature *kernel) {
  const offload_code *code = variant->code;
  if (has_messages(code->recipe)) return true;
  for (size_t i = 0; i < code->parts.count; i++)
    if (has_messages(code->parts.items[i].recipe)) return true;
  if (variant->signature->parameter_count > kernel->parameter_count + 2) return true;
  for (uint32_t i = 0; i < kernel->parameter_count; i++)
    if (kernel->parameters[i].space != OFFLOAD_BY_VALUE) return false;
  return variant->checks->sites.count > 0;
}

static void give_number(offload_runtime *runtime, offload_variant *variant) {
  variant->number = runtime->variant_number++ % UINT32_MAX + 1;
  LIST_INSERT_HEAD(&runtime->numbered_variants, variant, numbered);
}

const offload_variant *offload_variant_numbered(const offload_runtime *runtime, uint32_t number) {
  const offload_variant *variant = LIST_FIRST(&runtime->numbered_variants);
  while (variant && variant->number != number) variant = LIST_NEXT(variant, numbered);
  return variant;
}

offload_status offload_variant_get(offload_code *code, const offload_signature *kernel,
                                   const char *key, const offload_variant **variant) {
  offload_variant *found = NULL;
  OFFLOAD_TRY(find_variant(code, kernel, key, &found));
  if (!found->ready) {
    OFFLOAD_TRY(offload_device_ready(code->resource.device));
    OFFLOAD_TRY(build(code, kernel, found));
    found->ready = true;
    if (found->signature->parameter_count > kernel->parameter_count) {
      give_number(code->resource.device->runtime, found);
      found->may_fault = may_fault(found, kernel);
      if (found->may_fault) OFFLOAD_TRY(offload_await_at_exit(code, false));
    }
  }
  *variant = found;
  return OFFLOAD_OK;
}

offload_status offload_variant_start(offload_code *code, const offload_signature *kernel,
                                     const char *key, offload_job **job) {
  offload_variant *variant = NULL;
  *job = NULL;
  OFFLOAD_TRY(find_variant(code, kernel, key, &variant));
  if (variant->ready || is_in_own_module(code, key) ||
      offload_library_of(code->resource.device, code->recipe))
    return OFFLOAD_OK;
  OFFLOAD_TRY(offload_device_ready(code->resource.device));
  OFFLOAD_TRY(provide_job(code, kernel, variant));
  if (variant->job->state == OFFLOAD_JOB_NEW) OFFLOAD_TRY(offload_job_start(variant->job));
  *job = variant->job;
  return OFFLOAD_OK;
}

offload_status offload_variant_adopt(offload_code *code, offload_job *job) {
  const variant_job *self = (const variant_job *)job;
  offload_variant *variant = NULL;
  OFFLOAD_TRY(find_variant(code, offload_interface_kernel(&code->interface, self->kernel),
                           self->key, &variant));
  variant->job = offload_job_retain(job);
  return OFFLOAD_OK;
}

void offload_variants_cancel(offload_code *code) {
  for (uint32_t i = 0; code->variants && i < code->interface.kernel_count; i++)
    for (offload_variant *variant = code->variants[i]; variant; variant = variant->next)
      if (variant->job && !variant->ready) offload_job_cancel(variant->job);
}

void offload_variants_free(offload_code *code) {
  for (uint32_t i = 0; code->variants && i < code->interface.kernel_count; i++)
    for (offload_variant *variant; (variant = code->variants[i]);) {
      code->variants[i] = variant->next;
      if (variant->number) LIST_REMOVE(variant, numbered);
      if (variant->library)
        variant->library->close(code->resource.device->handle, variant->function);
      offload_job_release(variant->job);
      free(variant->places.items);
      free(variant);
    }
  free(code->variants);
  offload_saved_program_release(code->saved);
}
