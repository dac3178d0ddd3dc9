#include "core/program/module.h"

#include "core/program/cache.h"
#include "core/program/job.h"
#include "core/program/pack.h"

/* Part of every key: change it with the layout of an entry, or with what one means. */
static const char entry_kind[] = "module 4";

static offload_status add_listed_kernel(void *interface, const offload_signature *signature) {
  return offload_interface_add_kernel(interface, signature);
}

static offload_status check_argument_sizes(const offload_interface *interface) {
  for (uint32_t i = 0; i < interface->kernel_count; i++) {
    const offload_signature *kernel = &interface->kernels[i];
    uint32_t bytes = offload_own_argument_bytes(kernel);
    if (bytes > OFFLOAD_MAX_OWN_ARGUMENT_BYTES)
      return offload_fail(OFFLOAD_UNSUPPORTED,
                          "kernel '%s' takes %u bytes of arguments; the limit is %d", kernel->name,
                          bytes, OFFLOAD_MAX_OWN_ARGUMENT_BYTES);
  }
  return OFFLOAD_OK;
}

static offload_status make_driver_options(const offload_recipe *recipe, offload_strings *options) {
  if (recipe->standard)
    OFFLOAD_TRY(
        offload_strings_add(options, "%s=%s", recipe->cuda ? "-std" : "-cl-std", recipe->standard));
  return offload_add_include_options(recipe, options);
}

static offload_status load_image(offload_module *module, const offload_recipe *recipe) {
  const offload_artifact *artifact = &module->artifact;
  offload_strings options = {0}, variables = {0};
  offload_status status = offload_buffer_status(&artifact->image);
  if (status == OFFLOAD_OK && recipe && artifact->format <= OFFLOAD_CUDA_C)
    status = make_driver_options(recipe, &options);
  for (uint32_t i = 0; i < artifact->interface.variable_count && status == OFFLOAD_OK; i++)
    if (!artifact->interface.variables[i].constant)
      status = offload_strings_add(&variables, "%s", artifact->interface.variables[i].name);
  offload_image image = {.format = artifact->format,
                         .bytes = artifact->image.bytes,
                         .size = artifact->image.size,
                         .name = module->name,
                         .options = (const char *const *)options.items,
                         .option_count = (uint32_t)options.count,
                         .fast_math = module->fast_math,
                         .signatures = artifact->interface.kernels,
                         .signature_count =
                             artifact->partial ? 0 : artifact->interface.kernel_count,
                         .variables = (const char *const *)variables.items,
                         .variable_count = (uint32_t)variables.count};
  offload_load_wait wait = {.runtime = module->device->runtime};
  offload_begin_load(&wait);
  if (status == OFFLOAD_OK)
    status = module->device->plugin->load_program(module->device->handle, &image, &module->handle);
  offload_end_load(&wait);
  offload_strings_free(&options);
  offload_strings_free(&variables);
  module->loaded = status == OFFLOAD_OK;
  return status;
}

static offload_status list_kernels(offload_module *module) {
  const offload_device *device = module->device;
  if (!device->plugin->list_kernels)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "%s does not tell its kernels' types; give them in 'signatures'",
                        module->name);
  OFFLOAD_TRY(device->plugin->list_kernels(device->handle, module->handle, add_listed_kernel,
                                           &module->artifact.interface));
  return check_argument_sizes(&module->artifact.interface);
}

offload_status offload_module_load(offload_module *module, const offload_recipe *recipe) {
  const offload_artifact *artifact = &module->artifact;
  OFFLOAD_TRY(check_argument_sizes(&artifact->interface));
  if (artifact->partial && !artifact->image.size) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_build_check_interrupt(module->device->runtime));
  OFFLOAD_TRY(load_image(module, recipe));
  if (artifact->described || artifact->interface.kernel_count) return OFFLOAD_OK;
  offload_status status = list_kernels(module);
  if (status != OFFLOAD_OK) offload_module_unload(module);
  return status;
}

void offload_module_unload(offload_module *module) {
  if (module->loaded)
    module->device->plugin->unload_program(module->device->handle, module->handle);
  module->loaded = false;
}

void offload_module_clear(offload_module *module) {
  offload_module_unload(module);
  offload_artifact_free(&module->artifact);
}

/* ---- The cache ----
 * An entry begins with the stamp of the compiler that made it. That is not in the key, so that a
 * process with no compiler finds the entry too. */

static offload_status make_key(const offload_module *module, offload_hash identity,
                               offload_hash *key) {
  const offload_device_info *info = module->device->info;
  offload_buffer parts = {0};
  offload_buffer_add(&parts, identity.bytes, sizeof identity.bytes);
  const char *names[] = {entry_kind, module->device->plugin->name, info->name, info->driver,
                         info->target};
  for (size_t i = 0; i < OFFLOAD_LENGTH(names); i++) offload_buffer_add_string(&parts, names[i]);
  offload_buffer_add_u32(&parts, info->features);
  offload_buffer_add_u32(&parts, module->compiler.indirect | module->compiler.only_packs << 1);
  offload_buffer_add(&parts, &module->compiler.packs_identity, sizeof(offload_hash));
  offload_buffer_add_u64(&parts, offload_library_stamp());
  *key = offload_hash_bytes(parts.bytes, parts.size);
  offload_status status = offload_buffer_status(&parts);
  offload_buffer_free(&parts);
  return status;
}

offload_status offload_module_recall(offload_module *module, offload_hash identity,
                                     const offload_recipe *recipe) {
  if (module->compiler.packs && module->compiler.packs->noting) return OFFLOAD_NOT_FOUND;
  offload_hash key;
  OFFLOAD_TRY(make_key(module, identity, &key));
  offload_buffer entry = {0};
  if (!offload_cache_get(module->device->runtime, key, &entry)) return OFFLOAD_NOT_FOUND;
  offload_reader reader = {.next = entry.bytes, .left = entry.size};
  bool stale = offload_read_u64(&reader) != module->compiler.stamp && module->compiler.found;
  offload_status status =
      stale ? OFFLOAD_NOT_FOUND : offload_artifact_read(&module->artifact, &reader);
  offload_buffer_free(&entry);
  if (status == OFFLOAD_OK) status = offload_module_load(module, recipe);
  if (status == OFFLOAD_OK)
    offload_report_warnings(module->device->runtime, &module->artifact);
  else
    offload_artifact_free(&module->artifact);
  return status;
}

/* The driver's own binary if it gives one, since that loads fastest. */
void offload_module_store(const offload_module *module, offload_hash identity) {
  const offload_device *device = module->device;
  offload_artifact stored = module->artifact;
  offload_buffer binary = {0}, entry = {0};
  if (module->loaded && offload_takes_format(device, OFFLOAD_SAVED) &&
      device->plugin->save_program &&
      device->plugin->save_program(device->handle, module->handle, offload_buffer_receive,
                                   &binary) == OFFLOAD_OK &&
      binary.size) {
    stored.format = OFFLOAD_SAVED;
    stored.image = binary;
  }
  if (stored.packed && !binary.size) return;
  offload_buffer_add_u64(&entry, module->compiler.stamp);
  offload_artifact_write(&stored, &entry);
  offload_hash key;
  if (!entry.failed && make_key(module, identity, &key) == OFFLOAD_OK)
    offload_cache_put(device->runtime, key, entry.bytes, entry.size);
  offload_buffer_free(&binary);
  offload_buffer_free(&entry);
}
