/* An innermost counted loop runs in strips: its bound is lowered to the end of a strip, and it
 * polls only when it gets there, so a trip costs what it did. Any other loop polls in each trip on
 * a CPU, where that is one cached load. On a GPU it spends fuel, and polls when there is none. */
#include "compiler/polls/polls.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/checks/flatten.h"
#include "compiler/hidden.h"
#include "compiler/polls/loops.h"
#include "language/status_layout.h"

enum {
  FUNCTION = LLVMAttributeFunctionIndex,
  SHORTEST_STRIP = 8,
  USES_CHANNEL = OFFLOAD_USES_PRINTF | OFFLOAD_USES_HOST_CALLS
};

static const char *const request_keys[] = {[OFFLOAD_CC_IN_PARAMETER] = "offload-status-parameter",
                                           [OFFLOAD_CC_IN_ARGUMENTS] = "offload-status-offset"};

typedef struct poller {
  LLVMContextRef context;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMTypeRef word, size;
  bool gpu;
  LLVMValueRef status, launch;
  LLVMValueRef fuel; /* a variable that the function's loops share */
  LLVMBasicBlockRef stop;
} poller;

/* ---- Pieces ---- */

static LLVMValueRef word(const poller *self, uint64_t value) {
  return LLVMConstInt(self->word, value, false);
}

static LLVMBasicBlockRef new_block(const poller *self) {
  return LLVMAppendBasicBlockInContext(self->context, self->function, "");
}

static void position_at_entry(const poller *self) {
  LLVMPositionBuilderBefore(self->builder,
                            LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(self->function)));
}

static LLVMValueRef new_fuel(const poller *self) {
  position_at_entry(self);
  LLVMValueRef fuel = LLVMBuildAlloca(self->builder, self->word, "");
  LLVMBuildStore(self->builder, word(self, OFFLOAD_CC_POLL_INTERVAL), fuel);
  return fuel;
}

static LLVMValueRef spend(const poller *self, LLVMValueRef fuel, LLVMValueRef amount) {
  LLVMValueRef left = LLVMBuildSub(self->builder, offload_cc_read(self->builder, fuel), amount, "");
  LLVMBuildStore(self->builder, left, fuel);
  return left;
}

static LLVMValueRef load_at(const poller *self, LLVMTypeRef type, LLVMValueRef pointer,
                            uint64_t offset) {
  LLVMValueRef address =
      offload_cc_offset(self->builder, pointer, LLVMConstInt(self->size, offset, false));
  LLVMValueRef value = LLVMBuildLoad2(self->builder, type, address, "");
  LLVMSetAlignment(value, sizeof(uint64_t));
  return value;
}

static LLVMValueRef read_status(const poller *self, LLVMTypeRef type, size_t offset) {
  LLVMValueRef value = load_at(self, type, self->status, offset);
  LLVMSetVolatile(value, true);
  return value;
}

static LLVMValueRef must_stop(const poller *self) {
  LLVMValueRef cancelled = read_status(self, self->word, offsetof(offload_status_block, cancelled));
  LLVMValueRef failed =
      read_status(self, self->size, offsetof(offload_status_block, failed_launch));
  return LLVMBuildOr(self->builder, LLVMBuildIsNotNull(self->builder, cancelled, ""),
                     LLVMBuildICmp(self->builder, LLVMIntEQ, failed, self->launch, ""), "");
}

static void branch_rarely(const poller *self, LLVMValueRef condition, LLVMBasicBlockRef rare,
                          LLVMBasicBlockRef usual) {
  offload_cc_weigh_branch(LLVMBuildCondBr(self->builder, condition, rare, usual), 1, 1 << 20);
}

/* Moves what follows `last` into a block of its own, which it returns. The builder is left after
 * `last`, where a branch is missing. */
