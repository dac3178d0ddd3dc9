#include "core/program/library.h"

#include "base/system.h"

const offload_library *offload_find_library(const offload_device *device, const char *routine,
                                            size_t length) {
  if (offload_is_switched_off("OFFLOAD_LIBRARIES")) return NULL;
  for (const offload_library *const *each = device->backend->libraries; each && *each; each++)
    if (strlen((*each)->routine) == length && memcmp((*each)->routine, routine, length) == 0 &&
        (*each)->load())
      return *each;
  return NULL;
}

const offload_library *offload_library_of(const offload_device *device,
                                          const offload_recipe *recipe) {
  /* No library checks its bounds. */
  if (recipe->kind != OFFLOAD_RECIPE_OPENCL_C || !recipe->unchecked) return NULL;
  const char *mark = strstr(recipe->bytes.bytes, OFFLOAD_LIBRARY_MARK);
  if (!mark) return NULL;
  const char *routine = mark + strlen(OFFLOAD_LIBRARY_MARK);
  return offload_find_library(device, routine, strcspn(routine, "\n"));
}

static bool takes_only_words(const offload_signature *kernel) {
  for (uint32_t i = 0; i < kernel->parameter_count; i++) {
    const offload_parameter *parameter = &kernel->parameters[i];
    if (parameter->space != OFFLOAD_GLOBAL_POINTER &&
        (parameter->space != OFFLOAD_BY_VALUE || parameter->size != sizeof(uint64_t)))
      return false;
  }
  return kernel->parameter_count <= OFFLOAD_MAX_ROUTINE_PARAMETERS;
}

offload_status offload_library_open(const offload_library *library, offload_device *device,
                                    const offload_signature *kernel, void **function,
                                    offload_function_info *info) {
  if (!takes_only_words(kernel)) return OFFLOAD_UNSUPPORTED;
  OFFLOAD_TRY(offload_device_check(device, library->open(device->handle, kernel, function)));
  *info = (offload_function_info){
      .max_group = device->info->max_group, .preferred_group = 1, .uneven_groups = true};
  return OFFLOAD_OK;
}
