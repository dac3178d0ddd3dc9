/* From a program's bytes to a described spir64 module. */
#ifndef OFFLOAD_COMPILER_FRONT_END_H
#define OFFLOAD_COMPILER_FRONT_END_H

#include "compiler/compiler.h"

typedef struct offload_cc_input {
  offload_buffer bytes;
  const char *standard; /* as for -cl-std */
  const char **options; /* -D and -I, ended by NULL */
  bool without_f64, without_f16;
  bool has_assembly; /* so `asm` is a keyword, though others may use it as a name */
  bool checked;      /* the code will have checks, which then refuse accesses outside an image */
} offload_cc_input;

/* Rewrites OpenCL C that has images or takes offsets. */
offload_status offload_cc_rewrite(const offload_cc_unit *unit, offload_cc_input *input);

/* Rewrites the inline PTX in the source so that clang takes it. Returns whether there is any. */
bool offload_cc_accept_assembly(offload_buffer *source);

/* The OpenCL C source, with its macros and conditions resolved. */
offload_status offload_cc_preprocess(const offload_cc_unit *unit, const offload_cc_input *input,
                                     offload_buffer *image);

/* Sets the unit's module from OpenCL C, bitcode or SPIR-V. */
offload_status offload_cc_load(offload_cc_unit *unit, const offload_cc_input *input);

/* The same, from bitcode that is known to be valid. */
offload_status offload_cc_parse(offload_cc_unit *unit, const offload_buffer *bitcode);

/* Compiles OpenCL C to bitcode with that version of clang; 0 is offload-cc's own. */
offload_status offload_cc_run_clang(const offload_cc_unit *unit, const offload_cc_input *input,
                                    int version, bool with_lines, offload_buffer *bitcode);

/* Hides all functions but the kernels, and turns private variables into values. */
offload_status offload_cc_prepare(offload_cc_unit *unit);

/* Does that, fills in the unit's interface, and leaves the module as targets expect it. */
offload_status offload_cc_describe(offload_cc_unit *unit);

/* An operand of what clang noted about the kernel under that key, or NULL. */
LLVMValueRef offload_cc_metadata_operand(LLVMValueRef kernel, const char *key, unsigned index);

/* Whether the kernel may write through this pointer argument. */
bool offload_cc_may_write(LLVMValueRef argument);

/* The OFFLOAD_USES_ flags of the kernel and of all that it calls. */
uint32_t offload_cc_find_uses(LLVMValueRef kernel);

/* A kernel parameter's pointee, the struct that it is or points to, or a variable, from debug
 * information. These leave their result alone where there is none. */
void offload_cc_debug_pointee_size(LLVMValueRef kernel, unsigned index, uint32_t *size);
void offload_cc_debug_fields(LLVMValueRef kernel, unsigned index,
                             const offload_parameter *parameter, offload_fields *fields);
void offload_cc_debug_variable(LLVMValueRef global, offload_variable *variable);

/* Makes all code take the variable's address from `pointer`. If that is `optional`, a null
 * pointer stands for the variable's own address. */
void offload_cc_redirect(LLVMValueRef variable, LLVMValueRef pointer, bool optional);

/* Whether that leaves no use of the variable, except in the initial values of the variables that
 * `may_hold` accepts. `may_hold` may be NULL. */
bool offload_cc_can_redirect(LLVMValueRef variable, bool (*may_hold)(LLVMValueRef variable));

/* Makes kernels reach each variable that can change through its OFFLOAD_POINTER_PREFIX one. */
offload_status offload_cc_add_indirection(offload_cc_unit *unit);

/* The OpenCL C source, with every header that clang reads written into it. */
offload_status offload_cc_emit_source(const offload_cc_unit *unit, const offload_cc_input *input,
                                      offload_buffer *image);

/* Translations by llvm-spirv. Input that is SPIR-V already is left as it is, without checks. */
offload_status offload_cc_emit_spirv(offload_cc_unit *unit, const offload_cc_input *input,
                                     bool checked, offload_buffer *image);
offload_status offload_cc_translate_spirv(const offload_buffer *spirv, offload_buffer *bitcode);

#endif
