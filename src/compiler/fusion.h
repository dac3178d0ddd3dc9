/* Making one kernel of several, as language/fusion.h describes. */
#ifndef OFFLOAD_COMPILER_FUSION_H
#define OFFLOAD_COMPILER_FUSION_H

#include "compiler/compiler.h"

/* Sets the unit's module and interface to those of the fused kernel, ready for any target. Fails
 * with OFFLOAD_COMPILE_FAILED if that would be slower than its parts. */
offload_status offload_cc_fuse(offload_cc_unit *unit, const offload_buffer *fusion);

#endif
