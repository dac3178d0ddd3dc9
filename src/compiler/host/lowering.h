/* Turning kernels into loops for a CPU.
 *
 *   item.c    inlines each kernel into a function of one work-item's ids
 *   private.c moves its private arrays off the stack
 *   phases.c  cuts it at its barriers
 *   widen.c   makes a phase run a vector of work-items, as plan.c chooses
 *   borders.c lets it skip a stencil's tests in the inner part of a row
 *   entry.c   puts loops over groups and work-items round the phases, with rows.c and outline.c
 *   emit.c    drives these, then optimises and links */
#ifndef OFFLOAD_COMPILER_HOST_LOWERING_H
#define OFFLOAD_COMPILER_HOST_LOWERING_H

#include "compiler/flow.h"
#include "plugins/host/image.h"

#define OFFLOAD_CPU_BARRIER "_Z7barrierj"
/* The built-in library calls this to give up a launch whose call to the host failed. */
#define OFFLOAD_CPU_ABANDON "__offload_abandon"

typedef struct offload_cpu_target {
  const char *name, *triple, *processor;
  unsigned lanes, registers;
  bool loads_masked; /* it can load under a mask at all */
  bool has_masks;    /* masked accesses cost no more than others, and it gathers and scatters */
  char maths_class;  /* its letter in the vector function ABI; 0 for none */
} offload_cpu_target;

typedef struct offload_cpu_lowering {
  offload_cc_unit *unit;
  const offload_cpu_target *target;
  LLVMTargetMachineRef machine;
  LLVMTargetDataRef layout;
  LLVMBuilderRef builder;
  LLVMTypeRef bit, byte, word, size, pointer; /* i1, i8, i32, i64, ptr */
  void *vector_maths;                         /* this machine's libmvec, or NULL */
} offload_cpu_lowering;

/* The parameters of an item function and of its phases. The first seven take three
 * places each, one for each dimension. */
enum {
  OFFLOAD_CPU_LOCAL_ID = 0,
  OFFLOAD_CPU_GROUP_ID = 3,
  OFFLOAD_CPU_LOCAL_SIZE = 6,
  OFFLOAD_CPU_GROUP_COUNT = 9,
  OFFLOAD_CPU_GLOBAL_ID = 12,
  OFFLOAD_CPU_GLOBAL_SIZE = 15,
  OFFLOAD_CPU_GLOBAL_OFFSET = 18,
  OFFLOAD_CPU_DIMENSIONS = 21,
  OFFLOAD_CPU_LARGEST_SUB_GROUP,
  OFFLOAD_CPU_SUB_GROUP_ID,
  OFFLOAD_CPU_SUB_GROUP_SIZE,
  OFFLOAD_CPU_SUB_GROUP_LANE,
  OFFLOAD_CPU_ITEM, /* its place in storage */
  OFFLOAD_CPU_CAPACITY,
  OFFLOAD_CPU_LOCAL_MEMORY,
  OFFLOAD_CPU_PRIVATE_MEMORY, /* its own part of storage, for private arrays */
  OFFLOAD_CPU_STORAGE,
  OFFLOAD_CPU_STATE,
  OFFLOAD_CPU_ARGUMENTS /* the kernel's own follow */
};

/* A flat kernel reads no group ids, so these two hold the ends of the inner part of its row. */
enum { OFFLOAD_CPU_INNER_FIRST = OFFLOAD_CPU_GROUP_ID, OFFLOAD_CPU_INNER_LAST };

/* The fields of a group's state. Values that the whole group shares are read from
 * CURRENT and written to COMING, since the first work-item ends a phase before the
 * last begins it. */
enum { OFFLOAD_CPU_NEXT_PHASE, OFFLOAD_CPU_CURRENT, OFFLOAD_CPU_COMING };

/* What runs from the kernel's start, or from a barrier, to the next barrier or the end. */
typedef struct offload_cpu_phase {
  /* Its versions; any but one may be NULL. The widened take a mask as their last parameter:
   * `masked` any, and `whole`, which may be twice as wide, only a full one. */
  LLVMValueRef scalar, masked, whole;
  /* May stand for `whole` in the inner part of a row, if `steady` says so. Both may be NULL. */
  LLVMValueRef inner, steady;
  unsigned lanes;   /* of the wider */
  unsigned size;    /* instructions */
  uint64_t cost;    /* of one call, where it has no loops */
  double gain;      /* how many times faster than scalar code a full vector should be */
  double scattered; /* the accesses whose lanes lie far apart, weighted */
  /* Bits of parameters. Unless all of those are 1, the scalar version is the faster. */
  uint64_t unit_steps;
  bool *leads_to; /* for each phase */
  /* Each call of a widened version must run exactly one sub-group. */
  bool by_sub_groups;
} offload_cpu_phase;