static LLVMBasicBlockRef open_after(const poller *self, LLVMValueRef last) {
  LLVMBasicBlockRef rest = LLVMGetInstructionParent(last);
  offload_cc_cut_after(self->builder, last);
  LLVMInstructionEraseFromParent(LLVMGetNextInstruction(last));
  LLVMPositionBuilderAtEnd(self->builder, LLVMGetInstructionParent(last));
  return rest;
}

/* ---- Polling in a trip ---- */

/* A loop with a barrier polls there, with fuel of its own. So the whole group polls at once, and
 * can agree: no work-item goes on with local memory that others have left unwritten. */
static void poll_in_trips(const poller *self, const offload_cc_loop *loop) {
  LLVMBuilderRef builder = self->builder;
  LLVMValueRef fuel = loop->barrier ? new_fuel(self) : self->fuel, due;
  LLVMPositionBuilderBefore(builder,
                            loop->barrier ? LLVMGetNextInstruction(loop->barrier) : loop->first);
  if (self->gpu) {
    uint64_t weight = loop->weight;
    if (loop->barrier && loop->has_long_loops) weight += OFFLOAD_CC_POLL_INTERVAL / 16;
    due = LLVMBuildICmp(builder, LLVMIntUGT, spend(self, fuel, word(self, weight)),
                        word(self, OFFLOAD_CC_POLL_INTERVAL), "");
  } else {
    /* This is `cancelled` and `faulted` together. */
    due = LLVMBuildIsNotNull(builder, read_status(self, self->size, 0), "");
  }
  LLVMBasicBlockRef rest = open_after(self, due), poll = new_block(self);
  branch_rarely(self, due, poll, rest);
  LLVMPositionBuilderAtEnd(builder, poll);
  LLVMBuildStore(builder, word(self, OFFLOAD_CC_POLL_INTERVAL), fuel);
  LLVMValueRef stops = must_stop(self);
  if (loop->barrier) {
    stops = LLVMBuildZExt(builder, stops, self->word, "");
    stops = offload_cc_intrinsic(builder, "llvm.nvvm.barrier0.or", NULL, 0, &stops);
    stops = LLVMBuildIsNotNull(builder, stops, "");
  }
  branch_rarely(self, stops, self->stop, rest);
}

/* ---- Polling between strips ---- */

static LLVMValueRef pick(const poller *self, LLVMIntPredicate predicate, LLVMValueRef a,
                         LLVMValueRef b) {
  return LLVMBuildSelect(self->builder, LLVMBuildICmp(self->builder, predicate, a, b, ""), a, b,
                         "");
}

/* Sets `limit` for a strip whose first test is of `first`. While the counter has not reached the
 * limit it has not reached the bound, and it reaches the limit within a strip even if it wraps. */
static void start_strip(const poller *self, const offload_cc_loop *loop, LLVMValueRef first,
                        LLVMValueRef limit) {
  LLVMBuilderRef builder = self->builder;
  const offload_cc_count *count = &loop->count;
  LLVMTypeRef type = LLVMTypeOf(first);
  int64_t stride = llabs(count->step), trips = OFFLOAD_CC_POLL_INTERVAL / (int64_t)loop->weight;
  LLVMOpcode advance = count->step > 0 ? LLVMAdd : LLVMSub;
  LLVMValueRef span = offload_cc_constant(type, stride * trips), end;
  LLVMValueRef left = pick(self, LLVMIntULT, span,
                           count->step > 0 ? LLVMBuildSub(builder, count->bound, first, "")
                                           : LLVMBuildSub(builder, first, count->bound, ""));
  if (count->predicate == LLVMIntNE) {
    LLVMValueRef whole = LLVMBuildAnd(builder, left, offload_cc_constant(type, -stride), "");
    end = LLVMBuildBinOp(builder, advance, first, whole, "");
  } else {
    end = pick(self, count->predicate, count->bound,
               LLVMBuildBinOp(builder, advance, first, span, ""));
  }
  LLVMBuildStore(builder, end, limit);
  left = LLVMBuildLShr(builder, LLVMBuildTruncOrBitCast(builder, left, self->word, ""),
                       word(self, 63 - __builtin_clzll(stride)), "");
  spend(self, self->fuel, LLVMBuildMul(builder, left, word(self, loop->weight), ""));
}

