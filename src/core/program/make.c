/* From a recipe to a module: by the cache, offload-cc, the driver, or a bundle. */
#include <stdio.h>
#include <unistd.h>

#include "base/system.h"
#include "core/program/bundle.h"
#include "core/program/module.h"
#include "core/program/spirv.h"
#include "language/prelude/conditions.h"
#include "language/prelude/prelude.h"
#include "language/prelude/rewrite.h"

typedef struct maker {
  offload_module *module;
  offload_device *device;     /* the module's */
  offload_artifact *artifact; /* likewise */
  const offload_recipe *recipe;
  const offload_interface *known; /* the recipe's kernels, when a bundle tells them */
  uint32_t most_kernels;
  char *objection;      /* why offload-cc rejected source that the driver may yet accept */
  offload_buffer probe; /* goes before the source while offload-cc's description is on trial */
} maker;

static offload_status load(maker *self) { return offload_module_load(self->module, self->recipe); }

/* ---- Making an artifact ---- */

static offload_status compile_for(maker *self, const char *target) {
  char most[16];
  snprintf(most, sizeof most, "%u", self->most_kernels);
  return offload_compile(
      &self->module->compiler, self->recipe, target, self->device->info->features,
      (const char *[]){"--lazy", most, "--variant", self->module->usual_key, NULL}, self->artifact);
}

static offload_status refuse(const maker *self, const char *what) {
  return offload_fail(OFFLOAD_UNSUPPORTED, "cannot load %s: %s does not take %s",
                      self->recipe->name, self->device->id, what);
}

/* Appends the recipe's source, with images and offsets made plain for a driver. */
static offload_status add_rewritten(maker *self, offload_buffer *image) {
  const offload_compiler *compiler = &self->module->compiler;
  offload_artifact text = {0};
  offload_recipe_compose(self->recipe, &text.image);
  offload_status status = offload_buffer_status(&text.image);
  if (status == OFFLOAD_OK && compiler->found && offload_needs_preprocessing(text.image.bytes)) {
    offload_artifact_free(&text);
    status = offload_compile(compiler, self->recipe, "preprocessed", self->device->info->features,
                             NULL, &text);
  }
  if (status == OFFLOAD_OK)
    status = offload_add_implicit_parameters(&text.image, self->recipe->name);
  if (status == OFFLOAD_OK) offload_buffer_add(image, text.image.bytes, text.image.size);
  offload_artifact_free(&text);
  return status;
}

/* Puts the recipe itself in the artifact, for the driver to read. */
static offload_status hand_over(maker *self, offload_format format) {
  const offload_recipe *recipe = self->recipe;
  offload_buffer *image = &self->artifact->image;
  self->artifact->format = format;
  offload_buffer_free(image);
  offload_buffer_add(image, self->probe.bytes, self->probe.size);
  if (format == OFFLOAD_OPENCL_C)
    OFFLOAD_TRY(add_rewritten(self, image));
  else
    offload_recipe_compose(recipe, image);
  /* A driver's own cache may not notice that a header has changed. */
  if (recipe->needs_headers)
    offload_buffer_print(image, "\n\nenum { offload_build_%ld_%llu };\n", (long)getpid(),
                         (unsigned long long)offload_nanoseconds());
  return format == OFFLOAD_OPENCL_C ? offload_add_prelude(image) : offload_buffer_status(image);
}

/* offload-cc may have read other code than the driver will, so the driver describes the kernels.
 * It cannot list variables, and NVIDIA's fails to describe a kernel without parameters. Such a
 * program keeps offload-cc's description, but none of its proofs. */
