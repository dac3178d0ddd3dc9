#include "core/program/bundle.h"

#include "core/program/compile.h"
#include "core/program/spirv.h"

enum { VERSION = 2, HAS_RECIPE = 1, FAST_MATH = 2 };

static const char magic[8] = OFFLOAD_BUNDLE_MAGIC;

bool offload_is_bundle(const void *bytes, size_t size) {
  return size >= sizeof magic && memcmp(bytes, magic, sizeof magic) == 0;
}

static offload_status read_contents(offload_reader *reader, uint32_t version,
                                    offload_bundle *bundle) {
  uint32_t flags = offload_read_u32(reader);
  bundle->fast_math = flags & FAST_MATH;
  bundle->predates_checks = version == 1;
  if (flags & HAS_RECIPE) OFFLOAD_TRY(offload_recipe_read(reader, &bundle->recipe));
  uint32_t count = offload_read_u32(reader);
  if (count > OFFLOAD_MAX_BUNDLE_IMAGES)
    return offload_fail(OFFLOAD_INVALID, "it has too many images");
  while (bundle->image_count < count) {
    offload_bundle_image *image = &bundle->images[bundle->image_count++];
    image->target = offload_read_string(reader);
    OFFLOAD_TRY(version == 1 ? offload_interface_read_version_1(&image->interface, reader)
                             : offload_interface_read(&image->interface, reader));
    image->bytes = offload_read_block(reader, &image->size);
    if (version > 1) image->checked = offload_read_block(reader, &image->checked_size);
  }
  if (reader->failed || reader->left) return offload_fail(OFFLOAD_INVALID, "its sizes are wrong");
  return OFFLOAD_OK;
}

offload_status offload_bundle_read(const char *name, const void *bytes, size_t size,
                                   offload_bundle *bundle) {
  *bundle = (offload_bundle){0};
  offload_reader reader = {.next = bytes, .left = size};
  offload_read_bytes(&reader, sizeof magic);
  uint32_t version = offload_read_u32(&reader);
  if (!reader.failed && (version < 1 || version > VERSION))
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "%s is a bundle of version %u; this offload reads versions 1 to %d", name,
                        version, VERSION);
  if (!offload_unseal(bytes, size, &reader))
    return offload_fail(OFFLOAD_INVALID, "%s is a truncated or damaged bundle", name);
  offload_read_bytes(&reader, sizeof magic + sizeof version);
  offload_status status = read_contents(&reader, version, bundle);
  if (status != OFFLOAD_INVALID) return status;
  return offload_fail(status, "%s is a damaged bundle: %s", name, offload_error_message());
}

void offload_bundle_free(offload_bundle *bundle) {
  offload_release(bundle->recipe);
  for (uint32_t i = 0; i < bundle->image_count; i++)
    offload_interface_free(&bundle->images[i].interface);
}

bool offload_target_runs(const char *device_target, const char *image_target) {
  size_t family = strcspn(device_target, "0123456789");
  return family && strncmp(device_target, image_target, family) == 0 &&
         strverscmp(image_target, device_target) <= 0;
}

static void write_head(const offload_recipe *recipe, bool with_recipe, size_t image_count,
                       offload_buffer *bundle) {
  offload_buffer_add(bundle, magic, sizeof magic);
  /* The versions differ only in their images, and a recording holds bundles of version 1. */
  offload_buffer_add_u32(bundle, image_count ? VERSION : 1);
  offload_buffer_add_u32(bundle, with_recipe * HAS_RECIPE | recipe->fast_math * FAST_MATH);
  if (with_recipe) offload_recipe_write(recipe, bundle);
  offload_buffer_add_u32(bundle, (uint32_t)image_count);
}

static offload_status save_recipe(const offload_recipe *recipe, offload_buffer *bundle) {
  size_t start = bundle->size;
  write_head(recipe, true, 0, bundle);
  offload_seal(bundle, start);
  return offload_buffer_status(bundle);
}

/* The compiler writes in the headers that we could not follow. If it cannot, as when only a driver
 * accepts the source, the bundle names their folders. */
static offload_status save_with_headers(const offload_device *device, const offload_recipe *recipe,
                                        offload_buffer *bundle) {
  offload_compiler compiler;
  OFFLOAD_TRY(offload_find_compiler(device->runtime, &compiler));
  offload_artifact source = {0};
  offload_status status =
      offload_compile(&compiler, recipe, "opencl-c", device->info->features, NULL, &source);
  if (status == OFFLOAD_INTERRUPTED || status == OFFLOAD_NO_MEMORY) return status;
  if (status != OFFLOAD_OK) return save_recipe(recipe, bundle);
  offload_recipe whole = *recipe;
  whole.bytes = source.image;
  whole.needs_headers = false;
  status = save_recipe(&whole, bundle);
  offload_artifact_free(&source);
  return status;
}

