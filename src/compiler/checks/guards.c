/* Putting a test round an access. */
#include "compiler/checks/pass.h"

/* ---- Undefined results ---- */

static bool may_overflow(LLVMValueRef instruction) {
  LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
  return (opcode == LLVMAdd || opcode == LLVMSub || opcode == LLVMMul || opcode == LLVMShl) &&
         offload_cc_has_flag(instruction, "nsw");
}

/* LLVM can see that private or local memory was never written. */
static bool may_be_undefined(LLVMValueRef instruction) {
  if (!LLVMIsALoadInst(instruction))
    return LLVMIsAFPToSIInst(instruction) || LLVMIsAFPToUIInst(instruction) ||
           (LLVMIsAExtractElementInst(instruction) &&
            !LLVMIsConstant(LLVMGetOperand(instruction, 1)));
  unsigned space = offload_cc_space_of(LLVMGetOperand(instruction, 0));
  return space != OFFLOAD_CC_GLOBAL && space != OFFLOAD_CC_CONSTANT;
}

typedef struct slice {
  offload_table seen;
  OFFLOAD_LIST(LLVMValueRef) instructions;
} slice;

static void add_to_slice(slice *found, LLVMValueRef value) {
  if (!LLVMIsAInstruction(value) || offload_cc_get(&found->seen, value)) return;
  offload_cc_put(&found->seen, value, value);
  OFFLOAD_CC_APPEND(&found->instructions, value);
}

static void make_defined(LLVMBuilderRef builder, LLVMValueRef instruction) {
  if (LLVMIsAGetElementPtrInst(instruction)) {
    LLVMSetIsInBounds(instruction, false);
  } else if (may_overflow(instruction)) {
    LLVMPositionBuilderBefore(builder, instruction);
    offload_cc_replace(instruction, LLVMBuildBinOp(builder, LLVMGetInstructionOpcode(instruction),
                                                   LLVMGetOperand(instruction, 0),
                                                   LLVMGetOperand(instruction, 1), ""));
  } else if (may_be_undefined(instruction)) {
    LLVMPositionBuilderBefore(builder, LLVMGetNextInstruction(instruction));
    LLVMValueRef frozen = LLVMBuildFreeze(builder, instruction, "");
    LLVMReplaceAllUsesWith(instruction, frozen);
    LLVMSetOperand(frozen, 0, instruction);
  }
}

/* LLVM may settle an undefined result one way for a test and another way for its access. So in
 * all that they are computed from, arithmetic wraps and unknown values are frozen. */
static void define_addresses(const offload_cc_checker *checker) {
  slice found = {0};
  for (size_t i = 0; i < checker->accesses.count; i++) {
    const offload_cc_access *access = &checker->accesses.items[i];
    add_to_slice(&found, offload_cc_pointer_of(access));
    add_to_slice(&found, access->skip);
    add_to_slice(&found, access->bytes);
  }
  for (size_t i = 0; i < checker->loop_tests.count; i++)
    add_to_slice(&found, LLVMGetCondition(checker->loop_tests.items[i]));
  for (size_t next = 0; next < found.instructions.count; next++) {
    LLVMValueRef instruction = found.instructions.items[next];
    if (LLVMIsALoadInst(instruction) || may_be_undefined(instruction)) continue;
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
      add_to_slice(&found, LLVMGetOperand(instruction, i));
  }
  for (size_t i = 0; i < found.instructions.count; i++)
    make_defined(checker->builder, found.instructions.items[i]);
  free(found.instructions.items);
  offload_table_free(&found.seen);
}

/* ---- Tests ---- */

/* The size of the elements, if the offset is a count of such and `bytes` fit in one; else 0. */
static int64_t element_bytes(LLVMValueRef offset, LLVMValueRef bytes) {
  if (LLVMGetInstructionOpcode(offset) != LLVMMul || !LLVMIsAConstantInt(bytes) ||
      LLVMIsNull(bytes) || !LLVMIsAConstantInt(LLVMGetOperand(offset, 1)))
    return 0;
  int64_t element = LLVMConstIntGetSExtValue(LLVMGetOperand(offset, 1));
  return element >= LLVMConstIntGetSExtValue(bytes) && !(element & (element - 1)) ? element : 0;
}

/* The limit depends on nothing that varies, so one comparison is left for each access. */
LLVMValueRef offload_cc_build_fits(const offload_cc_checker *checker, LLVMValueRef offset,
                                   LLVMValueRef bytes, LLVMValueRef size) {
  LLVMBuilderRef builder = checker->builder;
  int64_t element = element_bytes(offset, bytes);
  if (element) {
    int64_t spare = element - LLVMConstIntGetSExtValue(bytes);
    if (spare) size = LLVMBuildAdd(builder, size, offload_cc_size(checker, spare), "");
    LLVMValueRef count =
        LLVMBuildLShr(builder, size, offload_cc_size(checker, __builtin_ctzll(element)), "");
    return LLVMBuildICmp(builder, LLVMIntULT, LLVMGetOperand(offset, 0), count, "");
  }
  LLVMValueRef zero = offload_cc_size(checker, 0);
  LLVMValueRef limit = LLVMBuildSub(
      builder, size, LLVMBuildSub(builder, bytes, offload_cc_size(checker, 1), ""), "");
  limit = LLVMBuildSelect(builder, LLVMBuildICmp(builder, LLVMIntUGE, size, bytes, ""), limit, zero,
                          "");
  LLVMValueRef fits = LLVMBuildICmp(builder, LLVMIntULT, offset, limit, "");
  if (LLVMIsAConstantInt(bytes) && !LLVMIsNull(bytes)) return fits;
  return LLVMBuildOr(builder, fits, LLVMBuildIsNull(builder, bytes, ""), "");
}