static offload_status distrust_description(maker *self) {
  offload_interface *interface = &self->artifact->interface;
  offload_interface kept = {0};
  bool keep = false;
  offload_status status = OFFLOAD_OK;
  for (uint32_t i = 0; i < interface->variable_count && status == OFFLOAD_OK; i++) {
    keep |= !interface->variables[i].constant;
    status = offload_interface_add_variable(&kept, &interface->variables[i]);
  }
  uint32_t uses =
      OFFLOAD_USES_GROUPS | OFFLOAD_USES_GLOBAL_SIZE | (keep ? OFFLOAD_USES_GLOBALS : 0);
  for (uint32_t k = 0; k < interface->kernel_count && status == OFFLOAD_OK; k++) {
    offload_signature *kernel = &interface->kernels[k];
    if (strcmp(kernel->name, OFFLOAD_PROBE_KERNEL) == 0) continue;
    keep |= !kernel->parameter_count || kernel->uses & OFFLOAD_USES_GLOBALS;
    kernel->uses |= uses;
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
      if (kernel->parameters[i].space == OFFLOAD_GLOBAL_POINTER)
        ((offload_parameter *)kernel->parameters)[i].access = OFFLOAD_READ_WRITE;
    status = offload_interface_add_kernel(&kept, kernel);
  }
  for (size_t i = 0; i < interface->refusals.count && status == OFFLOAD_OK; i++) {
    const offload_refusal *refusal = &interface->refusals.items[i];
    keep = true;
    status = offload_interface_refuse(&kept, refusal->kernel, refusal->reason);
  }
  offload_interface_free(interface);
  if (!keep) offload_interface_free(&kept);
  *interface = kept;
  self->artifact->described = keep;
  offload_buffer_free(&self->probe);
  return status == OFFLOAD_OK ? hand_over(self, OFFLOAD_OPENCL_C) : status;
}

/* Makes the probe, and has offload-cc describe the source with it. */
static offload_status describe_source(maker *self) {
  uint32_t features = self->device->info->features;
  /* offload-cc is told of these two. A bundle was described with both. */
  const char *agreed[3] = {0}, **next = agreed;
  if (!self->known || features & OFFLOAD_FEATURE_F64) *next++ = "cl_khr_fp64";
  if (!self->known || features & OFFLOAD_FEATURE_F16) *next++ = "cl_khr_fp16";
  offload_recipe probed = *self->recipe;
  probed.defines = (offload_strings){0};
  probed.bytes = (offload_buffer){0};
  offload_buffer text = {0};
  offload_recipe_compose(self->recipe, &text);
  offload_status status = offload_buffer_status(&text);
  if (status == OFFLOAD_OK) status = offload_add_macro_probe(text.bytes, agreed, &self->probe);
  offload_buffer_add(&probed.bytes, self->probe.bytes, self->probe.size);
  offload_buffer_add(&probed.bytes, text.bytes, text.size);
  if (status == OFFLOAD_OK) status = offload_buffer_status(&probed.bytes);
  if (status == OFFLOAD_OK && self->known) {
    self->artifact->described = true;
    status = offload_interface_copy(&self->artifact->interface, self->known);
  } else if (status == OFFLOAD_OK) {
    status =
        offload_compile(&self->module->compiler, &probed, "none", features, NULL, self->artifact);
  }
  offload_buffer_free(&text);
  offload_buffer_free(&probed.bytes);
  return status;
}

static offload_status make_driver_source(maker *self) {
  if (!offload_takes_format(self->device, OFFLOAD_OPENCL_C)) return refuse(self, "OpenCL C");
  offload_status status = describe_source(self);
  if (status == OFFLOAD_COMPILE_FAILED) {
    /* A driver would accept the mistakes that offload-cc promotes from warnings. It would also
     * count the errors of a trial (compute/custom.lua) on standard error. */
    if (strstr(offload_error_message(), " [-Werror,-W") ||
        strstr(self->recipe->bytes.bytes, "/* offload: a trial */"))
      return status;
    self->objection = strdup(offload_error_message());
  } else if (status != OFFLOAD_OK && status != OFFLOAD_NOT_FOUND) {
    return status; /* what crashed or exhausted offload-cc would do the same to this process */
  }
  bool trusted =
      status == OFFLOAD_OK &&
      (self->known ? !offload_probe_has_reserved_names(&self->probe)
                   : !offload_interface_kernel(&self->artifact->interface, OFFLOAD_PROBE_KERNEL));
  return trusted ? hand_over(self, OFFLOAD_OPENCL_C) : distrust_description(self);
}