typedef struct offload_cpu_kernel {
  const offload_signature *signature;
  LLVMValueRef item;
  LLVMTypeRef *by_value; /* for each argument: the type of a struct, else NULL */
  offload_cpu_phase *phases;
  unsigned phase_count;
  unsigned sub_group; /* the target's lanes, or 1 if a phase with shuffles cannot be widened */
  LLVMTypeRef state;
  uint64_t local_bytes, item_bytes;
  uint64_t private_bytes; /* the part of `item_bytes` that is not interleaved */
  uint64_t layout;        /* as in offload_host_kernel */
  bool bounded;
  bool in_stretches; /* its phases run once each, in order, and keep no value for another */
} offload_cpu_kernel;

static inline LLVMValueRef offload_cpu_size(const offload_cpu_lowering *lowering, uint64_t value) {
  return LLVMConstInt(lowering->size, value, false);
}

/* ---- item.c ---- */

/* Whether item.c gives meaning to a function of this name. */
bool offload_cpu_is_primitive(const char *name);

/* Prepares every function to be inlined, and makes the kernels' item functions call them. */
void offload_cpu_wrap_kernels(offload_cpu_lowering *lowering, offload_cpu_kernel *kernels);

/* After inlining: replaces work-item queries and local variables with parameters. */
offload_status offload_cpu_bind_item(offload_cpu_lowering *lowering, offload_cpu_kernel *kernel);

/* ---- private.c ---- */

/* Above OFFLOAD_HOST_MAX_PRIVATE for an alloca of unknown size. */
uint64_t offload_cpu_slot_bytes(const offload_cpu_lowering *lowering, LLVMValueRef slot);

/* After simplifying: moves the private arrays that are left off the stack. */
offload_status offload_cpu_place_private(offload_cpu_lowering *lowering,
                                         offload_cpu_kernel *kernel);

/* The work-item's element of an array in storage that has one for each. `place`, an i64,
 * counts the bytes that a work-item has in the arrays before it. */
LLVMValueRef offload_cpu_item_address(const offload_cpu_lowering *lowering, LLVMValueRef function,
                                      LLVMTypeRef type, LLVMValueRef place);

/* ---- arithmetic.c ---- */

/* Makes integer division total, and fuses what fast maths lets it. */
void offload_cpu_adapt_arithmetic(offload_cpu_lowering *lowering, LLVMValueRef function);

/* ---- barriers.c ---- */

/* Gives each barrier the end of a block, whose successor has no other way in, and returns
 * what then differs between the work-items of a group. */
offload_cc_flow *offload_cpu_settle_barriers(const offload_cpu_lowering *lowering,
                                             LLVMValueRef item);
bool offload_cpu_ends_in_barrier(const offload_cc_block *block);

/* Whether some of a group might reach a barrier while the rest are elsewhere. */
bool offload_cpu_barriers_diverge(const offload_cc_flow *flow);

/* ---- phases.c ---- */

/* The item function becomes the only phase, or is replaced by several. */
void offload_cpu_split(offload_cpu_lowering *lowering, offload_cpu_kernel *kernel);

/* ---- strides.c ---- */

/* Finds the strides of a phase's values, for vectors of `lanes`. The shapes
 * of its parameters are already set. */
void offload_cpu_find_strides(offload_cc_flow *flow, LLVMTargetDataRef layout, unsigned lanes);

/* ---- widen.c ---- */

/* Measures the kernel's phases, and widens those for which that pays. */
void offload_cpu_widen(offload_cpu_lowering *lowering, offload_cpu_kernel *kernel);

/* ---- borders.c ---- */

/* Makes a flat kernel's tests of its x use OFFLOAD_CPU_INNER_FIRST instead. Returns a function of
 * the same parameters, which says whether that changes nothing up to OFFLOAD_CPU_INNER_LAST. If
 * there are too few such tests, it changes nothing and returns NULL. */
LLVMValueRef offload_cpu_settle_borders(const offload_cpu_lowering *lowering,
                                        const offload_cc_flow *flow);

/* ---- subgroups.c ---- */

/* Whether an item function or a phase can tell which sub-group a work-item is in. */
bool offload_cpu_sees_sub_groups(LLVMValueRef function);
bool offload_cpu_has_shuffles(const offload_cc_flow *flow);

/* Makes the function fit for sub-groups of one. */
void offload_cpu_remove_shuffles(LLVMValueRef function);

/* ---- finish.c ---- */

/* After widening: one thread runs a whole group, so its local memory needs no locking. */
void offload_cpu_relax_local_atomics(const offload_cpu_lowering *lowering);

/* Once everything is inlined: makes OFFLOAD_CPU_ABANDON return from the entry. */
void offload_cpu_end_abandoned(const offload_cpu_lowering *lowering);

/* ---- entry.c ---- */

/* Adds the kernel's entry, and the offload_host_kernel that describes it. */
void offload_cpu_add_entry(offload_cpu_lowering *lowering, const offload_cpu_kernel *kernel);

/* Adds an exported constant of pointers and sizes. */
void offload_cpu_export(const offload_cpu_lowering *lowering, const char *prefix, const char *name,
                        LLVMValueRef *fields, unsigned count);

#endif
