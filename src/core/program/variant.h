/* The one way to get a function: by a kernel and a key, built when first needed, and cached.
 *
 * A key is one of the string constants of language/protocol.h, and offload-cc knows what each
 * means. Where a code's own module has every kernel, those are its usual variants. Any other
 * variant is compiled from the code's saved program into a module of its own, which shares the
 * code's variables and its channel. Variants last as long as their code. */
#ifndef OFFLOAD_CORE_PROGRAM_VARIANT_H
#define OFFLOAD_CORE_PROGRAM_VARIANT_H

#include "core/program/job.h"
#include "core/program/module.h"
#include "language/protocol.h"

/* A line of a script that has launched a variant. */
typedef struct offload_script_place {
  char script[60];
  int line;
} offload_script_place;

/* What comes before the number of a message in generated source; see language/status.cl. */
#define OFFLOAD_MESSAGE_MARK "\n//! fault "

typedef struct offload_variant {
  const char *key;
  struct offload_variant *next; /* of the same kernel */
  offload_job *job;             /* it owns the variant's module, if there is one */
  bool ready;                   /* the fields below are set */
  const offload_code *code;
  const offload_signature *signature; /* with its hidden parameters */
  const offload_checks *checks;
  void *function;
  const struct offload_library *library; /* that gave the function, or NULL */
  offload_function_info info;
  uint32_t number; /* in its runtime; 0 unless it has hidden parameters */
  LIST_ENTRY(offload_variant) numbered;
  bool may_fault; /* it has them not only so that it can be stopped */
  OFFLOAD_LIST(offload_script_place) places;
  uint32_t placed_launches;
} offload_variant;

/* NULL if there is none. */
const offload_variant *offload_variant_numbered(const offload_runtime *runtime, uint32_t number);

/* In all of these `kernel` is one of the code's signatures. Only the usual variant is sure to
 * exist: any other is OFFLOAD_UNSUPPORTED unless the code has a saved program. */

/* Lends the variant, having built it or waited for it. */
offload_status offload_variant_get(offload_code *code, const offload_signature *kernel,
                                   const char *key, const offload_variant **variant);

/* Starts to build the variant, unless that has begun or is needless. `job` borrows the job that
 * offload_variant_get would wait for, or is set to NULL. */
offload_status offload_variant_start(offload_code *code, const offload_signature *kernel,
                                     const char *key, offload_job **job);

/* Stops the builds that are under way. Each starts again if its variant is needed. */
void offload_variants_cancel(offload_code *code);

/* What variants are compiled from. Jobs share it, so it is counted atomically. */
typedef struct offload_saved_program {
  atomic_size_t references;
  offload_buffer bytes;
  offload_hash hash; /* of the bytes */
  bool fast_math;
  bool precompiled; /* the bytes are a bundle's checked code, and not for offload-cc */
  char name[];
} offload_saved_program;

/* ---- For code.c ---- */

/* Takes the module's `artifact.saved`. `saved` becomes NULL if that is empty. */
offload_status offload_saved_program_create(offload_module *module, offload_saved_program **saved);
void offload_saved_program_release(offload_saved_program *saved); /* takes NULL */

/* A new job that builds a variant. NULL, with the error message set, when out of memory. */
offload_job *offload_variant_job(offload_device *device, const offload_compiler *compiler,
                                 offload_saved_program *saved, const char *kernel, const char *key);

/* Gives the code such a job, which was made from its saved program. */
offload_status offload_variant_adopt(offload_code *code, offload_job *job);

void offload_variants_free(offload_code *code);

#endif
