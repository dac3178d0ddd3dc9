/* Rewrites OpenCL C so that images and offsets need nothing of a compiler or a device.
 * language/implicit.h describes the kernels that result. */
#ifndef OFFLOAD_LANGUAGE_PRELUDE_REWRITE_H
#define OFFLOAD_LANGUAGE_PRELUDE_REWRITE_H

#include "base/buffer.h"

/* Whether the source defines OFFLOAD_OFFSETS_MACRO. */
bool offload_wants_offsets(const char *source);

/* Whether macros or conditions may hide what has to be rewritten. The source should then be
 * preprocessed first, since it would otherwise fail to compile. */
bool offload_needs_preprocessing(const char *source);

/* Every line keeps its number. Source that uses neither images nor offsets is left alone. */
offload_status offload_add_implicit_parameters(offload_buffer *source, const char *name);

#endif
