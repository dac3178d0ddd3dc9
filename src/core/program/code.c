#include "core/program/code.h"

#include "base/system.h"
#include "core/program/channel.h"
#include "core/program/library.h"
#include "core/program/variant.h"
#include "language/implicit.h"

typedef struct wanted_variant {
  char *kernel;
  char *key; /* NULL for the usual one */
} wanted_variant;

/* Its parts build variants. */
typedef struct code_job {
  offload_job job;
  offload_recipe *recipe; /* nothing else holds it */
  offload_hash identity;
  offload_module module;
  offload_saved_program *saved;
  uint32_t most_kernels;
  OFFLOAD_LIST(wanted_variant) wanted;
} code_job;

/* ---- The job ---- */

static offload_status start_part(code_job *self, const char *kernel, const char *key) {
  const offload_module *module = &self->module;
  bool needless =
      key ? strcmp(module->usual_key, OFFLOAD_PLAIN_VARIANT) == 0 : !module->artifact.partial;
  if (needless || !self->saved || !offload_interface_kernel(&module->artifact.interface, kernel))
    return OFFLOAD_OK;
  if (!key) key = module->usual_key;
  offload_job *part =
      offload_variant_job(module->device, &module->compiler, self->saved, kernel, key);
  if (!part) return OFFLOAD_NO_MEMORY;
  offload_status status = offload_job_start(part);
  if (status == OFFLOAD_OK) status = offload_job_add_part(&self->job, part);
  offload_job_release(part);
  return status;
}

static offload_status run_job(void *job) {
  code_job *self = job;
  offload_module *module = &self->module;
  uint64_t began = offload_nanoseconds();
  const char *how = NULL;
  OFFLOAD_TRY(offload_module_make(module, &self->recipe, self->most_kernels, &how));
  offload_build_log(self->job.runtime, false, "%s: %s %s in %llu ms", module->device->id,
                    module->name, how,
                    (unsigned long long)((offload_nanoseconds() - began) / 1000000));
  OFFLOAD_TRY(offload_recipe_identify(self->recipe, &self->identity));
  OFFLOAD_TRY(offload_saved_program_create(module, &self->saved));
  for (size_t i = 0; i < self->wanted.count; i++)
    OFFLOAD_TRY(start_part(self, self->wanted.items[i].kernel, self->wanted.items[i].key));
  /* The cache may have held the program without its kernels. */
  const offload_interface *interface = &module->artifact.interface;
  for (uint32_t i = 0; self->most_kernels == OFFLOAD_MAX_KERNELS && i < interface->kernel_count;
       i++)
    if (!offload_takes_images(&interface->kernels[i])) /* those wait for their formats */
      OFFLOAD_TRY(start_part(self, interface->kernels[i].name, NULL));
  return self->job.parts.count ? offload_job_finish_parts(&self->job) : OFFLOAD_OK;
}

static void clear_job(void *job) {
  code_job *self = job;
  offload_module_clear(&self->module);
  offload_saved_program_release(self->saved);
  offload_release(self->recipe);
  for (size_t i = 0; i < self->wanted.count; i++) {
    free(self->wanted.items[i].kernel);
    free(self->wanted.items[i].key);
  }
  free(self->wanted.items);
}

static offload_status want_variants(code_job *self, const offload_code *old) {
  for (uint32_t i = 0; i < old->interface.kernel_count; i++)
    for (const offload_variant *variant = old->variants[i]; variant; variant = variant->next) {
      OFFLOAD_TRY(OFFLOAD_RESERVE(&self->wanted, 1));
      char *kernel = strdup(old->interface.kernels[i].name);
      bool usual = strcmp(variant->key, old->usual_key) == 0;
      char *key = usual ? NULL : strdup(variant->key);
      self->wanted.items[self->wanted.count++] = (wanted_variant){kernel, key};
      if (!kernel || (!usual && !key)) return offload_out_of_memory();
    }
  return OFFLOAD_OK;
}

static offload_status fill_job(code_job *self, const void *bytes, size_t size,
                               const offload_program_options *options, const offload_code *old) {
  offload_module *module = &self->module;
  OFFLOAD_TRY(offload_recipe_create(module->device->plugin, bytes, size, options,
                                    old ? old->recipe : NULL, &self->recipe));
  module->name = self->recipe->name;
  module->fast_math = self->recipe->fast_math;
  if (offload_library_of(module->device, self->recipe)) self->most_kernels = 0;
  OFFLOAD_TRY(offload_find_compiler(module->device->runtime, &module->compiler));
  module->compiler.only_packs = self->recipe->only_packs;
  /* A driver would compile whatever it was given. */
  if (module->compiler.only_packs &&
      (self->recipe->kind != OFFLOAD_RECIPE_OPENCL_C || !module->device->info->target[0]))
    return offload_fail(OFFLOAD_INVALID, "a pack serves only OpenCL C, on host and CUDA, as the "
                                         "application has restricted this script");
  return old ? want_variants(self, old) : OFFLOAD_OK;
}

