/* The steps from a spir64 module to PTX, whose kernels follow plugins/cuda/abi.h. */
#ifndef OFFLOAD_COMPILER_CUDA_CUDA_H
#define OFFLOAD_COMPILER_CUDA_CUDA_H

#include "compiler/ir.h"

/* Gives each kernel an entry point, inlines everything into it, and answers its work-item
 * queries. `waits` adds the wait that lets a kernel start before the previous one has ended. */
offload_status offload_cc_add_cuda_entries(offload_cc_unit *unit, bool waits);

/* Tells the back end something about an entry point. */
void offload_cc_annotate(LLVMValueRef function, const char *key, unsigned value);

/* Replaces the module with one in NVPTX's address spaces. */
offload_status offload_cc_map_cuda_spaces(offload_cc_unit *unit);

/* NVIDIA's maths library, or NULL if no toolkit has it. Then the built-ins are all our own. */
LLVMMemoryBufferRef offload_cc_libdevice(void);

/* Links the functions of that library which the module calls. */
offload_status offload_cc_link_libdevice(offload_cc_unit *unit);

/* These work round faults of the back end, and are called after the optimiser. */
void offload_cc_mask_rotations(const offload_cc_unit *unit);
void offload_cc_separate_widenings(const offload_cc_unit *unit);

/* After inlining: replaces each call of __offload_members with the mask that a shuffle needs. */
offload_status offload_cc_name_warp_members(offload_cc_unit *unit);

#endif
