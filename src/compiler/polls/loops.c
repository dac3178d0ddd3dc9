#include "compiler/polls/loops.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>

/* On a GPU, every work-item of the device may be contending for one address. */
enum { CALL_WEIGHT = 32, VOLATILE_WEIGHT = 32, ATOMIC_WEIGHT = 128, SWAP_WEIGHT = 1024 };

enum { LARGEST_STEP = 1 << 16 };

static const char few_trips[] = "offload.few.trips";

typedef struct block {
  LLVMBasicBlockRef handle;
  unsigned order; /* from 1, in post-order: a back edge never leads to an earlier block */
  unsigned successors_seen;
  uint64_t weight;
  bool in_long_loop;
  const struct block *loop; /* the header of the latest loop that it was found in */
  unsigned visit;
} block;

typedef struct survey {
  offload_table blocks;
  block *header, **body, **stack;
  unsigned body_size, visits;
  bool irreducible;
} survey;

#define EACH_PREDECESSOR(self, from, to)                                                           \
  for (LLVMUseRef use = LLVMGetFirstUse(LLVMBasicBlockAsValue((to)->handle)); use;                 \
       use = LLVMGetNextUse(use))                                                                  \
    if (((from) = block_of(self, LLVMGetUser(use))))

/* NULL for what is no instruction, or cannot be reached. */
static block *block_of(const survey *self, LLVMValueRef value) {
  return LLVMIsAInstruction(value) ? offload_cc_get(&self->blocks, LLVMGetInstructionParent(value))
                                   : NULL;
}

static bool is_inside(const survey *self, const block *found) {
  return found && found->loop == self->header;
}

/* ---- Blocks ---- */

static bool is_local(LLVMValueRef pointer) {
  return offload_cc_space_of(pointer) == OFFLOAD_CC_LOCAL;
}

static unsigned weigh(LLVMValueRef instruction, bool gpu) {
  if (LLVMIsACallInst(instruction)) {
    if (offload_cc_calls(instruction, OFFLOAD_CC_RARE_PREFIX)) return 0;
    LLVMValueRef callee = LLVMGetCalledValue(instruction);
    /* It may have loops of its own. On a GPU only the rare paths of the maths are out of line. */
    if (!gpu && LLVMIsAFunction(callee) && !LLVMIsDeclaration(callee))
      return OFFLOAD_CC_POLL_INTERVAL;
    return offload_cc_calls(instruction, "llvm.") ? 1 : CALL_WEIGHT;
  }
  if (!gpu) return 1;
  if (LLVMIsAAtomicRMWInst(instruction) || LLVMIsAAtomicCmpXchgInst(instruction)) {
    if (is_local(LLVMGetOperand(instruction, 0))) return VOLATILE_WEIGHT;
    return LLVMGetFirstUse(instruction) ? SWAP_WEIGHT : ATOMIC_WEIGHT;
  }
  return offload_cc_is_access(instruction) && LLVMGetVolatile(instruction) ? VOLATILE_WEIGHT : 1;
}

static block *discover(survey *self, LLVMBasicBlockRef handle, bool gpu) {
  block *found = offload_cc_allocate(1, sizeof *found);
  found->handle = handle;
  OFFLOAD_EACH_INSTRUCTION (instruction, handle) found->weight += weigh(instruction, gpu);
  offload_cc_put(&self->blocks, handle, found);
  return found;
}

/* Returns the blocks in post-order, ending in NULL. */
static block **order_blocks(survey *self, LLVMValueRef function, bool gpu) {
  block **order = offload_cc_allocate(LLVMCountBasicBlocks(function) + 1, sizeof(block *));
  unsigned height = 0, count = 0;
  self->stack[height++] = discover(self, LLVMGetEntryBasicBlock(function), gpu);
  while (height) {
    block *top = self->stack[height - 1];
    LLVMValueRef end = LLVMGetBasicBlockTerminator(top->handle);
    if (top->successors_seen == LLVMGetNumSuccessors(end)) {
      order[count++] = self->stack[--height];
      top->order = count;
      continue;
    }
    LLVMBasicBlockRef next = LLVMGetSuccessor(end, top->successors_seen++);
    if (!offload_cc_get(&self->blocks, next)) self->stack[height++] = discover(self, next, gpu);
  }
  return order;
}

