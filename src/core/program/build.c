/* From a recipe to code on a device: by the cache, offload-cc, the driver, or a bundle. */
#include <stdio.h>
#include <unistd.h>

#include "base/system.h"
#include "core/program/bundle.h"
#include "core/program/cache.h"
#include "core/program/channel.h"
#include "core/program/compile.h"
#include "core/program/spirv.h"
#include "language/prelude/conditions.h"
#include "language/prelude/prelude.h"

/* Part of every key: change it with the layout of an entry, or with what one means. */
static const char entry_kind[] = "program 2";

typedef struct build {
  offload_device *device;
  offload_code *code;
  const offload_recipe *recipe;
  const offload_interface *known; /* the recipe's kernels, when a bundle tells them */
  bool fast_math;
  offload_compiler compiler;
  offload_artifact artifact;
  char *objection;      /* why offload-cc rejected source that the driver may yet accept */
  offload_buffer probe; /* goes before the source while offload-cc's description is on trial */
} build;

static bool takes(const offload_device *device, offload_format format) {
  return device->info->formats >> format & 1;
}

/* Such a failure says nothing of the image, so another would fare no better. */
static bool is_final(offload_status status) {
  return status == OFFLOAD_NO_MEMORY || status == OFFLOAD_DEVICE_LOST ||
         status == OFFLOAD_INTERRUPTED;
}

static void unload(offload_code *code) {
  offload_device *device = code->resource.device;
  if (code->loaded)
    offload_device_check(device, device->plugin->unload_program(device->handle, code->handle));
  code->loaded = false;
  offload_interface_free(&code->interface);
}

static void dispose_code(void *resource) {
  offload_code *code = resource;
  offload_channel_close(code);
  unload(code);
  offload_release(code->recipe);
  free(code->functions);
  free(code);
}

static offload_status add_listed_kernel(void *interface, const offload_signature *signature) {
  return offload_interface_add_kernel(interface, signature);
}

static offload_status check_argument_sizes(const offload_interface *interface) {
  for (uint32_t i = 0; i < interface->kernel_count; i++)
    if (interface->kernels[i].argument_bytes > OFFLOAD_MAX_ARGUMENT_BYTES)
      return offload_fail(OFFLOAD_UNSUPPORTED,
                          "kernel '%s' takes %u bytes of arguments; the limit is %d",
                          interface->kernels[i].name, interface->kernels[i].argument_bytes,
                          OFFLOAD_MAX_ARGUMENT_BYTES);
  return OFFLOAD_OK;
}

static offload_status make_driver_options(const offload_recipe *recipe, offload_strings *options) {
  if (recipe->standard)
    OFFLOAD_TRY(
        offload_strings_add(options, "%s=%s", recipe->cuda ? "-std" : "-cl-std", recipe->standard));
  return offload_add_include_options(recipe, options);
}

/* Loads the artifact. On success the code has taken its interface. */
static offload_status load(build *job) {
  offload_device *device = job->device;
  offload_artifact *artifact = &job->artifact;
  offload_code *code = job->code;
  OFFLOAD_TRY(check_argument_sizes(&artifact->interface));
  offload_strings options = {0}, variables = {0};
  offload_status status = offload_buffer_status(&artifact->image);
  if (status == OFFLOAD_OK && artifact->format <= OFFLOAD_CUDA_C)
    status = make_driver_options(job->recipe, &options);
  for (uint32_t i = 0; i < artifact->interface.variable_count && status == OFFLOAD_OK; i++)
    if (!artifact->interface.variables[i].constant)
      status = offload_strings_add(&variables, "%s", artifact->interface.variables[i].name);
  offload_image image = {.format = artifact->format,
                         .bytes = artifact->image.bytes,
                         .size = artifact->image.size,
                         .name = job->recipe->name,
                         .options = (const char *const *)options.items,
                         .option_count = (uint32_t)options.count,
                         .fast_math = job->fast_math,
                         .signatures = artifact->interface.kernels,
                         .signature_count = artifact->interface.kernel_count,
                         .variables = (const char *const *)variables.items,
                         .variable_count = (uint32_t)variables.count};
  if (status == OFFLOAD_OK)
    status = offload_device_check(
        device, device->plugin->load_program(device->handle, &image, &code->handle));
  offload_strings_free(&options);
  offload_strings_free(&variables);
  if (status != OFFLOAD_OK) return status;
  code->loaded = true;
  code->lists_variables = artifact->described;
  code->interface = artifact->interface;
  artifact->interface = (offload_interface){0};
  if (artifact->described || code->interface.kernel_count) return OFFLOAD_OK;
  if (device->plugin->list_kernels)
    status = offload_device_check(device, device->plugin->list_kernels(device->handle, code->handle,
                                                                       add_listed_kernel,
                                                                       &code->interface));
  else
    status = offload_fail(OFFLOAD_UNSUPPORTED,
                          "%s does not tell its kernels' types; give them in 'signatures'",
                          job->recipe->name);
  if (status == OFFLOAD_OK) status = check_argument_sizes(&code->interface);
  if (status != OFFLOAD_OK) unload(code);
  return status;
}

