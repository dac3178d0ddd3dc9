/* Making one call of a phase run a vector of neighbouring work-items.
 *
 * Work-items are independent between barriers, so this needs no knowledge of aliasing,
 * and a kernel's own loops are no obstacle. What does not vary stays scalar. A block
 * runs only when some lane is active in it, which makes its scalar work safe. */
#ifndef OFFLOAD_COMPILER_HOST_WIDEN_H
#define OFFLOAD_COMPILER_HOST_WIDEN_H

#include "compiler/host/lowering.h"

enum {
  OFFLOAD_CPU_MOST_COMPONENTS = 16,
  /* Groups are often this wide, so the version for the rest of a row is no wider. */
  OFFLOAD_CPU_NARROW_GROUP = 8
};

/* A value in the widened function. Forms that it does not have are NULL, and those that
 * nothing uses are left for LLVM to remove. */
typedef union offload_cpu_wide {
  struct {
    LLVMValueRef scalar; /* all that a uniform value has */
    LLVMValueRef base;   /* of a strided one: an i64 or a pointer */
    LLVMValueRef holds;  /* of a checked one: whether its stride holds */
    LLVMValueRef parts[OFFLOAD_CPU_MOST_COMPONENTS]; /* a vector of lanes for each component */
  };
  LLVMValueRef forms[3 + OFFLOAD_CPU_MOST_COMPONENTS];
} offload_cpu_wide;

typedef struct offload_cpu_widener {
  const offload_cpu_lowering *lowering;
  const offload_cc_flow *flow;
  LLVMBuilderRef builder;
  unsigned lanes;
  LLVMValueRef mask;
  offload_table here;      /* the values at hand in the current block */
  offload_table variables; /* where other blocks find a value; parameters stand as they are */
} offload_cpu_widener;

/* ---- Operands (widen.c) ---- */

const offload_cpu_wide *offload_cpu_find(offload_cpu_widener *widener, LLVMValueRef value);

/* These three take uniform values too. */
LLVMValueRef offload_cpu_part(offload_cpu_widener *widener, LLVMValueRef value, unsigned component);
LLVMValueRef offload_cpu_base(offload_cpu_widener *widener, LLVMValueRef value);
LLVMValueRef offload_cpu_holds(offload_cpu_widener *widener, LLVMValueRef value);

LLVMValueRef offload_cpu_splat(const offload_cpu_widener *widener, LLVMValueRef scalar);
/* base + lane * stride in each lane, for an integer base. */
LLVMValueRef offload_cpu_ramp(const offload_cpu_widener *widener, LLVMValueRef base,
                              int64_t stride);
/* A vector of i1 as an integer. */
LLVMValueRef offload_cpu_mask_bits(const offload_cpu_widener *widener, LLVMValueRef mask);

/* ---- Instructions that vary ---- */

/* Whether there is a way better than one lane at a time (widen_values.c). */
bool offload_cpu_has_vector_form(const offload_cpu_lowering *lowering, LLVMValueRef instruction);
void offload_cpu_widen_value(offload_cpu_widener *widener, LLVMValueRef instruction,
                             offload_cpu_wide *result);

/* subgroups.c. The result may be one that all lanes share. */
void offload_cpu_widen_shuffle(offload_cpu_widener *widener, LLVMValueRef call,
                               offload_cpu_wide *result);

/* A getelementptr for every lane, or only its base. */
LLVMValueRef offload_cpu_widen_address(offload_cpu_widener *widener, LLVMValueRef address,
                                       bool base);

/* Adds `base` and `holds` to a strided value that has its parts (widen_strides.c). */
void offload_cpu_widen_stride(offload_cpu_widener *widener, LLVMValueRef instruction,
                              offload_cpu_wide *result);

/* widen_memory.c */
typedef enum offload_cpu_access {
  OFFLOAD_CPU_ONE_PLACE,
  OFFLOAD_CPU_ONE_SPAN, /* the lanes lie close enough for a vector access and a shuffle */
  OFFLOAD_CPU_SCATTERED
} offload_cpu_access;

offload_cpu_access offload_cpu_access_of(const offload_cpu_lowering *lowering,
                                         const offload_cc_flow *flow, LLVMValueRef instruction,
                                         int *step);
/* Whether it is a load or store whose lanes lie far apart. */
bool offload_cpu_is_scattered(const offload_cpu_lowering *lowering, const offload_cc_flow *flow,
                              LLVMValueRef instruction);
void offload_cpu_widen_access(offload_cpu_widener *widener, LLVMValueRef instruction,
                              offload_cpu_wide *result);
/* Runs any instruction for each active lane in turn. */
void offload_cpu_widen_by_lanes(offload_cpu_widener *widener, LLVMValueRef instruction,
                                offload_cpu_wide *result);

/* Runs an instruction that has no result for the first active lane only. */
void offload_cpu_widen_as_one_lane(offload_cpu_widener *widener, LLVMValueRef instruction);

/* ---- OpenCL vectors in memory (widen_vectors.c) ---- */

/* A packed value is one long vector, with each lane's components together. Three take the room of
 * four. */
bool offload_cpu_can_pack(LLVMTypeRef type);
LLVMValueRef offload_cpu_pack(offload_cpu_widener *widener, LLVMValueRef value);
void offload_cpu_unpack(const offload_cpu_widener *widener, LLVMValueRef packed,
                        offload_cpu_wide *result);

/* Makes a load or store of a type that can be packed as one access for each lane. */
void offload_cpu_access_each_vector(offload_cpu_widener *widener, LLVMValueRef access,
                                    offload_cpu_wide *result);

/* ---- Tests of accesses (widen_guards.c) ---- */

/* Whether it compares an offset that steps evenly with a limit that all lanes share. */
bool offload_cpu_is_span_test(const offload_cc_flow *flow, LLVMValueRef instruction);

/* Compares the lanes one by one only if the first or the last is out of range. */
void offload_cpu_widen_span_test(offload_cpu_widener *widener, LLVMValueRef condition,
                                 offload_cpu_wide *result);

/* Whether the block holds an access that a test guards, and can run with no lane active. */
bool offload_cpu_needs_no_lanes(const offload_cpu_widener *widener, const offload_cc_block *block);

/* ---- Whether it pays (plan.c and cost.c) ---- */

/* Sets the kernel's layout. That may swap its dimensions 0 and 1. */
void offload_cpu_plan_dimensions(const offload_cpu_lowering *lowering, offload_cpu_kernel *kernel);

/* Fills in the phase, but for its widened versions, and returns what they are to be made from. */
offload_cc_flow *offload_cpu_plan_phase(const offload_cpu_lowering *lowering,
                                        offload_cpu_kernel *kernel, offload_cpu_phase *phase);

/* Sets the phase's size, costs and lanes, and clears `bounded` in a kernel that is not. */
void offload_cpu_choose_lanes(const offload_cpu_lowering *lowering, const offload_cc_flow *flow,
                              offload_cpu_kernel *kernel, offload_cpu_phase *phase);

#endif
