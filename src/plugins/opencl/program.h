/* OpenCL programs and their kernels. */
#ifndef OFFLOAD_PLUGINS_OPENCL_PROGRAM_H
#define OFFLOAD_PLUGINS_OPENCL_PROGRAM_H

#include "base/buffer.h"
#include "base/list.h"
#include "plugins/opencl/range.h"

/* PoCL renames its built-ins by macro, and with them any kernel of the same name, such as step. */
#define OFFLOAD_CL_RENAMED "_cl_"

/* A cl_kernel, and the arguments that it holds from earlier launches. */
typedef struct offload_cl_kernel {
  cl_kernel handle;
  /* Laid out like a launch's arguments, with what identifies a span in the span's place. */
  unsigned char *held;
  bool holds_arguments;
  bool held_pointers; /* it has been given SVM at some time */
} offload_cl_kernel;

typedef struct offload_cl_function {
  struct offload_cl_function *next;
  struct offload_cl_program *program;
  const offload_signature *signature;
  offload_cl_kernel plain;
  offload_cl_kernel twin; /* see twin.h; made on first use */
  cl_ulong twin_range[4]; /* that a guarded twin holds */
  bool can_pad;           /* its guarded twin needs no further build */
  offload_cl_cutting cutting;
  offload_cl_plan plan; /* of the latest launch */
} offload_cl_function;

typedef struct offload_cl_variable {
  struct offload_cl_variable *next;
  offload_memory memory;
} offload_cl_variable;

typedef struct offload_cl_program {
  offload_cl_device *device;
  cl_program handle;
  offload_buffer source, options; /* `source` is empty for SPIR-V */
  OFFLOAD_LIST(int) folders;      /* descriptors that `options` name */
  uint32_t possible_uses;
  bool described;         /* it came with signatures, which tell of any variables */
  bool exact_range;       /* see range.h */
  bool has_twins;         /* `handle` holds every twin */
  bool has_guarded_twins; /* or at least those that are guarded */
  offload_cl_function *functions;
  offload_cl_variable *variables;
} offload_cl_program;

offload_status offload_cl_load_program(void *device, const offload_image *image, void **program);
offload_status offload_cl_unload_program(void *device, void *program);
offload_status offload_cl_save_program(void *device, void *program, offload_receive_bytes *receive,
                                       void *context);
offload_status offload_cl_find_function(void *device, void *program,
                                        const offload_signature *signature, void **function,
                                        offload_function_info *info);

/* Builds the program's source again with more text at its end, as a separate cl_program. */
offload_status offload_cl_build_extended(const offload_cl_program *program,
                                         const offload_buffer *extension, cl_program *built);

/* Asks the driver, for a program that is not `described`. */
bool offload_cl_has_variables(const offload_cl_program *program);

offload_status offload_cl_create_kernel(cl_program program, const char *name,
                                        const offload_signature *signature,
                                        offload_cl_kernel *kernel);

/* Replaces the cl_kernel by one that has never had arguments. */
offload_status offload_cl_renew_kernel(offload_cl_kernel *kernel);

/* Runs `kernel void NAME(global ulong *answers)` once, and waits. */
offload_status offload_cl_ask_kernel(const offload_cl_device *device, cl_program program,
                                     const char *name, uint64_t *answers, size_t count);

/* ---- signatures.c ---- */

offload_status offload_cl_list_kernels(void *device, void *program,
                                       offload_receive_signature *receive, void *context);

/* ---- variables.c ---- */

/* Adds the kernel by which offload_cl_find_global finds a variable. */
void offload_cl_add_locator(offload_buffer *text, const char *name);
offload_status offload_cl_find_global(void *device, void *program, const char *name,
                                      offload_memory *memory);

/* ---- launch.c ---- */

offload_status offload_cl_submit(void *queue, const offload_command *command);

#endif