static LLVMValueRef copy_with(const poller *self, LLVMValueRef instruction, LLVMValueRef old,
                              LLVMValueRef replacement) {
  LLVMValueRef copy = LLVMInstructionClone(instruction);
  for (int i = 0; i < LLVMGetNumOperands(copy); i++)
    if (LLVMGetOperand(copy, i) == old) LLVMSetOperand(copy, i, replacement);
  LLVMInsertIntoBuilder(self->builder, copy);
  return copy;
}

static LLVMValueRef advanced(const poller *self, const offload_cc_count *count,
                             LLVMValueRef value) {
  return LLVMBuildAdd(self->builder, value, offload_cc_constant(LLVMTypeOf(value), count->step),
                      "");
}

/* Lets `twin` lead to `target` with the values that `from` brings there. */
static void copy_edge(LLVMBasicBlockRef from, LLVMBasicBlockRef target, LLVMBasicBlockRef twin) {
  for (LLVMValueRef phi = LLVMGetFirstInstruction(target); LLVMIsAPHINode(phi);
       phi = LLVMGetNextInstruction(phi)) {
    unsigned i = 0;
    while (LLVMGetIncomingBlock(phi, i) != from) i++;
    offload_cc_add_incoming(phi, LLVMGetIncomingValue(phi, i), twin);
  }
}

/* Makes one of a conditional branch's two ways lead to an empty block, which it returns with the
 * builder there. The old target's phis name that block. */
static LLVMBasicBlockRef divert(const poller *self, LLVMValueRef branch, unsigned way) {
  LLVMPositionBuilderBefore(self->builder, branch);
  LLVMValueRef anchor = LLVMBuildFreeze(self->builder, LLVMGetCondition(branch), "");
  LLVMBasicBlockRef from = open_after(self, anchor), detour = new_block(self);
  /* Replacing a block renames it in its successors' phis, so the other way is hidden meanwhile. */
  LLVMBasicBlockRef other = LLVMGetSuccessor(branch, !way);
  LLVMSetSuccessor(branch, !way, LLVMGetSuccessor(branch, way));
  LLVMReplaceAllUsesWith(LLVMBasicBlockAsValue(from), LLVMBasicBlockAsValue(detour));
  LLVMBuildBr(self->builder, from);
  LLVMSetSuccessor(branch, !way, other);
  LLVMSetSuccessor(branch, way, detour);
  LLVMPositionBuilderAtEnd(self->builder, detour);
  return detour;
}

/* Puts the builder where code runs only if the loop is entered. */
static void position_before_loop(const poller *self, const offload_cc_count *count) {
  unsigned entry = LLVMGetIncomingValue(count->counter, 1) == count->start;
  LLVMValueRef end = LLVMGetBasicBlockTerminator(LLVMGetIncomingBlock(count->counter, entry));
  if (LLVMIsABranchInst(end) && LLVMIsConditional(end)) {
    LLVMBasicBlockRef header = LLVMGetInstructionParent(count->counter);
    divert(self, end, LLVMGetSuccessor(end, 1) == header);
    end = LLVMBuildBr(self->builder, header);
  }
  LLVMPositionBuilderBefore(self->builder, end);
}

/* The trips of an unrolled loop use `i | 1` for `i + 1`. LLVM can no longer tell that they are the
 * same once strips start at any `i`, and would work each address out afresh. */