/* ---- Making an artifact ---- */

static offload_status compile_for(build *job, const char *target) {
  return offload_compile(job->device->runtime, &job->compiler, job->recipe, target,
                         job->device->info->features, &job->artifact);
}

static offload_status refuse(const build *job, const char *what) {
  return offload_fail(OFFLOAD_UNSUPPORTED, "cannot load %s: %s does not take %s", job->recipe->name,
                      job->device->id, what);
}

/* Puts the recipe itself in the artifact, for the driver to read. */
static offload_status hand_over(build *job, offload_format format) {
  const offload_recipe *recipe = job->recipe;
  offload_buffer *image = &job->artifact.image;
  job->artifact.format = format;
  offload_buffer_free(image);
  offload_buffer_add(image, job->probe.bytes, job->probe.size);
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
static offload_status distrust_description(build *job) {
  offload_interface *interface = &job->artifact.interface;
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
  offload_interface_free(interface);
  if (!keep) offload_interface_free(&kept);
  *interface = kept;
  job->artifact.described = keep;
  offload_buffer_free(&job->probe);
  return status == OFFLOAD_OK ? hand_over(job, OFFLOAD_OPENCL_C) : status;
}

/* Makes the probe, and has offload-cc describe the source with it. */
static offload_status describe_source(build *job) {
  uint32_t features = job->device->info->features;
  /* offload-cc is told of these two. A bundle was described with both. */
  const char *agreed[3] = {0}, **next = agreed;
  if (!job->known || features & OFFLOAD_FEATURE_F64) *next++ = "cl_khr_fp64";
  if (!job->known || features & OFFLOAD_FEATURE_F16) *next++ = "cl_khr_fp16";
  offload_recipe probed = *job->recipe;
  probed.defines = (offload_strings){0};
  probed.bytes = (offload_buffer){0};
  offload_buffer text = {0};
  offload_recipe_compose(job->recipe, &text);
  offload_status status = offload_buffer_status(&text);
  if (status == OFFLOAD_OK) status = offload_add_macro_probe(text.bytes, agreed, &job->probe);
  offload_buffer_add(&probed.bytes, job->probe.bytes, job->probe.size);
  offload_buffer_add(&probed.bytes, text.bytes, text.size);
  if (status == OFFLOAD_OK) status = offload_buffer_status(&probed.bytes);
  if (status == OFFLOAD_OK && job->known) {
    job->artifact.described = true;
    status = offload_interface_copy(&job->artifact.interface, job->known);
  } else if (status == OFFLOAD_OK) {
    status = offload_compile(job->device->runtime, &job->compiler, &probed, "none", features,
                             &job->artifact);
  }
  offload_buffer_free(&text);
  offload_buffer_free(&probed.bytes);
  return status;
}

static offload_status make_driver_source(build *job) {
  if (!takes(job->device, OFFLOAD_OPENCL_C)) return refuse(job, "OpenCL C");
  offload_status status = describe_source(job);
  if (status == OFFLOAD_COMPILE_FAILED) {
    /* A driver would accept the mistakes that offload-cc promotes from warnings. */
    if (strstr(offload_error_message(), " [-Werror,-W")) return status;
    job->objection = strdup(offload_error_message());
  } else if (status != OFFLOAD_OK && status != OFFLOAD_NOT_FOUND && status != OFFLOAD_FAILED) {
    return status;
  }
  bool trusted =
      status == OFFLOAD_OK &&
      (job->known ? !offload_probe_has_reserved_names(&job->probe)
                  : !offload_interface_kernel(&job->artifact.interface, OFFLOAD_PROBE_KERNEL));
  return trusted ? hand_over(job, OFFLOAD_OPENCL_C) : distrust_description(job);
}

/* Loads the artifact, and loads it again if the driver's answer to the probe calls for that. */
static offload_status load_and_check_probe(build *job) {
  OFFLOAD_TRY(load(job));
  if (!job->probe.size) return OFFLOAD_OK;
  static const offload_signature probe = {.name = OFFLOAD_PROBE_KERNEL};
  offload_device *device = job->device;
  void *function;
  offload_function_info info;
  offload_status found =
      offload_device_check(device, device->plugin->find_function(device->handle, job->code->handle,
                                                                 &probe, &function, &info));
  if (found != OFFLOAD_OK) return is_final(found) ? found : OFFLOAD_OK;
  OFFLOAD_TRY(offload_interface_copy(&job->artifact.interface, &job->code->interface));
  unload(job->code);
  OFFLOAD_TRY(distrust_description(job));
  return load(job);
}

static offload_status make_from_spirv(build *job) {
  const offload_recipe *recipe = job->recipe;
  offload_artifact *artifact = &job->artifact;
  OFFLOAD_TRY(offload_spirv_describe(recipe->name, recipe->bytes.bytes, recipe->bytes.size,
                                     &artifact->interface));
  offload_artifact_free(artifact);
  bool direct = takes(job->device, OFFLOAD_SPIRV);
  if (!direct && !job->device->info->target[0]) return refuse(job, "SPIR-V");
  /* A driver needs no translator, though one makes the accesses exact. */
  offload_status status = compile_for(job, direct ? "none" : job->device->info->target);
  if (status != OFFLOAD_OK && (!direct || is_final(status))) return status;
  OFFLOAD_TRY(offload_spirv_retype(recipe, &artifact->interface));
  artifact->described = true;
  return direct ? hand_over(job, OFFLOAD_SPIRV) : OFFLOAD_OK;
}

static bool may_have_variables(const offload_recipe *recipe) {
  const char *text = recipe->bytes.bytes;
  return recipe->kind != OFFLOAD_RECIPE_CUDA_C || recipe->needs_headers ||
         strstr(text, "__device__") || strstr(text, "__constant__") || strstr(text, "__managed__");
}

static offload_status make_untyped(build *job, offload_format format) {
  const offload_recipe *recipe = job->recipe;
  const offload_plugin *plugin = job->device->plugin;
  if (format == OFFLOAD_CUDA_C && !takes(job->device, format)) return refuse(job, "CUDA C");
  if (format == OFFLOAD_BINARY &&
      !(plugin->recognise && plugin->recognise(recipe->bytes.bytes, recipe->bytes.size)))
    return refuse(job, "code made for another kind of device");
  offload_interface *interface = &job->artifact.interface;
  for (size_t i = 0; i < recipe->signatures.count; i++) {
    OFFLOAD_TRY(offload_parse_declaration(recipe->signatures.items[i], recipe->cuda, interface));
    if (may_have_variables(recipe)) interface->kernels[i].uses |= OFFLOAD_USES_GLOBALS;
  }
  return hand_over(job, format);
}

static offload_status make_artifact(build *job) {
  const char *target = job->device->info->target;
  switch (job->recipe->kind) {
  case OFFLOAD_RECIPE_OPENCL_C:
    return target[0] ? compile_for(job, target) : make_driver_source(job);
  case OFFLOAD_RECIPE_CUDA_C: return make_untyped(job, OFFLOAD_CUDA_C);
  case OFFLOAD_RECIPE_SPIRV: return make_from_spirv(job);
  case OFFLOAD_RECIPE_BITCODE:
    if (target[0]) return compile_for(job, target);
    if (!takes(job->device, OFFLOAD_SPIRV))
      return refuse(job, "SPIR-V, which LLVM bitcode would become");
    OFFLOAD_TRY(compile_for(job, "spirv"));
    job->artifact.format = OFFLOAD_SPIRV;
    return OFFLOAD_OK;
  default: return make_untyped(job, OFFLOAD_BINARY);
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

/* ---- The cache ---- */

static offload_status identify(const offload_recipe *recipe, offload_hash *identity) {
  offload_buffer bytes = {0};
  offload_recipe_write(recipe, &bytes);
  *identity = offload_hash_bytes(bytes.bytes, bytes.size);
  offload_status status = offload_buffer_status(&bytes);
  offload_buffer_free(&bytes);
  return status;
}

static offload_status make_key(build *job, offload_hash *key) {
  const offload_device_info *info = job->device->info;
  OFFLOAD_TRY(identify(job->recipe, key));
  offload_buffer parts = {0};
  offload_buffer_add(&parts, key->bytes, sizeof key->bytes);
  const char *names[] = {entry_kind, job->device->plugin->name, info->name, info->driver,
                         info->target};
  for (size_t i = 0; i < OFFLOAD_LENGTH(names); i++) offload_buffer_add_string(&parts, names[i]);
  offload_buffer_add_u32(&parts, info->features);
  offload_buffer_add_u32(&parts, job->compiler.indirect);
  offload_buffer_add(&parts, job->compiler.stamp, sizeof job->compiler.stamp);
  *key = offload_hash_bytes(parts.bytes, parts.size);
  offload_status status = offload_buffer_status(&parts);
  offload_buffer_free(&parts);
  return status;
}

static offload_status load_cached(build *job, offload_hash key) {
  offload_buffer entry = {0};
  if (!offload_cache_get(job->device->runtime, key, &entry)) return OFFLOAD_NOT_FOUND;
  offload_artifact *artifact = &job->artifact;
  offload_reader reader = {.next = entry.bytes, .left = entry.size};
  offload_status status = offload_artifact_read(artifact, &reader);
  offload_buffer_free(&entry);
  if (status == OFFLOAD_OK) status = load(job);
  if (status == OFFLOAD_OK) offload_report_warnings(job->device->runtime, artifact);
  offload_artifact_free(artifact);
  return status;
}

/* The driver's own binary if it gives one, since that loads fastest. */
static void store(build *job, offload_hash key) {
  offload_device *device = job->device;
  offload_buffer saved = {0}, entry = {0};
  bool has_saved =
      takes(device, OFFLOAD_SAVED) && device->plugin->save_program &&
      offload_device_check(device, device->plugin->save_program(device->handle, job->code->handle,
                                                                offload_buffer_receive, &saved)) ==
          OFFLOAD_OK &&
      saved.size;
  offload_artifact stored = {has_saved ? OFFLOAD_SAVED : job->artifact.format,
                             has_saved ? saved : job->artifact.image, job->code->interface,
                             job->artifact.described, job->artifact.warnings};
  offload_artifact_write(&stored, &entry);
  if (!entry.failed) offload_cache_put(device->runtime, key, entry.bytes, entry.size);
  offload_buffer_free(&saved);
  offload_buffer_free(&entry);
}

static offload_status build_recipe(build *job, const char **how) {
  offload_find_compiler(job->device->runtime, &job->compiler);
  /* A binary may already be what the cache would hold. */
  bool cached = !job->recipe->needs_headers && job->recipe->kind != OFFLOAD_RECIPE_BINARY;
  offload_hash key = {0};
  if (cached) {
    OFFLOAD_TRY(make_key(job, &key));
    *how = "loaded from the cache";
    offload_status status = load_cached(job, key);
    if (status == OFFLOAD_OK || is_final(status)) return status;
  }
  *how = "compiled";
  offload_status status = make_artifact(job);
  if (status == OFFLOAD_NOT_FOUND) return OFFLOAD_UNSUPPORTED;
  if (status == OFFLOAD_OK) status = load_and_check_probe(job);
  if (status == OFFLOAD_COMPILE_FAILED && job->objection) return report_rejection(job->objection);
  if (status == OFFLOAD_OK && cached) store(job, key);
  return status;
}

/* ---- Bundles ---- */

/* Targets of a family are alike up to a digit, and a later one runs an earlier one's code. */
static bool may_run(const char *device_target, const char *image_target) {
  size_t family = strcspn(device_target, "0123456789");
  return family && strncmp(device_target, image_target, family) == 0 &&
         strverscmp(image_target, device_target) <= 0;
}

/* The latest image that the device may run, of those before `limit`. */
static const offload_bundle_image *best_image(const offload_bundle *bundle, const char *target,
                                              const offload_bundle_image *limit) {
  const offload_bundle_image *best = NULL;
  for (uint32_t i = 0; i < bundle->image_count; i++) {
    const offload_bundle_image *image = &bundle->images[i];
    if (!may_run(target, image->target) || (limit && strverscmp(image->target, limit->target) >= 0))
      continue;
    if (!best || strverscmp(image->target, best->target) > 0) best = image;
  }
  return best;
}

static offload_status load_image(build *job, const offload_bundle_image *image,
                                 offload_format format) {
  offload_artifact *artifact = &job->artifact;
  artifact->format = format;
  artifact->described = true;
  offload_buffer_add(&artifact->image, image->bytes, image->size);
  offload_status status = offload_interface_copy(&artifact->interface, &image->interface);
  if (status == OFFLOAD_OK) status = load(job);
  offload_artifact_free(artifact);
  return status;
}

static offload_status translate_image(build *job, const offload_bundle_image *image) {
  offload_recipe spirv = {.kind = OFFLOAD_RECIPE_SPIRV,
                          .name = job->recipe->name,
                          .fast_math = job->fast_math,
                          .bytes = {.bytes = (char *)image->bytes, .size = image->size}};
  offload_find_compiler(job->device->runtime, &job->compiler);
  offload_artifact compiled = {0};
  OFFLOAD_TRY(offload_compile(job->device->runtime, &job->compiler, &spirv,
                              job->device->info->target, job->device->info->features, &compiled));
  offload_bundle_image translated = {image->target, compiled.image.bytes, compiled.image.size,
                                     image->interface};
  offload_status status = load_image(job, &translated, OFFLOAD_COMPILED);
  offload_artifact_free(&compiled);
  return status;
}

static offload_status refuse_bundle(const build *job, const offload_bundle *bundle) {
  const char *target = job->device->info->target;
  char list[512] = "";
  for (size_t i = 0, used = 0; i < bundle->image_count && used < sizeof list; i++)
    used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "",
                             bundle->images[i].target);
  return offload_fail(OFFLOAD_UNSUPPORTED,
                      "%s has no image that %s can run: it has %s, and needs %s", job->recipe->name,
                      job->device->id, list[0] ? list : "none", target[0] ? target : "source");
}

static offload_status load_bundle(build *job, const offload_bundle *bundle, const char **how) {
  const char *target = job->device->info->target;
  *how = "loaded from a bundle";
  job->fast_math = bundle->fast_math;
  offload_status status = OFFLOAD_OK;
  for (const offload_bundle_image *image = NULL; (image = best_image(bundle, target, image));) {
    status = load_image(job, image, OFFLOAD_COMPILED);
    if (status == OFFLOAD_OK || is_final(status)) return status;
  }
  const offload_bundle_image *spirv = best_image(bundle, "spirv", NULL);
  if (bundle->recipe) {
    const offload_bundle_image *source = best_image(bundle, "source", NULL);
    job->known = source ? &source->interface : NULL;
    job->recipe = bundle->recipe;
    return build_recipe(job, how);
  }
  if (status != OFFLOAD_OK) return status;
  if (spirv && takes(job->device, OFFLOAD_SPIRV)) return load_image(job, spirv, OFFLOAD_SPIRV);
  if (!spirv || !target[0]) return refuse_bundle(job, bundle);
  status = translate_image(job, spirv);
  return status == OFFLOAD_NOT_FOUND ? refuse_bundle(job, bundle) : status;
}

static offload_status build_bundle(build *job, const char **how) {
  const offload_recipe *recipe = job->recipe;
  offload_bundle bundle;
  offload_status status =
      offload_bundle_read(recipe->name, recipe->bytes.bytes, recipe->bytes.size, &bundle);
  if (status == OFFLOAD_OK) status = load_bundle(job, &bundle, how);
  /* A saved program becomes that program again, with its name and options. */
  if (status == OFFLOAD_OK && !bundle.image_count && !recipe->path) {
    offload_release(job->code->recipe);
    job->code->recipe = offload_retain(bundle.recipe);
  }
  offload_bundle_free(&bundle);
  return status;
}

static offload_status finish(offload_code *code) {
  OFFLOAD_TRY(identify(code->recipe, &code->identity));
  code->functions = calloc(code->interface.kernel_count + 1, sizeof *code->functions);
  if (!code->functions) return offload_out_of_memory();
  uint32_t uses = 0;
  for (uint32_t i = 0; i < code->interface.kernel_count; i++)
    uses |= code->interface.kernels[i].uses;
  return offload_channel_open(code, uses);
}

offload_status offload_code_build(offload_device *device, offload_recipe *recipe,
                                  offload_code **code) {
  OFFLOAD_TRY(offload_device_ready(device));
  offload_runtime_sweep(device->runtime); /* a loop that only builds must not pile up old code */
  uint64_t began = offload_nanoseconds();
  build job = {.device = device, .recipe = recipe, .fast_math = recipe->fast_math};
  job.code = offload_new_resource(sizeof *job.code, device, dispose_code);
  if (!job.code) return OFFLOAD_NO_MEMORY;
  job.code->recipe = offload_retain(recipe);
  const char *how = NULL;
  offload_status status =
      recipe->kind == OFFLOAD_RECIPE_BUNDLE ? build_bundle(&job, &how) : build_recipe(&job, &how);
  if (status == OFFLOAD_OK) status = finish(job.code);
  offload_artifact_free(&job.artifact);
  free(job.objection);
  offload_buffer_free(&job.probe);
  if (status != OFFLOAD_OK) {
    offload_release(job.code);
    return status;
  }
  offload_log(device->runtime, OFFLOAD_LOG_COMPILES, "%s: %s %s in %llu ms", device->id,
              recipe->name, how, (unsigned long long)((offload_nanoseconds() - began) / 1000000));
  *code = job.code;
  return OFFLOAD_OK;
}
