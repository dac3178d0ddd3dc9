#include "plugins/level_zero/program.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/level_zero/range_parameters.h"

enum { USUAL_GROUP = 256, SAVED_VERSION = 2 };

/* Comes before the native binary in a saved program. */
typedef struct saved_header {
  uint32_t version;
  uint8_t long_reach, from_spirv, unused[10];
} saved_header;

bool offload_ze_recognise(const void *bytes, size_t size) {
  enum { INTEL_GRAPHICS = 205, OPENCL_EXECUTABLE = 0xff04, ZEBIN_EXECUTABLE = 0xff12 };
  static const char archive[] = "!<arch>\n"; /* of binaries for several devices */
  Elf32_Ehdr header;                         /* whose first fields are those of Elf64_Ehdr */
  if (size < sizeof header) return false;
  if (memcmp(bytes, archive, strlen(archive)) == 0) return true;
  memcpy(&header, bytes, sizeof header);
  return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         (header.e_machine == INTEL_GRAPHICS || header.e_type == OPENCL_EXECUTABLE ||
          header.e_type == ZEBIN_EXECUTABLE);
}

/* ---- Modules ---- */

static offload_status add_log(offload_status status, ze_module_build_log_handle_t log) {
  size_t size = 0;
  if (offload_ze.zeModuleBuildLogGetString(log, &size, NULL) || size <= 1) return status;
  char *text = calloc(size + 1, 1);
  if (text && !offload_ze.zeModuleBuildLogGetString(log, &size, text))
    offload_fail(status, "%s:\n%s", offload_error_message(), text);
  free(text);
  return status;
}

static offload_status create_module(const offload_ze_device *device, ze_module_format_t format,
                                    const void *bytes, size_t size, const char *flags,
                                    offload_ze_program *program) {
  ze_module_desc_t description = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                  .format = format,
                                  .inputSize = size,
                                  .pInputModule = bytes,
                                  .pBuildFlags = flags};
  ze_module_build_log_handle_t log = NULL;
  offload_status status = OFFLOAD_ZE(zeModuleCreate, device->context->handle, device->handle,
                                     &description, &program->module, &log);
  if (status && log) add_log(status, log);
  if (log) offload_ze.zeModuleBuildLogDestroy(log);
  return status;
}

static offload_status load_spirv(const offload_ze_device *device, const offload_image *image,
                                 offload_ze_program *program) {
  offload_ze_words rewritten = {0};
  offload_status status = offload_ze_add_range_parameters(image->bytes, image->size, &rewritten);
  /* An array beyond the short reach may come at any time after the build. */
  program->long_reach =
      device->info.max_allocation > OFFLOAD_ZE_SHORT_REACH || device->reaches_any_host_memory;
  program->from_spirv = true;
  /* Intel's compiler hides variables, and approximates division, unless it is asked not to. */
  bool exact = device->by_intel && device->rounds_division && !image->fast_math;
  char flags[160];
  snprintf(flags, sizeof flags, "%s %s %s",
           program->long_reach ? "-ze-opt-greater-than-4GB-buffer-required" : "",
           device->by_intel ? "-ze-take-global-address" : "",
           exact ? "-ze-fp32-correctly-rounded-divide-sqrt" : "");
  if (!status)
    status = create_module(
        device, ZE_MODULE_FORMAT_IL_SPIRV, rewritten.count ? rewritten.items : image->bytes,
        rewritten.count ? rewritten.count * sizeof(uint32_t) : image->size, flags, program);
  free(rewritten.items);
  return status;
}

static offload_status load_saved(const offload_ze_device *device, const offload_image *image,
                                 offload_ze_program *program) {
  saved_header header = {0};
  if (image->size > sizeof header) memcpy(&header, image->bytes, sizeof header);
  if (header.version != SAVED_VERSION)
    return offload_fail(OFFLOAD_INVALID, "the saved program is of another version");
  program->long_reach = header.long_reach;
  program->from_spirv = header.from_spirv;
  return create_module(device, ZE_MODULE_FORMAT_NATIVE, (const char *)image->bytes + sizeof header,
                       image->size - sizeof header, "", program);
}

static offload_status load(const offload_ze_device *device, const offload_image *image,
                           offload_ze_program *program) {
  switch (image->format) {
  case OFFLOAD_SPIRV:
  case OFFLOAD_COMPILED: return load_spirv(device, image, program);
  case OFFLOAD_SAVED: return load_saved(device, image, program);
  case OFFLOAD_BINARY:
    return create_module(device, ZE_MODULE_FORMAT_NATIVE, image->bytes, image->size, "", program);
  default: return offload_fail(OFFLOAD_UNSUPPORTED, "Level Zero takes SPIR-V and native binaries");
  }
}

offload_status offload_ze_load_program(void *opened, const offload_image *image, void **loaded) {
  offload_ze_program *program = calloc(1, sizeof *program);
  if (!program) return offload_out_of_memory();
  program->references = 1;
  offload_status status = load(opened, image, program);
  if (status)
    free(program);
  else
    *loaded = program;
  return status;
}