static LLVMValueRef build_size(const offload_cc_checker *checker, const offload_cc_access *access) {
  unsigned space = offload_cc_space_of(offload_cc_pointer_of(access));
  LLVMValueRef size = NULL;
  for (size_t i = 0; i < access->target.candidates.count; i++) {
    const offload_cc_object *object = access->target.candidates.items[i];
    size = offload_cc_build_choice(
        checker, &access->target, i,
        offload_cc_lies_in(object, space) ? object->size : offload_cc_size(checker, 0), size);
  }
  return size;
}

static offload_status build_site(const offload_cc_checker *checker, const offload_cc_access *access,
                                 LLVMValueRef *chosen) {
  for (size_t i = 0; i < access->target.candidates.count; i++) {
    offload_site site = access->target.candidates.items[i]->site;
    site.file = access->place.file;
    site.line = access->place.line;
    site.writes = access->writes;
    if (access->alignment && site.kind != OFFLOAD_STRAY_SITE) {
      site.kind = OFFLOAD_MISALIGNED_SITE;
      site.element_size = access->alignment;
    }
    uint32_t number;
    OFFLOAD_TRY(
        offload_checks_add_site(&checker->unit->interface.checks[checker->index], &site, &number));
    *chosen = offload_cc_build_choice(checker, &access->target, i,
                                      LLVMConstInt(checker->word, number, false), *chosen);
  }
  return OFFLOAD_OK;
}

/* Builds what stands in for a failed access, and returns its result if it has one. */
static LLVMValueRef build_substitute(const offload_cc_checker *checker,
                                     const offload_cc_access *access, LLVMValueRef size) {
  LLVMValueRef instruction = access->instruction;
  if (LLVMIsAMemIntrinsic(instruction) && !access->writes)
    LLVMBuildMemSet(checker->builder, LLVMGetOperand(instruction, 0), LLVMConstNull(checker->byte),
                    LLVMGetOperand(instruction, 2), 1);
  if (!LLVMGetFirstUse(instruction)) return NULL;
  if (access->lane) return offload_cc_build_partial_load(checker, access, size);
  return LLVMConstNull(LLVMTypeOf(instruction));
}

static LLVMValueRef build_test(const offload_cc_checker *checker, const offload_cc_access *access,
                               LLVMValueRef size) {
  if (access->is_text) return offload_cc_build_text_test(checker, access, size);
  if (!access->alignment)
    return offload_cc_build_fits(checker, access->target.offset, access->bytes, size);
  LLVMBuilderRef builder = checker->builder;
  LLVMValueRef pointer = offload_cc_skip_aligned_steps(
      checker->layout, offload_cc_pointer_of(access), access->alignment);
  LLVMValueRef address = LLVMBuildPtrToInt(builder, pointer, checker->size, "");
  return LLVMBuildIsNull(
      builder, LLVMBuildAnd(builder, address, offload_cc_size(checker, access->alignment - 1), ""),
      "");
}

/* The guard of an instruction's second access goes inside that of its first. */
static offload_status guard(const offload_cc_checker *checker, const offload_cc_access *access) {
  LLVMBuilderRef builder = checker->builder;
  LLVMValueRef instruction = access->instruction, site = NULL;
  LLVMPositionBuilderBefore(builder, instruction);
  LLVMValueRef size = access->alignment ? offload_cc_size(checker, 0) : build_size(checker, access);
  LLVMValueRef fits = build_test(checker, access, size);
  LLVMValueRef cut = LLVMBuildFreeze(builder, fits, "");
  offload_cc_cut_after(builder, cut);
  offload_cc_cut_after(builder, instruction);
  LLVMBasicBlockRef head = LLVMGetInstructionParent(cut),
                    body = LLVMGetInstructionParent(instruction);
  LLVMBasicBlockRef after = LLVMGetSuccessor(LLVMGetBasicBlockTerminator(body), 0);
  LLVMBasicBlockRef failure = LLVMInsertBasicBlockInContext(checker->unit->context, after, "");
  LLVMInstructionEraseFromParent(LLVMGetNextInstruction(cut));
  LLVMInstructionEraseFromParent(cut);
  LLVMPositionBuilderAtEnd(builder, head);
  offload_cc_mark_likely(LLVMBuildCondBr(builder, fits, body, failure));

  LLVMPositionBuilderAtEnd(builder, failure);
  OFFLOAD_TRY(build_site(checker, access, &site));
  offload_cc_build_report(checker, site, access->target.offset, size);
  LLVMValueRef substitute = build_substitute(checker, access, size);
  LLVMBuildBr(builder, after);
  if (!substitute) return OFFLOAD_OK;
  offload_cc_position_at_start(builder, after);
  LLVMValueRef result = LLVMBuildPhi(builder, LLVMTypeOf(instruction), "");
  LLVMReplaceAllUsesWith(instruction, result);
  offload_cc_add_incoming(result, instruction, body);
  offload_cc_add_incoming(result, substitute, failure);
  return OFFLOAD_OK;
}

offload_status offload_cc_guard_accesses(offload_cc_checker *checker) {
  define_addresses(checker);
  for (size_t i = 0; i < checker->accesses.count; i++)
    OFFLOAD_TRY(guard(checker, &checker->accesses.items[i]));
  return OFFLOAD_OK;
}
