/* What LLVM's C interface lacks for rewriting functions. */
#ifndef OFFLOAD_COMPILER_IR_H
#define OFFLOAD_COMPILER_IR_H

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
LLVMValueRef *offload_cc_instructions(LLVMValueRef function);

/* The name of the function that an instruction calls, or "". */
const char *offload_cc_callee(LLVMValueRef instruction);

static inline bool offload_cc_calls(LLVMValueRef instruction, const char *prefix) {
  return strncmp(offload_cc_callee(instruction), prefix, strlen(prefix)) == 0;
}

static inline bool offload_cc_is_pointer(LLVMValueRef value) {
  return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind;
}

static inline unsigned offload_cc_space_of(LLVMValueRef pointer) {
  return LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
}

/* Of an instruction or a constant expression. Anything else gives 0. */
static inline LLVMOpcode offload_cc_opcode_of(LLVMValueRef value) {
  return LLVMIsAConstantExpr(value) ? LLVMGetConstOpcode(value) : LLVMGetInstructionOpcode(value);
}

unsigned offload_cc_parameter_number(LLVMValueRef argument);

/* Gives the instruction's uses to `value`, and erases it. */
void offload_cc_replace(LLVMValueRef instruction, LLVMValueRef value);

static inline bool offload_cc_is_access(LLVMValueRef instruction) {
  return LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction);
}

/* The type that a load or store moves. */
static inline LLVMTypeRef offload_cc_accessed_type(LLVMValueRef access) {
  return LLVMTypeOf(LLVMIsALoadInst(access) ? access : LLVMGetOperand(access, 0));
}

static inline LLVMValueRef offload_cc_accessed_address(LLVMValueRef access) {
  return LLVMGetOperand(access, LLVMIsAStoreInst(access) != NULL);
}

static inline bool offload_cc_is_extremum(LLVMValueRef call) {
  return offload_cc_calls(call, "llvm.smin") || offload_cc_calls(call, "llvm.smax") ||
         offload_cc_calls(call, "llvm.umin") || offload_cc_calls(call, "llvm.umax");
}

/* Whether a call neither reads nor writes memory. */
bool offload_cc_is_pure_call(LLVMValueRef call);

/* Whether an arithmetic instruction carries a flag such as "nsw". */
bool offload_cc_has_flag(LLVMValueRef instruction, const char *flag);

unsigned offload_cc_metadata_kind(LLVMContextRef context, const char *name);
unsigned offload_cc_attribute_kind(const char *name);
LLVMAttributeRef offload_cc_attribute(LLVMValueRef function, unsigned index, const char *name);
void offload_cc_set_attribute(LLVMValueRef function, unsigned index, const char *name, bool set);

/* An OpenCL vector has components, and anything else is its own single one. */
unsigned offload_cc_components(LLVMTypeRef type);
LLVMTypeRef offload_cc_component_type(LLVMTypeRef type);
LLVMValueRef offload_cc_component(LLVMBuilderRef builder, LLVMValueRef value, unsigned index);
LLVMValueRef offload_cc_with_component(LLVMBuilderRef builder, LLVMValueRef value, unsigned index,
                                       LLVMValueRef component);

/* An integer in every component of `type`. */
LLVMValueRef offload_cc_constant(LLVMTypeRef type, int64_t value);

/* `name` is given without the suffixes that `types` add. */
LLVMValueRef offload_cc_intrinsic(LLVMBuilderRef builder, const char *name, LLVMTypeRef *types,
                                  size_t type_count, LLVMValueRef *arguments);

LLVMValueRef offload_cc_call(LLVMBuilderRef builder, LLVMValueRef function,
                             LLVMValueRef *arguments);

/* Calls a piece of PTX. Unless it `has_effects`, LLVM may move or remove it. */
LLVMValueRef offload_cc_call_ptx(LLVMBuilderRef builder, const char *text, const char *constraints,
                                 bool has_effects, LLVMTypeRef result, LLVMValueRef *arguments,
                                 unsigned count);

/* `pointer` moved by `bytes`, an i64. */
LLVMValueRef offload_cc_offset(LLVMBuilderRef builder, LLVMValueRef pointer, LLVMValueRef bytes);

/* A new block in the function that the builder is in. */
LLVMBasicBlockRef offload_cc_new_block(LLVMBuilderRef builder);

void offload_cc_position_at_start(LLVMBuilderRef builder, LLVMBasicBlockRef block);

/* A stack slot in the function that the builder is at the end of a block of. */
LLVMValueRef offload_cc_variable(LLVMBuilderRef builder, LLVMTypeRef type);
LLVMValueRef offload_cc_read(LLVMBuilderRef builder, LLVMValueRef variable);

void offload_cc_add_incoming(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef block);

/* Makes `last` the end of its block, but for a branch to a block with the rest. */
void offload_cc_cut_after(LLVMBuilderRef builder, LLVMValueRef last);

/* Says how often a conditional branch goes to each of its successors. */
void offload_cc_weigh_branch(LLVMValueRef branch, unsigned first, unsigned second);

/* Says that it nearly always goes to the first. */
static inline void offload_cc_mark_likely(LLVMValueRef branch) {
  offload_cc_weigh_branch(branch, 2000, 1);
}

/* shuffle(x, lane, sub-group's id) gives the x of that lane. It varies only with the last two. */
#define OFFLOAD_CC_SHUFFLE "__offload_shuffle"

static inline bool offload_cc_is_shuffle(LLVMValueRef instruction) {
  return offload_cc_calls(instruction, OFFLOAD_CC_SHUFFLE);
}

/* Whether the instruction is a call that is made only after a fault. */
static inline bool offload_cc_is_rare(LLVMValueRef instruction) {
  return offload_cc_calls(instruction, OFFLOAD_CC_RARE_PREFIX);
}

#endif
