/* Giving a variable other storage, so that kernels share one copy with the host or with the
 * program's other modules. */
#include <stdlib.h>
#include <string.h>

#include "compiler/checks/checks.h"
#include "compiler/front_end.h"
#include "compiler/ir.h"

/* `simple` says that `rebuild` could make the constant. */
static bool can_redirect(LLVMValueRef constant, bool simple, bool (*may_hold)(LLVMValueRef)) {
  for (LLVMUseRef use = LLVMGetFirstUse(constant); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    LLVMOpcode opcode = LLVMIsAConstantExpr(user) ? LLVMGetConstOpcode(user) : 0;
    bool step =
        opcode == LLVMGetElementPtr || opcode == LLVMAddrSpaceCast || opcode == LLVMPtrToInt;
    bool can = LLVMIsAInstruction(user)      ? simple
               : LLVMIsAGlobalVariable(user) ? may_hold && may_hold(user)
                                             : can_redirect(user, simple && step, may_hold);
    if (!can) return false;
  }
  return true;
}

bool offload_cc_can_redirect(LLVMValueRef variable, bool (*may_hold)(LLVMValueRef variable)) {
  return can_redirect(variable, true, may_hold);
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

static LLVMValueRef load_address(LLVMBuilderRef builder, LLVMValueRef global, LLVMValueRef pointer,
                                 bool optional) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(global));
  LLVMValueRef bound = LLVMBuildLoad2(builder, LLVMTypeOf(global), pointer, "");
  LLVMSetMetadata(bound, offload_cc_metadata_kind(context, "invariant.load"),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, NULL, 0)));
  if (optional)
    bound = LLVMBuildSelect(builder, LLVMBuildIsNull(builder, bound, ""), global, bound, "");
  offload_cc_mark_address(bound, global);
  return bound;
}

/* New instructions go before the function's first, so the walk never meets them. */
static void redirect(LLVMBuilderRef builder, LLVMValueRef function, LLVMValueRef global,
                     LLVMValueRef pointer, bool optional) {
  LLVMValueRef address = NULL;
  LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block))
    for (LLVMValueRef user = LLVMGetFirstInstruction(block); user;
         user = LLVMGetNextInstruction(user))
      for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(user); i++) {
        LLVMValueRef operand = LLVMGetOperand(user, i);
        if (!depends_on(operand, global)) continue;
        if (!address) address = load_address(builder, global, pointer, optional);
        LLVMValueRef replacement = rebuild(builder, operand, address);
        /* A phi must name one value for a block that it lists twice. */
        for (unsigned same = i; same < (unsigned)LLVMGetNumOperands(user); same++)
          if (LLVMGetOperand(user, same) == operand) LLVMSetOperand(user, same, replacement);
      }
  /* Checks look in the kernel for the variables that it may reach through helpers or pointers. */
  if (!address && LLVMGetFunctionCallConv(function) == LLVMSPIRKERNELCallConv)
    load_address(builder, global, pointer, optional);
}

void offload_cc_redirect(LLVMValueRef variable, LLVMValueRef pointer, bool optional) {
  LLVMModuleRef module = LLVMGetGlobalParent(variable);
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
  OFFLOAD_EACH_FUNCTION (function, module)
    if (!LLVMIsDeclaration(function)) redirect(builder, function, variable, pointer, optional);
  LLVMDisposeBuilder(builder);
}

offload_status offload_cc_add_indirection(offload_cc_unit *unit) {
  for (uint32_t i = 0, count = unit->interface.variable_count; i < count; i++) {
    const offload_variable *variable = &unit->interface.variables[i];
    LLVMValueRef global = LLVMGetNamedGlobal(unit->module, variable->name);
    if (variable->constant || !offload_cc_can_redirect(global, NULL)) continue;
    offload_buffer name = {0};
    offload_buffer_print(&name, OFFLOAD_POINTER_PREFIX "%s", variable->name);
    OFFLOAD_TRY(offload_buffer_status(&name));
    LLVMValueRef pointer = LLVMAddGlobalInAddressSpace(unit->module, LLVMTypeOf(global), name.bytes,
                                                       OFFLOAD_CC_GLOBAL);
    LLVMSetInitializer(pointer, LLVMConstNull(LLVMTypeOf(global)));
    LLVMSetAlignment(pointer, sizeof(uint64_t));
    offload_cc_redirect(global, pointer, true);
    offload_variable added = {name.bytes, OFFLOAD_U64, false, 1, {1}, sizeof(uint64_t)};
    OFFLOAD_TRY(offload_interface_add_variable(&unit->interface, &added));
    offload_buffer_free(&name);
  }
  return OFFLOAD_OK;
}
