/* What the parts of the built-in library share.
 *
 * OpenCL C has some ten thousand overloads, and even listing them would slow each
 * compile. So the library in library/ holds little but scalar functions, and every
 * other overload is generated from its mangled name when a program uses it. */
#ifndef OFFLOAD_COMPILER_BUILTINS_BUILTINS_H
#define OFFLOAD_COMPILER_BUILTINS_BUILTINS_H

#include "compiler/ir.h"

enum { OFFLOAD_CC_MAX_OPERANDS = 6, OFFLOAD_CC_MAX_LANES = 16 };

typedef struct offload_cc_operand {
  offload_type type; /* of the lanes, or of a pointee's; OFFLOAD_OPAQUE for events and enums */
  unsigned lanes;
  bool pointer;
} offload_cc_operand;

typedef struct offload_cc_overload {
  char name[64];
  unsigned count;
  offload_cc_operand operands[OFFLOAD_CC_MAX_OPERANDS];
} offload_cc_overload;

/* A declaration that is being given a body. */
typedef struct offload_cc_builtin {
  offload_cc_unit *unit;
  LLVMModuleRef library;
  LLVMBuilderRef builder;
  bool cuda;
  bool system_scope; /* the atomic being built must be atomic for the host and other GPUs too */
  offload_cc_overload overload;
  LLVMValueRef arguments[OFFLOAD_CC_MAX_OPERANDS];
  LLVMTypeRef result;
} offload_cc_builtin;

/* Returns the built-in's result, or any value where that is void. Returns NULL,
 * having built nothing, for an overload that is not its own. */
typedef LLVMValueRef offload_cc_generator(offload_cc_builtin *builtin);

offload_cc_generator offload_cc_generate_atomic, offload_cc_generate_conversion,
    offload_cc_generate_lanes, offload_cc_generate_selection, offload_cc_generate_transfer;

/* Replaces each call of printf with calls into the library. */
offload_status offload_cc_lower_printf(offload_cc_builtin *builtin);

/* Whether a call of printf reads that argument as a string. */
bool offload_cc_prints_text(LLVMValueRef call, unsigned index);

/* NULL unless the pointer is to a literal string. */
const char *offload_cc_literal_text(LLVMValueRef format);

/* Replaces each call of to_global, to_local, to_private and get_fence with its result. */
offload_status offload_cc_answer_space_queries(const offload_cc_builtin *builtin);

/* ---- Names (overload.c) ---- */

bool offload_cc_demangle(const char *symbol, offload_cc_overload *overload);

/* The library's function for an overload whose pointers are private, or NULL. */
LLVMValueRef offload_cc_find_overload(LLVMModuleRef library, const offload_cc_overload *overload);

/* Moves `*text` past `prefix` if it starts so. */
bool offload_cc_skip(const char **text, const char *prefix);

/* ---- Values (values.c) ---- */

static inline bool offload_cc_is_real(offload_type type) {
  return type == OFFLOAD_F16 || type == OFFLOAD_F32 || type == OFFLOAD_F64;
}

static inline bool offload_cc_is_signed(offload_type type) {
  return type == OFFLOAD_I8 || type == OFFLOAD_I16 || type == OFFLOAD_I32 || type == OFFLOAD_I64;
}

unsigned offload_cc_bits(offload_type type);

/* In these, one lane means a scalar. */
LLVMTypeRef offload_cc_type(const offload_cc_builtin *builtin, offload_type type, unsigned lanes);
unsigned offload_cc_lane_count(LLVMTypeRef type);
LLVMTypeRef offload_cc_lane_type(LLVMTypeRef type);
/* The integer type of the same shape. */
LLVMTypeRef offload_cc_bits_type(LLVMTypeRef type);
LLVMValueRef offload_cc_integer(LLVMTypeRef type, uint64_t value);
LLVMValueRef offload_cc_real(LLVMTypeRef type, double value);
/* A scalar stands for all lanes. */
LLVMValueRef offload_cc_get_lane(const offload_cc_builtin *builtin, LLVMValueRef value,
                                 unsigned lane);
LLVMValueRef offload_cc_join_lanes(const offload_cc_builtin *builtin, const LLVMValueRef *lanes,
                                   unsigned count);

/* Calls a function of the library, declaring it in the program. */
LLVMValueRef offload_cc_call_library(const offload_cc_builtin *builtin, const char *symbol,
                                     LLVMValueRef *arguments);

/* ---- Conversions (convert.c) ---- */

typedef enum offload_cc_rounding {
  OFFLOAD_CC_DEFAULT_ROUNDING,
  OFFLOAD_CC_TO_EVEN,
  OFFLOAD_CC_TO_ZERO,
  OFFLOAD_CC_UPWARD,
  OFFLOAD_CC_DOWNWARD
} offload_cc_rounding;

/* Reads a suffix such as "_rte", if there is one. */
offload_cc_rounding offload_cc_read_rounding(const char **text);

LLVMValueRef offload_cc_convert_real(const offload_cc_builtin *builtin, LLVMValueRef value,
                                     offload_type from, offload_type to,
                                     offload_cc_rounding rounding);

#endif