/* Loads the artifact, and loads it again if the driver's answer to the probe calls for that. */
static offload_status load_and_check_probe(maker *self) {
  OFFLOAD_TRY(load(self));
  if (!self->probe.size) return OFFLOAD_OK;
  static const offload_signature probe = {.name = OFFLOAD_PROBE_KERNEL};
  offload_device *device = self->device;
  void *function;
  offload_function_info info;
  offload_status found =
      device->plugin->find_function(device->handle, self->module->handle, &probe, &function, &info);
  if (found != OFFLOAD_OK) return offload_is_final(found) ? found : OFFLOAD_OK;
  offload_module_unload(self->module);
  OFFLOAD_TRY(distrust_description(self));
  return load(self);
}

static offload_status make_from_spirv(maker *self) {
  const offload_recipe *recipe = self->recipe;
  offload_artifact *artifact = self->artifact;
  OFFLOAD_TRY(offload_spirv_describe(recipe->name, recipe->bytes.bytes, recipe->bytes.size,
                                     &artifact->interface));
  offload_artifact_free(artifact);
  bool direct = offload_takes_format(self->device, OFFLOAD_SPIRV);
  if (!direct && !self->device->info->target[0]) return refuse(self, "SPIR-V");
  /* A driver needs no translator, though one makes the accesses exact. */
  offload_status status = compile_for(self, direct ? "none" : self->device->info->target);
  if (status != OFFLOAD_OK && (!direct || status == OFFLOAD_FAILED || offload_is_final(status)))
    return status;
  OFFLOAD_TRY(offload_spirv_retype(recipe, &artifact->interface));
  artifact->described = true;
  return direct ? hand_over(self, OFFLOAD_SPIRV) : OFFLOAD_OK;
}

static bool may_have_variables(const offload_recipe *recipe) {
  const char *text = recipe->bytes.bytes;
  return recipe->kind != OFFLOAD_RECIPE_CUDA_C || recipe->needs_headers ||
         strstr(text, "__device__") || strstr(text, "__constant__") || strstr(text, "__managed__");
}

static offload_status make_untyped(maker *self, offload_format format) {
  const offload_recipe *recipe = self->recipe;
  const offload_plugin *plugin = self->device->plugin;
  if (format == OFFLOAD_CUDA_C && !offload_takes_format(self->device, format))
    return refuse(self, "CUDA C");
  if (format == OFFLOAD_BINARY &&
      !(plugin->recognise && plugin->recognise(recipe->bytes.bytes, recipe->bytes.size)))
    return refuse(self, "code made for another kind of device");
  offload_interface *interface = &self->artifact->interface;
  for (size_t i = 0; i < recipe->signatures.count; i++) {
    OFFLOAD_TRY(offload_parse_declaration(recipe->signatures.items[i], recipe->cuda, interface));
    if (may_have_variables(recipe)) interface->kernels[i].uses |= OFFLOAD_USES_GLOBALS;
  }
  return hand_over(self, format);
}

static offload_status make_artifact(maker *self) {
  const char *target = self->device->info->target;
  switch (self->recipe->kind) {
  case OFFLOAD_RECIPE_OPENCL_C:
    return target[0] ? compile_for(self, target) : make_driver_source(self);
  case OFFLOAD_RECIPE_CUDA_C: return make_untyped(self, OFFLOAD_CUDA_C);
  case OFFLOAD_RECIPE_SPIRV: return make_from_spirv(self);
  case OFFLOAD_RECIPE_FUSION: return compile_for(self, target);
  case OFFLOAD_RECIPE_BITCODE:
    if (target[0]) return compile_for(self, target);
    if (!offload_takes_format(self->device, OFFLOAD_SPIRV))
      return refuse(self, "SPIR-V, which LLVM bitcode would become");
    OFFLOAD_TRY(compile_for(self, "spirv"));
    self->artifact->format = OFFLOAD_SPIRV;
    return OFFLOAD_OK;
  default: return make_untyped(self, OFFLOAD_BINARY);
  }
}

