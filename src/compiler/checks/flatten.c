#include "compiler/checks/flatten.h"

#include <stdio.h>
#include <stdlib.h>

#include "compiler/ir.h"

enum { FUNCTION = LLVMAttributeFunctionIndex };

/* ---- Lines and names ---- */

static const char *copy_text(const char *text, size_t length) {
  return memcpy(offload_cc_allocate(length + 1, 1), text, length);
}

static unsigned file_kind(const offload_cc_unit *unit) {
  static const char name[] = "offload.file";
  return offload_cc_metadata_kind(unit->context, name);
}

/* LLVM's pass gives each instruction its function's file, though #line or #include may have changed
 * that on the way. Such an instruction first gets its file as metadata. */
offload_status offload_cc_keep_only_places(offload_cc_unit *unit) {
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    unsigned length = 0;
    const char *own = LLVMGetDebugLocFilename(function, &length);
    LLVMValueRef *instructions = offload_cc_instructions(function);
    for (LLVMValueRef *each = instructions; *each; each++) {
      const char *file = LLVMGetDebugLocFilename(*each, &length);
      if (!length || file == own) continue; /* LLVM keeps one copy of each string */
      LLVMMetadataRef text = LLVMMDStringInContext2(unit->context, file, length);
      LLVMSetMetadata(
          *each, file_kind(unit),
          LLVMMetadataAsValue(unit->context, LLVMMDNodeInContext2(unit->context, &text, 1)));
    }
    free(instructions);
  }
  return offload_cc_run_passes(unit, "strip-nonlinetable-debuginfo", NULL);
}

offload_cc_place offload_cc_place_of(const offload_cc_unit *unit, LLVMValueRef instruction) {
  unsigned length = 0;
  LLVMValueRef other = LLVMGetMetadata(instruction, file_kind(unit));
  const char *file = other ? LLVMGetMDString(LLVMGetOperand(other, 0), &length)
                           : LLVMGetDebugLocFilename(instruction, &length);
  return (offload_cc_place){length ? copy_text(file, length) : unit->name,
                            LLVMGetDebugLocLine(instruction)};
}

/* clang writes "function.name" for a function's static variable, and "__const.function.name" for
 * an array's initial value. LLVM adds suffixes that start with a dot, and numbers after a clash. */
const char *offload_cc_source_name(LLVMValueRef object) {
  const char *name = offload_cc_name(object);
  if (LLVMIsAGlobalVariable(object) && name[0] != '.') {
    if (strncmp(name, "__const.", 8) == 0) name += 8;
    if (strchr(name, '.')) name = strchr(name, '.') + 1;
  }
  return copy_text(name, strcspn(name, "."));
}

/* Two arrays called q would be q and q15. With a dot after each name, the number stands apart. */
static void name_private_variables(LLVMValueRef function) {
  enum { NAME_OPERAND = 1 };
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each; each++) {
    if (!offload_cc_calls(*each, "llvm.dbg.declare")) continue;
    LLVMValueRef described = LLVMGetOperand(*each, 0);
    LLVMValueRef slot = LLVMGetMDNodeNumOperands(described) ? LLVMGetOperand(described, 0) : NULL;
    LLVMValueRef text = LLVMGetOperand(LLVMGetOperand(*each, 1), NAME_OPERAND);
    if (text && LLVMIsAAllocaInst(slot)) {
      char name[128];
      snprintf(name, sizeof name, "%s.", LLVMGetMDString(text, &(unsigned){0}));
      LLVMSetValueName2(slot, name, strlen(name));
    }
    LLVMInstructionEraseFromParent(*each);
  }
  free(instructions);
}

/* ---- Addresses ---- */

LLVMValueRef offload_cc_build_step(LLVMBuilderRef builder, LLVMTargetDataRef layout,
                                   LLVMValueRef address) {
  LLVMTypeRef type = LLVMGetGEPSourceElementType(address);
  LLVMTypeRef size = LLVMInt64TypeInContext(LLVMGetTypeContext(type));
  LLVMValueRef sum = LLVMConstNull(size);
  for (int i = 1; i < LLVMGetNumOperands(address); i++) {
    LLVMValueRef index = LLVMGetOperand(address, i), bytes;
    if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
      unsigned field = (unsigned)LLVMConstIntGetZExtValue(index);
      bytes = LLVMConstInt(size, LLVMOffsetOfElement(layout, type, field), false);
      type = LLVMStructGetTypeAtIndex(type, field);
    } else {
      if (i > 1) type = LLVMGetElementType(type);
      bytes = LLVMBuildMul(builder, LLVMBuildIntCast2(builder, index, size, true, ""),
                           LLVMConstInt(size, LLVMABISizeOfType(layout, type), false), "");
    }
    if (!LLVMIsNull(bytes)) sum = LLVMIsNull(sum) ? bytes : LLVMBuildAdd(builder, sum, bytes, "");
  }
  return sum;
}

/* ---- Promoting ---- */

