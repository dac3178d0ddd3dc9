#include "core/program/offsets.h"

#include "core/program/bundle.h"
#include "core/program/code.h"
#include "language/implicit.h"

static offload_status build_from(offload_device *device, const offload_recipe *recipe,
                                 bool unchecked, offload_code **shifted) {
  if (!recipe || recipe->kind != OFFLOAD_RECIPE_OPENCL_C)
    return offload_fail(OFFLOAD_UNSUPPORTED, "an offset needs the program's OpenCL C source");
  size_t count = recipe->defines.count;
  const char **defines = calloc(count + 1, sizeof *defines);
  if (!defines) return offload_out_of_memory();
  for (size_t i = 0; i < count; i++) defines[i] = recipe->defines.items[i];
  defines[count] = OFFLOAD_OFFSETS_MACRO;
  offload_program_options options = {.defines = defines,
                                     .define_count = count + 1,
                                     .includes = (const char *const *)recipe->includes.items,
                                     .include_count = recipe->includes.count,
                                     .name = recipe->name,
                                     .standard = recipe->standard,
                                     .path = recipe->path,
                                     .only_packs = recipe->only_packs,
                                     .fast_math = recipe->fast_math ? OFFLOAD_YES : OFFLOAD_NO,
                                     .checks =
                                         unchecked || recipe->unchecked ? OFFLOAD_NO : OFFLOAD_YES};
  offload_job *job = NULL;
  offload_status status = offload_code_plan(device, recipe->bytes.bytes, recipe->bytes.size,
                                            &options, NULL, false, &job);
  if (status == OFFLOAD_OK) status = offload_code_finish(job, shifted);
  offload_job_release(job);
  free(defines);
  return status;
}

static offload_status build_shifted(offload_program *program) {
  offload_device *device = program->device;
  const offload_recipe *recipe = program->code->recipe;
  if (recipe->kind != OFFLOAD_RECIPE_BUNDLE)
    return build_from(device, recipe, false, &program->shifted);
  offload_bundle bundle;
  offload_status status =
      offload_bundle_read(recipe->name, recipe->bytes.bytes, recipe->bytes.size, &bundle);
  if (status == OFFLOAD_OK)
    status = build_from(device, bundle.recipe, recipe->unchecked, &program->shifted);
  offload_bundle_free(&bundle);
  return status;
}

offload_status offload_kernel_shifted(offload_kernel *kernel, offload_kernel **shifted) {
  offload_program *program = kernel->program;
  bool shares = kernel->signature->uses & OFFLOAD_USES_GLOBALS;
  if (shares && !offload_compiles_variants(program->code))
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "it uses the program's variables, so it takes an offset only on host and "
                        "CUDA devices, and not from a bundle");
  if (!program->shifted) OFFLOAD_TRY(build_shifted(program));
  if (program->shifted && !program->shifted->origin)
    program->shifted->origin = offload_retain(program->code);
  /* The shifted code's own module has other variables. With the mark, no variant comes from it. */
  const char formats[] = {shares ? OFFLOAD_FORMATS_MARK : 0, 0};
  OFFLOAD_TRY(offload_kernel_sibling(kernel, program->shifted, formats, shifted));
  if ((*shifted)->argument_count == kernel->argument_count &&
      offload_offset_of((*shifted)->signature))
    return OFFLOAD_OK;
  return offload_fail(OFFLOAD_UNSUPPORTED, "its declaration cannot be given an offset");
}
