/* The least and the greatest value that an integer takes in a loop.
 *
 * The bounds are built as code before the loop, with a condition under which they hold: that
 * nothing wraps on the way. Where all inputs are constants, LLVM's builder folds that code, which
 * makes it a proof at compile time. Values are read as signed. */
#include "compiler/checks/pass.h"

enum { DEEPEST = 40 };

typedef struct range {
  LLVMValueRef low, high; /* i64; NULL where nothing is known */
  LLVMValueRef holds;     /* i1 */
  unsigned bits;          /* both bounds fit a signed integer this wide */
} range;

static range range_of(offload_cc_ranges *ranges, LLVMValueRef value, unsigned depth);

static const range UNKNOWN;

/* ---- Values that a loop does not change ---- */

static bool cannot_fail(LLVMValueRef instruction) {
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMSDiv:
  case LLVMUDiv:
  case LLVMSRem:
  case LLVMURem: {
    LLVMValueRef divisor = LLVMIsAConstantInt(LLVMGetOperand(instruction, 1));
    return divisor && LLVMConstIntGetSExtValue(divisor) > 0;
  }
  case LLVMCall:
    return offload_cc_is_pure_call(instruction) &&
           !strstr(offload_cc_callee(instruction), "group_");
  default:
    return LLVMIsABinaryOperator(instruction) || LLVMIsACastInst(instruction) ||
           LLVMIsAGetElementPtrInst(instruction) || LLVMIsACmpInst(instruction) ||
           LLVMIsASelectInst(instruction);
  }
}

static bool hoist(const offload_cc_ranges *ranges, LLVMValueRef value, unsigned depth) {
  if (!LLVMIsAInstruction(value) ||
      !offload_cc_is_in_loop(offload_cc_block_of(ranges->flow, value), ranges->loop))
    return true;
  if (depth == DEEPEST / 4 || !cannot_fail(value)) return false;
  for (int i = 0; i < LLVMGetNumOperands(value); i++)
    if (!hoist(ranges, LLVMGetOperand(value, i), depth + 1)) return false;
  LLVMInstructionRemoveFromParent(value);
  LLVMInsertIntoBuilder(ranges->checker->builder, value);
  return true;
}

bool offload_cc_hoist(const offload_cc_ranges *ranges, LLVMValueRef value) {
  return hoist(ranges, value, 0);
}

/* ---- Arithmetic on ranges ---- */

static LLVMValueRef both(const offload_cc_ranges *ranges, LLVMValueRef a, LLVMValueRef b) {
  if (LLVMIsAConstantInt(a)) return LLVMIsNull(a) ? a : b;
  if (LLVMIsAConstantInt(b)) return LLVMIsNull(b) ? b : a;
  return a == b ? a : LLVMBuildAnd(ranges->checker->builder, a, b, "");
}

static void require(const offload_cc_ranges *ranges, range *known, LLVMValueRef value,
                    LLVMIntPredicate predicate, int64_t bound) {
  known->holds = both(ranges, known->holds,
                      LLVMBuildICmp(ranges->checker->builder, predicate, value,
                                    offload_cc_size(ranges->checker, bound), ""));
}

static range not_negative(const offload_cc_ranges *ranges, range known) {
  require(ranges, &known, known.low, LLVMIntSGE, 0);
  return known;
}

static range narrowed(const offload_cc_ranges *ranges, range known, unsigned bits) {
  if (known.bits <= bits) return known;
  require(ranges, &known, known.low, LLVMIntSGE, -((int64_t)1 << (bits - 1)));
  require(ranges, &known, known.high, LLVMIntSLT, (int64_t)1 << (bits - 1));
  known.bits = bits;
  return known;
}

static unsigned bits_of(int64_t number) { return 64 - (unsigned)__builtin_clrsbll(number); }

static unsigned larger(unsigned a, unsigned b) { return a > b ? a : b; }

static range between(const offload_cc_ranges *ranges, int64_t low, int64_t high) {
  return (range){offload_cc_size(ranges->checker, low), offload_cc_size(ranges->checker, high),
                 LLVMConstAllOnes(ranges->checker->bit), larger(bits_of(low), bits_of(high))};
}

static range reversed(range known) {
  return (range){known.high, known.low, known.holds, known.bits};
}

