/* Finding the loops of a function that may run for long. */
#ifndef OFFLOAD_COMPILER_POLLS_LOOPS_H
#define OFFLOAD_COMPILER_POLLS_LOOPS_H

#include "compiler/ir.h"

/* About this many instructions may run between two polls. */
enum { OFFLOAD_CC_POLL_INTERVAL = 16384 };

/* Every trip passes `branch`, and goes on only while `value predicate bound` holds. The value is
 * `counter` or its successor, and the bound is the same in each trip. */
typedef struct offload_cc_count {
  LLVMValueRef counter, start, value, bound;
  int64_t step;
  LLVMIntPredicate predicate; /* "not equal", or a strict order in the direction of the step */
  /* The branch's condition is the comparison, or combines it with one other condition. */
  LLVMValueRef branch, comparison;
  unsigned onward; /* the branch's successor that is in the loop */
} offload_cc_count;

/* It names instructions and no blocks, so it stays true while blocks are cut. */
typedef struct offload_cc_loop {
  LLVMValueRef first;     /* the first instruction of a trip that is not a phi */
  LLVMValueRef barrier;   /* a GPU's barrier that every trip passes, or NULL */
  offload_cc_count count; /* `branch` is NULL unless the loop is counted */
  uint64_t weight;        /* the cost of a trip in instructions, without the long loops inside it */
  bool has_long_loops;
} offload_cc_loop;

typedef OFFLOAD_LIST(offload_cc_loop) offload_cc_loops;

/* Lists the loops, inner ones first, but for those that are sure to end within an interval. Every
 * cycle of the function, reducible or not, is then either short or passes a listed loop's start. */
offload_cc_loops offload_cc_find_long_loops(LLVMValueRef function, bool gpu);

/* Promises that the loop which this branch closes makes few trips, if it stays a counted one. */
void offload_cc_mark_few_trips(LLVMValueRef branch);

#endif
