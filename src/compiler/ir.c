#include "compiler/ir.h"

#include <stdlib.h>

LLVMValueRef *offload_cc_instructions(LLVMValueRef function) {
  size_t count = 0;
  LLVMBasicBlockRef first = LLVMGetFirstBasicBlock(function);
  for (LLVMBasicBlockRef block = first; block; block = LLVMGetNextBasicBlock(block)) {
    OFFLOAD_EACH_INSTRUCTION (instruction, block) count++;
  }
  LLVMValueRef *list = offload_cc_allocate(count + 1, sizeof(LLVMValueRef)), *next = list;
  for (LLVMBasicBlockRef block = first; block; block = LLVMGetNextBasicBlock(block)) {
    OFFLOAD_EACH_INSTRUCTION (instruction, block) *next++ = instruction;
  }
  return list;
}

const char *offload_cc_callee(LLVMValueRef instruction) {
  return LLVMIsACallInst(instruction) ? offload_cc_name(LLVMGetCalledValue(instruction)) : "";
}

unsigned offload_cc_parameter_number(LLVMValueRef argument) {
  unsigned number = 0;
  while ((argument = LLVMGetPreviousParam(argument))) number++;
  return number;
}

void offload_cc_replace(LLVMValueRef instruction, LLVMValueRef value) {
  LLVMReplaceAllUsesWith(instruction, value);
  LLVMInstructionEraseFromParent(instruction);
}

unsigned offload_cc_metadata_kind(LLVMContextRef context, const char *name) {
  return LLVMGetMDKindIDInContext(context, name, strlen(name));
}

unsigned offload_cc_attribute_kind(const char *name) {
  return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

LLVMAttributeRef offload_cc_attribute(LLVMValueRef function, unsigned index, const char *name) {
  unsigned kind = offload_cc_attribute_kind(name);
  return kind ? LLVMGetEnumAttributeAtIndex(function, index, kind) : NULL;
}

void offload_cc_set_attribute(LLVMValueRef function, unsigned index, const char *name, bool set) {
  unsigned kind = offload_cc_attribute_kind(name);
  if (set) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
    LLVMAddAttributeAtIndex(function, index, LLVMCreateEnumAttribute(context, kind, 0));
    return;
  }
  LLVMRemoveEnumAttributeAtIndex(function, index, kind);
  for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use))
    if (LLVMIsACallInst(LLVMGetUser(use)))
      LLVMRemoveCallSiteEnumAttribute(LLVMGetUser(use), index, kind);
}

bool offload_cc_is_pure_call(LLVMValueRef call) {
  LLVMValueRef function = LLVMGetCalledValue(call);
  if (!LLVMIsAFunction(function)) return false;
  /* LLVM 16 replaced `readnone` with `memory`, whose value is 0 for none. */
  LLVMAttributeRef memory = offload_cc_attribute(function, LLVMAttributeFunctionIndex, "memory");
  return memory ? LLVMGetEnumAttributeValue(memory) == 0
                : offload_cc_attribute(function, LLVMAttributeFunctionIndex, "readnone") != NULL;
}

/* Before LLVM 18 flags show only in print. Printing an instruction numbers its whole
 * function, so this prints a copy that refers to nothing. */
bool offload_cc_has_flag(LLVMValueRef instruction, const char *flag) {
  LLVMValueRef copy = LLVMInstructionClone(instruction);
  for (int i = 0; i < LLVMGetNumOperands(copy); i++)
    LLVMSetOperand(copy, i, LLVMGetUndef(LLVMTypeOf(LLVMGetOperand(copy, i))));
  char *text = LLVMPrintValueToString(copy);
  const char *found = strstr(text, flag);
  bool has = found && found[-1] == ' ' && found[strlen(flag)] == ' ';
  LLVMDisposeMessage(text);
  LLVMDeleteInstruction(copy);
  return has;
}

unsigned offload_cc_components(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef offload_cc_component_type(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

static LLVMValueRef component_index(LLVMValueRef vector, unsigned index) {
  return LLVMConstInt(LLVMInt32TypeInContext(LLVMGetTypeContext(LLVMTypeOf(vector))), index, false);
}

LLVMValueRef offload_cc_component(LLVMBuilderRef builder, LLVMValueRef value, unsigned index) {
  if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMVectorTypeKind) return value;
  return LLVMBuildExtractElement(builder, value, component_index(value, index), "");
}

LLVMValueRef offload_cc_with_component(LLVMBuilderRef builder, LLVMValueRef value, unsigned index,
                                       LLVMValueRef component) {
  if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMVectorTypeKind) return component;
  return LLVMBuildInsertElement(builder, value, component, component_index(value, index), "");
}

LLVMValueRef offload_cc_constant(LLVMTypeRef type, int64_t value) {
  LLVMTypeRef component = offload_cc_component_type(type);
  unsigned bits = LLVMGetIntTypeWidth(component), count = offload_cc_components(type);
  uint64_t kept = bits < 64 ? ((uint64_t)1 << bits) - 1 : UINT64_MAX;
  LLVMValueRef scalar = LLVMConstInt(component, (uint64_t)value & kept, bits >= 64);
  if (component == type) return scalar;
  LLVMValueRef *all = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < count; i++) all[i] = scalar;
  LLVMValueRef vector = LLVMConstVector(all, count);
  free(all);
  return vector;
}