static void drop_program(offload_ze_program *program) {
  if (atomic_fetch_sub(&program->references, 1) != 1) return;
  while (program->functions) {
    offload_ze_function *function = program->functions;
    program->functions = function->next;
    offload_ze.zeKernelDestroy(function->kernel);
    free(function);
  }
  offload_ze.zeModuleDestroy(program->module);
  free(program);
}

offload_status offload_ze_unload_program(void *opened, void *loaded) {
  (void)opened;
  drop_program(loaded);
  return OFFLOAD_OK;
}

offload_status offload_ze_save_program(void *opened, void *loaded, offload_receive_bytes *receive,
                                       void *context) {
  (void)opened;
  const offload_ze_program *program = loaded;
  saved_header header = {.version = SAVED_VERSION,
                         .long_reach = program->long_reach,
                         .from_spirv = program->from_spirv};
  size_t size = 0;
  OFFLOAD_TRY(OFFLOAD_ZE(zeModuleGetNativeBinary, program->module, &size, NULL));
  uint8_t *saved = malloc(sizeof header + size);
  if (!saved) return offload_out_of_memory();
  memcpy(saved, &header, sizeof header);
  offload_status status =
      OFFLOAD_ZE(zeModuleGetNativeBinary, program->module, &size, saved + sizeof header);
  if (!status) status = receive(context, saved, sizeof header + size);
  free(saved);
  return status;
}

offload_status offload_ze_find_global(void *opened, void *loaded, const char *name,
                                      offload_memory *memory) {
  (void)opened;
  const offload_ze_program *program = loaded;
  size_t size = 0;
  void *address = NULL;
  offload_status status =
      OFFLOAD_ZE(zeModuleGetGlobalPointer, program->module, name, &size, &address);
  /* Intel's driver answers an unknown name with "invalid argument". */
  if (status == OFFLOAD_NOT_FOUND || status == OFFLOAD_INVALID)
    return offload_fail(OFFLOAD_NOT_FOUND, "the module exports no variable '%s'", name);
  OFFLOAD_TRY(status);
  *memory = (offload_memory){.kind = OFFLOAD_DEVICE_MEMORY,
                             .origin = OFFLOAD_GLOBAL,
                             .size = size,
                             .address = (uintptr_t)address};
  return OFFLOAD_OK;
}

/* ---- Kernels ---- */

void offload_ze_hold_function(offload_ze_function *function) {
  atomic_fetch_add(&function->program->references, 1);
}

void offload_ze_drop_function(offload_ze_function *function) { drop_program(function->program); }

static offload_status describe_function(const offload_ze_device *device,
                                        offload_ze_function *function,
                                        const offload_signature *signature,
                                        offload_function_info *info) {
  ze_kernel_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
  OFFLOAD_TRY(OFFLOAD_ZE(zeKernelGetProperties, function->kernel, &properties));
  function->parameter_count = properties.numKernelArgs;
  /* Nothing tells what a native binary does. */
  function->may_print = signature->uses & OFFLOAD_USES_PRINTF || !function->program->from_spirv;
  bool is_told_range =
      function->program->from_spirv &&
      properties.numKernelArgs == signature->parameter_count + OFFLOAD_ZE_RANGE_PARAMETERS;
  if (!is_told_range && properties.numKernelArgs != signature->parameter_count)
    return offload_fail(OFFLOAD_INVALID, "kernel '%s' has %u parameters, but its signature has %u",
                        signature->name, properties.numKernelArgs, signature->parameter_count);
  uint32_t most = properties.maxNumSubgroups * properties.maxSubgroupSize;
  if (!most || most > device->info.max_group) most = device->info.max_group;
  uint32_t sees_pieces = OFFLOAD_USES_GROUPS | (is_told_range ? 0 : OFFLOAD_USES_GLOBAL_SIZE);
  *info = (offload_function_info){.max_group = most,
                                  .preferred_group = most < USUAL_GROUP ? most : USUAL_GROUP,
                                  .local_bytes = properties.localMemSize,
                                  .uneven_groups = device->driver->global_offsets &&
                                                   !(signature->uses & sees_pieces) &&
                                                   !signature->required_group[0]};
  return OFFLOAD_OK;
}

offload_status offload_ze_find_function(void *opened, void *loaded,
                                        const offload_signature *signature, void **found,
                                        offload_function_info *info) {
  offload_ze_program *program = loaded;
  offload_ze_function *function = calloc(1, sizeof *function);
  if (!function) return offload_out_of_memory();
  function->program = program;
  ze_kernel_desc_t description = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                  .pKernelName = signature->name};
  offload_status status =
      OFFLOAD_ZE(zeKernelCreate, program->module, &description, &function->kernel);
  if (status) {
    free(function);
    return offload_fail(status, "kernel '%s': %s", signature->name, offload_error_message());
  }
  status = describe_function(opened, function, signature, info);
  if (status) {
    offload_ze.zeKernelDestroy(function->kernel);
    free(function);
    return status;
  }
  function->next = program->functions;
  program->functions = function;
  *found = function;
  return OFFLOAD_OK;
}
