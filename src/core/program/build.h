/* Builds: programs, reloads and kernels that are built while the script goes on. */
#ifndef OFFLOAD_CORE_PROGRAM_BUILD_H
#define OFFLOAD_CORE_PROGRAM_BUILD_H

#include "core/program/job.h"
#include "core/program/program.h"

typedef enum offload_build_kind {
  OFFLOAD_BUILDS_PROGRAM,
  OFFLOAD_BUILDS_RELOAD,
  OFFLOAD_BUILDS_KERNELS
} offload_build_kind;

/* Its last release cancels it, unless it builds kernels, which are of use without it. */
typedef struct offload_build {
  offload_resource resource;
  offload_build_kind kind;
  offload_job *job;
  offload_program *program; /* the one to reload, or the new one once it is finished */
  offload_code *code;       /* built, and not yet in a program */
  OFFLOAD_LIST(offload_kernel *) kernels;
  bool finished;
} offload_build;

/* These take what offload_program_create and offload_program_reload do. */
offload_status offload_build_program(offload_device *device, const void *bytes, size_t size,
                                     const offload_program_options *options, offload_build **build);
offload_status offload_build_reload(offload_program *program, const void *bytes, size_t size,
                                    const offload_program_options *options, offload_build **build);

offload_status offload_build_kernels(offload_device *device, offload_kernel *const *kernels,
                                     size_t count, offload_build **build);

/* Waits for at most `nanoseconds`. A build that has failed is done. */
offload_status offload_build_wait(offload_build *build, uint64_t nanoseconds, bool *done);

/* Waits, and then makes the program, or reloads it. Once that has succeeded it does nothing. */
offload_status offload_build_finish(offload_build *build);

offload_status offload_build_descriptor(offload_build *build, int *descriptor);

/* Cancels the program's reloads, and the builds of its kernels. */
void offload_program_cancel_builds(offload_program *program);

/* For a runtime that is closing: returns when none of its threads or processes is left. */
void offload_builds_close(offload_runtime *runtime);

#endif