/* Walks backwards from the header's back edges, but not through `avoided`, and lists the blocks
 * that it meets in `found`. The header is among them if some trip can avoid that block. */
static unsigned walk_back(survey *self, const block *avoided, block **found) {
  unsigned count = 0, visit = ++self->visits;
  for (unsigned next = 0; next <= count; next++) {
    block *to = next ? found[next - 1] : self->header, *from;
    if (next && to == self->header) continue;
    EACH_PREDECESSOR(self, from, to) {
      if (from->order > self->header->order) {
        self->irreducible |= to != self->header;
      } else if (from != avoided && from->visit != visit) {
        from->visit = visit;
        found[count++] = from;
      }
    }
  }
  return count;
}

static bool is_in_every_trip(survey *self, const block *member) {
  walk_back(self, member, self->stack);
  return self->header->visit != self->visits;
}

/* ---- Promises ---- */

static unsigned loop_kind(LLVMValueRef branch) {
  return offload_cc_metadata_kind(LLVMGetTypeContext(LLVMTypeOf(branch)), "llvm.loop");
}

static LLVMMetadataRef option(LLVMContextRef context, const char *text) {
  LLVMMetadataRef name = LLVMMDStringInContext2(context, text, strlen(text));
  return LLVMMDNodeInContext2(context, &name, 1);
}

void offload_cc_mark_few_trips(LLVMValueRef branch) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(branch));
  /* A loop's metadata starts with itself. */
  LLVMMetadataRef fields[] = {LLVMTemporaryMDNode(context, NULL, 0), option(context, few_trips)};
  LLVMMetadataRef options = LLVMMDNodeInContext2(context, fields, OFFLOAD_LENGTH(fields));
  LLVMMetadataReplaceAllUsesWith(fields[0], options);
  LLVMSetMetadata(branch, loop_kind(branch), LLVMMetadataAsValue(context, options));
}

static bool has_option(LLVMValueRef branch, const char *text) {
  LLVMValueRef options = branch ? LLVMGetMetadata(branch, loop_kind(branch)) : NULL;
  for (int i = 1; options && i < LLVMGetNumOperands(options); i++)
    if (LLVMValueAsMetadata(LLVMGetOperand(options, i)) ==
        option(LLVMGetTypeContext(LLVMTypeOf(branch)), text))
      return true;
  return false;
}

/* ---- Counters ---- */

static bool is_word(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMIntegerTypeKind &&
         (LLVMGetIntTypeWidth(type) == 32 || LLVMGetIntTypeWidth(type) == 64);
}

/* Which of a header's two ways in comes from outside the loop. */
static unsigned entry_of(const survey *self, LLVMValueRef phi) {
  return is_inside(self, offload_cc_get(&self->blocks, LLVMGetIncomingBlock(phi, 0)));
}

static bool find_counter(const survey *self, offload_cc_count *count) {
  LLVMValueRef value = count->value;
  LLVMValueRef phi = LLVMGetInstructionOpcode(value) == LLVMAdd ? LLVMGetOperand(value, 0) : value;
  if (!LLVMIsAPHINode(phi) || block_of(self, phi) != self->header || LLVMCountIncoming(phi) != 2 ||
      !is_word(phi))
    return false;
  unsigned entry = entry_of(self, phi);
  LLVMValueRef next = LLVMGetIncomingValue(phi, !entry);
  if ((value != phi && value != next) || LLVMGetInstructionOpcode(next) != LLVMAdd ||
      LLVMGetOperand(next, 0) != phi)
    return false;
  count->counter = phi;
  count->start = LLVMGetIncomingValue(phi, entry);
  LLVMValueRef step = LLVMGetOperand(next, 1);
  /* A loop of few trips never runs in strips, so the size of its step does not matter. */
  count->step = LLVMIsAConstantInt(step) ? LLVMConstIntGetSExtValue(step)
                                         : has_option(count->branch, few_trips) &&
                                               !is_inside(self, block_of(self, step));
  return count->step && count->step >= -LARGEST_STEP && count->step <= LARGEST_STEP;
}

