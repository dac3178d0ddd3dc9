#include "core/program/fused.h"

#include "core/program/code.h"
#include "core/program/variant.h"
#include "language/fusion.h"

static void destroy_fused(void *object) {
  offload_fused *fused = object;
  if (fused->job) offload_job_cancel(fused->job);
  offload_release(fused->kernel);
  offload_retire(fused);
}

static void dispose_of_fused(void *resource) {
  offload_fused *fused = resource;
  offload_job_release(fused->job);
  offload_fused_parts_free(&fused->parts);
  free(fused->message);
  free(fused);
}

offload_status offload_fused_start(offload_device *device, offload_hash key,
                                   const offload_buffer *fusion, offload_fused **fused) {
  OFFLOAD_TRY(offload_buffer_status(fusion));
  offload_fused *made = offload_new_resource(sizeof *made, device, dispose_of_fused);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->resource.object.destroy = destroy_fused;
  made->key = key;
  offload_status status = offload_code_plan_fusion(device, fusion, &made->job);
  if (status == OFFLOAD_OK) status = offload_job_start(made->job);
  if (status == OFFLOAD_OK)
    *fused = made;
  else
    offload_release(made);
  return status;
}

offload_status offload_fused_add_part(offload_fused *fused, const offload_kernel *kernel) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&fused->parts, 1));
  char *name = strdup(kernel ? kernel->signature->name : "");
  if (!name) return offload_out_of_memory();
  fused->parts.items[fused->parts.count++] =
      (offload_fused_part){name, kernel ? offload_retain(kernel->code->recipe) : NULL};
  return OFFLOAD_OK;
}

void offload_fused_parts_free(offload_fused_parts *parts) {
  for (size_t i = 0; i < parts->count; i++) {
    free((void *)parts->items[i].kernel);
    offload_release(parts->items[i].recipe);
  }
  free(parts->items);
}

static offload_status take_kernel(offload_fused *fused) {
  offload_code *code = NULL;
  OFFLOAD_TRY(offload_code_finish(fused->job, &code));
  code->parts = fused->parts;
  fused->parts = (offload_fused_parts){0};
  offload_program *program = NULL;
  offload_status status = code->saved
                              ? offload_fail(OFFLOAD_COMPILE_FAILED, "%s", code->saved->bytes.bytes)
                              : offload_program_of(code, &program);
  if (status == OFFLOAD_OK)
    status = offload_program_kernel(program, OFFLOAD_FUSED_KERNEL, &fused->kernel);
  offload_release(program);
  offload_release(code);
  return status;
}

bool offload_fused_poll(offload_fused *fused) {
  if (!fused->job) return true;
  if (fused->job->state != OFFLOAD_JOB_DONE) return false;
  fused->status = take_kernel(fused);
  if (fused->status != OFFLOAD_OK) fused->message = strdup(offload_error_message());
  offload_job_release(fused->job);
  fused->job = NULL;
  return true;
}