offload_status offload_code_save(const offload_code *code, offload_buffer *bundle) {
  const offload_recipe *recipe = code->recipe;
  if (recipe->kind == OFFLOAD_RECIPE_BUNDLE)
    return offload_buffer_receive(bundle, recipe->bytes.bytes, recipe->bytes.size);
  if (recipe->needs_headers && recipe->kind == OFFLOAD_RECIPE_OPENCL_C)
    return save_with_headers(code->resource.device, recipe, bundle);
  return save_recipe(recipe, bundle);
}

static offload_status compile_image(const offload_compiler *compiler, const offload_recipe *recipe,
                                    const char *target, const char *const *options,
                                    offload_artifact *artifact) {
  OFFLOAD_TRY(offload_compile(compiler, recipe, strcmp(target, "source") == 0 ? "none" : target,
                              OFFLOAD_FEATURE_F64 | OFFLOAD_FEATURE_F16, options, artifact));
  if (recipe->kind != OFFLOAD_RECIPE_SPIRV) return OFFLOAD_OK;
  return offload_spirv_retype(recipe, &artifact->interface);
}

static void write_image(const offload_artifact *artifact, offload_buffer *buffer) {
  offload_interface_write(&artifact->interface, buffer);
  offload_buffer_add_block(buffer, artifact->image.bytes, artifact->image.size);
}

/* Whether launches that are proved would gain by an image of their own. Two images cannot share
 * variables that change. */
static bool gains_by_proofs(const offload_artifact *checked) {
  const offload_interface *interface = &checked->interface;
  bool gains = false;
  for (uint32_t i = 0; i < interface->variable_count; i++)
    if (!interface->variables[i].constant) return false;
  for (uint32_t i = 0; i < interface->kernel_count; i++) {
    if (interface->kernels[i].uses & OFFLOAD_USES_GLOBALS) return false;
    gains |= interface->checks[i].guarded && interface->checks[i].judged;
  }
  return gains;
}

static offload_status add_image(offload_runtime *runtime, const offload_recipe *recipe,
                                const char *target, offload_buffer *bundle) {
  offload_compiler compiler;
  OFFLOAD_TRY(offload_find_compiler(runtime, &compiler));
  const char *key = recipe->unchecked ? OFFLOAD_PLAIN_VARIANT : OFFLOAD_CHECKED_VARIANT;
  offload_artifact first = {0}, proved = {0};
  offload_status status =
      compile_image(&compiler, recipe, target, (const char *[]){"--variant", key, NULL}, &first);
  if (status == OFFLOAD_OK && gains_by_proofs(&first) && strcmp(target, "spirv") != 0)
    status = compile_image(
        &compiler, recipe, target,
        (const char *[]){"--lazy=16384", "--variant", OFFLOAD_PROVED_VARIANT, NULL}, &proved);
  offload_buffer checked = {0};
  if (proved.image.size) write_image(&first, &checked);
  offload_buffer_add_string(bundle, target);
  write_image(proved.image.size ? &proved : &first, bundle);
  offload_buffer_add_block(bundle, checked.bytes, checked.size);
  if (status == OFFLOAD_OK) status = offload_buffer_status(&checked);
  offload_buffer_free(&checked);
  offload_artifact_free(&first);
  offload_artifact_free(&proved);
  return status;
}

static offload_status compile_all(offload_runtime *runtime, const offload_recipe *recipe,
                                  const char *const *targets, size_t count,
                                  offload_buffer *bundle) {
  if (recipe->kind != OFFLOAD_RECIPE_OPENCL_C && recipe->kind != OFFLOAD_RECIPE_SPIRV &&
      recipe->kind != OFFLOAD_RECIPE_BITCODE)
    return offload_fail(OFFLOAD_INVALID, "%s is not OpenCL C, SPIR-V or LLVM bitcode",
                        recipe->name);
  if (!count || count > OFFLOAD_MAX_BUNDLE_IMAGES)
    return offload_fail(OFFLOAD_INVALID, "a bundle has 1 to %d targets", OFFLOAD_MAX_BUNDLE_IMAGES);
  bool with_recipe = false;
  for (size_t i = 0; i < count; i++) with_recipe |= strcmp(targets[i], "source") == 0;
  size_t start = bundle->size;
  write_head(recipe, with_recipe, count, bundle);
  for (size_t i = 0; i < count; i++) OFFLOAD_TRY(add_image(runtime, recipe, targets[i], bundle));
  offload_seal(bundle, start);
  return offload_buffer_status(bundle);
}

offload_status offload_bundle_compile(offload_runtime *runtime,
                                      const offload_program_options *options,
                                      const char *const *targets, size_t target_count,
                                      offload_buffer *bundle) {
  offload_recipe *recipe;
  OFFLOAD_TRY(offload_recipe_create(NULL, NULL, 0, options, NULL, &recipe));
  offload_status status = compile_all(runtime, recipe, targets, target_count, bundle);
  offload_release(recipe);
  return status;
}