/* The predicate that holds of the value and the bound in a trip that goes on. */
static LLVMIntPredicate orient(LLVMIntPredicate predicate, bool negate, bool swap) {
  static const LLVMIntPredicate pairs[][2][2] = {
      {{LLVMIntEQ, LLVMIntEQ}, {LLVMIntNE, LLVMIntNE}},
      {{LLVMIntULT, LLVMIntUGT}, {LLVMIntUGE, LLVMIntULE}},
      {{LLVMIntSLT, LLVMIntSGT}, {LLVMIntSGE, LLVMIntSLE}}};
  for (size_t i = 0; i < 4 * OFFLOAD_LENGTH(pairs); i++)
    if (pairs[i / 4][i / 2 % 2][i % 2] == predicate)
      return pairs[i / 4][(i / 2 % 2) ^ negate][(i % 2) ^ swap];
  return LLVMIntEQ;
}

static bool suits_step(LLVMIntPredicate predicate, int64_t step) {
  if (predicate == LLVMIntNE) return (llabs(step) & (llabs(step) - 1)) == 0;
  return step > 0 ? predicate == LLVMIntULT || predicate == LLVMIntSLT
                  : predicate == LLVMIntUGT || predicate == LLVMIntSGT;
}

static bool compares_counter(const survey *self, LLVMValueRef comparison, offload_cc_count *count) {
  for (unsigned side = 0; side < 2 && LLVMIsAICmpInst(comparison); side++) {
    count->comparison = comparison;
    count->value = LLVMGetOperand(comparison, side);
    count->bound = LLVMGetOperand(comparison, !side);
    count->predicate = orient(LLVMGetICmpPredicate(comparison), count->onward, side);
    if (!is_inside(self, block_of(self, count->bound)) && find_counter(self, count) &&
        suits_step(count->predicate, count->step))
      return true;
  }
  return false;
}

static bool tests_counter(const survey *self, LLVMValueRef condition, offload_cc_count *count) {
  if (compares_counter(self, condition, count)) return true;
  /* Going on must need both halves: they are joined by "and", or by "or" where true leaves. */
  LLVMValueRef leaving = LLVMConstInt(LLVMTypeOf(condition), count->onward, false);
  unsigned second = 1;
  if (LLVMIsASelectInst(condition) && LLVMGetOperand(condition, 2 - count->onward) == leaving)
    second += count->onward;
  else if (LLVMGetInstructionOpcode(condition) != (count->onward ? LLVMOr : LLVMAnd))
    return false;
  return compares_counter(self, LLVMGetOperand(condition, 0), count) ||
         compares_counter(self, LLVMGetOperand(condition, second), count);
}

/* The block's branch, if one of its ways leaves the loop and the other, `onward`, does not. */
static LLVMValueRef find_exit(const survey *self, const block *member, unsigned *onward) {
  LLVMValueRef end = LLVMGetBasicBlockTerminator(member->handle);
  if (!LLVMIsABranchInst(end) || !LLVMIsConditional(end)) return NULL;
  bool stays[2];
  for (unsigned way = 0; way < 2; way++)
    stays[way] = is_inside(self, offload_cc_get(&self->blocks, LLVMGetSuccessor(end, way)));
  *onward = stays[1];
  return stays[0] != stays[1] ? end : NULL;
}

static offload_cc_count find_count(survey *self) {
  for (unsigned i = 0; i < self->body_size && !self->irreducible; i++) {
    offload_cc_count count = {0};
    count.branch = find_exit(self, self->body[i], &count.onward);
    if (count.branch && tests_counter(self, LLVMGetCondition(count.branch), &count) &&
        is_in_every_trip(self, self->body[i]))
      return count;
  }
  return (offload_cc_count){0};
}