typedef struct private_slot {
  LLVMBuilderRef builder;
  LLVMTargetDataRef layout;
  uint64_t size;
} private_slot;

static bool has_constant_indices(LLVMValueRef address) {
  for (int i = 1; i < LLVMGetNumOperands(address); i++)
    if (!LLVMIsAConstantInt(LLVMGetOperand(address, i))) return false;
  return true;
}

static uint64_t bytes_moved(const private_slot *slot, LLVMValueRef user, LLVMValueRef pointer) {
  if (offload_cc_is_access(user) && offload_cc_accessed_address(user) == pointer)
    return LLVMStoreSizeOfType(slot->layout, offload_cc_accessed_type(user));
  bool fixed = LLVMIsAMemIntrinsic(user) && LLVMIsAConstantInt(LLVMGetOperand(user, 2));
  return fixed ? LLVMConstIntGetZExtValue(LLVMGetOperand(user, 2)) : 0;
}

static bool strays(const private_slot *slot, LLVMValueRef pointer, uint64_t offset) {
  for (LLVMUseRef use = LLVMGetFirstUse(pointer); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    uint64_t bytes = bytes_moved(slot, user, pointer);
    if (bytes && (offset > slot->size || bytes > slot->size - offset)) return true;
    if ((LLVMIsABitCastInst(user) || LLVMIsAAddrSpaceCastInst(user)) && strays(slot, user, offset))
      return true;
    if (!LLVMIsAGetElementPtrInst(user) || !has_constant_indices(user)) continue;
    LLVMValueRef step = offload_cc_build_step(slot->builder, slot->layout, user);
    if (strays(slot, user, offset + LLVMConstIntGetZExtValue(step))) return true;
  }
  return false;
}

/* SROA leaves alone an array whose address is taken as an integer. */
offload_status offload_cc_promote(offload_cc_unit *unit) {
  OFFLOAD_EACH_FUNCTION (function, unit->module) name_private_variables(function);
  OFFLOAD_TRY(offload_cc_run_passes(unit, "globaldce,function(mem2reg)", NULL));
  private_slot slot = {LLVMCreateBuilderInContext(unit->context),
                       LLVMGetModuleDataLayout(unit->module), 0};
  OFFLOAD_LIST(LLVMValueRef) pins = {0};
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    if (LLVMIsDeclaration(function)) continue;
    OFFLOAD_EACH_INSTRUCTION (each, LLVMGetEntryBasicBlock(function)) {
      if (!LLVMIsAAllocaInst(each)) continue;
      slot.size = LLVMABISizeOfType(slot.layout, LLVMGetAllocatedType(each));
      LLVMPositionBuilderBefore(slot.builder, LLVMGetNextInstruction(each));
      if (!strays(&slot, each, 0)) continue;
      LLVMValueRef pin =
          LLVMBuildPtrToInt(slot.builder, each, LLVMInt64TypeInContext(unit->context), "");
      OFFLOAD_CC_APPEND(&pins, pin);
    }
  }
  LLVMDisposeBuilder(slot.builder);
  offload_status status = offload_cc_run_passes(unit, "function(sroa)", NULL);
  for (size_t i = 0; i < pins.count; i++) LLVMInstructionEraseFromParent(pins.items[i]);
  free(pins.items);
  return status;
}

/* ---- Inlining ---- */

static bool points_to_data(LLVMValueRef value) {
  return offload_cc_is_pointer(value) && !LLVMIsAFunction(value);
}

static bool uses_memory(offload_table *known, LLVMValueRef function) {
  static bool yes = true, no = false;
  if (!LLVMIsAFunction(function) || LLVMIsDeclaration(function)) return false;
  const bool *found = offload_cc_get(known, function);
  if (found) return *found;
  offload_cc_put(known, function, &no);
  bool uses = false;
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each && !uses; each++) {
    for (int i = 0; i < LLVMGetNumOperands(*each); i++) {
      LLVMValueRef operand = LLVMGetOperand(*each, i);
      uses |= points_to_data(operand) || uses_memory(known, operand);
    }
  }
  free(instructions);
  offload_cc_put(known, function, uses ? &yes : &no);
  return uses;
}

bool offload_cc_uses_memory(LLVMValueRef function) {
  offload_table known = {0};
  bool uses = uses_memory(&known, function);
  offload_table_free(&known);
  return uses;
}

offload_status offload_cc_flatten(offload_cc_unit *unit) {
  bool any = false;
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    if (LLVMIsDeclaration(function) || !LLVMGetFirstUse(function) ||
        offload_cc_is_rare(LLVMGetUser(LLVMGetFirstUse(function))))
      continue;
    if (offload_cc_attribute(function, FUNCTION, "noinline") && !offload_cc_uses_memory(function))
      continue;
    offload_cc_set_attribute(function, FUNCTION, "noinline", false);
    offload_cc_set_attribute(function, FUNCTION, "alwaysinline", true);
    any = true;
  }
  if (!any) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_cc_run_passes(unit, "always-inline", NULL));
  return offload_cc_promote(unit);
}
