/* Taking tests out of loops.
 *
 * An innermost loop gets a copy without the tests that can be made beforehand, for its first and
 * last trips. When they fail, the original runs, and finds the access that strays, if any does. */
#include "compiler/checks/pass.h"

/* Instructions. These keep the build short. */
enum { LARGEST_COPIED = 400, MOST_COPIED = 2000 };

typedef struct loop_survey {
  offload_cc_block *const *blocks; /* the header comes first */
  unsigned count, size;
  bool innermost, writes, synchronises;
  LLVMBasicBlockRef preheader;
} loop_survey;

/* The whole group must reach one and the same call of these. */
static bool synchronises(LLVMValueRef instruction) {
  if (!LLVMIsACallInst(instruction)) return false;
  LLVMValueRef callee = LLVMGetCalledValue(instruction);
  const char *name = offload_cc_plain_name(callee);
  return !LLVMIsDeclaration(callee) || strstr(name, "barrier") ||
         (strstr(name, "group") && strncmp(name, "get_", 4) != 0);
}

static bool may_write(LLVMValueRef instruction) {
  if (LLVMIsAStoreInst(instruction) || LLVMIsAFenceInst(instruction) ||
      LLVMIsAMemIntrinsic(instruction))
    return true;
  return offload_cc_is_individual(instruction) && !offload_cc_calls(instruction, "llvm.lifetime") &&
         !offload_cc_calls(instruction, "_Z6vload");
}

static loop_survey survey_loop(const offload_cc_flow *flow, const offload_cc_block *header) {
  loop_survey loop = {.blocks = flow->blocks + header->index, .innermost = true};
  for (unsigned i = header->index;
       i < flow->count && offload_cc_is_in_loop(flow->blocks[i], header); i++, loop.count++) {
    loop.innermost &= flow->blocks[i]->loop == header;
    OFFLOAD_EACH_INSTRUCTION (instruction, flow->blocks[i]->handle) {
      loop.size++;
      loop.writes |= may_write(instruction);
      loop.synchronises |= synchronises(instruction);
    }
  }
  loop.preheader =
      header->predecessors[offload_cc_is_in_loop(header->predecessors[0], header)]->handle;
  return loop;
}

/* In `for (j = starts[i]; j < starts[i + 1]; j++)` the bound is a load. The header runs at least
 * once, so it may move out of a loop that writes nothing. Its guard follows it. */
static void hoist_bound(const offload_cc_ranges *ranges, LLVMValueRef load) {
  const offload_cc_accesses *accesses = &ranges->checker->accesses;
  if (!offload_cc_hoist(ranges, LLVMGetOperand(load, 0))) return;
  for (const offload_cc_access *each = accesses->items; each < accesses->items + accesses->count;
       each++)
    if (each->instruction == load && (!offload_cc_hoist(ranges, each->target.offset) ||
                                      !offload_cc_hoist(ranges, each->target.number)))
      return;
  LLVMInstructionRemoveFromParent(load);
  LLVMInsertIntoBuilder(ranges->checker->builder, load);
}

static void hoist_bounds(const offload_cc_ranges *ranges) {
  OFFLOAD_LIST(LLVMValueRef) loads = {0};
  OFFLOAD_EACH_INSTRUCTION (instruction, ranges->loop->handle)
    if (LLVMIsALoadInst(instruction)) OFFLOAD_CC_APPEND(&loads, instruction);
  for (size_t i = 0; i < loads.count; i++) hoist_bound(ranges, loads.items[i]);
  free(loads.items);
}

static LLVMValueRef copy_of(const offload_table *copies, LLVMValueRef value) {
  LLVMValueRef copy = offload_cc_get(copies, value);
  return copy ? copy : value;
}

static LLVMBasicBlockRef copy_of_block(const offload_table *copies, LLVMBasicBlockRef block) {
  return LLVMValueAsBasicBlock(copy_of(copies, LLVMBasicBlockAsValue(block)));
}

/* Gives `to` the entries that the phi has for blocks of the loop, or all if it is its copy. */
static void copy_incoming(const offload_table *copies, LLVMValueRef phi, LLVMValueRef to) {
  for (unsigned i = 0, count = LLVMCountIncoming(phi); i < count; i++) {
    LLVMBasicBlockRef block = LLVMGetIncomingBlock(phi, i), copy = copy_of_block(copies, block);
    if (to != phi || copy != block)
      offload_cc_add_incoming(to, copy_of(copies, LLVMGetIncomingValue(phi, i)), copy);
  }
}

/* The loop is in closed form, so only the phis of its exits use its values. */
static void connect_copy(const loop_survey *loop, const offload_cc_block *block,
                         offload_table *copies, offload_table *exits) {
  OFFLOAD_EACH_INSTRUCTION (instruction, block->handle) {
    LLVMValueRef copy = copy_of(copies, instruction);
    if (LLVMIsAPHINode(copy))
      copy_incoming(copies, instruction, copy);
    else
      for (int i = 0; i < LLVMGetNumOperands(copy); i++)
        LLVMSetOperand(copy, i, copy_of(copies, LLVMGetOperand(copy, i)));
  }
  for (unsigned i = 0; i < block->successor_count; i++) {
    offload_cc_block *next = block->successors[i];
    if (offload_cc_is_in_loop(next, loop->blocks[0]) || offload_cc_get(exits, next)) continue;
    offload_cc_put(exits, next, next);
    OFFLOAD_EACH_INSTRUCTION (phi, next->handle)
      if (LLVMIsAPHINode(phi)) copy_incoming(copies, phi, phi);
  }
}

