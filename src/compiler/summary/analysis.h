/* The parts of the analysis that makes a kernel's summary.
 *
 *   terms.c    makes terms, each once, and folds what is constant
 *   paths.c    gives the condition under which a block runs, and the shape of each loop
 *   values.c   turns integers and pointers into terms
 *   loops.c    counts a loop's trips
 *   bounds.c   rewrites a term into the two forms that an access stores
 *   summary.c  finds the accesses, and writes the summary
 *
 * The terms of paths.c and values.c are plain: they say what the code computes, in terms of the
 * latest values of its counters and loads. Only those of bounds.c are stored. */
#ifndef OFFLOAD_COMPILER_SUMMARY_ANALYSIS_H
#define OFFLOAD_COMPILER_SUMMARY_ANALYSIS_H

#include "compiler/flow.h"
#include "language/interval.h"

typedef offload_term_id term_id;

/* The first terms of every analysis. Whatever is too hard, deep or large becomes the last. */
enum { TERM_ZERO, TERM_ONE, TERM_UNDEFINED };

/* Operations that only plain terms have. */
enum {
  TERM_PHI = OFFLOAD_TERM_OPERATIONS, /* of a loop's header; `detail` is the instruction */
  TERM_AFTER_LOOP,                    /* a, as it was when its loop ended */
  TERM_LOOP_ENDS,                     /* `detail` is the index of the header */
};

enum { BOUNDED_BELOW = 1, BOUNDED_ABOVE = 2, BOUNDED = 3, NEVER_BOUNDED = 4 };

typedef struct term_notes {
  uint32_t latest; /* the index of the last block on whose running its value depends */
  uint8_t depth;
  /* Whether a launch can be expected to bound it. This only chooses which accesses to describe, so
   * no proof rests on it. */
  uint8_t bounds;
  bool varies; /* with the launch */
} term_notes;

typedef struct block_notes {
  const offload_cc_block *dominator, *post_dominator;
  term_id step;       /* given that its dominator runs, whether it does */
  term_id path;       /* whether it runs */
  bool has_side_exit; /* of a header: some other block leaves its loop */
} block_notes;

/* A comparison that is known to hold. Facts form a tree, and a context is a path to its root. */
typedef struct known_fact {
  uint16_t parent; /* 0 is the context in which nothing is known */
  term_id a, b;
  uint8_t relation;
} known_fact;

typedef struct analysis {
  const offload_signature *signature;
  LLVMValueRef kernel;
  LLVMTargetDataRef layout;
  offload_cc_flow *flow;
  block_notes *blocks;

  /* Each has room for OFFLOAD_MAX_TERMS. */
  offload_term *terms;
  term_notes *notes;
  offload_interval *values; /* in all launches */
  known_fact *facts;
  uint32_t term_count, fact_count;

  offload_table by_content, by_value, objects, assumed, bounded, witnessed;
  unsigned depth; /* of recursion */
  uint64_t work;
} analysis;

/* Tables keep numbers as pointers, in which NULL means none. */
static inline bool recall(const offload_table *table, uint64_t key, uint16_t *number) {
  uintptr_t found = (uintptr_t)offload_table_get(table, key);
  *number = (uint16_t)(found - 1);
  return found != 0;
}

static inline uint16_t remember(offload_table *table, uint64_t key, uint16_t number) {
  void *stored = (void *)((uintptr_t)number + 1); /* NOLINT(performance-no-int-to-ptr) */
  if (offload_table_put(table, key, stored)) offload_cc_run_out_of_memory();
  return number;
}

/* Whether a recursive function should give up, and so keep the stack and the time small. */
static inline bool is_exhausted(analysis *self) {
  enum { MAX_DEPTH = 1500, MAX_WORK = 2000000 };
  return self->depth > MAX_DEPTH || ++self->work > MAX_WORK;
}

/* ---- terms.c ---- */

void offload_cc_start_terms(analysis *self);
term_id offload_cc_term(analysis *self, offload_term term);

/* A term with no operands, whose value may change whenever that block runs. */
term_id offload_cc_leaf(analysis *self, offload_term term, const offload_cc_block *block);

#define TERM(operation, width, ...)                                                                \
  offload_cc_term(self, (offload_term){OFFLOAD_TERM_##operation, (uint8_t)(width), __VA_ARGS__})
#define CONSTANT(value) TERM(CONSTANT, 64, .detail = (value))
#define COMPARE(left, relation, right) TERM(COMPARE, 1, left, right, .detail = (relation))
#define BOTH(first, second) TERM(SELECT, 1, first, second, .c = TERM_ZERO)
#define EITHER(first, second) TERM(SELECT, 1, first, TERM_ONE, .c = (second))
#define NOT(truth) TERM(SELECT, 1, truth, TERM_ZERO, .c = TERM_ONE)

enum { ANY_ORDER = OFFLOAD_IS_LESS | OFFLOAD_IS_EQUAL | OFFLOAD_IS_GREATER };

/* The relation of b to a. */
static inline int64_t mirror(int64_t relation) {
  bool less = relation & OFFLOAD_IS_LESS, greater = relation & OFFLOAD_IS_GREATER;
  return less == greater ? relation : relation ^ (OFFLOAD_IS_LESS | OFFLOAD_IS_GREATER);
}

/* ---- paths.c ---- */

void offload_cc_find_paths(analysis *self);

/* Whether control goes from the one block to the other, given that the first runs. */
term_id offload_cc_edge(analysis *self, const offload_cc_block *from, const offload_cc_block *to);

/* The same, given only that the dominator of the second runs. */
term_id offload_cc_arrival(analysis *self, const offload_cc_block *from,
                           const offload_cc_block *to);

/* Whether the block is a header, and its own branch is the only way out of its loop. */
bool offload_cc_has_one_exit(const analysis *self, const offload_cc_block *block);

/* ---- values.c ---- */

/* An integer's value, or a pointer's offset in bytes from the start of its object. */
term_id offload_cc_value(analysis *self, LLVMValueRef value);

/* The one parameter, variable or private array that a pointer comes from, or NULL. */
LLVMValueRef offload_cc_object_of(analysis *self, LLVMValueRef pointer);

/* ---- loops.c ---- */

typedef struct loop_counter {
  const offload_cc_block *header, *latch;
  term_id first, next;
  bool is_affine;
  term_id step;  /* what each trip adds, if it is affine */
  int direction; /* OFFLOAD_UPWARDS, and so on */
} loop_counter;

loop_counter offload_cc_counter(analysis *self, term_id phi);

/* A truth that holds only if the loop ends, given that its inner loops do. */
term_id offload_cc_loop_ends(analysis *self, const offload_cc_block *header);

/* The number of a trip that is certain to be made, if the loop and its inner loops end. */
term_id offload_cc_some_trip(analysis *self, const offload_cc_block *header);

/* The counter in terms of the other one that its loop tests, or TERM_UNDEFINED. */
term_id offload_cc_follow_counter(analysis *self, term_id phi);

/* ---- bounds.c ---- */

/* A term whose interval holds every value that the plain one has whenever `condition` is true. */
term_id offload_cc_bound(analysis *self, term_id term, term_id condition);

/* A term for the plain one's value in one trip of each loop. */
term_id offload_cc_witness(analysis *self, term_id term);

#endif
