#include "core/program/build.h"

#include "core/program/code.h"
#include "core/program/pack.h"
#include "core/program/server.h"
#include "core/program/variant.h"

static void destroy_build(void *object) {
  offload_build *build = object;
  offload_program *program = build->program;
  if (build->job) {
    if (build->kind != OFFLOAD_BUILDS_KERNELS) offload_job_cancel(build->job);
    offload_job_close_descriptor(build->job);
  }
  for (size_t i = 0; program && i < program->reloads.count; i++)
    if (program->reloads.items[i] == build)
      program->reloads.items[i] = program->reloads.items[--program->reloads.count];
  for (size_t i = 0; i < build->kernels.count; i++) offload_release(build->kernels.items[i]);
  offload_release(build->code);
  offload_release(program);
  offload_retire(build);
}

/* A job may hold modules, and letting go of those calls the plugin. */
static void dispose_build(void *resource) {
  offload_build *build = resource;
  offload_job_release(build->job);
  free(build->kernels.items);
  free(build);
}

static offload_build *new_build(offload_device *device, offload_build_kind kind) {
  offload_build *build = offload_new_resource(sizeof *build, device, dispose_build);
  if (!build) return NULL;
  build->resource.object.destroy = destroy_build;
  build->kind = kind;
  return build;
}

/* `planned` tells how making the job went. */
static offload_status start(offload_build *made, offload_status planned, offload_build **build) {
  offload_status status = planned == OFFLOAD_OK ? offload_job_start(made->job) : planned;
  if (status == OFFLOAD_OK)
    *build = made;
  else
    offload_release(made);
  return status;
}

offload_status offload_build_program(offload_device *device, const void *bytes, size_t size,
                                     const offload_program_options *options,
                                     offload_build **build) {
  offload_build *made = new_build(device, OFFLOAD_BUILDS_PROGRAM);
  if (!made) return OFFLOAD_NO_MEMORY;
  return start(made, offload_code_plan(device, bytes, size, options, NULL, true, &made->job),
               build);
}

offload_status offload_build_reload(offload_program *program, const void *bytes, size_t size,
                                    const offload_program_options *options, offload_build **build) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&program->reloads, 1));
  offload_build *made = new_build(program->device, OFFLOAD_BUILDS_RELOAD);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->program = offload_retain(program);
  program->reloads.items[program->reloads.count++] = made;
  return start(
      made,
      offload_code_plan(program->device, bytes, size, options, program->code, true, &made->job),
      build);
}

static offload_status wait_for_parts(void *job) { return offload_job_finish_parts(job); }

static offload_status plan_kernels(offload_build *build, offload_kernel *const *kernels,
                                   size_t count) {
  offload_device *device = build->resource.device;
  OFFLOAD_TRY(offload_device_ready(device));
  offload_runtime_sweep(device->runtime);
  build->job = offload_job_new(sizeof *build->job, device->runtime, wait_for_parts, NULL);
  if (!build->job) return OFFLOAD_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    offload_job *part = NULL;
    OFFLOAD_TRY(offload_kernel_start_job(kernels[i], &part));
    if (!part) continue;
    OFFLOAD_TRY(offload_job_add_part(build->job, part));
    OFFLOAD_TRY(OFFLOAD_APPEND(&build->kernels, offload_retain(kernels[i])));
  }
  return OFFLOAD_OK;
}

offload_status offload_build_kernels(offload_device *device, offload_kernel *const *kernels,
                                     size_t count, offload_build **build) {
  offload_build *made = new_build(device, OFFLOAD_BUILDS_KERNELS);
  if (!made) return OFFLOAD_NO_MEMORY;
  return start(made, plan_kernels(made, kernels, count), build);
}

offload_status offload_build_wait(offload_build *build, uint64_t nanoseconds, bool *done) {
  OFFLOAD_TRY(offload_device_ready(build->resource.device));
  return offload_job_wait(build->job, nanoseconds, done);
}

static offload_status finish_kernels(offload_build *build) {
  OFFLOAD_TRY(offload_device_check(build->resource.device, offload_job_finish(build->job)));
  for (; build->kernels.count; build->kernels.count--) {
    offload_kernel *kernel = build->kernels.items[build->kernels.count - 1];
    OFFLOAD_TRY(offload_kernel_build(kernel));
    offload_release(kernel);
  }
  return OFFLOAD_OK;
}

/* The code is kept after a refusal, since what stood in its way may yet be closed. */
static offload_status finish_code(offload_build *build) {
  if (!build->code) OFFLOAD_TRY(offload_code_finish(build->job, &build->code));
  OFFLOAD_TRY(build->kind == OFFLOAD_BUILDS_RELOAD
                  ? offload_program_replace(build->program, build->code)
                  : offload_program_of(build->code, &build->program));
  offload_release(build->code);
  build->code = NULL;
  return OFFLOAD_OK;
}

offload_status offload_build_finish(offload_build *build) {
  if (build->finished) return OFFLOAD_OK;
  bool done;
  OFFLOAD_TRY(offload_build_wait(build, OFFLOAD_FOREVER, &done));
  OFFLOAD_TRY(build->kind == OFFLOAD_BUILDS_KERNELS ? finish_kernels(build) : finish_code(build));
  build->finished = true;
  offload_job_drop_parts(build->job); /* they hold modules, which must go with their code */
  return OFFLOAD_OK;
}

offload_status offload_build_descriptor(offload_build *build, int *descriptor) {
  OFFLOAD_TRY(offload_device_ready(build->resource.device));
  return offload_job_descriptor(build->job, descriptor);
}

void offload_program_cancel_builds(offload_program *program) {
  for (size_t i = 0; i < program->reloads.count; i++)
    offload_job_cancel(program->reloads.items[i]->job);
  offload_variants_cancel(program->code);
}

void offload_builds_close(offload_runtime *runtime) {
  offload_jobs_end(runtime);
  offload_server_close(runtime);
  offload_packs_close(runtime);
}
