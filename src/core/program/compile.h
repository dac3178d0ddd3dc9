/* Finding and running offload-cc. */
#ifndef OFFLOAD_CORE_PROGRAM_COMPILE_H
#define OFFLOAD_CORE_PROGRAM_COMPILE_H

#include <limits.h>

#include "core/program/recipe.h"

typedef struct offload_compiler {
  char path[PATH_MAX]; /* empty when there is none */
  bool indirect;       /* the runtime requires unified shared memory */
  uint64_t stamp[6];   /* changes with that file, and with this library's */
} offload_compiler;

/* What a plugin can load, with its kernels. It starts zeroed. */
typedef struct offload_artifact {
  offload_format format;
  offload_buffer image;
  offload_interface interface;
  bool described;          /* the interface lists every kernel and variable */
  offload_buffer warnings; /* the compiler's log, without its last line end */
} offload_artifact;

void offload_artifact_write(const offload_artifact *artifact, offload_buffer *buffer);
/* Fills in an empty artifact, which the caller frees whatever the outcome. */
offload_status offload_artifact_read(offload_artifact *artifact, offload_reader *reader);
void offload_artifact_free(offload_artifact *artifact);

/* Makes every runtime of the process log compilers' warnings, whatever its topics. */
void offload_always_report_warnings(void);
void offload_report_warnings(offload_runtime *runtime, const offload_artifact *artifact);

void offload_find_compiler(const offload_runtime *runtime, offload_compiler *compiler);

/* Fills in an empty artifact. `features` are the device's. Fails with OFFLOAD_NOT_FOUND
 * when offload-cc, or a program that it needs, is not installed. */
offload_status offload_compile(offload_runtime *runtime, const offload_compiler *compiler,
                               const offload_recipe *recipe, const char *target, uint32_t features,
                               offload_artifact *artifact);

/* Adds an -I for each folder that a recipe with needs_headers searches. */
offload_status offload_add_include_options(const offload_recipe *recipe, offload_strings *options);

/* Builds the recipe for the device, through the cache. */
offload_status offload_code_build(offload_device *device, offload_recipe *recipe,
                                  offload_code **code);

#endif
