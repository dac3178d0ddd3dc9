/* What an instruction reads and writes. Built-ins are still calls, known by their names. */
#include "compiler/builtins/builtins.h"
#include "compiler/checks/pass.h"

/* No object is this large, and sums of a few such sizes do not wrap. */
static const int64_t TOO_LARGE = (int64_t)1 << 60;

static offload_cc_access *add_access(offload_cc_checker *checker, LLVMValueRef instruction,
                                     unsigned operand, bool writes, LLVMValueRef bytes) {
  offload_cc_access access = {.instruction = instruction,
                              .operand = operand,
                              .writes = writes,
                              .skip = offload_cc_size(checker, 0),
                              .bytes = bytes,
                              .place = offload_cc_place_of(checker->unit, instruction)};
  offload_cc_access aligned = access;
  aligned.alignment = offload_cc_alignment_to_test(
      &checker->unit->interface.kernels[checker->index], checker->layout, instruction, operand);
  if (aligned.alignment) OFFLOAD_CC_APPEND(&checker->accesses, aligned);
  OFFLOAD_CC_APPEND(&checker->accesses, access);
  return &checker->accesses.items[checker->accesses.count - 1];
}

static LLVMValueRef size_of(const offload_cc_checker *checker, LLVMTypeRef type) {
  return offload_cc_size(checker, (int64_t)LLVMStoreSizeOfType(checker->layout, type));
}

/* Always a new value or a constant, so that it outlives the replacement of a load by its guard. */
static LLVMValueRef times(const offload_cc_checker *checker, LLVMValueRef count, int64_t bytes) {
  return LLVMBuildMul(checker->builder,
                      LLVMBuildIntCast2(checker->builder, count, checker->size, false, ""),
                      offload_cc_size(checker, bytes), "");
}

int64_t offload_cc_pointee_bytes(const offload_cc_operand *pointer) {
  if (pointer->type == OFFLOAD_OPAQUE) return 1;
  return offload_cc_bits(pointer->type) / 8 * (int64_t)(pointer->lanes == 3 ? 4 : pointer->lanes);
}

/* The last two arguments of vload and vstore are an index and a pointer. */
static void list_vector(offload_cc_checker *checker, LLVMValueRef call,
                        const offload_cc_overload *overload, bool writes, bool aligned) {
  unsigned last = overload->count - 1;
  LLVMTypeRef moved = LLVMTypeOf(writes ? LLVMGetOperand(call, 0) : call);
  int64_t lanes = offload_cc_lane_count(moved),
          lane = offload_cc_pointee_bytes(&overload->operands[last]);
  offload_cc_access *access =
      add_access(checker, call, last, writes, offload_cc_size(checker, lanes * lane));
  access->skip =
      times(checker, LLVMGetOperand(call, last - 1), lane * (aligned && lanes == 3 ? 4 : lanes));
  if (writes || lanes == 1) return;
  access->lane = overload->operands[last].type == OFFLOAD_F16
                     ? LLVMHalfTypeInContext(checker->unit->context)
                     : LLVMGetElementType(moved);
}

/* The bytes from the first of `count` elements to the end of the last. */
static LLVMValueRef build_span(const offload_cc_checker *checker, LLVMValueRef count,
                               LLVMValueRef stride, int64_t element) {
  LLVMBuilderRef builder = checker->builder;
  LLVMValueRef one = offload_cc_size(checker, 1), gaps = LLVMBuildSub(builder, count, one, "");
  LLVMValueRef most = LLVMBuildUDiv(builder, offload_cc_size(checker, TOO_LARGE / element),
                                    LLVMBuildOr(builder, stride, one, ""), "");
  LLVMValueRef elements = LLVMBuildAdd(builder, LLVMBuildMul(builder, gaps, stride, ""), one, "");
  LLVMValueRef span =
      LLVMBuildSelect(builder, LLVMBuildICmp(builder, LLVMIntULE, gaps, most, ""),
                      times(checker, elements, element), offload_cc_size(checker, TOO_LARGE), "");
  return LLVMBuildSelect(builder, LLVMBuildIsNull(builder, count, ""), offload_cc_size(checker, 0),
                         span, "");
}

