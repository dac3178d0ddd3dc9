#include "compiler/flow.h"

#include <stdlib.h>

static void *allocate_blocks(size_t count) {
  return offload_cc_allocate(count, sizeof(offload_cc_block *));
}

static offload_cc_block *discover(offload_cc_flow *flow, LLVMBasicBlockRef handle) {
  offload_cc_block *block = offload_cc_allocate(1, sizeof *block);
  block->handle = handle;
  OFFLOAD_EACH_INSTRUCTION (instruction, handle) block->rare |= offload_cc_is_rare(instruction);
  offload_cc_put(&flow->block_of, handle, block);
  return block;
}

static void number_blocks(offload_cc_flow *flow) {
  for (unsigned i = 0; i < flow->count; i++) flow->blocks[i]->index = i;
}

/* Reverse post-order, with the successors filled in. */
static void search(offload_cc_flow *flow) {
  unsigned room = LLVMCountBasicBlocks(flow->function), height = 0, first = room;
  offload_cc_block **stack = allocate_blocks(room), **order = allocate_blocks(room);
  stack[height++] = discover(flow, LLVMGetEntryBasicBlock(flow->function));
  while (height) {
    offload_cc_block *block = stack[height - 1];
    LLVMValueRef end = LLVMGetBasicBlockTerminator(block->handle);
    unsigned count = LLVMGetNumSuccessors(end);
    if (count == 2 && LLVMGetSuccessor(end, 0) == LLVMGetSuccessor(end, 1)) count = 1;
    if (block->successor_count == count) {
      order[--first] = stack[--height];
      continue;
    }
    /* The last successor first, so that a branch's true arm comes earlier. */
    unsigned which = count - 1 - block->successor_count++;
    LLVMBasicBlockRef handle = LLVMGetSuccessor(end, which);
    offload_cc_block *next = offload_cc_get(&flow->block_of, handle);
    if (!next) next = stack[height++] = discover(flow, handle);
    block->successors[which] = next;
    next->predecessor_count++;
  }
  free(stack);
  flow->blocks = order + first;
  flow->count = room - first;
  number_blocks(flow);
}

static void link_predecessors(const offload_cc_flow *flow) {
  for (unsigned i = 0; i < flow->count; i++) {
    flow->blocks[i]->predecessors = allocate_blocks(flow->blocks[i]->predecessor_count);
    flow->blocks[i]->predecessor_count = 0;
  }
  for (unsigned i = 0; i < flow->count; i++) {
    for (unsigned edge = 0; edge < flow->blocks[i]->successor_count; edge++) {
      offload_cc_block *next = flow->blocks[i]->successors[edge];
      next->predecessors[next->predecessor_count++] = flow->blocks[i];
    }
  }
}

/* Outer loops are found first, so the innermost has the last word. */
static void find_loop(offload_cc_flow *flow, offload_cc_block *header, offload_cc_block **stack) {
  offload_cc_block *latch = NULL;
  for (unsigned i = 0; i < header->predecessor_count; i++)
    if (header->predecessors[i]->index >= header->index) latch = header->predecessors[i];
  if (!latch) return;
  flow->has_loops = true;
  if (header->predecessor_count != 2) flow->irreducible = true;
  header->outer = header->loop;
  header->loop = header;
  header->depth++;
  unsigned height = 0;
  if (latch != header) stack[height++] = latch;
  latch->loop = header;
  while (height) {
    offload_cc_block *block = stack[--height];
    block->depth = header->depth;
    if (block->index < header->index) flow->irreducible = true;
    for (unsigned i = 0; i < block->predecessor_count; i++) {
      if (block->predecessors[i]->loop == header) continue;
      block->predecessors[i]->loop = header;
      stack[height++] = block->predecessors[i];
    }
  }
}

static bool returns(const offload_cc_block *block) {
  return LLVMIsAReturnInst(LLVMGetBasicBlockTerminator(block->handle));
}

static offload_cc_block **gather_loop(const offload_cc_flow *flow, const offload_cc_block *loop,
                                      offload_cc_block **order) {
  for (unsigned i = loop ? loop->index : 0; i < flow->count; i++) {
    offload_cc_block *block = flow->blocks[i];
    if (block->loop == loop && !returns(block))
      *order++ = block;
    else if (block->loop == block && block->outer == loop)
      order = gather_loop(flow, block, order);
  }
  return order;
}

static void order_blocks(offload_cc_flow *flow) {
  search(flow);
  link_predecessors(flow);
  offload_cc_block **order = allocate_blocks(flow->count);
  for (unsigned i = 0; i < flow->count && !flow->irreducible; i++)
    find_loop(flow, flow->blocks[i], order);
  if (flow->irreducible) {
    free(order);
    return;
  }
  /* The return comes last, so that nobody is left waiting. */
  offload_cc_block **next = gather_loop(flow, NULL, order);
  for (unsigned i = 0; i < flow->count; i++)
    if (returns(flow->blocks[i])) *next++ = flow->blocks[i];
  flow->blocks = order;
  number_blocks(flow);
}

offload_cc_shape *offload_cc_shape_of(const offload_cc_flow *flow, LLVMValueRef value) {
  static offload_cc_shape constant = {.strided = true, .exact = true, .settled = true};
  offload_cc_shape *shape = offload_cc_get(&flow->shape_of, value);
  return shape && shape->varies ? shape : &constant;
}

