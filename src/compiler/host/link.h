/* Making compiled code loadable. */
#ifndef OFFLOAD_COMPILER_HOST_LINK_H
#define OFFLOAD_COMPILER_HOST_LINK_H

#include "compiler/compiler.h"

/* Appends what follows an image's header, given an ELF object. `name` is for messages. */
offload_status offload_cpu_link(const char *name, const char *object, offload_buffer *linked);

/* Whether this machine's maths library has a function. */
bool offload_cpu_has_maths(const char *name);

/* This machine's vector maths library, or NULL. */
void *offload_cpu_vector_maths(void);

#endif
