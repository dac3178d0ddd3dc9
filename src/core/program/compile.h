/* Finding and running offload-cc. */
#ifndef OFFLOAD_CORE_PROGRAM_COMPILE_H
#define OFFLOAD_CORE_PROGRAM_COMPILE_H

#include <limits.h>

#include "core/program/recipe.h"

/* A runtime's compiler as it was when it was looked for. Jobs take copies. */
typedef struct offload_compiler {
  offload_runtime *runtime;
  struct offload_server *server;
  char path[PATH_MAX]; /* if it is not found: the one that was asked for, if any */
  bool found;
  bool indirect;               /* the runtime requires unified shared memory */
  uint64_t stamp;              /* changes with that file */
  struct offload_packs *packs; /* they are asked first; may be NULL */
  offload_hash packs_identity;
  bool only_packs; /* the program is a restricted script's */
} offload_compiler;

/* What a plugin can load, with its kernels. It starts zeroed. */
typedef struct offload_artifact {
  offload_format format;
  offload_buffer image;
  offload_interface interface;
  bool described;          /* the interface lists every kernel and variable */
  offload_buffer warnings; /* the compiler's log, without its last line end */
  bool partial;            /* the image has only the program's variables, and may be empty */
  offload_buffer saved;    /* what offload-cc makes variants from; may be empty */
  bool precompiled;        /* `saved` is rather the checked code of a bundle's image */
  bool packed;             /* it came from a pack */
} offload_artifact;

void offload_artifact_write(const offload_artifact *artifact, offload_buffer *buffer);
/* Fills in an empty artifact, which the caller frees whatever the outcome. */
offload_status offload_artifact_read(offload_artifact *artifact, offload_reader *reader);
void offload_artifact_free(offload_artifact *artifact);

/* Makes every runtime of the process log compilers' warnings, whatever its topics. */
void offload_always_report_warnings(void);
void offload_report_warnings(offload_runtime *runtime, const offload_artifact *artifact);

/* It is no failure that there is none. */
offload_status offload_find_compiler(offload_runtime *runtime, offload_compiler *compiler);

/* Changes with this library's file. */
uint64_t offload_library_stamp(void);

/* Fills in an empty artifact, from a pack or by running offload-cc. `features` are the device's.
 * `options` are more arguments, ended by NULL, and may be NULL. Fails with OFFLOAD_NOT_FOUND when
 * offload-cc, or a program that it needs, is not installed, and with OFFLOAD_FAILED when it crashed
 * or reached one of its limits. */
offload_status offload_compile(const offload_compiler *compiler, const offload_recipe *recipe,
                               const char *target, uint32_t features, const char *const *options,
                               offload_artifact *artifact);

/* Adds an -I for each folder that a recipe with needs_headers searches. */
offload_status offload_add_include_options(const offload_recipe *recipe, offload_strings *options);

#endif