static void mark_varying(offload_cc_flow *flow, LLVMValueRef value) {
  offload_cc_shape *shape = offload_cc_allocate(1, sizeof *shape);
  shape->varies = true;
  offload_cc_put(&flow->shape_of, value, shape);
}

static unsigned word_count(const offload_cc_flow *flow) { return (flow->count + 63) / 64; }

offload_cc_block *offload_cc_first_waiting(const offload_cc_flow *flow,
                                           const offload_cc_block *running) {
  for (unsigned i = 0; i < word_count(flow); i++)
    if (running->waiting[i]) return flow->blocks[64 * i + __builtin_ctzll(running->waiting[i])];
  return NULL;
}

static offload_cc_block *earlier(offload_cc_block *a, offload_cc_block *b) {
  return b && b->index < a->index ? b : a;
}

offload_cc_block *offload_cc_next_block(const offload_cc_flow *flow,
                                        const offload_cc_block *running, offload_cc_block *target) {
  if (running->divergent) target = earlier(running->successors[0], running->successors[1]);
  return earlier(target, offload_cc_first_waiting(flow, running));
}

/* Those who wait while `from` runs, and any at `target`, still wait while `next` does.
 * Returns whether that is news. */
static bool carry_waiting(const offload_cc_flow *flow, const offload_cc_block *from,
                          const offload_cc_block *target, offload_cc_block *next) {
  bool changed = false;
  for (unsigned i = 0; i < word_count(flow); i++) {
    uint64_t bits = from->waiting[i];
    if (i == target->index / 64) bits |= (uint64_t)1 << (target->index % 64);
    if (i == next->index / 64) bits &= ~((uint64_t)1 << (next->index % 64));
    changed |= (bits & ~next->waiting[i]) != 0;
    next->waiting[i] |= bits;
  }
  return changed;
}

static bool follow_edges(const offload_cc_flow *flow, offload_cc_block *block) {
  LLVMValueRef end = LLVMGetBasicBlockTerminator(block->handle);
  block->divergent = block->successor_count == 2 && offload_cc_varies(flow, LLVMGetCondition(end));
  /* The block is skipped when nobody came to it. */
  offload_cc_block *skip = offload_cc_first_waiting(flow, block);
  bool changed = skip && carry_waiting(flow, block, skip, skip);
  for (unsigned i = 0; i < block->successor_count; i++) {
    offload_cc_block *target = block->successors[i];
    changed |= carry_waiting(flow, block, target, offload_cc_next_block(flow, block, target));
    if (!target->merges && offload_cc_waits_at(block, target)) changed = target->merges = true;
  }
  return changed;
}

bool offload_cc_is_individual(LLVMValueRef instruction) {
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg: return true;
  case LLVMLoad:
  case LLVMStore:
    return LLVMGetVolatile(instruction) ||
           LLVMGetOrdering(instruction) != LLVMAtomicOrderingNotAtomic;
  case LLVMCall:
    return !offload_cc_is_pure_call(instruction) && !offload_cc_calls(instruction, "llvm.mem") &&
           !offload_cc_calls(instruction, "llvm.experimental.noalias") &&
           !offload_cc_is_rare(instruction) && !offload_cc_is_shuffle(instruction);
  default: return false;
  }
}

/* What a GPU's thread has for itself. On the host these have become parameters. */
static bool is_threads_own(LLVMValueRef instruction) {
  return LLVMIsAAllocaInst(instruction) ||
         offload_cc_calls(instruction, "llvm.nvvm.read.ptx.sreg.tid") ||
         offload_cc_calls(instruction, "llvm.nvvm.read.ptx.sreg.laneid");
}

/* A load from one address gives everyone the same value, or else the kernel has a race. */
static bool should_vary(const offload_cc_flow *flow, const offload_cc_block *block,
                        LLVMValueRef instruction) {
  if (flow->irreducible || offload_cc_is_individual(instruction) || is_threads_own(instruction))
    return true;
  if (block->merges && LLVMIsAPHINode(instruction)) return true;
  for (int i = offload_cc_is_shuffle(instruction); i < LLVMGetNumOperands(instruction); i++)
    if (offload_cc_varies(flow, LLVMGetOperand(instruction, i))) return true;
  return false;
}

offload_cc_flow *offload_cc_analyse(LLVMValueRef function, uint64_t varying) {
  offload_cc_flow *flow = offload_cc_allocate(1, sizeof *flow);
  flow->function = function;
  order_blocks(flow);
  for (unsigned i = 0; i < flow->count; i++)
    flow->blocks[i]->waiting = offload_cc_allocate(word_count(flow), sizeof(uint64_t));
  for (unsigned i = 0; i < 64; i++)
    if (varying >> i & 1) mark_varying(flow, LLVMGetParam(function, i));
  for (bool changed = true; changed;) {
    changed = false;
    for (unsigned i = 0; i < flow->count; i++) {
      offload_cc_block *block = flow->blocks[i];
      OFFLOAD_EACH_INSTRUCTION (instruction, block->handle) {
        if (offload_cc_varies(flow, instruction) || !should_vary(flow, block, instruction))
          continue;
        mark_varying(flow, instruction);
        changed = true;
      }
      if (!flow->irreducible) changed |= follow_edges(flow, block);
    }
  }
  return flow;
}
