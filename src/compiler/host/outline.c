/* A function for each phase, in a kernel that has too many to inline. */
#include <stdlib.h>
#include <string.h>

#include "compiler/host/entry.h"
#include "compiler/polls/polls.h"

enum { ABANDONED = -1 }; /* in place of the next phase */

/* Such a function's parameters. The frame has the maker's values, with the group's corner for the
 * global id, and then `one_lane`. A phase reads only those that it needs, of the hundreds that
 * there may be. It names the next phase in the last parameter. */
enum { FRAME, STATE, NEXT, OUTLINED_PARAMETERS };

typedef struct outlining {
  LLVMTypeRef type, frame;
  LLVMValueRef arguments[OUTLINED_PARAMETERS];
} outlining;

static LLVMValueRef read_frame(const entry_maker *maker, LLVMTypeRef frame, unsigned field) {
  LLVMValueRef address =
      LLVMBuildStructGEP2(maker->builder, frame, LLVMGetParam(maker->function, FRAME), field, "");
  return LLVMBuildLoad2(maker->builder, LLVMStructGetTypeAtIndex(frame, field), address, "");
}

/* A function that runs the phase for a whole group. */
static LLVMValueRef outline_phase(const entry_maker *outer, const outlining *calls,
                                  const offload_cpu_phase *phase) {
  const offload_cpu_lowering *lowering = outer->lowering;
  entry_maker maker = *outer;
  maker.function = LLVMAddFunction(lowering->unit->module, "offload.group", calls->type);
  LLVMSetLinkage(maker.function, LLVMPrivateLinkage);
  offload_cc_set_attribute(maker.function, LLVMAttributeFunctionIndex, "nounwind", true);
  offload_cc_set_attribute(maker.function, FRAME + 1, "noalias", true);
  offload_cc_set_attribute(maker.function, STATE + 1, "noalias", true);
  const offload_signature *signature = maker.kernel->signature;
  unsigned status = OFFLOAD_CPU_ARGUMENTS + offload_own_parameter_count(signature);
  offload_cc_request_polls(maker.function, signature, OFFLOAD_CC_IN_ARGUMENTS,
                           LLVMOffsetOfElement(lowering->layout, calls->frame, status));
  LLVMPositionBuilderAtEnd(
      maker.builder, LLVMAppendBasicBlockInContext(lowering->unit->context, maker.function, ""));
  maker.values = offload_cc_allocate(maker.value_count + 1, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < maker.value_count; i++)
    maker.values[i] = read_frame(&maker, calls->frame, i);
  maker.one_lane = read_frame(&maker, calls->frame, maker.value_count);
  memcpy(maker.corner, maker.values + OFFLOAD_CPU_GLOBAL_ID, sizeof maker.corner);
  for (unsigned i = OFFLOAD_CPU_LOCAL_SIZE; i < OFFLOAD_CPU_LOCAL_SIZE + 3; i++)
    if (LLVMIsConstant(outer->values[i])) maker.values[i] = outer->values[i];
  LLVMValueRef state = maker.values[OFFLOAD_CPU_STATE] = LLVMGetParam(maker.function, STATE);
  LLVMBuildStore(maker.builder, LLVMConstInt(lowering->word, FINISHED, false), state);
  offload_cpu_run_phase(&maker, phase);
  LLVMBuildStore(maker.builder, LLVMBuildLoad2(maker.builder, lowering->word, state, ""),
                 LLVMGetParam(maker.function, NEXT));
  LLVMBuildRetVoid(maker.builder);
  free(maker.values);
  return maker.function;
}

static LLVMValueRef make_phase_table(const entry_maker *maker, const outlining *calls) {
  unsigned count = maker->kernel->phase_count;
  LLVMBasicBlockRef place = LLVMGetInsertBlock(maker->builder);
  LLVMValueRef *functions = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < count; i++)
    functions[i] = outline_phase(maker, calls, &maker->kernel->phases[i]);
  LLVMPositionBuilderAtEnd(maker->builder, place);
  LLVMValueRef list = LLVMConstArray(maker->lowering->pointer, functions, count);
  LLVMValueRef table = LLVMAddGlobal(maker->lowering->unit->module, LLVMTypeOf(list), "");
  LLVMSetInitializer(table, list);
  LLVMSetGlobalConstant(table, true);
  LLVMSetLinkage(table, LLVMPrivateLinkage);
  free(functions);
  return table;
}