static range combine(const offload_cc_ranges *ranges, LLVMOpcode opcode, range a, range b,
                     unsigned bits) {
  LLVMBuilderRef builder = ranges->checker->builder;
  LLVMValueRef low = LLVMBuildBinOp(builder, opcode, a.low, b.low, "");
  bool single = a.low == a.high && b.low == b.high;
  return (range){low, single ? low : LLVMBuildBinOp(builder, opcode, a.high, b.high, ""),
                 both(ranges, a.holds, b.holds), bits};
}

static range sum(const offload_cc_ranges *ranges, LLVMOpcode opcode, range a, range b) {
  a = narrowed(ranges, a, 63);
  b = narrowed(ranges, b, 63);
  return combine(ranges, opcode, a, opcode == LLVMSub ? reversed(b) : b,
                 larger(a.bits, b.bits) + 1);
}

static bool is_constant(range known) {
  return known.low == known.high && LLVMIsAConstantInt(known.low);
}

static range product(const offload_cc_ranges *ranges, range a, range b) {
  if (is_constant(a) && !is_constant(b)) return product(ranges, b, a);
  b = narrowed(ranges, b, 32);
  a = narrowed(ranges, a, 64 - b.bits);
  if (!is_constant(b))
    return combine(ranges, LLVMMul, not_negative(ranges, a), not_negative(ranges, b),
                   a.bits + b.bits);
  return combine(ranges, LLVMMul, LLVMConstIntGetSExtValue(b.low) < 0 ? reversed(a) : a, b,
                 a.bits + b.bits);
}

static range of_binary(offload_cc_ranges *ranges, LLVMValueRef value, unsigned depth) {
  LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
  LLVMValueRef right = LLVMGetOperand(value, 1);
  int64_t number = LLVMIsAConstantInt(right) ? LLVMConstIntGetSExtValue(right) : -1;
  if (opcode == LLVMAnd && number >= 0) return between(ranges, 0, number);
  if (opcode == LLVMURem && number > 0) return between(ranges, 0, number - 1);
  range a = range_of(ranges, LLVMGetOperand(value, 0), depth);
  range b = a.low ? range_of(ranges, right, depth) : UNKNOWN;
  if (!b.low) return UNKNOWN;
  bool shifts = opcode == LLVMShl || opcode == LLVMLShr || opcode == LLVMAShr;
  if (shifts && (number < 0 || number > 30)) return UNKNOWN;
  if (shifts) b = between(ranges, (int64_t)1 << number, (int64_t)1 << number);
  switch (opcode) {
  case LLVMAdd:
  case LLVMSub: return sum(ranges, opcode, a, b);
  case LLVMMul:
  case LLVMShl: return product(ranges, a, b);
  case LLVMLShr:
  case LLVMAShr:
  case LLVMUDiv:
  case LLVMSDiv:
    return number > 0 ? combine(ranges, LLVMSDiv, not_negative(ranges, a), b, a.bits) : UNKNOWN;
  default: return UNKNOWN;
  }
}

/* ---- Counters ---- */

static LLVMValueRef without_casts(LLVMValueRef value) {
  while (LLVMIsASExtInst(value) || LLVMIsAZExtInst(value) || LLVMIsATruncInst(value))
    value = LLVMGetOperand(value, 0);
  return value;
}

/* A loop that starts each trip by comparing a phi with a bound, and ends it by adding a step. */
typedef struct counter {
  LLVMValueRef start, next, step, compared, bound;
  int64_t lead; /* the 4 of `k + 4 <= end`, as an unrolled loop has it */
  bool rises, subtracts, inclusive, is_unsigned;
} counter;

/* The positive constant that the value adds to a phi of 32 bits, or 0. */
static int64_t lead_of(LLVMValueRef value, LLVMValueRef phi) {
  if (LLVMGetInstructionOpcode(value) != LLVMAdd || LLVMGetOperand(value, 0) != phi) return 0;
  LLVMValueRef lead = LLVMIsAConstantInt(LLVMGetOperand(value, 1));
  bool suits = lead && LLVMGetIntTypeWidth(LLVMTypeOf(phi)) == 32;
  return suits && LLVMConstIntGetSExtValue(lead) > 0 ? LLVMConstIntGetSExtValue(lead) : 0;
}