/* clang's log reads alike on every device. The driver's is added if it tells of another fault. */
static offload_status report_rejection(char *objection) {
  char *first = strstr(objection, "error: "), *end = first ? first + strcspn(first, "\n") : NULL;
  bool same = false;
  if (first) {
    char kept = *end;
    *end = 0;
    same = strstr(offload_error_message(), first + strlen("error: ")) != NULL;
    *end = kept;
  }
  return offload_fail(OFFLOAD_COMPILE_FAILED, "%s%s%s", objection,
                      same ? "" : "\nThe driver says: ", same ? "" : offload_error_message());
}

static offload_status make_from_recipe(maker *self, const char **how) {
  /* A binary may already be what the cache would hold. */
  bool cached = !self->recipe->needs_headers && self->recipe->kind != OFFLOAD_RECIPE_BINARY;
  offload_hash identity = {0};
  if (cached) {
    OFFLOAD_TRY(offload_recipe_identify(self->recipe, &identity));
    *how = "loaded from the cache";
    offload_status status = offload_module_recall(self->module, identity, self->recipe);
    if (status == OFFLOAD_OK || offload_is_final(status)) return status;
  }
  *how = "compiled";
  offload_status status = make_artifact(self);
  if (status == OFFLOAD_NOT_FOUND) return OFFLOAD_UNSUPPORTED;
  if (status == OFFLOAD_OK && self->artifact->packed && self->device->info->target[0])
    *how = "loaded from a pack";
  if (status == OFFLOAD_OK) status = load_and_check_probe(self);
  if (status == OFFLOAD_COMPILE_FAILED && self->objection) return report_rejection(self->objection);
  if (status == OFFLOAD_OK && cached) offload_module_store(self->module, identity);
  return status;
}

/* ---- Bundles ---- */

/* The latest image that the device may run, of those before `limit`. */
static const offload_bundle_image *best_image(const offload_bundle *bundle, const char *target,
                                              const offload_bundle_image *limit) {
  const offload_bundle_image *best = NULL;
  for (uint32_t i = 0; i < bundle->image_count; i++) {
    const offload_bundle_image *image = &bundle->images[i];
    if (!offload_target_runs(target, image->target) ||
        (limit && strverscmp(image->target, limit->target) >= 0))
      continue;
    if (!best || strverscmp(image->target, best->target) > 0) best = image;
  }
  return best;
}

static offload_status load_image(maker *self, const offload_bundle_image *image,
                                 offload_format format) {
  offload_artifact *artifact = self->artifact;
  artifact->format = format;
  artifact->described = true;
  offload_buffer_add(&artifact->image, image->bytes, image->size);
  artifact->precompiled = image->checked_size > 0;
  offload_status status = offload_interface_copy(&artifact->interface, &image->interface);
  if (status == OFFLOAD_OK && artifact->precompiled)
    status = offload_buffer_receive(&artifact->saved, image->checked, image->checked_size);
  if (status == OFFLOAD_OK) status = load(self);
  if (status != OFFLOAD_OK) offload_artifact_free(artifact);
  return status;
}

static offload_status translate_image(maker *self, const offload_bundle_image *image) {
  offload_recipe spirv = {.kind = OFFLOAD_RECIPE_SPIRV,
                          .name = self->recipe->name,
                          .fast_math = self->module->fast_math,
                          .bytes = {.bytes = (char *)image->bytes, .size = image->size}};
  offload_artifact compiled = {0};
  OFFLOAD_TRY(offload_compile(&self->module->compiler, &spirv, self->device->info->target,
                              self->device->info->features, NULL, &compiled));
  offload_bundle_image translated = {.bytes = compiled.image.bytes, .size = compiled.image.size};
  offload_interface *interface = &translated.interface;
  offload_status status = offload_interface_copy(interface, &image->interface);
  for (uint32_t i = 0; i < interface->kernel_count && status == OFFLOAD_OK; i++) {
    const offload_signature *kernel =
        offload_interface_kernel(&compiled.interface, interface->kernels[i].name);
    if (kernel) status = offload_spirv_match_hidden(interface, i, kernel);
  }
  if (status == OFFLOAD_OK) status = load_image(self, &translated, OFFLOAD_COMPILED);
  offload_interface_free(interface);
  offload_artifact_free(&compiled);
  return status;
}

