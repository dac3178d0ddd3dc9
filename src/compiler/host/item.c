/* Making each kernel a plain function of one work-item's ids and memory. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

enum { HELPER_STACK_BYTES = 1024, HELPER_DEPTH = 4, FUNCTION = LLVMAttributeFunctionIndex };

typedef struct work_item_query {
  const char *name;
  unsigned parameter;
  uint64_t beyond; /* the answer for a dimension above 2 */
} work_item_query;

static const work_item_query queries[] = {
    {"_Z12get_local_idj", OFFLOAD_CPU_LOCAL_ID, 0},
    {"_Z12get_group_idj", OFFLOAD_CPU_GROUP_ID, 0},
    {"_Z14get_local_sizej", OFFLOAD_CPU_LOCAL_SIZE, 1},
    {"_Z14get_num_groupsj", OFFLOAD_CPU_GROUP_COUNT, 1},
    {"_Z13get_global_idj", OFFLOAD_CPU_GLOBAL_ID, 0},
    {"_Z15get_global_sizej", OFFLOAD_CPU_GLOBAL_SIZE, 1},
    {"_Z17get_global_offsetj", OFFLOAD_CPU_GLOBAL_OFFSET, 0},
    {"_Z12get_work_dimv", OFFLOAD_CPU_DIMENSIONS, 0},
    {"_Z22get_max_sub_group_sizev", OFFLOAD_CPU_LARGEST_SUB_GROUP, 0},
    {"_Z16get_sub_group_idv", OFFLOAD_CPU_SUB_GROUP_ID, 0},
    {"_Z18get_sub_group_sizev", OFFLOAD_CPU_SUB_GROUP_SIZE, 0},
    {"_Z22get_sub_group_local_idv", OFFLOAD_CPU_SUB_GROUP_LANE, 0}};

static const work_item_query *find_query(const char *name) {
  for (size_t i = 0; i < OFFLOAD_LENGTH(queries); i++)
    if (strcmp(queries[i].name, name) == 0) return &queries[i];
  return NULL;
}

bool offload_cpu_is_primitive(const char *name) {
  return find_query(name) || strcmp(name, OFFLOAD_CPU_BARRIER) == 0 ||
         strcmp(name, OFFLOAD_CC_SHUFFLE) == 0 || strcmp(name, OFFLOAD_CPU_ABANDON) == 0;
}

static bool is_local_variable(LLVMValueRef value) {
  return LLVMIsAGlobalVariable(value) && offload_cc_space_of(value) == OFFLOAD_CC_LOCAL;
}

static bool mentions_local_variable(LLVMValueRef user) {
  for (int i = 0; i < LLVMGetNumOperands(user); i++) {
    LLVMValueRef operand = LLVMGetOperand(user, i);
    if (is_local_variable(operand)) return true;
    if (LLVMIsAConstantExpr(operand) && mentions_local_variable(operand)) return true;
  }
  return false;
}

/* Whether a function can stay out of line: it knows nothing of work-items, and needs
 * little stack. */
static bool stands_alone(const offload_cpu_lowering *lowering, LLVMValueRef function,
                         unsigned depth) {
  if (!LLVMIsAFunction(function) || depth == HELPER_DEPTH) return false;
  if (LLVMIsDeclaration(function)) return !offload_cpu_is_primitive(offload_cc_name(function));
  LLVMValueRef *instructions = offload_cc_instructions(function), *each = instructions;
  for (uint64_t stack = 0; *each; each++) {
    if (LLVMIsAAllocaInst(*each)) stack += offload_cpu_slot_bytes(lowering, *each);
    if (stack > HELPER_STACK_BYTES || mentions_local_variable(*each)) break;
    if (LLVMIsACallInst(*each) && !stands_alone(lowering, LLVMGetCalledValue(*each), depth + 1))
      break;
  }
  bool alone = !*each;
  free(instructions);
  return alone;
}

/* Otherwise a call that is never made would push a loop's values out of their registers. */
static void spare_registers(LLVMValueRef function) {
  for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef call = LLVMGetUser(use);
    /* LLVM 16 would restore the register that holds a result, too. */
    if (!offload_cc_is_rare(call) || LLVMGetTypeKind(LLVMTypeOf(call)) != LLVMVoidTypeKind) return;
    LLVMSetFunctionCallConv(function, LLVMPreserveMostCallConv);
    LLVMSetInstructionCallConv(call, LLVMPreserveMostCallConv);
  }
}