/* The stride of an asynchronous copy applies to its side in global memory. */
static void list_group_copy(offload_cc_checker *checker, LLVMValueRef call,
                            const offload_cc_overload *overload) {
  for (unsigned side = 0; side < 2; side++) {
    bool strided =
        overload->count == 5 && offload_cc_space_of(LLVMGetOperand(call, side)) != OFFLOAD_CC_LOCAL;
    LLVMValueRef stride = strided ? LLVMGetOperand(call, 3) : offload_cc_size(checker, 1);
    add_access(checker, call, side, side == 0,
               build_span(checker, LLVMGetOperand(call, 2), stride,
                          offload_cc_pointee_bytes(overload->operands)));
  }
}

static bool starts(const char *name, const char *prefix) { return offload_cc_skip(&name, prefix); }

/* Atomics, and functions such as frexp, access one element through each of their pointers. */
static void list_builtin(offload_cc_checker *checker, LLVMValueRef call) {
  offload_cc_overload overload;
  if (!offload_cc_demangle(offload_cc_callee(call), &overload) ||
      overload.count != LLVMGetNumArgOperands(call))
    return;
  const char *name = overload.name;
  if (starts(name, "prefetch") || starts(name, "wait_group_events") || starts(name, "get_fence"))
    return;
  bool loads = offload_cc_skip(&name, "vload");
  if ((loads || offload_cc_skip(&name, "vstore")) && overload.count == 3U - loads) {
    list_vector(checker, call, &overload, !loads, name[0] == 'a');
  } else if (starts(name, "async_work_group_") && overload.count >= 4) {
    list_group_copy(checker, call, &overload);
  } else {
    for (unsigned i = 0; i < overload.count; i++)
      if (overload.operands[i].pointer)
        add_access(checker, call, i, !starts(name, "atomic_load"),
                   offload_cc_size(checker, offload_cc_pointee_bytes(&overload.operands[i])));
  }
}

static void list_call(offload_cc_checker *checker, LLVMValueRef call) {
  if (LLVMIsAMemIntrinsic(call)) {
    LLVMValueRef bytes = times(checker, LLVMGetOperand(call, 2), 1);
    add_access(checker, call, 0, true, bytes);
    if (!LLVMIsAMemSetInst(call)) add_access(checker, call, 1, false, bytes);
  } else if (strcmp(offload_cc_callee(call), "printf") == 0) {
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
      if (offload_cc_prints_text(call, i) && !offload_cc_literal_text(LLVMGetOperand(call, i)))
        add_access(checker, call, i, false, offload_cc_size(checker, 1))->is_text = true;
  } else if (LLVMIsAFunction(LLVMGetCalledValue(call)) &&
             LLVMIsDeclaration(LLVMGetCalledValue(call))) {
    list_builtin(checker, call);
  }
}

void offload_cc_list_accesses(offload_cc_checker *checker, LLVMValueRef instruction) {
  LLVMPositionBuilderBefore(checker->builder, instruction);
  LLVMTypeRef type = LLVMTypeOf(instruction);
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMLoad:
    add_access(checker, instruction, 0, false, size_of(checker, type))->lane =
        LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : NULL;
    break;
  case LLVMStore:
    add_access(checker, instruction, 1, true,
               size_of(checker, LLVMTypeOf(LLVMGetOperand(instruction, 0))));
    break;
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg:
    add_access(checker, instruction, 0, true,
               size_of(checker, LLVMTypeOf(LLVMGetOperand(instruction, 1))));
    break;
  case LLVMCall: list_call(checker, instruction); break;
  default: break;
  }
}
