/* Settling where an item function's phases will end. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

/* Instructions that may be repeated in each phase that reaches them. */
enum { MOST_REPEATED = 200, SEVERAL = -1 };

static bool is_barrier(LLVMValueRef instruction) {
  return instruction && strcmp(offload_cc_callee(instruction), OFFLOAD_CPU_BARRIER) == 0;
}

static void isolate_barriers(const offload_cpu_lowering *lowering, LLVMValueRef function) {
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each; each++) {
    if (!is_barrier(*each)) continue;
    if (is_barrier(each[1]))
      LLVMInstructionEraseFromParent(*each);
    else
      offload_cc_cut_after(lowering->builder, *each);
  }
  free(instructions);
}

bool offload_cpu_ends_in_barrier(const offload_cc_block *block) {
  return is_barrier(LLVMGetPreviousInstruction(LLVMGetBasicBlockTerminator(block->handle)));
}

bool offload_cpu_barriers_diverge(const offload_cc_flow *flow) {
  for (unsigned i = 0; i < flow->count; i++)
    if (offload_cpu_ends_in_barrier(flow->blocks[i]) &&
        (flow->irreducible || offload_cc_first_waiting(flow, flow->blocks[i])))
      return true;
  return false;
}

static bool has_long_tail(const offload_cc_block *start) {
  const offload_cc_block *found[MOST_REPEATED + 2] = {start};
  unsigned count = 1, size = 0;
  for (unsigned next = 0; next < count && count < MOST_REPEATED && size < MOST_REPEATED; next++) {
    const offload_cc_block *block = found[next];
    OFFLOAD_EACH_INSTRUCTION (instruction, block->handle) size++;
    for (unsigned i = 0; i < block->successor_count && !offload_cpu_ends_in_barrier(block); i++) {
      unsigned place = 0;
      while (place < count && found[place] != block->successors[i]) place++;
      if (place == count) found[count++] = block->successors[i];
    }
  }
  return size >= MOST_REPEATED || count >= MOST_REPEATED;
}

static void add_barrier(const offload_cpu_lowering *lowering, const offload_cc_block *block) {
  LLVMValueRef first = LLVMGetFirstInstruction(block->handle),
               flags = LLVMConstNull(lowering->word);
  while (LLVMIsAPHINode(first)) first = LLVMGetNextInstruction(first);
  LLVMPositionBuilderBefore(lowering->builder, first);
  LLVMValueRef barrier = LLVMGetNamedFunction(lowering->unit->module, OFFLOAD_CPU_BARRIER);
  offload_cc_cut_after(lowering->builder, offload_cc_call(lowering->builder, barrier, &flags));
}

/* The block that starts the one phase which leads to `block`, or SEVERAL. */
static int phase_before(const offload_cc_block *block, const int *starts,
                        const bool *synchronises) {
  if (!block->predecessor_count || offload_cpu_ends_in_barrier(block->predecessors[0]))
    return (int)block->index;
  if (synchronises[block->index]) return SEVERAL;
  int start = (int)block->index;
  for (unsigned i = 0; i < block->predecessor_count; i++) {
    unsigned before = block->predecessors[i]->index;
    if (before >= block->index) continue;
    start = start == (int)block->index || start == starts[before] ? starts[before] : SEVERAL;
  }
  return start;
}

/* Barriers under conditions would make the code grow with the square of their number. One
 * more barrier, where the whole group is sure to pass, gives what follows a single phase. */
static bool cut_shared_tails(const offload_cpu_lowering *lowering, const offload_cc_flow *flow) {
  int *starts = offload_cc_allocate(flow->count, sizeof *starts);
  bool *synchronises = offload_cc_allocate(flow->count, sizeof *synchronises); /* of loops */
  bool *cuts = offload_cc_allocate(flow->count, sizeof *cuts), changed = false;
  for (unsigned i = 0; i < flow->count; i++) {
    if (!offload_cpu_ends_in_barrier(flow->blocks[i])) continue;
    for (const offload_cc_block *loop = flow->blocks[i]->loop; loop; loop = loop->outer)
      synchronises[loop->index] = true;
  }
  for (unsigned i = 0; i < flow->count; i++) {
    const offload_cc_block *block = flow->blocks[i];
    starts[i] = phase_before(block, starts, synchronises);
    cuts[i] = starts[i] == SEVERAL && (!block->loop || synchronises[block->loop->index]) &&
              !offload_cc_first_waiting(flow, block) && has_long_tail(block);
    if (cuts[i]) starts[i] = (int)i;
    changed |= cuts[i];
  }
  for (unsigned i = 0; i < flow->count; i++)
    if (cuts[i]) add_barrier(lowering, flow->blocks[i]);
  free(starts);
  free(synchronises);
  free(cuts);
  return changed;
}

offload_cc_flow *offload_cpu_settle_barriers(const offload_cpu_lowering *lowering,
                                             LLVMValueRef item) {
  const uint64_t varying =
      (uint64_t)7 << OFFLOAD_CPU_LOCAL_ID | (uint64_t)7 << OFFLOAD_CPU_GLOBAL_ID |
      (uint64_t)7 << OFFLOAD_CPU_SUB_GROUP_ID | (uint64_t)1 << OFFLOAD_CPU_ITEM |
      (uint64_t)1 << OFFLOAD_CPU_PRIVATE_MEMORY;
  isolate_barriers(lowering, item);
  offload_cc_flow *flow = offload_cc_analyse(item, varying);
  if (flow->irreducible || offload_cpu_barriers_diverge(flow) || !cut_shared_tails(lowering, flow))
    return flow;
  return offload_cc_analyse(item, varying);
}