static void prepare_function(offload_cpu_lowering *lowering, LLVMValueRef function,
                             bool has_barriers) {
  bool apart = offload_cc_attribute(function, FUNCTION, "noinline") &&
               !offload_cc_attribute(function, FUNCTION, "optnone") &&
               !offload_interface_kernel(&lowering->unit->interface, offload_cc_name(function)) &&
               stands_alone(lowering, function, 0);
  offload_cc_set_attribute(function, FUNCTION, "optnone", false);
  offload_cc_set_attribute(function, FUNCTION, "noinline", apart);
  offload_cc_set_attribute(function, FUNCTION, "alwaysinline", !apart);
  /* LLVM would take a helper named fabsf for the C library's. */
  if (apart) offload_cc_set_attribute(function, FUNCTION, "nobuiltin", true);
  /* Caller and callee must agree on the registers that pass vectors. */
  static const char width[] = "min-legal-vector-width";
  LLVMRemoveStringAttributeAtIndex(function, FUNCTION, width, sizeof width - 1);
  LLVMSetLinkage(function, LLVMPrivateLinkage);
  /* `restrict` would let accesses cross a barrier, at which other work-items use it too. */
  for (unsigned i = 0; has_barriers && i < LLVMCountParams(function); i++)
    offload_cc_set_attribute(function, i + 1, "noalias", false);
  if (apart) spare_registers(function);
  offload_cpu_adapt_arithmetic(lowering, function);
}

static void wrap_kernel(offload_cpu_lowering *lowering, offload_cpu_kernel *kernel) {
  offload_cc_unit *unit = lowering->unit;
  LLVMValueRef source = LLVMGetNamedFunction(unit->module, kernel->signature->name);
  /* The name may be that of a C function which the code generator calls. */
  LLVMSetValueName2(source, "", 0);
  unsigned count = OFFLOAD_CPU_ARGUMENTS + LLVMCountParams(source);
  LLVMTypeRef *types = offload_cc_allocate(count, sizeof(LLVMTypeRef));
  for (unsigned i = 0; i < OFFLOAD_CPU_ARGUMENTS; i++)
    types[i] = i < OFFLOAD_CPU_LOCAL_MEMORY ? lowering->size : lowering->pointer;
  types[OFFLOAD_CPU_LOCAL_MEMORY] = LLVMPointerTypeInContext(unit->context, OFFLOAD_CC_LOCAL);
  LLVMGetParamTypes(LLVMGlobalGetValueType(source), types + OFFLOAD_CPU_ARGUMENTS);
  kernel->item =
      LLVMAddFunction(unit->module, "offload.item",
                      LLVMFunctionType(LLVMVoidTypeInContext(unit->context), types, count, false));
  kernel->by_value = offload_cc_allocate(count, sizeof(LLVMTypeRef));
  LLVMValueRef *parameters = offload_cc_allocate(count, sizeof(LLVMValueRef));
  LLVMGetParams(kernel->item, parameters);
  LLVMPositionBuilderAtEnd(lowering->builder,
                           LLVMAppendBasicBlockInContext(unit->context, kernel->item, ""));
  LLVMValueRef call =
      offload_cc_call(lowering->builder, source, parameters + OFFLOAD_CPU_ARGUMENTS);
  LLVMBuildRetVoid(lowering->builder);
  for (unsigned i = 0; i < LLVMCountParams(source); i++) {
    LLVMAttributeRef copied = offload_cc_attribute(source, i + 1, "byval");
    if (!copied) continue;
    LLVMAddCallSiteAttribute(call, i + 1, copied);
    kernel->by_value[i] = LLVMGetTypeAttributeValue(copied);
  }
  free(types);
  free(parameters);
}

void offload_cpu_wrap_kernels(offload_cpu_lowering *lowering, offload_cpu_kernel *kernels) {
  const offload_cc_unit *unit = lowering->unit;
  bool has_barriers = LLVMGetNamedFunction(unit->module, OFFLOAD_CPU_BARRIER) ||
                      LLVMGetNamedFunction(unit->module, OFFLOAD_CC_SHUFFLE);
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    if (!LLVMIsDeclaration(function)) prepare_function(lowering, function, has_barriers);
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++) {
    kernels[i].signature = &unit->interface.kernels[i];
    wrap_kernel(lowering, &kernels[i]);
  }
}

static LLVMValueRef answer(const offload_cpu_lowering *lowering, const offload_cpu_kernel *kernel,
                           const work_item_query *query, LLVMValueRef call) {
  LLVMBuilderRef builder = lowering->builder;
  LLVMPositionBuilderBefore(builder, call);
  if (query->parameter >= OFFLOAD_CPU_DIMENSIONS)
    return LLVMBuildTrunc(builder, LLVMGetParam(kernel->item, query->parameter), lowering->word,
                          "");
  LLVMValueRef result = offload_cpu_size(lowering, query->beyond);
  for (unsigned axis = 0; axis < 3; axis++) {
    uint32_t required = kernel->signature->required_group[axis];
    LLVMValueRef value = query->parameter == OFFLOAD_CPU_LOCAL_SIZE && required
                             ? offload_cpu_size(lowering, required)
                             : LLVMGetParam(kernel->item, query->parameter + axis);
    LLVMValueRef asked = LLVMBuildICmp(builder, LLVMIntEQ, LLVMGetOperand(call, 0),
                                       LLVMConstInt(lowering->word, axis, false), "");
    if (!LLVMIsNull(asked))
      result =
          LLVMIsAConstantInt(asked) ? value : LLVMBuildSelect(builder, asked, value, result, "");
  }
  return result;
}

