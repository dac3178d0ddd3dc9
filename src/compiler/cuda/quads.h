/* Quads: four work-items that one thread runs together, so that it has four loads in flight where
 * it would have one. plugins/cuda/abi.h says how they are launched. */
#ifndef OFFLOAD_COMPILER_CUDA_QUADS_H
#define OFFLOAD_COMPILER_CUDA_QUADS_H

#include "compiler/ir.h"
#include "plugins/cuda/abi.h"

/* An item function runs one work-item. It takes an entry's parameters, and then the three global
 * ids as 32-bit numbers. A quad entry calls it once, with the thread's ids. */
#define OFFLOAD_CC_ITEM_PREFIX "__offload_item_"

/* To be called after the optimiser. Makes each quad entry run four work-items in place of that
 * call, or removes the entry if that would not pay. No item function is left. */
offload_status offload_cc_form_quads(offload_cc_unit *unit);

enum { OFFLOAD_CC_MOST_ITEM_BLOCKS = 32 };

/* A function without loops, with its blocks in an order in which every edge leads forward. */
typedef struct offload_cc_item {
  LLVMValueRef function;
  LLVMBasicBlockRef blocks[OFFLOAD_CC_MOST_ITEM_BLOCKS];
  /* For each block, the first that runs for exactly the same work-items. */
  unsigned twins[OFFLOAD_CC_MOST_ITEM_BLOCKS];
  unsigned block_count;
  offload_table progressions; /* see offload_cc_may_pack */
} offload_cc_item;

/* Whether each access of a quad is to elements side by side, and each store is likely to be aligned
 * (packing.c). */
bool offload_cc_may_pack(offload_cc_item *item);

typedef struct offload_cc_packing {
  unsigned shift; /* how many elements past an aligned quad's the access is likely to start */
  /* The elements are side by side unless the low 32 bits of this integer wrap. It may be NULL. */
  LLVMValueRef index;
  bool is_signed;
} offload_cc_packing;

/* For an access of an item function that may be packed. */
offload_cc_packing offload_cc_packing_of(const offload_cc_item *item, LLVMValueRef access);

static inline LLVMValueRef offload_cc_item_x(LLVMValueRef function) {
  return LLVMGetParam(function, LLVMCountParams(function) - 3);
}

static inline bool offload_cc_is_global_access(LLVMValueRef instruction) {
  return offload_cc_is_access(instruction) &&
         offload_cc_space_of(offload_cc_accessed_address(instruction)) == OFFLOAD_CC_GLOBAL;
}

static inline unsigned offload_cc_access_bytes(LLVMValueRef access) {
  LLVMValueRef function = LLVMGetBasicBlockParent(LLVMGetInstructionParent(access));
  return (unsigned)LLVMStoreSizeOfType(LLVMGetModuleDataLayout(LLVMGetGlobalParent(function)),
                                       offload_cc_accessed_type(access));
}

/* A value for each work-item of a quad. */
typedef struct offload_cc_quad {
  LLVMValueRef of[OFFLOAD_CUDA_QUAD];
} offload_cc_quad;

typedef enum offload_cc_quad_mode {
  OFFLOAD_CC_SCATTERED, /* each work-item makes its own accesses */
  OFFLOAD_CC_PACKED,    /* wide accesses serve them together */
  OFFLOAD_CC_PROBE      /* no access is made; the result is whether they could be packed */
} offload_cc_quad_mode;

/* Writes the item function's code for the four ids in `x`, as one run of instructions in which
 * accesses are predicated (interleave.c). `call` gives the other arguments, and only the work-items
 * that are `active` have effects. A probe gives NULL if its answer would depend on a load. */
LLVMValueRef offload_cc_interleave(LLVMBuilderRef builder, const offload_cc_item *item,
                                   LLVMValueRef call, offload_cc_quad x, offload_cc_quad active,
                                   offload_cc_quad_mode mode);

#endif