/* The most trips where that is a small constant, and otherwise 0. */
static uint64_t constant_trips(const offload_cc_count *count) {
  if (!count->branch || !LLVMIsAConstantInt(count->start) || !LLVMIsAConstantInt(count->bound))
    return 0;
  int64_t start = LLVMConstIntGetSExtValue(count->start);
  int64_t bound = LLVMConstIntGetSExtValue(count->bound), step = count->step;
  if (start != (int16_t)start || bound != (int16_t)bound || (bound - start) / step <= 0) return 0;
  /* A counter that steps over its bound may go round for ever. */
  bool ends =
      (bound - start) % step == 0 || (count->predicate != LLVMIntNE && step > 0 && bound > 0);
  return ends ? (uint64_t)((bound - start) / step) + 1 : 0;
}

/* ---- Counters that halve or double, as those of a reduction's tree do ---- */

enum { SMALL = 1 << 16 };

static uint64_t constant_operand(LLVMValueRef value, unsigned index) {
  LLVMValueRef operand = LLVMGetOperand(value, index);
  return LLVMIsAConstantInt(operand) ? LLVMConstIntGetZExtValue(operand) : 0;
}

static bool is_halving(LLVMValueRef value) {
  switch (LLVMGetInstructionOpcode(value)) {
  case LLVMLShr:
  case LLVMAShr: return constant_operand(value, 1) - 1 < 16;
  case LLVMUDiv:
  case LLVMSDiv: return constant_operand(value, 1) - 2 < SMALL;
  default: return false;
  }
}

static bool is_doubling(LLVMValueRef value) {
  LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
  return (opcode == LLVMShl && constant_operand(value, 1) - 1 < 3) ||
         (opcode == LLVMMul && constant_operand(value, 1) - 2 < 7);
}

/* Whether the value is from 0 to SMALL, as a group's sizes are. */
static bool is_small(LLVMValueRef value) {
  if (!is_word(value)) return false;
  if (LLVMIsAConstantInt(value)) return LLVMConstIntGetZExtValue(value) <= SMALL;
  if (LLVMIsAZExtInst(value) || LLVMIsASExtInst(value) || LLVMIsATruncInst(value) ||
      is_halving(value))
    return is_small(LLVMGetOperand(value, 0));
  return offload_cc_calls(value, "llvm.nvvm.read.ptx.sreg.ntid") ||
         offload_cc_calls(value, "_Z14get_local_sizej");
}

/* Whether the value is 0 once the halving `counter` is. */
static bool vanishes_with(LLVMValueRef value, LLVMValueRef counter) {
  return value == counter ||
         (is_halving(value) && vanishes_with(LLVMGetOperand(value, 0), counter));
}

/* A builder folds constants, and so adds no instruction. */
static bool holds_at_zero(LLVMIntPredicate predicate, LLVMValueRef bound) {
  LLVMTypeRef type = LLVMTypeOf(bound);
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetTypeContext(type));
  bool holds = !LLVMIsNull(LLVMBuildICmp(builder, predicate, LLVMConstNull(type), bound, ""));
  LLVMDisposeBuilder(builder);
  return holds;
}

/* The most trips of a loop that goes on while `value predicate bound`, or 0 if that is unknown. */
static uint64_t scaled_trips(LLVMValueRef counter, unsigned entry, LLVMValueRef value,
                             LLVMIntPredicate predicate, LLVMValueRef bound) {
  LLVMValueRef start = LLVMGetIncomingValue(counter, entry);
  LLVMValueRef next = LLVMGetIncomingValue(counter, !entry);
  uint64_t small_trips = __builtin_ctz(SMALL) + 2;
  if (is_doubling(next) && LLVMGetOperand(next, 0) == counter) {
    bool rises = predicate == LLVMIntULT || predicate == LLVMIntSLT || predicate == LLVMIntULE ||
                 predicate == LLVMIntSLE;
    bool starts = LLVMIsAConstantInt(start) && is_small(start) && !LLVMIsNull(start);
    return rises && starts && is_small(bound) && (value == counter || value == next) ? small_trips
                                                                                     : 0;
  }
  if (!is_halving(next) || LLVMGetOperand(next, 0) != counter || !vanishes_with(value, counter) ||
      !LLVMIsAConstantInt(bound) || holds_at_zero(predicate, bound))
    return 0;
  if (is_small(start)) return small_trips;
  /* Shifting a negative number ends at -1, and not at 0. */
  bool ends =
      LLVMGetInstructionOpcode(next) != LLVMAShr ||
      ((predicate == LLVMIntSGT || predicate == LLVMIntSGE) && (value == counter || value == next));
  return ends ? LLVMGetIntTypeWidth(LLVMTypeOf(counter)) + 1 : 0;
}

