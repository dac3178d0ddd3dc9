/* What LLVM's C interface lacks for rewriting functions. */
#ifndef OFFLOAD_COMPILER_HOST_IR_H
#define OFFLOAD_COMPILER_HOST_IR_H

#include <llvm-c/Target.h>
#include <string.h>

#include "compiler/checks/checks.h"

#define OFFLOAD_EACH_FUNCTION(function, module)                                                    \
  for (LLVMValueRef function = LLVMGetFirstFunction(module); (function);                           \
       (function) = LLVMGetNextFunction(function))

#define OFFLOAD_EACH_INSTRUCTION(instruction, block)                                               \
  for (LLVMValueRef instruction = LLVMGetFirstInstruction(block); (instruction);                   \
       (instruction) = LLVMGetNextInstruction(instruction))

/* A NULL-ended list of the function's instructions as they are now, for rewriting them. */
LLVMValueRef *offload_cpu_instructions(LLVMValueRef function);

/* The name of the function that an instruction calls, or "". */
const char *offload_cpu_callee(LLVMValueRef instruction);

static inline bool offload_cpu_calls(LLVMValueRef instruction, const char *prefix) {
  return strncmp(offload_cpu_callee(instruction), prefix, strlen(prefix)) == 0;
}

static inline bool offload_cpu_is_access(LLVMValueRef instruction) {
  return LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction);
}

/* The type that a load or store moves. */
static inline LLVMTypeRef offload_cpu_accessed_type(LLVMValueRef access) {
  return LLVMTypeOf(LLVMIsALoadInst(access) ? access : LLVMGetOperand(access, 0));
}

static inline LLVMValueRef offload_cpu_accessed_address(LLVMValueRef access) {
  return LLVMGetOperand(access, LLVMIsAStoreInst(access) != NULL);
}

static inline bool offload_cpu_is_extremum(LLVMValueRef call) {
  return offload_cpu_calls(call, "llvm.smin") || offload_cpu_calls(call, "llvm.smax") ||
         offload_cpu_calls(call, "llvm.umin") || offload_cpu_calls(call, "llvm.umax");
}

/* Whether a call neither reads nor writes memory. */
bool offload_cpu_is_pure_call(LLVMValueRef call);

/* Whether an arithmetic instruction carries a flag such as "nsw". */
bool offload_cpu_has_flag(LLVMValueRef instruction, const char *flag);

LLVMAttributeRef offload_cpu_attribute(LLVMValueRef function, unsigned index, const char *name);
void offload_cpu_set_attribute(LLVMValueRef function, unsigned index, const char *name, bool set);

/* An OpenCL vector has components, and anything else is its own single one. */
unsigned offload_cpu_components(LLVMTypeRef type);
LLVMTypeRef offload_cpu_component_type(LLVMTypeRef type);
LLVMValueRef offload_cpu_component(LLVMBuilderRef builder, LLVMValueRef value, unsigned index);
LLVMValueRef offload_cpu_with_component(LLVMBuilderRef builder, LLVMValueRef value, unsigned index,
                                        LLVMValueRef component);

/* An integer in every component of `type`. */
LLVMValueRef offload_cpu_constant(LLVMTypeRef type, int64_t value);

/* `name` is given without the suffixes that `types` add. */
LLVMValueRef offload_cpu_intrinsic(LLVMBuilderRef builder, const char *name, LLVMTypeRef *types,
                                   size_t type_count, LLVMValueRef *arguments);

LLVMValueRef offload_cpu_call(LLVMBuilderRef builder, LLVMValueRef function,
                              LLVMValueRef *arguments);

/* `pointer` moved by `bytes`, an i64. */
LLVMValueRef offload_cpu_offset(LLVMBuilderRef builder, LLVMValueRef pointer, LLVMValueRef bytes);

/* A new block in the function that the builder is in. */
LLVMBasicBlockRef offload_cpu_new_block(LLVMBuilderRef builder);

void offload_cpu_position_at_start(LLVMBuilderRef builder, LLVMBasicBlockRef block);

/* A stack slot in the function that the builder is at the end of a block of. */
LLVMValueRef offload_cpu_variable(LLVMBuilderRef builder, LLVMTypeRef type);
LLVMValueRef offload_cpu_read(LLVMBuilderRef builder, LLVMValueRef variable);

void offload_cpu_add_incoming(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef block);

/* Makes `last` the end of its block, but for a branch to a block with the rest. */
void offload_cpu_cut_after(LLVMBuilderRef builder, LLVMValueRef last);

/* Says that a conditional branch nearly always goes to its first successor. */
void offload_cpu_mark_likely(LLVMValueRef branch);

/* shuffle(x, lane, sub-group's id) gives the x of that lane. It varies only with the last two. */
#define OFFLOAD_CPU_SHUFFLE "__offload_shuffle"

static inline bool offload_cpu_is_shuffle(LLVMValueRef instruction) {
  return offload_cpu_calls(instruction, OFFLOAD_CPU_SHUFFLE);
}

/* Whether the instruction is a call that is made only after a fault. */
static inline bool offload_cpu_is_rare(LLVMValueRef instruction) {
  return offload_cpu_calls(instruction, OFFLOAD_CC_RARE_PREFIX);
}

#endif
