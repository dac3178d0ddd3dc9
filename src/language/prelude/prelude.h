/* offload's additions to OpenCL C, for compilers other than offload-cc's own targets. */
#ifndef OFFLOAD_LANGUAGE_PRELUDE_PRELUDE_H
#define OFFLOAD_LANGUAGE_PRELUDE_PRELUDE_H

#include "base/buffer.h"

/* Rewrites the source so that it defines those of offload_atomic_add, the work-group
 * collectives and the sub-group functions that it uses. Every line keeps its number. Source that
 * uses none is left alone. */
offload_status offload_add_prelude(offload_buffer *source);

#endif