static uint64_t trips_of_tree(survey *self) {
  for (unsigned i = 0; i < self->body_size && !self->irreducible; i++) {
    unsigned onward;
    LLVMValueRef end = find_exit(self, self->body[i], &onward);
    LLVMValueRef test = end ? LLVMIsAICmpInst(LLVMGetCondition(end)) : NULL;
    for (LLVMValueRef phi = LLVMGetFirstInstruction(self->header->handle);
         test && LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
      for (unsigned side = 0; side < 2 && is_word(phi) && LLVMCountIncoming(phi) == 2; side++) {
        uint64_t trips = scaled_trips(phi, entry_of(self, phi), LLVMGetOperand(test, side),
                                      orient(LLVMGetICmpPredicate(test), onward, side),
                                      LLVMGetOperand(test, !side));
        if (trips && is_in_every_trip(self, self->body[i])) return trips;
      }
  }
  return 0;
}

/* ---- Loops ---- */

/* LLVM's vectoriser marks its scalar loop in this way only if that runs no more than the rest. */
static bool has_few_trips(const offload_cc_count *count) {
  return has_option(count->branch, few_trips) ||
         (llabs(count->step) == 1 && has_option(count->branch, "llvm.loop.isvectorized") &&
          has_option(count->branch, "llvm.loop.unroll.runtime.disable"));
}

static LLVMValueRef find_barrier(survey *self) {
  for (unsigned i = 0; i < self->body_size && !self->irreducible; i++)
    OFFLOAD_EACH_INSTRUCTION (instruction, self->body[i]->handle)
      if (strcmp(offload_cc_callee(instruction), "llvm.nvvm.barrier0") == 0 &&
          is_in_every_trip(self, self->body[i]))
        return instruction;
  return NULL;
}

/* Describes the loop that starts at the survey's header, and returns whether it is a long one. */
static bool describe(survey *self, offload_cc_loop *loop) {
  self->irreducible = false;
  self->body_size = walk_back(self, NULL, self->body);
  if (!self->body_size) return false;
  *loop = (offload_cc_loop){.first = LLVMGetFirstInstruction(self->header->handle), .weight = 1};
  while (LLVMIsAPHINode(loop->first)) loop->first = LLVMGetNextInstruction(loop->first);
  for (unsigned i = 0; i < self->body_size; i++) {
    block *member = self->body[i];
    member->loop = self->header;
    loop->has_long_loops |= member->in_long_loop;
    if (!member->in_long_loop) loop->weight += member->weight;
  }
  loop->count = find_count(self);
  if (!loop->has_long_loops && has_few_trips(&loop->count)) return false;
  uint64_t trips = constant_trips(&loop->count);
  if (!trips) trips = trips_of_tree(self);
  bool is_short =
      trips && !loop->has_long_loops && trips * loop->weight <= OFFLOAD_CC_POLL_INTERVAL;
  for (unsigned i = 0; i < self->body_size; i++) {
    if (is_short) self->body[i]->weight *= trips;
    self->body[i]->in_long_loop = !is_short;
  }
  loop->barrier = find_barrier(self);
  return !is_short;
}

offload_cc_loops offload_cc_find_long_loops(LLVMValueRef function, bool gpu) {
  unsigned room = LLVMCountBasicBlocks(function);
  survey self = {.body = offload_cc_allocate(room, sizeof(block *)),
                 .stack = offload_cc_allocate(room, sizeof(block *))};
  block **order = order_blocks(&self, function, gpu);
  offload_cc_loops loops = {0};
  for (block **each = order; *each; each++) {
    self.header = *each;
    offload_cc_loop loop;
    if (describe(&self, &loop)) OFFLOAD_CC_APPEND(&loops, loop);
  }
  for (block **each = order; *each; each++) free(*each);
  free(order);
  free(self.body);
  free(self.stack);
  offload_table_free(&self.blocks);
  return loops;
}