static bool read_test(const offload_cc_block *header, LLVMValueRef phi, counter *found) {
  LLVMValueRef end = LLVMGetBasicBlockTerminator(header->handle);
  if (header->successor_count != 2 || offload_cc_is_in_loop(header->successors[1], header))
    return false;
  LLVMValueRef test = LLVMIsAICmpInst(LLVMGetCondition(end));
  if (!test) return false;
  bool swapped = without_casts(LLVMGetOperand(test, 1)) == phi;
  found->compared = LLVMGetOperand(test, swapped);
  found->bound = LLVMGetOperand(test, !swapped);
  LLVMIntPredicate is = LLVMGetICmpPredicate(test);
  found->rises =
      swapped != (is == LLVMIntSLT || is == LLVMIntSLE || is == LLVMIntULT || is == LLVMIntULE);
  found->inclusive = is == LLVMIntSLE || is == LLVMIntSGE || is == LLVMIntULE || is == LLVMIntUGE;
  found->is_unsigned = is == LLVMIntULT || is == LLVMIntULE || is == LLVMIntUGT || is == LLVMIntUGE;
  bool extended = LLVMIsASExtInst(found->compared) || LLVMIsAZExtInst(found->compared);
  found->lead = found->rises && !found->is_unsigned ? lead_of(found->compared, phi) : 0;
  return is != LLVMIntEQ && is != LLVMIntNE &&
         (found->lead || (extended ? LLVMGetOperand(found->compared, 0) : found->compared) == phi);
}

static bool read_counter(const offload_cc_ranges *ranges, LLVMValueRef phi, counter *found) {
  const offload_cc_block *header = offload_cc_block_of(ranges->flow, phi);
  if (!header || header->loop != header || ranges->user == header ||
      !offload_cc_is_in_loop(ranges->user, header) || !read_test(header, phi, found))
    return false;
  bool back_first = offload_cc_is_in_loop(
      offload_cc_get(&ranges->flow->block_of, LLVMGetIncomingBlock(phi, 0)), header);
  found->start = LLVMGetIncomingValue(phi, back_first);
  found->next = LLVMGetIncomingValue(phi, !back_first);
  LLVMValueRef change = without_casts(found->next);
  found->subtracts = LLVMGetInstructionOpcode(change) == LLVMSub;
  if (!found->subtracts && LLVMGetInstructionOpcode(change) != LLVMAdd) return false;
  found->step = LLVMGetOperand(change, 1);
  return without_casts(LLVMGetOperand(change, 0)) == phi;
}

static range *remember(offload_cc_ranges *ranges, LLVMValueRef value, range known) {
  range *kept = offload_cc_allocate(1, sizeof *kept);
  *kept = known;
  offload_cc_put(&ranges->known, value, kept);
  return kept;
}

/* The last value that the counter takes, or a bound beyond it. */
static LLVMValueRef last_value(const offload_cc_ranges *ranges, const counter *loop, range start,
                               range step, range bound) {
  const offload_cc_checker *checker = ranges->checker;
  LLVMBuilderRef builder = checker->builder;
  LLVMValueRef last = loop->rises ? bound.high : bound.low;
  if (loop->lead) last = LLVMBuildSub(builder, last, offload_cc_size(checker, loop->lead), "");
  if (!loop->inclusive)
    last = LLVMBuildAdd(builder, last, offload_cc_size(checker, loop->rises ? -1 : 1), "");
  int64_t stride = is_constant(step) ? llabs(LLVMConstIntGetSExtValue(step.low)) : 0;
  if (stride < 2 || start.low != start.high) return last;
  LLVMValueRef over = LLVMBuildSRem(builder, LLVMBuildSub(builder, last, start.low, ""),
                                    offload_cc_size(checker, stride), "");
  return LLVMBuildSub(builder, last, over, "");
}

/* By induction: if the counter has not wrapped yet, its test keeps it within these bounds, and
 * if the next value does not wrap from within them, it never does. */
