/* Reading a SPIR-V module's kernels and variables, before any driver sees it. */
#ifndef OFFLOAD_CORE_PROGRAM_SPIRV_H
#define OFFLOAD_CORE_PROGRAM_SPIRV_H

#include "core/program/recipe.h"

/* Adds to `interface`, which the caller frees whatever the outcome. The module is in
 * the host's byte order and aligned to 4 bytes. Every global pointer is taken to be
 * written, and every kernel to use all that the module does. */
offload_status offload_spirv_describe(const char *name, const void *bytes, size_t size,
                                      offload_interface *interface);

/* Replaces an interface that offload-cc found by the module's own, but for the accesses
 * and uses, which only offload-cc works out. Types are then alike on every device. */
offload_status offload_spirv_retype(const offload_recipe *recipe, offload_interface *interface);

/* Gives a kernel the hidden parameters that it gained as it was compiled. */
offload_status offload_spirv_match_hidden(offload_interface *interface, uint32_t kernel,
                                          const offload_signature *compiled);

#endif
