/* What entry.c, rows.c and outline.c share as they write a kernel's entry. */
#ifndef OFFLOAD_COMPILER_HOST_ENTRY_H
#define OFFLOAD_COMPILER_HOST_ENTRY_H

#include "compiler/host/lowering.h"

enum { FINISHED = 0 }; /* as the next phase; no barrier leads to the first */

typedef struct entry_maker {
  const offload_cpu_lowering *lowering;
  const offload_cpu_kernel *kernel;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMValueRef *values; /* what a phase is called with, and room for a mask */
  unsigned value_count;
  LLVMValueRef corner[3]; /* the global id of the group's first work-item */
  LLVMValueRef one_lane;
  uint64_t argument_bytes;
  uint64_t struct_bytes; /* of those, the ones that are copied to the stack */
} entry_maker;

typedef struct counted_loop {
  LLVMValueRef counter, end;
  LLVMBasicBlockRef body, after;
} counted_loop;

static inline LLVMValueRef number(const entry_maker *maker, uint64_t value) {
  return offload_cpu_size(maker->lowering, value);
}

static inline LLVMValueRef add(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildNSWAdd(maker->builder, a, b, "");
}

static inline LLVMValueRef multiply(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildNSWMul(maker->builder, a, b, "");
}

static inline LLVMValueRef below(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildICmp(maker->builder, LLVMIntULT, a, b, "");
}

static inline LLVMValueRef least(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildSelect(maker->builder, below(maker, a, b), a, b, "");
}

/* The code that is built between these two calls is the loop's body. */
counted_loop offload_cpu_begin_loop(const entry_maker *maker, LLVMValueRef start, LLVMValueRef end,
                                    bool may_be_empty);
void offload_cpu_end_loop(const entry_maker *maker, counted_loop loop, LLVMValueRef step);

/* Runs a phase for each work-item of the current group. */
void offload_cpu_run_phase(const entry_maker *maker, const offload_cpu_phase *phase);

/* Runs all the phases for the current group, each as a function of its own. */
void offload_cpu_run_outlined_phases(const entry_maker *maker);

#endif