/* Runs the phases by one loop that calls through a table. A function that returns without naming
 * the next phase has abandoned the launch. */
static void call_by_table(const entry_maker *maker, outlining *calls) {
  const offload_cpu_lowering *lowering = maker->lowering;
  LLVMBuilderRef builder = maker->builder;
  LLVMTypeRef word = lowering->word, state_type = maker->kernel->state;
  LLVMValueRef state = calls->arguments[STATE], next = calls->arguments[NEXT];
  LLVMValueRef table = make_phase_table(maker, calls);
  LLVMBasicBlockRef turn = offload_cc_new_block(builder), finished = offload_cc_new_block(builder);
  LLVMBasicBlockRef abandoned = offload_cc_new_block(builder);
  LLVMBuildStore(builder, LLVMConstNull(word), next);
  LLVMBuildBr(builder, turn);
  LLVMPositionBuilderAtEnd(builder, turn);
  LLVMValueRef phase = offload_cc_read(builder, next);
  LLVMValueRef function =
      LLVMBuildLoad2(builder, lowering->pointer,
                     LLVMBuildGEP2(builder, lowering->pointer, table, &phase, 1, ""), "");
  LLVMBuildMemCpy(
      builder, LLVMBuildStructGEP2(builder, state_type, state, OFFLOAD_CPU_CURRENT, ""), 1,
      LLVMBuildStructGEP2(builder, state_type, state, OFFLOAD_CPU_COMING, ""), 1,
      number(maker, LLVMABISizeOfType(lowering->layout,
                                      LLVMStructGetTypeAtIndex(state_type, OFFLOAD_CPU_CURRENT))));
  LLVMBuildStore(builder, LLVMConstInt(word, ABANDONED, true), next);
  LLVMBuildCall2(builder, calls->type, function, calls->arguments, OUTLINED_PARAMETERS, "");
  LLVMValueRef choice = LLVMBuildSwitch(builder, offload_cc_read(builder, next), turn, 2);
  LLVMAddCase(choice, LLVMConstInt(word, FINISHED, false), finished);
  LLVMAddCase(choice, LLVMConstInt(word, ABANDONED, true), abandoned);
  LLVMPositionBuilderAtEnd(builder, abandoned);
  LLVMBuildRetVoid(builder);
  LLVMPositionBuilderAtEnd(builder, finished);
}

static LLVMValueRef write_frame(const entry_maker *maker) {
  LLVMBuilderRef builder = maker->builder;
  unsigned count = maker->value_count + 1;
  LLVMValueRef *fields = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < maker->value_count; i++)
    fields[i] = maker->values[i] ? maker->values[i] : LLVMGetUndef(maker->lowering->size);
  memcpy(fields + OFFLOAD_CPU_GLOBAL_ID, maker->corner, sizeof maker->corner);
  fields[OFFLOAD_CPU_PRIVATE_MEMORY] = LLVMGetUndef(maker->lowering->pointer);
  fields[maker->value_count] = maker->one_lane;
  LLVMTypeRef *types = offload_cc_allocate(count, sizeof(LLVMTypeRef));
  for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(fields[i]);
  LLVMTypeRef type = LLVMStructTypeInContext(maker->lowering->unit->context, types, count, false);
  LLVMValueRef frame = offload_cc_variable(builder, type);
  for (unsigned i = 0; i < count; i++)
    LLVMBuildStore(builder, fields[i], LLVMBuildStructGEP2(builder, type, frame, i, ""));
  free(fields);
  free(types);
  return frame;
}

void offload_cpu_run_outlined_phases(const entry_maker *maker) {
  const offload_cpu_lowering *lowering = maker->lowering;
  LLVMTypeRef types[] = {lowering->pointer, lowering->pointer, lowering->pointer};
  outlining calls = {.type = LLVMFunctionType(LLVMVoidTypeInContext(lowering->unit->context), types,
                                              OUTLINED_PARAMETERS, false)};
  calls.arguments[FRAME] = write_frame(maker);
  calls.arguments[STATE] = offload_cc_variable(maker->builder, maker->kernel->state);
  calls.arguments[NEXT] = offload_cc_variable(maker->builder, lowering->word);
  calls.frame = LLVMGetAllocatedType(calls.arguments[FRAME]);
  call_by_table(maker, &calls);
}