static range of_counter(offload_cc_ranges *ranges, LLVMValueRef phi, unsigned depth) {
  counter loop;
  if (!read_counter(ranges, phi, &loop)) return UNKNOWN;
  remember(ranges, phi, UNKNOWN); /* for a step or a bound that depends on the counter */
  range start = range_of(ranges, loop.start, depth), step = range_of(ranges, loop.step, depth);
  range bound = range_of(ranges, loop.bound, depth);
  if (!start.low || !step.low || !bound.low) return UNKNOWN;
  start = narrowed(ranges, start, 62);
  step = narrowed(ranges, step, 62);
  bound = narrowed(ranges, bound, 62);
  if (loop.is_unsigned) bound = not_negative(ranges, bound);
  LLVMValueRef last = last_value(ranges, &loop, start, step, bound);
  range known = {loop.rises ? start.low : last, loop.rises ? last : start.high,
                 both(ranges, start.holds, both(ranges, step.holds, bound.holds)),
                 larger(start.bits, bound.bits) + 1};
  bool adds = loop.rises != loop.subtracts;
  require(ranges, &known, adds ? step.low : step.high, adds ? LLVMIntSGE : LLVMIntSLE, 0);
  offload_cc_ranges supposed = *ranges;
  supposed.known = (offload_table){0};
  remember(&supposed, phi, known);
  range next = range_of(&supposed, loop.next, depth);
  offload_table_free(&supposed.known);
  if (!next.low) return UNKNOWN;
  /* Each value that is compared, the one that ends the loop too, must be read as we read it. */
  if (loop.is_unsigned || LLVMIsAZExtInst(loop.compared)) {
    require(ranges, &next, start.low, LLVMIntSGE, 0);
    if (!loop.rises) next = not_negative(ranges, next);
  }
  if (loop.lead) {
    require(ranges, &next, start.high, LLVMIntSLE, INT32_MAX - loop.lead);
    require(ranges, &next, next.high, LLVMIntSLE, INT32_MAX - loop.lead);
  }
  known.holds = next.holds;
  return known;
}

/* ---- Any value ---- */

static range of_input(offload_cc_ranges *ranges, LLVMValueRef value) {
  const offload_cc_checker *checker = ranges->checker;
  LLVMValueRef wide = LLVMBuildSExtOrBitCast(checker->builder, value, checker->size, "");
  return (range){wide, wide, LLVMConstAllOnes(checker->bit),
                 LLVMGetIntTypeWidth(LLVMTypeOf(value))};
}

static range of_cast(offload_cc_ranges *ranges, LLVMValueRef cast, unsigned depth) {
  LLVMValueRef source = LLVMGetOperand(cast, 0);
  unsigned bits = LLVMGetIntTypeWidth(LLVMTypeOf(source));
  range known = range_of(ranges, source, depth);
  if (!LLVMIsAZExtInst(cast)) return known;
  if (known.low) return not_negative(ranges, known);
  return bits <= 8 ? between(ranges, 0, (1 << bits) - 1) : UNKNOWN;
}

static range of_instruction(offload_cc_ranges *ranges, LLVMValueRef value, unsigned depth) {
  if (LLVMIsAPHINode(value)) return of_counter(ranges, value, depth);
  if (LLVMIsABinaryOperator(value)) return of_binary(ranges, value, depth);
  return without_casts(value) != value ? of_cast(ranges, value, depth) : UNKNOWN;
}

static range range_of(offload_cc_ranges *ranges, LLVMValueRef value, unsigned depth) {
  unsigned bits = LLVMGetIntTypeWidth(LLVMTypeOf(value));
  if (bits > 64 || depth == DEEPEST) return UNKNOWN;
  if (LLVMIsAConstantInt(value))
    return between(ranges, LLVMConstIntGetSExtValue(value), LLVMConstIntGetSExtValue(value));
  const range *kept = offload_cc_get(&ranges->known, value);
  if (kept) return *kept;
  range known = ranges->loop && offload_cc_hoist(ranges, value)
                    ? of_input(ranges, value)
                    : of_instruction(ranges, value, depth + 1);
  return *remember(ranges, value, known.low ? narrowed(ranges, known, bits) : UNKNOWN);
}

LLVMValueRef offload_cc_build_range_test(offload_cc_ranges *ranges,
                                         const offload_cc_access *access) {
  const offload_cc_object *object = access->target.candidates.items[0];
  if (access->target.candidates.count > 1 || access->is_text || access->alignment ||
      !LLVMIsAConstantInt(access->bytes) ||
      !offload_cc_lies_in(object, offload_cc_space_of(offload_cc_pointer_of(access))) ||
      (!ranges->loop && !LLVMIsAConstantInt(object->size)))
    return NULL;
  ranges->user = offload_cc_block_of(ranges->flow, access->instruction);
  range offset = ranges->user ? range_of(ranges, access->target.offset, 0) : UNKNOWN;
  if (!offset.low) return NULL;
  LLVMValueRef test =
      both(ranges, not_negative(ranges, offset).holds,
           offload_cc_build_fits(ranges->checker, offset.high, access->bytes, object->size));
  return LLVMIsNull(test) ? NULL : test;
}