static offload_table copy_loop(const offload_cc_checker *checker, const loop_survey *loop) {
  LLVMBuilderRef builder = checker->builder;
  offload_table copies = {0}, exits = {0};
  for (unsigned i = 0; i < loop->count; i++) {
    LLVMBasicBlockRef block = loop->blocks[i]->handle;
    LLVMBasicBlockRef copy =
        LLVMInsertBasicBlockInContext(checker->unit->context, loop->blocks[0]->handle, "");
    offload_cc_put(&copies, LLVMBasicBlockAsValue(block), LLVMBasicBlockAsValue(copy));
    LLVMPositionBuilderAtEnd(builder, copy);
    OFFLOAD_EACH_INSTRUCTION (instruction, block) {
      bool phi = LLVMIsAPHINode(instruction);
      LLVMValueRef made = phi ? LLVMBuildPhi(builder, LLVMTypeOf(instruction), "")
                              : LLVMInstructionClone(instruction);
      if (!phi) LLVMInsertIntoBuilder(builder, made);
      offload_cc_put(&copies, instruction, made);
    }
  }
  for (unsigned i = 0; i < loop->count; i++) connect_copy(loop, loop->blocks[i], &copies, &exits);
  offload_table_free(&exits);
  return copies;
}

static void copy_access(offload_cc_checker *checker, const offload_table *copies, size_t index) {
  offload_cc_access copy = checker->accesses.items[index];
  LLVMValueRef *values[] = {&copy.instruction, &copy.skip, &copy.bytes, &copy.target.number,
                            &copy.target.offset};
  for (size_t i = 0; i < OFFLOAD_LENGTH(values); i++) *values[i] = copy_of(copies, *values[i]);
  OFFLOAD_CC_APPEND(&checker->accesses, copy);
}

/* Returns whether it made a copy. */
static bool version_loop(offload_cc_checker *checker, offload_cc_ranges *ranges,
                         const loop_survey *loop) {
  LLVMBuilderRef builder = checker->builder;
  LLVMValueRef entry = LLVMGetBasicBlockTerminator(loop->preheader), all = NULL;
  LLVMPositionBuilderBefore(builder, entry);
  OFFLOAD_LIST(size_t) left = {0};
  if (!loop->writes) hoist_bounds(ranges);
  for (size_t i = 0; i < checker->accesses.count; i++) {
    const offload_cc_access *access = &checker->accesses.items[i];
    const offload_cc_block *block = offload_cc_block_of(ranges->flow, access->instruction);
    if (!offload_cc_is_in_loop(block, ranges->loop)) continue;
    LLVMValueRef test = block == ranges->loop ? NULL : offload_cc_build_range_test(ranges, access);
    if (!test) OFFLOAD_CC_APPEND(&left, i);
    if (test) all = all ? LLVMBuildAnd(builder, all, test, "") : test;
  }
  if (all) {
    offload_table copies = copy_loop(checker, loop);
    for (size_t i = 0; i < left.count; i++) copy_access(checker, &copies, left.items[i]);
    LLVMInstructionEraseFromParent(entry);
    LLVMPositionBuilderAtEnd(builder, loop->preheader);
    entry = LLVMBuildCondBr(builder, all, copy_of_block(&copies, ranges->loop->handle),
                            ranges->loop->handle);
    offload_cc_mark_likely(entry);
    OFFLOAD_CC_APPEND(&checker->loop_tests, entry);
    offload_table_free(&copies);
  }
  free(left.items);
  return all != NULL;
}

static void drop_proved(offload_cc_checker *checker, const offload_cc_flow *flow) {
  size_t kept = 0;
  for (size_t i = 0; i < checker->accesses.count; i++) {
    offload_cc_ranges ranges = {.checker = checker, .flow = flow};
    LLVMPositionBuilderBefore(checker->builder, checker->accesses.items[i].instruction);
    LLVMValueRef test = offload_cc_build_range_test(&ranges, &checker->accesses.items[i]);
    if (test != LLVMConstAllOnes(checker->bit))
      checker->accesses.items[kept++] = checker->accesses.items[i];
    offload_table_free(&ranges.known);
  }
  checker->accesses.count = kept;
}

void offload_cc_remove_tests(offload_cc_checker *checker) {
  const offload_cc_flow *flow = offload_cc_analyse(checker->hidden.kernel, 0);
  if (flow->irreducible) return;
  drop_proved(checker, flow);
  unsigned copied = 0;
  for (unsigned i = 0; i < flow->count && copied < MOST_COPIED; i++) {
    if (flow->blocks[i]->loop != flow->blocks[i]) continue;
    loop_survey loop = survey_loop(flow, flow->blocks[i]);
    if (!loop.innermost || loop.synchronises || loop.size > LARGEST_COPIED) continue;
    offload_cc_ranges ranges = {.checker = checker, .flow = flow, .loop = flow->blocks[i]};
    if (version_loop(checker, &ranges, &loop)) copied += loop.size;
    offload_table_free(&ranges.known);
  }
}
