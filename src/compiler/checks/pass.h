/* The parts of the pass that checks accesses.
 *
 *   accesses.c  lists what each instruction reads and writes
 *   alignment.c finds the accesses that may be misaligned
 *   objects.c   lists the memory that the kernel may reach
 *   origins.c   finds the object that a pointer came from, and its offset there
 *   ranges.c    bounds an offset, at compile time or before a loop
 *   loops.c     gives a loop a copy that runs when those bounds are inside their objects
 *   guards.c    puts a test round each access that is left
 *   report.c    defines the functions that run when a test fails
 *   checks.c    drives these
 *
 * It also runs on typed pointers, which llvm-spirv needs before version 16. */
#ifndef OFFLOAD_COMPILER_CHECKS_PASS_H
#define OFFLOAD_COMPILER_CHECKS_PASS_H

#include "compiler/builtins/builtins.h"
#include "compiler/checks/checks.h"
#include "compiler/checks/flatten.h"
#include "compiler/flow.h"
#include "compiler/hidden.h"

/* Memory that a kernel may reach. */
typedef struct offload_cc_object {
  offload_site site;    /* what a site says of it */
  LLVMValueRef pointer; /* NULL for the objects of null and of wild pointers */
  LLVMValueRef size;    /* in bytes */
  LLVMValueRef number;  /* a constant i32 that tells it from the others */
  bool exposed;         /* a pointer that cannot be traced may point into it */
  bool read_only;
} offload_cc_object;

typedef OFFLOAD_LIST(offload_cc_object *) offload_cc_objects;

/* Where a pointer points. */
typedef struct offload_cc_target {
  offload_cc_objects candidates;
  LLVMValueRef number; /* that of the candidate, as the code runs */
  LLVMValueRef offset; /* in bytes, an i64 */
} offload_cc_target;

typedef struct offload_cc_access {
  LLVMValueRef instruction;
  unsigned operand; /* which one is the pointer */
  bool writes;
  bool is_text;       /* it reads up to a NUL */
  unsigned alignment; /* unless it is 0, this is tested, and not the bounds */
  LLVMTypeRef lane;   /* of a vector that is loaded, else NULL */
  LLVMValueRef skip;  /* bytes from the pointer to the first that is accessed */
  LLVMValueRef bytes; /* that are accessed */
  offload_cc_place place;
  offload_cc_target target;
} offload_cc_access;

typedef OFFLOAD_LIST(offload_cc_access) offload_cc_accesses;

/* The work on one kernel. */
typedef struct offload_cc_checker {
  offload_cc_unit *unit;
  uint32_t index; /* in the unit's interface */
  offload_cc_hidden hidden;
  LLVMBuilderRef builder;
  LLVMTargetDataRef layout;
  LLVMTypeRef bit, byte, word, size;     /* i1, i8, i32, i64 */
  offload_cc_accesses accesses;          /* those that still need a test */
  OFFLOAD_LIST(LLVMValueRef) loop_tests; /* the branches that choose between copies of a loop */
} offload_cc_checker;

static inline LLVMValueRef offload_cc_size(const offload_cc_checker *checker, int64_t value) {
  return LLVMConstInt(checker->size, (uint64_t)value, true);
}

static inline LLVMValueRef offload_cc_pointer_of(const offload_cc_access *access) {
  return LLVMGetOperand(access->instruction, access->operand);
}

/* ---- accesses.c ---- */

/* Adds the instruction's accesses to the checker's, without their targets. */
void offload_cc_list_accesses(offload_cc_checker *checker, LLVMValueRef instruction);

int64_t offload_cc_pointee_bytes(const offload_cc_operand *pointer);

/* ---- alignment.c ---- */

/* An earlier pointer that has the alignment exactly when this one does. It varies less. */
LLVMValueRef offload_cc_skip_aligned_steps(LLVMTargetDataRef layout, LLVMValueRef pointer,
                                           unsigned alignment);

/* ---- objects.c ---- */

/* The first two objects of every kernel. */
enum { OFFLOAD_CC_WILD_OBJECT, OFFLOAD_CC_NULL_OBJECT };

offload_cc_objects offload_cc_list_objects(const offload_cc_checker *checker);

/* Values that point to the start of one object have the same key. */
const void *offload_cc_object_key(LLVMValueRef value);

/* Builds the object's address as an integer, as seen from an address space. */
LLVMValueRef offload_cc_build_start(const offload_cc_checker *checker,
                                    const offload_cc_object *object, unsigned space);

/* Whether a pointer of that address space can point into the object. */
bool offload_cc_lies_in(const offload_cc_object *object, unsigned space);

/* Builds `value` if the target's candidate is the one at `index`, and else `others`. The first
 * candidate needs no test, so a choice among them all starts with it. */
LLVMValueRef offload_cc_build_choice(const offload_cc_checker *checker,
                                     const offload_cc_target *target, size_t index,
                                     LLVMValueRef value, LLVMValueRef others);

/* ---- origins.c ---- */

/* Gives each access its target. */
void offload_cc_trace_accesses(offload_cc_checker *checker);

/* ---- ranges.c ---- */

/* The state of the search for ranges that are known before one loop. */
typedef struct offload_cc_ranges {
  const offload_cc_checker *checker;
  const offload_cc_flow *flow;
  const offload_cc_block *loop; /* its header; NULL asks for what is known at compile time */
  const offload_cc_block *user; /* where the access is */
  offload_table known;
} offload_cc_ranges;

/* Builds an i1 which is true only if the access stays inside its object in every trip. Returns
 * NULL where there is none. The builder is at the end of the loop's preheader. */
LLVMValueRef offload_cc_build_range_test(offload_cc_ranges *ranges,
                                         const offload_cc_access *access);

/* Whether the value is the same in all trips of the loop. If so, it now comes before the loop. */
bool offload_cc_hoist(const offload_cc_ranges *ranges, LLVMValueRef value);

/* ---- loops.c ---- */

/* Drops the accesses that are proved at compile time, and copies the loops where that pays. */
void offload_cc_remove_tests(offload_cc_checker *checker);

/* ---- guards.c ---- */

/* Builds whether `bytes` at `offset` lie within `size`. */
LLVMValueRef offload_cc_build_fits(const offload_cc_checker *checker, LLVMValueRef offset,
                                   LLVMValueRef bytes, LLVMValueRef size);

offload_status offload_cc_guard_accesses(offload_cc_checker *checker);

/* ---- report.c ---- */

void offload_cc_build_report(const offload_cc_checker *checker, LLVMValueRef site,
                             LLVMValueRef offset, LLVMValueRef size);

/* Builds the load of those lanes of the access's vector that lie within `size`; the rest are 0. */
LLVMValueRef offload_cc_build_partial_load(const offload_cc_checker *checker,
                                           const offload_cc_access *access, LLVMValueRef size);

/* Builds whether the access's text ends within `size`. */
LLVMValueRef offload_cc_build_text_test(const offload_cc_checker *checker,
                                        const offload_cc_access *access, LLVMValueRef size);

#endif
