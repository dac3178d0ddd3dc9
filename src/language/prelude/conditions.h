/* Whether two compilers read one source alike.
 *
 * offload-cc describes source that a driver then compiles, and the two predefine different
 * macros. Both are given a probe before the source. The probe defines a kernel if the compiler
 * predefines a macro that the source depends on, and nothing otherwise. */
#ifndef OFFLOAD_LANGUAGE_PRELUDE_CONDITIONS_H
#define OFFLOAD_LANGUAGE_PRELUDE_CONDITIONS_H

#include "base/buffer.h"

/* It has no parameters. */
#define OFFLOAD_PROBE_KERNEL "offload_uses_predefined_macros"

/* Appends the probe for `source`, or nothing if it needs none. `agreed` lists, up to a NULL,
 * the macros that both compilers are known to define alike. */
offload_status offload_add_macro_probe(const char *source, const char *const *agreed,
                                       offload_buffer *probe);

/* For source that clang described without the probe, as in a bundle. Any other macro of clang's is
 * a standard one, which the driver has too. */
bool offload_probe_has_reserved_names(const offload_buffer *probe);

#endif
