/* What the parts of offload-cc share.
 *
 * There is one front end. OpenCL C, bitcode and SPIR-V all become a spir64
 * module, whose kernels are then described; a target lowers that module. The
 * process compiles one program and exits, so memory need not be given back. */
#ifndef OFFLOAD_COMPILER_COMPILER_H
#define OFFLOAD_COMPILER_COMPILER_H

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <string.h>

#include "base/buffer.h"
#include "base/table.h"
#include "language/interface.h"

/* Address spaces of spir64. Generic pointers appear only under -cl-std=CL2.0 and in SPIR-V. */
enum {
  OFFLOAD_CC_PRIVATE,
  OFFLOAD_CC_GLOBAL,
  OFFLOAD_CC_CONSTANT,
  OFFLOAD_CC_LOCAL,
  OFFLOAD_CC_GENERIC
};

/* As a target receives it, the module has opaque pointers, no debug information but lines,
 * and has been through SROA only. Built-ins are declarations with their mangled
 * names. Each kernel is the spir_kernel function named by its signature, with one
 * argument for each parameter (a struct is a `byval` pointer), and may be called
 * by others. A kernel's own local variables are globals in OFFLOAD_CC_LOCAL. The
 * variables of `interface` have external linkage; other definitions are internal. */
typedef struct offload_cc_unit {
  LLVMContextRef context;
  LLVMModuleRef module;
  const char *name; /* of the source, for messages */
  const char
      *target; /* "host", "host:x86-64-v3", "sm_90", "spirv", or "none" for signatures only */
  bool fast_math;
  bool without_polls;
  bool quick;       /* the time to compile matters more than the speed of the code */
  bool only_pauses; /* its barriers just divide the host's loops, and no work-item needs them */
  offload_interface interface;
} offload_cc_unit;

/* ---- Targets. Each appends its image; a fault in the program is OFFLOAD_COMPILE_FAILED. ---- */

static inline bool offload_cc_is_host(const char *target) {
  return strncmp(target, "host", strlen("host")) == 0;
}

static inline bool offload_cc_is_cuda(const char *target) {
  return strncmp(target, "sm_", strlen("sm_")) == 0;
}

offload_status offload_cc_emit_host(offload_cc_unit *unit, offload_buffer *image);
offload_status offload_cc_emit_cuda(offload_cc_unit *unit, offload_buffer *image);

typedef struct offload_cc_host_plan {
  uint64_t cost; /* in instructions, of one vector of work-items or one that is scalar */
  bool is_scalar, may_loop, has_barriers;
  bool is_swapped, is_tiled; /* as its layout has it; a kernel with barriers is neither */
} offload_cc_host_plan;

/* How the host would run the unit's one kernel. The unit stays as it is. */
offload_status offload_cc_plan_for_host(const offload_cc_unit *unit, offload_cc_host_plan *plan);

/* ---- Built-ins ---- */

/* OpenCL C that is read before the user's source, for this unit's target. */
const char *offload_cc_builtin_prelude(const offload_cc_unit *unit);

/* Defines the built-ins that the module declares, in terms of the target's
 * primitives. A target calls this itself, when it suits it. */
offload_status offload_cc_link_builtins(offload_cc_unit *unit);

/* ---- Limits (limits.c) ---- */

/* Caps the memory, processor time and stack of this process and of the programs that it runs.
 * Passing a cap ends the process with a message that names the cap. */
void offload_cc_set_limits(void);

_Noreturn void offload_cc_run_out_of_memory(void);

/* ---- Helpers for modules (module.c) ---- */

/* Zeroed memory. Ends the process with a message when there is none. */
void *offload_cc_allocate(size_t count, size_t size);

/* Adds to a list, and ends the process likewise. */
#define OFFLOAD_CC_APPEND(list, item)                                                              \
  (OFFLOAD_APPEND(list, item) ? offload_cc_run_out_of_memory() : (void)0)

/* A table whose keys are pointers. Putting, too, ends the process when there is no memory. */
void *offload_cc_get(const offload_table *table, const void *key);
void offload_cc_put(offload_table *table, const void *key, void *value);

const char *offload_cc_name(LLVMValueRef value);

/* The name as OpenCL C spells it: "exp" for _Z3expf. Valid until the next call. */
const char *offload_cc_plain_name(LLVMValueRef function);

/* Runs a pipeline in opt's -passes syntax, with vectorisers allowed. `machine` may be NULL. */
offload_status offload_cc_run_passes(offload_cc_unit *unit, const char *pipeline,
                                     LLVMTargetMachineRef machine);

/* Drops the module's lines, gives it the machine's triple and data layout, and gives every
 * function and call the C calling convention. Address spaces stay as they are. */
void offload_cc_retarget(LLVMModuleRef module, LLVMTargetMachineRef machine);

/* Reads only a library's list of functions, and gives them link-once linkage. So the linker reads
 * and keeps only the bodies that the unit needs. Gives NULL if the bitcode cannot be read. */
LLVMModuleRef offload_cc_open_library(const offload_cc_unit *unit, LLVMMemoryBufferRef bitcode);

/* Fails, naming it, if a function is used but is neither defined, nor an
 * intrinsic, nor accepted by `provided`, which may be NULL. */
offload_status offload_cc_refuse_undefined(const offload_cc_unit *unit,
                                           bool (*provided)(const char *name));

offload_status offload_cc_verify(const offload_cc_unit *unit);

/* With OFFLOAD_CC_DUMP set to a folder, writes the module there as STAGE.ll. */
void offload_cc_dump(const offload_cc_unit *unit, const char *stage);

/* ---- Other programs (tools.c) ---- */

/* The path of one of LLVM's programs, such as "llvm-spirv", or NULL. A `version` of 0
 * means the LLVM that offload-cc is linked with, and also accepts the plain name on PATH. */
const char *offload_cc_find_tool(const char *name, int version);

/* Runs arguments[0] with no shell and `input` as its standard input (a file, so
 * /dev/stdin can be mapped), and appends its standard output (a file too) to
 * `output`. Its standard error joins the log. */
offload_status offload_cc_run_tool(const char *const *arguments, const void *input, size_t size,
                                   offload_buffer *output);

#endif
