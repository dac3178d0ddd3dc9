/* Programs, their loaded code, and their kernels. */
#ifndef OFFLOAD_CORE_PROGRAM_PROGRAM_H
#define OFFLOAD_CORE_PROGRAM_PROGRAM_H

#include "base/hash.h"
#include "core/device/device.h"
#include "language/interface.h"
#include "language/summary.h"

typedef struct offload_program offload_program;
struct offload_job;

/* One of the kernels that a fused kernel stands for, as the words of a fault need it. */
typedef struct offload_fused_part {
  const char *kernel;
  struct offload_recipe *recipe; /* NULL for a copy or a fill */
} offload_fused_part;

/* It owns the names, and retains the recipes. */
typedef OFFLOAD_LIST(offload_fused_part) offload_fused_parts;
void offload_fused_parts_free(offload_fused_parts *parts);

/* One version of a program, loaded on its device. A launch uses `resource.uses`:
 * as a write if its kernel has OFFLOAD_USES_GLOBALS, else as a read. The blocks of
 * its globals share those uses. */
typedef struct offload_code {
  offload_resource resource;
  void *handle;                    /* of its own module, if that is `loaded` */
  struct offload_channel *channel; /* NULL unless its kernels print or call the host */
  /* As scripts see it. Its kernels have no hidden parameters, but `argument_bytes` has room for
   * those of any variant. */
  offload_interface interface;
  offload_signature *own_signatures;   /* the same kernels, as its own module has them */
  const char *usual_key;               /* of the variants that a `whole` module holds */
  struct offload_variant **variants;   /* a list for each of the interface's kernels */
  struct offload_saved_program *saved; /* NULL if no more variants can be made */
  struct offload_recipe *recipe;       /* what it was built from */
  struct offload_code *origin;         /* of shifted code: the code whose variables it uses */
  offload_hash identity;               /* of the recipe; the same on every device */
  offload_fused_parts parts;           /* empty unless it is a fused kernel's */
  bool loaded;
  bool prints;          /* a kernel of it that has been built does */
  bool whole;           /* its own module has the kernels, and not only the variables */
  bool lists_variables; /* else the interface has only those that were asked for */
} offload_code;

struct offload_program {
  offload_object object;
  offload_device *device;
  offload_code *code;
  offload_code *shifted; /* NULL until a launch has an offset; see offsets.h */
  /* The ones that are alive. They hold the program, and not the reverse. */
  OFFLOAD_LIST(offload_kernel *) kernels;
  OFFLOAD_LIST(struct offload_global *) globals;
  OFFLOAD_LIST(struct offload_build *) reloads;
  /* Answers offload_call, or gives OFFLOAD_NOT_FOUND for an id that it does not know. May be NULL.
   */
  offload_status (*answer)(void *context, offload_program *program, int32_t id, int64_t argument,
                           int64_t *result);
  void *answer_context;
  bool is_generated; /* the Lua layer wrote it, for work on arrays */
  bool registered;   /* from offload_register_program, or from a pack for a restricted script */
  /* Called as the program goes, if a variable of it was ever bound to a host array. */
  void (*unbind)(offload_program *program);
};

/* A reload changes all but `program` in place. It holds its program and its code. */
struct offload_kernel {
  offload_object object;
  offload_device *device;
  offload_program *program;
  offload_code *code;
  const offload_signature *signature; /* lives as long as `code` */
  const offload_checks *checks;       /* likewise */
  /* The usual variant, and the one for launches that are not proved. Each is NULL until it is
   * built. `info` is the first's, and until then allows all that the device does. */
  const struct offload_variant *built, *checked;
  offload_function_info info;
  /* The last range whose group offload_set_range had to search for. A reload zeroes it. */
  offload_range searched;
  /* These are empty until the summary in `checks` is first needed; see core/launch/proof.h. */
  offload_summary summary;
  struct offload_prover *prover; /* one block of memory */
  uint32_t argument_count;       /* that scripts give; see language/implicit.h */
  bool has_images;
  /* A sibling runs those of this kernel's launches that have an offset, or images of certain
   * formats. It holds the program too, but a reload replaces it rather than changing it. */
  OFFLOAD_LIST(offload_kernel *) siblings;
  char *formats; /* of a sibling: what follows the keys of its variants */
};