static offload_status refuse_bundle(const maker *self, const offload_bundle *bundle) {
  const char *target = self->device->info->target;
  char list[512] = "";
  for (size_t i = 0, used = 0; i < bundle->image_count && used < sizeof list; i++)
    used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "",
                             bundle->images[i].target);
  return offload_fail(
      OFFLOAD_UNSUPPORTED, "%s has no image that %s can run: it has %s, and needs %s",
      self->recipe->name, self->device->id, list[0] ? list : "none", target[0] ? target : "source");
}

static offload_status make_from_source(maker *self, const offload_bundle *bundle,
                                       const offload_interface *known, const char **how) {
  bundle->recipe->unchecked |= self->recipe->unchecked;
  self->known = known;
  self->recipe = bundle->recipe;
  self->module->name = self->recipe->name;
  self->module->usual_key = offload_recipe_usual_key(self->recipe);
  return make_from_recipe(self, how);
}

static offload_status load_bundle(maker *self, const offload_bundle *bundle, const char **how) {
  const char *target = self->device->info->target;
  self->module->fast_math = bundle->fast_math;
  /* Its images are not checked, and it has no summaries. */
  if (bundle->predates_checks && bundle->recipe && self->module->compiler.found &&
      !self->recipe->unchecked) {
    offload_status made = make_from_source(self, bundle, NULL, how);
    if (made == OFFLOAD_OK || offload_is_final(made) || !bundle->image_count) return made;
    offload_artifact_free(self->artifact);
    offload_buffer_free(&self->probe);
    free(self->objection);
    self->objection = NULL;
  }
  *how = "loaded from a bundle";
  offload_status status = OFFLOAD_OK;
  for (const offload_bundle_image *image = NULL; (image = best_image(bundle, target, image));) {
    status = load_image(self, image, OFFLOAD_COMPILED);
    if (status == OFFLOAD_OK || offload_is_final(status)) return status;
  }
  const offload_bundle_image *spirv = best_image(bundle, "spirv", NULL);
  if (bundle->recipe) {
    const offload_bundle_image *source = best_image(bundle, "source", NULL);
    return make_from_source(self, bundle, source ? &source->interface : NULL, how);
  }
  if (status != OFFLOAD_OK) return status;
  if (spirv && offload_takes_format(self->device, OFFLOAD_SPIRV))
    return load_image(self, spirv, OFFLOAD_SPIRV);
  if (!spirv || !target[0]) return refuse_bundle(self, bundle);
  status = translate_image(self, spirv);
  return status == OFFLOAD_NOT_FOUND ? refuse_bundle(self, bundle) : status;
}

static offload_status make_from_bundle(maker *self, offload_recipe **recipe, const char **how) {
  offload_bundle bundle;
  offload_status status =
      offload_bundle_read((*recipe)->name, (*recipe)->bytes.bytes, (*recipe)->bytes.size, &bundle);
  if (status == OFFLOAD_OK) status = load_bundle(self, &bundle, how);
  /* A saved program becomes that program again, with its name and options. */
  if (status == OFFLOAD_OK && !bundle.image_count && !(*recipe)->path) {
    offload_release(*recipe);
    *recipe = offload_retain(bundle.recipe);
  }
  self->module->name = (*recipe)->name;
  offload_bundle_free(&bundle);
  return status;
}

offload_status offload_module_make(offload_module *module, offload_recipe **recipe,
                                   uint32_t most_kernels, const char **how) {
  maker self = {.module = module,
                .device = module->device,
                .artifact = &module->artifact,
                .recipe = *recipe,
                .most_kernels = most_kernels};
  module->usual_key = offload_recipe_usual_key(*recipe);
  offload_status status = self.recipe->kind == OFFLOAD_RECIPE_BUNDLE
                              ? make_from_bundle(&self, recipe, how)
                              : make_from_recipe(&self, how);
  const offload_interface *interface = &module->artifact.interface;
  bool unchecked = strcmp(module->usual_key, OFFLOAD_PLAIN_VARIANT) == 0;
  for (uint32_t i = 0; unchecked && i < interface->kernel_count; i++)
    interface->checks[i].judged = false;
  offload_buffer_free(&module->artifact.image);
  free(self.objection);
  offload_buffer_free(&self.probe);
  return status;
}