static void restore_additions(const poller *self, LLVMValueRef phi) {
  uint64_t bits = 0;
  for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
    LLVMValueRef part = LLVMGetIncomingValue(phi, i);
    if (LLVMGetInstructionOpcode(part) == LLVMAdd && LLVMGetOperand(part, 0) == phi)
      part = LLVMGetOperand(part, 1);
    if (!LLVMIsAConstantInt(part) || LLVMGetIntTypeWidth(LLVMTypeOf(part)) > 64) return;
    bits |= LLVMConstIntGetZExtValue(part);
  }
  for (LLVMUseRef use = LLVMGetFirstUse(phi); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (LLVMGetInstructionOpcode(user) != LLVMOr) continue;
    LLVMValueRef low = LLVMIsAConstantInt(LLVMGetOperand(user, 1));
    if (!low || LLVMConstIntGetZExtValue(low) >= (bits & -bits)) continue;
    LLVMPositionBuilderBefore(self->builder, user);
    LLVMReplaceAllUsesWith(user, LLVMBuildNUWAdd(self->builder, phi, low, ""));
  }
}

static void poll_between_strips(const poller *self, const offload_cc_loop *loop) {
  LLVMBuilderRef builder = self->builder;
  const offload_cc_count *count = &loop->count;
  for (LLVMValueRef phi = LLVMGetFirstInstruction(LLVMGetInstructionParent(count->counter));
       LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
    restore_additions(self, phi);
  position_at_entry(self);
  LLVMValueRef limit = LLVMBuildAlloca(builder, LLVMTypeOf(count->value), "");
  position_before_loop(self, count);
  start_strip(self, loop,
              count->value == count->counter ? count->start : advanced(self, count, count->start),
              limit);

  LLVMValueRef branch = count->branch, whole = LLVMGetCondition(branch);
  LLVMPositionBuilderBefore(builder, branch);
  LLVMValueRef within =
      copy_with(self, count->comparison, count->bound, offload_cc_read(builder, limit));
  if (whole != count->comparison) within = copy_with(self, whole, count->comparison, within);
  LLVMSetCondition(branch, within);

  LLVMBasicBlockRef exit = LLVMGetSuccessor(branch, !count->onward), poll = new_block(self);
  divert(self, branch, !count->onward);
  LLVMBuildCondBr(builder, whole, count->onward ? exit : poll, count->onward ? poll : exit);
  LLVMPositionBuilderAtEnd(builder, poll);
  start_strip(self, loop, advanced(self, count, count->value), limit);
  LLVMBasicBlockRef onward = LLVMGetSuccessor(branch, count->onward);
  branch_rarely(self, must_stop(self), self->stop, onward);
  copy_edge(LLVMGetInstructionParent(branch), onward, poll);
}

/* ---- Functions ---- */

static void find_status(poller *self, offload_cc_status_source source, unsigned place) {
  if (source == OFFLOAD_CC_IN_PARAMETER) {
    self->status = LLVMGetParam(self->function, place);
    self->launch = LLVMGetParam(self->function, place + 1);
    offload_cc_set_attribute(self->function, place + 1, "readnone", false);
    return;
  }
  position_at_entry(self);
  LLVMValueRef arguments = LLVMGetFirstParam(self->function);
  self->status = load_at(self, LLVMPointerTypeInContext(self->context, 0), arguments, place);
  self->launch = load_at(self, self->size, arguments, place + sizeof(uint64_t));
}

/* Returns whether the function needed any. */
static bool add_polls(const offload_cc_unit *unit, LLVMValueRef function, bool gpu,
                      offload_cc_status_source source, unsigned place) {
  offload_cc_loops loops = offload_cc_find_long_loops(function, gpu);
  if (!loops.count) return false;
  poller self = {unit->context,
                 LLVMCreateBuilderInContext(unit->context),
                 function,
                 LLVMInt32TypeInContext(unit->context),
                 LLVMInt64TypeInContext(unit->context),
                 .gpu = gpu};
  static const char *const untrue[] = {"memory", "noreturn", "nosync"};
  for (size_t i = 0; i < OFFLOAD_LENGTH(untrue); i++)
    offload_cc_set_attribute(function, FUNCTION, untrue[i], false);
  find_status(&self, source, place);
  self.fuel = new_fuel(&self);
  self.stop = new_block(&self);
  LLVMPositionBuilderAtEnd(self.builder, self.stop);
  LLVMBuildRetVoid(self.builder);
  for (const offload_cc_loop *loop = loops.items; loop < loops.items + loops.count; loop++) {
    if (loop->count.branch && !loop->has_long_loops && !loop->barrier &&
        loop->weight * SHORTEST_STRIP <= OFFLOAD_CC_POLL_INTERVAL)
      poll_between_strips(&self, loop);
    else
      poll_in_trips(&self, loop);
  }
  LLVMDisposeBuilder(self.builder);
  free(loops.items);
  return true;
}

void offload_cc_request_polls(LLVMValueRef function, const offload_signature *kernel,
                              offload_cc_status_source source, uint64_t place) {
  if (offload_own_parameter_count(kernel) == kernel->parameter_count || kernel->uses & USES_CHANNEL)
    return;
  char text[24];
  snprintf(text, sizeof text, "%" PRIu64, place);
  LLVMAddTargetDependentFunctionAttr(function, request_keys[source], text);
}

offload_status offload_cc_add_polls(offload_cc_unit *unit, bool gpu) {
  bool any = false;
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    for (unsigned source = 0; source < OFFLOAD_LENGTH(request_keys); source++) {
      const char *key = request_keys[source];
      LLVMAttributeRef request =
          LLVMGetStringAttributeAtIndex(function, FUNCTION, key, strlen(key));
      if (!request) continue;
      const char *place = LLVMGetStringAttributeValue(request, &(unsigned){0});
      any |= add_polls(unit, function, gpu, source, strtoul(place, NULL, 10));
    }
  }
  if (!any) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_cc_verify(unit));
  return offload_cc_run_passes(unit, "function(mem2reg,adce)", NULL);
}

