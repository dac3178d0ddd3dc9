#include <llvm-c/DebugInfo.h>

#include "compiler/checks/pass.h"
#include "language/status_layout.h"

static bool is_described(LLVMValueRef instruction) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(instruction));
  return LLVMGetMetadata(instruction, offload_cc_metadata_kind(context, OFFLOAD_CC_DESCRIBED));
}

static offload_status refuse_recursion(const offload_cc_checker *checker,
                                       LLVMValueRef instruction) {
  if (!LLVMIsACallInst(instruction) || !offload_cc_uses_memory(LLVMGetCalledValue(instruction)))
    return OFFLOAD_OK;
  return offload_fail(OFFLOAD_COMPILE_FAILED,
                      "%s: function '%s' is recursive, which OpenCL C does not allow",
                      checker->unit->name, offload_cc_plain_name(LLVMGetCalledValue(instruction)));
}

/* A trap would end the process, or lose the GPU. A write through null is a fault like any other. */
static void replace_trap(LLVMBuilderRef builder, LLVMValueRef call) {
  LLVMTypeRef byte = LLVMInt8TypeInContext(LLVMGetTypeContext(LLVMTypeOf(call)));
  LLVMValueRef null = LLVMConstNull(LLVMPointerType(byte, OFFLOAD_CC_GLOBAL));
  LLVMBuildStore(builder, LLVMConstNull(byte), null);
  LLVMInstructionEraseFromParent(call);
}

/* A wrong promise, or an undefined value, would let LLVM remove a test and keep its access. */
static void withdraw_promises(LLVMBuilderRef builder, LLVMValueRef kernel) {
  LLVMValueRef *instructions = offload_cc_instructions(kernel);
  for (LLVMValueRef *each = instructions; *each; each++) {
    for (int i = 0; i < LLVMGetNumOperands(*each); i++)
      if (LLVMIsUndef(LLVMGetOperand(*each, i)))
        LLVMSetOperand(*each, i, LLVMConstNull(LLVMTypeOf(LLVMGetOperand(*each, i))));
    bool ends = LLVMIsAUnreachableInst(*each);
    LLVMPositionBuilderBefore(builder, *each);
    if (ends) LLVMBuildRetVoid(builder);
    if (ends || offload_cc_calls(*each, "llvm.assume"))
      LLVMInstructionEraseFromParent(*each);
    else if (offload_cc_calls(*each, "llvm.trap") || offload_cc_calls(*each, "llvm.debugtrap"))
      replace_trap(builder, *each);
  }
  free(instructions);
}

/* A summary says nothing of alignment. */
static void drop_bounds(offload_cc_accesses *accesses, size_t first) {
  size_t kept = first;
  for (size_t i = first; i < accesses->count; i++)
    if (accesses->items[i].alignment) accesses->items[kept++] = accesses->items[i];
  accesses->count = kept;
}

/* Whether a pointer goes into the status block that generated source declares, or to the record
 * whose address is there. */
static bool is_in_status(LLVMValueRef value, int depth) {
  enum { MOST_DEPTH = 8 };
  if (LLVMIsAArgument(value)) return strcmp(offload_cc_name(value), OFFLOAD_STATUS_PARAMETER) == 0;
  bool merges = LLVMIsAPHINode(value) || LLVMIsASelectInst(value);
  if (depth == MOST_DEPTH || !(merges || LLVMIsAGetElementPtrInst(value) ||
                               LLVMIsACastInst(value) || LLVMIsALoadInst(value)))
    return false;
  for (int i = LLVMIsASelectInst(value) ? 1 : 0; i < (merges ? LLVMGetNumOperands(value) : 1); i++)
    if (!is_in_status(LLVMGetOperand(value, i), depth + 1)) return false;
  return true;
}

static offload_status list_accesses(offload_cc_checker *checker, bool partly) {
  LLVMValueRef *instructions = offload_cc_instructions(checker->hidden.kernel);
  offload_status status = OFFLOAD_OK;
  for (LLVMValueRef *each = instructions; *each && status == OFFLOAD_OK; each++) {
    if (offload_cc_calls(*each, OFFLOAD_CC_RARE_PREFIX "message") &&
        is_in_status(LLVMGetOperand(*each, 0), 0))
      continue;
    status = refuse_recursion(checker, *each);
    size_t first = checker->accesses.count;
    offload_cc_list_accesses(checker, *each);
    if (checker->accesses.count > first &&
        is_in_status(LLVMGetOperand(*each, checker->accesses.items[first].operand), 0))
      checker->accesses.count = first;
    if (partly && is_described(*each)) drop_bounds(&checker->accesses, first);
  }
  free(instructions);
  return status;
}

static offload_status check_kernel(offload_cc_unit *unit, uint32_t index, bool partly) {
  offload_cc_checker checker = {
      .unit = unit,
      .index = index,
      .hidden.kernel = LLVMGetNamedFunction(unit->module, unit->interface.kernels[index].name),
      .builder = LLVMCreateBuilderInContext(unit->context),
      .layout = LLVMGetModuleDataLayout(unit->module),
      .bit = LLVMInt1TypeInContext(unit->context),
      .byte = LLVMInt8TypeInContext(unit->context),
      .word = LLVMInt32TypeInContext(unit->context),
      .size = LLVMInt64TypeInContext(unit->context)};
  unit->interface.checks[index].guarded = true;
  OFFLOAD_TRY(list_accesses(&checker, partly));
  if (!checker.accesses.count) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_cc_add_hidden(unit, index, true, &checker.hidden));
  offload_cc_trace_accesses(&checker);
  offload_cc_remove_tests(&checker);
  return offload_cc_guard_accesses(&checker);
}

offload_status offload_cc_add_checks(offload_cc_unit *unit, bool partly) {
  OFFLOAD_TRY(offload_cc_flatten(unit));
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++)
    withdraw_promises(builder, LLVMGetNamedFunction(unit->module, unit->interface.kernels[i].name));
  LLVMDisposeBuilder(builder);
  OFFLOAD_TRY(offload_cc_run_passes(unit, "function(" OFFLOAD_CC_CANONICAL ")", NULL));
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++)
    OFFLOAD_TRY(check_kernel(unit, i, partly));
  LLVMStripModuleDebugInfo(unit->module);
  offload_cc_dump(unit, "checked");
  return OFFLOAD_OK;
}
