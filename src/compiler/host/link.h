/* Making a shared object of compiled code. */
#ifndef OFFLOAD_COMPILER_HOST_LINK_H
#define OFFLOAD_COMPILER_HOST_LINK_H

#include "compiler/compiler.h"

/* `native` says that this machine's C libraries are those of the target. */
offload_status offload_cpu_link(const char *object, size_t size, bool native,
                                offload_buffer *library);

/* Whether this machine's maths library has a function. */
bool offload_cpu_has_maths(const char *name);

/* This machine's vector maths library, or NULL. */
void *offload_cpu_vector_maths(void);

#endif
