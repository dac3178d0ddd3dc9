/* A block's condition follows the last trip of each loop, so it never needs a back edge. */
#include "compiler/summary/analysis.h"

bool offload_cc_has_one_exit(const analysis *self, const offload_cc_block *block) {
  return block->loop == block && !self->blocks[block->index].has_side_exit &&
         block->successor_count == 2 &&
         offload_cc_is_in_loop(block->successors[0], block) !=
             offload_cc_is_in_loop(block->successors[1], block);
}

term_id offload_cc_edge(analysis *self, const offload_cc_block *from, const offload_cc_block *to) {
  if (from->successor_count == 1) return TERM_ONE;
  if (offload_cc_has_one_exit(self, from) && !offload_cc_is_in_loop(to, from))
    return offload_cc_leaf(self, (offload_term){TERM_LOOP_ENDS, 1, .detail = from->index}, from);
  term_id test =
      offload_cc_value(self, LLVMGetCondition(LLVMGetBasicBlockTerminator(from->handle)));
  return to == from->successors[0] ? test : NOT(test);
}

term_id offload_cc_arrival(analysis *self, const offload_cc_block *from,
                           const offload_cc_block *to) {
  term_id arrives = offload_cc_edge(self, from, to);
  for (; from != self->blocks[to->index].dominator; from = self->blocks[from->index].dominator) {
    if (is_exhausted(self)) return TERM_UNDEFINED;
    arrives = BOTH(self->blocks[from->index].step, arrives);
  }
  return arrives;
}

static void find_dominator(analysis *self, const offload_cc_block *block) {
  const offload_cc_block *common = NULL;
  for (unsigned i = 0; i < block->predecessor_count; i++) {
    const offload_cc_block *other = block->predecessors[i];
    if (other->index >= block->index) continue;
    if (!common) common = other;
    while (common != other) {
      const offload_cc_block **later = common->index > other->index ? &common : &other;
      *later = self->blocks[(*later)->index].dominator;
    }
  }
  self->blocks[block->index].dominator = common;
}

/* A back edge ends a path as a return does, so no block follows a loop for certain. */
static void find_post_dominator(analysis *self, const offload_cc_block *block) {
  if (!block->successor_count) return;
  const offload_cc_block *common = block->successors[0],
                         *other = block->successors[block->successor_count - 1];
  if (common->index <= block->index || other->index <= block->index) return;
  while (common && other && common != other) {
    const offload_cc_block **earlier = common->index < other->index ? &common : &other;
    *earlier = self->blocks[(*earlier)->index].post_dominator;
  }
  self->blocks[block->index].post_dominator = common == other ? common : NULL;
}

static void find_side_exits(analysis *self, const offload_cc_block *block) {
  for (unsigned i = 0; i < block->successor_count; i++)
    for (const offload_cc_block *loop = block->loop;
         loop && !offload_cc_is_in_loop(block->successors[i], loop); loop = loop->outer)
      self->blocks[loop->index].has_side_exit |= loop != block;
}

void offload_cc_find_paths(analysis *self) {
  const offload_cc_flow *flow = self->flow;
  self->blocks = offload_cc_allocate(flow->count, sizeof *self->blocks);
  for (unsigned i = 0; i < flow->count; i++) {
    find_dominator(self, flow->blocks[i]);
    find_post_dominator(self, flow->blocks[flow->count - 1 - i]);
    find_side_exits(self, flow->blocks[i]);
  }
  self->blocks[0].step = self->blocks[0].path = TERM_ONE;
  for (unsigned i = 1; i < flow->count; i++) {
    const offload_cc_block *block = flow->blocks[i];
    block_notes *notes = &self->blocks[i];
    const block_notes *before = &self->blocks[notes->dominator->index];
    notes->step = before->post_dominator == block ? TERM_ONE : TERM_ZERO;
    for (unsigned p = 0; p < block->predecessor_count && notes->step != TERM_ONE; p++)
      if (block->predecessors[p]->index < i)
        notes->step = EITHER(notes->step, offload_cc_arrival(self, block->predecessors[p], block));
    notes->path = BOTH(before->path, notes->step);
  }
}