typedef struct local_placement {
  const offload_cpu_lowering *lowering;
  offload_cpu_kernel *kernel;
  offload_table moved;
} local_placement;

static LLVMValueRef rebuild_expression(LLVMBuilderRef builder, LLVMValueRef expression,
                                       LLVMValueRef *operands, unsigned count) {
  LLVMOpcode opcode = LLVMGetConstOpcode(expression);
  if (opcode == LLVMGetElementPtr)
    return LLVMBuildGEP2(builder, LLVMGetGEPSourceElementType(expression), operands[0],
                         operands + 1, count - 1, "");
  if (opcode == LLVMICmp)
    return LLVMBuildICmp(builder, LLVMGetICmpPredicate(expression), operands[0], operands[1], "");
  if (opcode == LLVMSelect)
    return LLVMBuildSelect(builder, operands[0], operands[1], operands[2], "");
  return count == 1 ? LLVMBuildCast(builder, opcode, operands[0], LLVMTypeOf(expression), "")
                    : LLVMBuildBinOp(builder, opcode, operands[0], operands[1], "");
}

/* Gives a constant that depends on a local variable's address as instructions. */
static LLVMValueRef relocate(local_placement *placement, LLVMValueRef value) {
  const offload_cpu_lowering *lowering = placement->lowering;
  offload_cpu_kernel *kernel = placement->kernel;
  LLVMValueRef moved = offload_cc_get(&placement->moved, value);
  if (moved) return moved;
  if (is_local_variable(value)) {
    uint64_t offset = offload_host_round_up(
        kernel->local_bytes, LLVMPreferredAlignmentOfGlobal(lowering->layout, value));
    uint64_t bytes = LLVMABISizeOfType(lowering->layout, LLVMGlobalGetValueType(value));
    kernel->local_bytes = offset + bytes;
    moved =
        offload_cc_offset(lowering->builder, LLVMGetParam(kernel->item, OFFLOAD_CPU_LOCAL_MEMORY),
                          offload_cpu_size(lowering, offset));
  } else if (LLVMIsAConstantExpr(value) && mentions_local_variable(value)) {
    unsigned count = LLVMGetNumOperands(value);
    LLVMValueRef *operands = offload_cc_allocate(count + 2, sizeof(LLVMValueRef));
    for (unsigned i = 0; i < count; i++)
      operands[i] = relocate(placement, LLVMGetOperand(value, i));
    moved = rebuild_expression(lowering->builder, value, operands, count);
    free(operands);
  } else {
    return value;
  }
  offload_cc_put(&placement->moved, value, moved);
  return moved;
}

static offload_status check_call(const offload_cpu_lowering *lowering,
                                 const offload_cpu_kernel *kernel, LLVMValueRef call) {
  LLVMValueRef callee = LLVMGetCalledValue(call);
  if (!LLVMIsAFunction(callee))
    return offload_fail(OFFLOAD_COMPILE_FAILED,
                        "%s: kernel '%s' has inline assembly or an indirect call",
                        lowering->unit->name, kernel->signature->name);
  if (LLVMIsDeclaration(callee) || offload_cc_attribute(callee, FUNCTION, "noinline"))
    return OFFLOAD_OK;
  const char *name = offload_cc_callee(call);
  return offload_fail(
      OFFLOAD_COMPILE_FAILED, "%s: function '%s' is recursive, which OpenCL C does not allow",
      lowering->unit->name, *name ? offload_cc_plain_name(callee) : kernel->signature->name);
}

static bool is_hint(LLVMValueRef instruction) {
  return offload_cc_calls(instruction, "llvm.lifetime") ||
         offload_cc_calls(instruction, "llvm.assume") ||
         offload_cc_calls(instruction, "llvm.prefetch");
}

offload_status offload_cpu_bind_item(offload_cpu_lowering *lowering, offload_cpu_kernel *kernel) {
  local_placement placement = {.lowering = lowering, .kernel = kernel};
  LLVMValueRef *instructions = offload_cc_instructions(kernel->item);
  offload_cc_position_at_start(lowering->builder, LLVMGetEntryBasicBlock(kernel->item));
  for (LLVMValueRef *each = instructions; *each; each++)
    for (int i = 0; i < LLVMGetNumOperands(*each); i++)
      LLVMSetOperand(*each, i, relocate(&placement, LLVMGetOperand(*each, i)));
  offload_table_free(&placement.moved);
  offload_status status = OFFLOAD_OK;
  for (LLVMValueRef *each = instructions; *each && status == OFFLOAD_OK; each++) {
    if (!LLVMIsACallInst(*each)) continue;
    status = check_call(lowering, kernel, *each);
    const work_item_query *query = find_query(offload_cc_callee(*each));
    if (query) LLVMReplaceAllUsesWith(*each, answer(lowering, kernel, query, *each));
    if (query || is_hint(*each)) LLVMInstructionEraseFromParent(*each);
  }
  free(instructions);
  return status;
}