/* ---- Before the target ---- */

/* Whether the function or one that it calls has a long loop. If so it must not stay out of line,
 * where it would not know the status block. */
static bool expose_loops(offload_table *known, LLVMValueRef function) {
  static bool yes = true, no = false;
  if (!LLVMIsAFunction(function) || LLVMIsDeclaration(function)) return false;
  const bool *found = offload_cc_get(known, function);
  if (found) return *found;
  offload_cc_put(known, function, &no);
  offload_cc_loops loops = offload_cc_find_long_loops(function, false);
  free(loops.items);
  bool may = loops.count;
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each; each++)
    may |= LLVMIsACallInst(*each) && expose_loops(known, LLVMGetCalledValue(*each));
  free(instructions);
  if (may) offload_cc_set_attribute(function, FUNCTION, "noinline", false);
  offload_cc_put(known, function, may ? &yes : &no);
  return may;
}

offload_status offload_cc_prepare_polls(offload_cc_unit *unit) {
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++) {
    LLVMValueRef kernel = LLVMGetNamedFunction(unit->module, unit->interface.kernels[i].name);
    offload_table known = {0};
    bool needed = expose_loops(&known, kernel);
    offload_table_free(&known);
    if (!needed) continue;
    unit->interface.kernels[i].uses |= OFFLOAD_USES_LONG_LOOPS;
    bool early = unit->interface.kernels[i].uses & USES_CHANNEL;
    if (early || LLVMGetFirstUse(kernel)) OFFLOAD_TRY(offload_cc_flatten(unit));
    offload_cc_hidden hidden;
    OFFLOAD_TRY(offload_cc_add_hidden(unit, i, false, &hidden));
    free(hidden.sizes);
    if (early)
      add_polls(unit, hidden.kernel, offload_cc_is_cuda(unit->target), OFFLOAD_CC_IN_PARAMETER,
                offload_own_parameter_count(&unit->interface.kernels[i]));
  }
  return OFFLOAD_OK;
}