offload_status offload_code_plan(offload_device *device, const void *bytes, size_t size,
                                 const offload_program_options *options, const offload_code *old,
                                 bool background, offload_job **job) {
  if (old && !bytes && !options && !old->recipe->path && !old->recipe->given.bytes &&
      !old->recipe->needs_headers)
    return offload_fail(OFFLOAD_NOT_FOUND,
                        "the program came from no file, so reload needs its new text");
  OFFLOAD_TRY(offload_device_ready(device));
  offload_runtime *runtime = device->runtime;
  offload_runtime_sweep(runtime); /* a loop that only builds must not pile up old code */
  code_job *made = offload_job_new(sizeof *made, runtime, run_job, clear_job);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->module.device = device;
  /* A program's only kernel is about to be needed, and one call of the compiler is quicker than
   * two. But in a capture the second call runs beside those for other kernels. */
  made->most_kernels = background && !old ? OFFLOAD_MAX_KERNELS : !runtime->defers_builds;
  /* Modules share variables and the channel through this entry. */
  if (!device->plugin->find_global) made->most_kernels = OFFLOAD_MAX_KERNELS;
  offload_status status = fill_job(made, bytes, size, options, old);
  if (status == OFFLOAD_OK)
    *job = &made->job;
  else
    offload_job_release(&made->job);
  return status;
}

offload_status offload_code_plan_fusion(offload_device *device, const offload_buffer *fusion,
                                        offload_job **job) {
  code_job *made = offload_job_new(sizeof *made, device->runtime, run_job, clear_job);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->module.device = device;
  offload_status status = offload_recipe_of_fusion(fusion, &made->recipe);
  if (status == OFFLOAD_OK) status = offload_find_compiler(device->runtime, &made->module.compiler);
  if (status != OFFLOAD_OK) {
    offload_job_release(&made->job);
    return status;
  }
  made->module.name = made->recipe->name;
  *job = &made->job;
  return OFFLOAD_OK;
}

/* ---- The code ---- */

static void destroy_code(void *object) {
  offload_code *code = object;
  code->resource.device->runtime->code_count--;
  offload_variants_cancel(code);
  offload_release(code->origin);
  offload_retire(code);
}

static void dispose_code(void *resource) {
  offload_code *code = resource;
  offload_device *device = code->resource.device;
  offload_channel_close(code);
  offload_variants_free(code);
  if (code->loaded)
    offload_device_check(device, device->plugin->unload_program(device->handle, code->handle));
  for (uint32_t i = 0; code->own_signatures && i < code->interface.kernel_count; i++)
    code->interface.kernels[i] = code->own_signatures[i];
  free(code->own_signatures);
  offload_interface_free(&code->interface);
  offload_release(code->recipe);
  offload_fused_parts_free(&code->parts);
  free(code);
}

static offload_status hide_parameters(offload_code *code) {
  code->own_signatures = calloc(code->interface.kernel_count + 1, sizeof(offload_signature));
  if (!code->own_signatures) return offload_out_of_memory();
  for (uint32_t i = 0; i < code->interface.kernel_count; i++) {
    offload_signature *shown = &code->interface.kernels[i];
    code->own_signatures[i] = *shown;
    shown->parameter_count = offload_own_parameter_count(shown);
    if (!code->saved) continue;
    shown->argument_bytes = offload_own_argument_bytes(&code->own_signatures[i]) +
                            sizeof(offload_span) + sizeof(uint64_t);
    for (uint32_t p = 0; p < shown->parameter_count; p++)
      if (shown->parameters[p].space != OFFLOAD_BY_VALUE) shown->argument_bytes += sizeof(uint64_t);
  }
  return OFFLOAD_OK;
}

static offload_status take_results(code_job *self, offload_code *code) {
  offload_module *module = &self->module;
  code->handle = module->handle;
  code->loaded = module->loaded;
  code->whole = !module->artifact.partial;
  code->lists_variables = module->artifact.described;
  code->interface = module->artifact.interface;
  code->recipe = self->recipe;
  code->usual_key = module->usual_key;
  code->identity = self->identity;
  code->saved = self->saved;
  module->loaded = false;
  module->artifact.interface = (offload_interface){0};
  self->recipe = NULL;
  self->saved = NULL;
  OFFLOAD_TRY(hide_parameters(code));
  code->variants = calloc(code->interface.kernel_count + 1, sizeof(offload_variant *));
  if (!code->variants) return offload_out_of_memory();
  for (size_t i = 0; i < self->job.parts.count; i++)
    OFFLOAD_TRY(offload_variant_adopt(code, self->job.parts.items[i]));
  uint32_t uses = 0;
  for (uint32_t i = 0; code->whole && i < code->interface.kernel_count; i++)
    uses |= code->interface.kernels[i].uses;
  return offload_channel_open(code, code->handle, uses);
}

/* A driver's compiler cannot be interrupted, and may need more stack than this thread has. */
static bool needs_thread(const code_job *self) {
  return self->wanted.count || self->recipe->cuda || !self->module.device->info->target[0];
}

offload_status offload_code_finish(offload_job *job, offload_code **code) {
  code_job *self = (code_job *)job;
  offload_device *device = self->module.device;
  if (job->state == OFFLOAD_JOB_NEW && needs_thread(self)) OFFLOAD_TRY(offload_job_start(job));
  offload_status status = offload_job_finish(job);
  if (status != OFFLOAD_OK) {
    offload_job_cancel(job);
    return offload_device_check(device, status);
  }
  if (!self->recipe) return offload_out_of_memory(); /* an earlier call lost the results so */
  offload_code *made = offload_new_resource(sizeof *made, device, dispose_code);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->resource.object.destroy = destroy_code;
  job->runtime->code_count++;
  status = take_results(self, made);
  if (status == OFFLOAD_OK)
    *code = made;
  else
    offload_release(made);
  return status;
}
