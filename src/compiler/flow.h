/* What differs between work-items that run a function together.
 *
 * Blocks are put in an order in which edges lead forward, loops' back edges aside, and
 * each loop is contiguous. Work-items that disagree at a branch wait at its targets,
 * and the first block that anyone waits at runs next. So within one trip of its loop a
 * block runs at most once, for all who reach it. */
#ifndef OFFLOAD_COMPILER_FLOW_H
#define OFFLOAD_COMPILER_FLOW_H

#include <llvm/Config/llvm-config.h>

#include "compiler/ir.h"

/* The passes that give a function the form which the analysis needs. */
#if LLVM_VERSION_MAJOR >= 19
#define OFFLOAD_CC_CANONICAL "lower-switch,mergereturn,loop-simplify,lcssa"
#else
#define OFFLOAD_CC_CANONICAL "lowerswitch,mergereturn,loop-simplify,lcssa"
#endif

typedef struct offload_cc_block {
  LLVMBasicBlockRef handle;
  unsigned index, depth;
  struct offload_cc_block *loop;  /* the header of its innermost loop, maybe itself */
  struct offload_cc_block *outer; /* of a header: the header of the next loop out */
  struct offload_cc_block *successors[2], **predecessors;
  unsigned successor_count, predecessor_count;
  uint64_t *waiting; /* a bit for each block at which others may wait while this runs */
  bool divergent;    /* its branch may go both ways at once */
  bool rare;         /* it runs only after a fault */
  bool merges;       /* work-items may arrive while others already wait here */
} offload_cc_block;

/* How a value changes from lane to lane. */
typedef struct offload_cc_shape {
  bool varies;
  /* Each active lane holds base + lane * stride, wrapped to the value's type, for a
   * 64-bit base. A value that does not vary has stride 0. */
  bool strided;
  bool exact;   /* read as signed, it does not wrap */
  bool checked; /* the above is only likely, and is tested as the code runs */
  bool guessed; /* that test compares the lanes themselves */
  bool stepped; /* it is a product, and the test is that its shared factor is 1 */
  bool settled; /* the analysis of strides has been here */
  int64_t stride;
} offload_cc_shape;

typedef struct offload_cc_flow {
  LLVMValueRef function;
  offload_cc_block **blocks; /* those that can be reached, in order */
  unsigned count;
  bool has_loops;
  /* Some loop has two ways in. Every instruction then counts as varying. */
  bool irreducible;
  offload_table block_of, shape_of;
} offload_cc_flow;

/* The function has no switch, at most one return, and loops in simplified, closed form.
 * Parameter i varies if bit i of `varying` is set. */
offload_cc_flow *offload_cc_analyse(LLVMValueRef function, uint64_t varying);

/* Never NULL. Constants share one shape. */
offload_cc_shape *offload_cc_shape_of(const offload_cc_flow *flow, LLVMValueRef value);

static inline bool offload_cc_varies(const offload_cc_flow *flow, LLVMValueRef value) {
  return offload_cc_shape_of(flow, value)->varies;
}

static inline offload_cc_block *offload_cc_block_of(const offload_cc_flow *flow,
                                                    LLVMValueRef instruction) {
  return offload_cc_get(&flow->block_of, LLVMGetInstructionParent(instruction));
}

/* Whether the block is in the loop with that header, at any depth. The block may be NULL. */
static inline bool offload_cc_is_in_loop(const offload_cc_block *block,
                                         const offload_cc_block *header) {
  const offload_cc_block *around = block ? block->loop : NULL;
  while (around && around != header) around = around->outer;
  return around != NULL;
}

/* Whether the block goes on to an access if that is in range, and to a report if not. */
static inline bool offload_cc_tests_access(const offload_cc_block *block) {
  return block->successor_count == 2 && block->successors[1]->rare;
}

static inline bool offload_cc_waits_at(const offload_cc_block *running,
                                       const offload_cc_block *block) {
  return running->waiting[block->index / 64] >> (block->index % 64) & 1;
}

/* The first block at which others may wait while `running` runs, or NULL. */
offload_cc_block *offload_cc_first_waiting(const offload_cc_flow *flow,
                                           const offload_cc_block *running);

/* The first block that may run after `running` has sent work-items to `target`, or
 * to both its successors if it is divergent. */
offload_cc_block *offload_cc_next_block(const offload_cc_flow *flow,
                                        const offload_cc_block *running, offload_cc_block *target);

/* An atomic or volatile access, or a call with effects: each work-item must do its own. */
bool offload_cc_is_individual(LLVMValueRef instruction);

#endif
