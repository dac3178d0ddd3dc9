/* Lets the host give a variable other storage, so that host and kernels share one copy. */
#include <stdlib.h>
#include <string.h>

#include "compiler/front_end.h"

/* A constant address inside another variable's initial value cannot be redirected. */
static bool is_used_only_by_code(LLVMValueRef constant) {
  for (LLVMUseRef use = LLVMGetFirstUse(constant); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (LLVMIsAInstruction(user)) continue;
    if (!LLVMIsAConstantExpr(user) || !is_used_only_by_code(user)) return false;
    LLVMOpcode opcode = LLVMGetConstOpcode(user);
    if (opcode != LLVMGetElementPtr && opcode != LLVMAddrSpaceCast && opcode != LLVMPtrToInt)
      return false;
  }
  return true;
}

static bool depends_on(LLVMValueRef value, LLVMValueRef global) {
  while (LLVMIsAConstantExpr(value)) value = LLVMGetOperand(value, 0);
  return value == global;
}

/* The constant expression as instructions, over `address` in place of the variable. */
static LLVMValueRef rebuild(LLVMBuilderRef builder, LLVMValueRef value, LLVMValueRef address) {
  if (!LLVMIsAConstantExpr(value)) return address;
  LLVMValueRef base = rebuild(builder, LLVMGetOperand(value, 0), address);
  if (LLVMGetConstOpcode(value) != LLVMGetElementPtr)
    return LLVMBuildCast(builder, LLVMGetConstOpcode(value), base, LLVMTypeOf(value), "");
  unsigned count = (unsigned)LLVMGetNumOperands(value) - 1;
  LLVMValueRef *indices = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < count; i++) indices[i] = LLVMGetOperand(value, i + 1);
  LLVMValueRef element =
      LLVMBuildGEP2(builder, LLVMGetGEPSourceElementType(value), base, indices, count, "");
  free(indices);
  return element;
}

static LLVMValueRef load_address(LLVMBuilderRef builder, LLVMValueRef global,
                                 LLVMValueRef pointer) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(global));
  LLVMValueRef bound = LLVMBuildLoad2(builder, LLVMTypeOf(global), pointer, "");
  LLVMSetMetadata(bound, LLVMGetMDKindIDInContext(context, "invariant.load", 14),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, NULL, 0)));
  return LLVMBuildSelect(builder, LLVMBuildIsNull(builder, bound, ""), global, bound, "");
}

/* New instructions go before the function's first, so the walk never meets them. */
static void redirect(LLVMBuilderRef builder, LLVMValueRef function, LLVMValueRef global,
                     LLVMValueRef pointer) {
  LLVMValueRef address = NULL;
  LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block))
    for (LLVMValueRef user = LLVMGetFirstInstruction(block); user;
         user = LLVMGetNextInstruction(user))
      for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(user); i++) {
        LLVMValueRef operand = LLVMGetOperand(user, i);
        if (!depends_on(operand, global)) continue;
        if (!address) address = load_address(builder, global, pointer);
        LLVMValueRef replacement = rebuild(builder, operand, address);
        /* A phi must name one value for a block that it lists twice. */
        for (unsigned same = i; same < (unsigned)LLVMGetNumOperands(user); same++)
          if (LLVMGetOperand(user, same) == operand) LLVMSetOperand(user, same, replacement);
      }
}

offload_status offload_cc_add_indirection(offload_cc_unit *unit) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  for (uint32_t i = 0, count = unit->interface.variable_count; i < count; i++) {
    const offload_variable *variable = &unit->interface.variables[i];
    LLVMValueRef global = LLVMGetNamedGlobal(unit->module, variable->name);
    if (variable->constant || !is_used_only_by_code(global)) continue;
    offload_buffer name = {0};
    offload_buffer_print(&name, OFFLOAD_POINTER_PREFIX "%s", variable->name);
    OFFLOAD_TRY(offload_buffer_status(&name));
    LLVMValueRef pointer = LLVMAddGlobalInAddressSpace(unit->module, LLVMTypeOf(global), name.bytes,
                                                       OFFLOAD_CC_GLOBAL);
    LLVMSetInitializer(pointer, LLVMConstNull(LLVMTypeOf(global)));
    LLVMSetAlignment(pointer, sizeof(uint64_t));
    for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
         function = LLVMGetNextFunction(function))
      if (!LLVMIsDeclaration(function)) redirect(builder, function, global, pointer);
    offload_variable added = {name.bytes, OFFLOAD_U64, false, 1, {1}, sizeof(uint64_t)};
    OFFLOAD_TRY(offload_interface_add_variable(&unit->interface, &added));
    offload_buffer_free(&name);
  }
  LLVMDisposeBuilder(builder);
  return OFFLOAD_OK;
}