static LLVMValueRef current_function(LLVMBuilderRef builder) {
  return LLVMGetBasicBlockParent(LLVMGetInsertBlock(builder));
}

LLVMValueRef offload_cc_call(LLVMBuilderRef builder, LLVMValueRef function,
                             LLVMValueRef *arguments) {
  return LLVMBuildCall2(builder, LLVMGlobalGetValueType(function), function, arguments,
                        LLVMCountParams(function), "");
}

LLVMValueRef offload_cc_intrinsic(LLVMBuilderRef builder, const char *name, LLVMTypeRef *types,
                                  size_t type_count, LLVMValueRef *arguments) {
  LLVMModuleRef module = LLVMGetGlobalParent(current_function(builder));
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  return offload_cc_call(builder, LLVMGetIntrinsicDeclaration(module, id, types, type_count),
                         arguments);
}

LLVMValueRef offload_cc_call_ptx(LLVMBuilderRef builder, const char *text, const char *constraints,
                                 bool has_effects, LLVMTypeRef result, LLVMValueRef *arguments,
                                 unsigned count) {
  LLVMTypeRef *types = offload_cc_allocate(count, sizeof(LLVMTypeRef));
  for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
  LLVMTypeRef type = LLVMFunctionType(result, types, count, false);
  free(types);
  LLVMValueRef code =
      LLVMGetInlineAsm(type, (char *)text, strlen(text), (char *)constraints, strlen(constraints),
                       has_effects, false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(builder, type, code, arguments, count, "");
}

LLVMValueRef offload_cc_offset(LLVMBuilderRef builder, LLVMValueRef pointer, LLVMValueRef bytes) {
  LLVMTypeRef byte = LLVMInt8TypeInContext(LLVMGetTypeContext(LLVMTypeOf(bytes)));
  return LLVMBuildGEP2(builder, byte, pointer, &bytes, 1, "");
}

LLVMBasicBlockRef offload_cc_new_block(LLVMBuilderRef builder) {
  LLVMValueRef function = current_function(builder);
  return LLVMAppendBasicBlockInContext(LLVMGetTypeContext(LLVMTypeOf(function)), function, "");
}

void offload_cc_position_at_start(LLVMBuilderRef builder, LLVMBasicBlockRef block) {
  LLVMPositionBuilder(builder, block, LLVMGetFirstInstruction(block));
}

LLVMValueRef offload_cc_variable(LLVMBuilderRef builder, LLVMTypeRef type) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
  offload_cc_position_at_start(builder, LLVMGetEntryBasicBlock(current_function(builder)));
  LLVMValueRef variable = LLVMBuildAlloca(builder, type, "");
  LLVMPositionBuilderAtEnd(builder, here);
  return variable;
}

LLVMValueRef offload_cc_read(LLVMBuilderRef builder, LLVMValueRef variable) {
  return LLVMBuildLoad2(builder, LLVMGetAllocatedType(variable), variable, "");
}

void offload_cc_add_incoming(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef block) {
  LLVMAddIncoming(phi, &value, &block, 1);
}

/* The head moves to a new block, so that the phis which name the old one stay right. */
void offload_cc_cut_after(LLVMBuilderRef builder, LLVMValueRef last) {
  LLVMBasicBlockRef tail = LLVMGetInstructionParent(last);
  LLVMBasicBlockRef head =
      LLVMInsertBasicBlockInContext(LLVMGetTypeContext(LLVMTypeOf(last)), tail, "");
  LLVMValueRef old = LLVMBasicBlockAsValue(tail);
  for (LLVMUseRef use = LLVMGetFirstUse(old); use; use = LLVMGetFirstUse(old)) {
    LLVMValueRef branch = LLVMGetUser(use);
    for (unsigned i = 0; i < LLVMGetNumSuccessors(branch); i++)
      if (LLVMGetSuccessor(branch, i) == tail) LLVMSetSuccessor(branch, i, head);
  }
  LLVMPositionBuilderAtEnd(builder, head);
  for (LLVMValueRef moved = NULL; moved != last;) {
    moved = LLVMGetFirstInstruction(tail);
    LLVMInstructionRemoveFromParent(moved);
    LLVMInsertIntoBuilder(builder, moved);
  }
  LLVMBuildBr(builder, tail);
}

void offload_cc_weigh_branch(LLVMValueRef branch, unsigned first, unsigned second) {
  static const char name[] = "branch_weights";
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(branch));
  LLVMTypeRef word = LLVMInt32TypeInContext(context);
  LLVMMetadataRef weights[] = {LLVMMDStringInContext2(context, name, sizeof name - 1),
                               LLVMValueAsMetadata(LLVMConstInt(word, first, false)),
                               LLVMValueAsMetadata(LLVMConstInt(word, second, false))};
  LLVMSetMetadata(branch, offload_cc_metadata_kind(context, "prof"),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, weights, 3)));
}