typedef enum offload_setting { OFFLOAD_UNSAID, OFFLOAD_YES, OFFLOAD_NO } offload_setting;

/* Zero is the default, or in a reload what the program had. */
typedef struct offload_program_options {
  const char *const *defines; /* "N=4" or "N"; "-N" drops an earlier one */
  size_t define_count;
  const char *const *includes; /* folders */
  size_t include_count;
  const char *const *signatures; /* "scale(float *x, int n)" */
  size_t signature_count;
  const char *name; /* for messages */
  const char *standard;
  const char *path; /* the file to read, when there are no bytes */
  offload_setting fast_math, cuda, checks;
  bool only_packs; /* no file is read and nothing is compiled, as the script is restricted */
} offload_program_options;

/* `options` may be NULL. Fails with OFFLOAD_UNSUPPORTED when there is no compiler. */
offload_status offload_program_create(offload_device *device, const void *bytes, size_t size,
                                      const offload_program_options *options,
                                      offload_program **program);

/* With NULL `bytes`, reads the program's file and headers again. Changes nothing on failure. */
offload_status offload_program_reload(offload_program *program, const void *bytes, size_t size,
                                      const offload_program_options *options);

/* The last steps of those two, for code that has been built. */
offload_status offload_program_of(offload_code *code, offload_program **program);
offload_status offload_program_replace(offload_program *program, offload_code *code);

/* The same object for as long as anyone holds it. */
offload_status offload_program_kernel(offload_program *program, const char *name,
                                      offload_kernel **kernel);

/* Gives the kernel its usual variant, which may have to be compiled or waited for. */
offload_status offload_kernel_build(offload_kernel *kernel);

/* The same for `checked`. That is the usual variant where no other can be made. */
offload_status offload_kernel_build_checked(offload_kernel *kernel);

/* Only starts to build the usual variant, so that several kernels are compiled side by side. */
offload_status offload_kernel_start(offload_kernel *kernel);

/* The same, and `job` borrows the job that builds it, or is set to NULL. */
offload_status offload_kernel_start_job(offload_kernel *kernel, struct offload_job **job);

/* Lends the sibling that has this code and these formats, which may be empty. */
offload_status offload_kernel_sibling(offload_kernel *kernel, offload_code *code,
                                      const char *formats, offload_kernel **sibling);

/* Whether offload-cc can make more variants than the code came with. */
bool offload_compiles_variants(const offload_code *code);

/* "a, b, c", cut to fit. */
void offload_program_list_kernels(const offload_program *program, char *text, size_t size);

const char *offload_program_name(const offload_program *program);

/* A variable as an array. Its block is the same for as long as anyone holds it. A reload
 * that keeps the variable moves that block, in place, to the new code's memory. */
offload_status offload_program_global(offload_program *program, const char *name,
                                      offload_array **array);

/* Appends a bundle from which offload_program_create builds the same code, for any
 * device and with no file. A program made so reloads with the options that this had. */
offload_status offload_code_save(const offload_code *code, offload_buffer *bundle);

/* Something that holds kernels and must agree to their new code: a graph. A reload
 * first gives every kernel its new code, then calls each watcher's `check`. If one
 * fails it puts the old code back and calls nothing more; else it calls each `commit`,
 * by when blocks of origin OFFLOAD_GLOBAL may have new addresses. */
typedef struct offload_reload_watcher {
  offload_status (*check)(struct offload_reload_watcher *watcher, offload_program *program);
  void (*commit)(struct offload_reload_watcher *watcher, offload_program *program);
  struct offload_reload_watcher *next, **previous; /* in the runtime's `reload_watchers` */
} offload_reload_watcher;

#endif
