/* A program's variable, bound to a host array.
 *
 * The binding is a mapping that no unmap ends. Under "usm" the program reaches the host's
 * array itself, through a pointer that offload-cc puts before each variable; the array is
 * then ordered as one with all of the program's variables. */
#ifndef OFFLOAD_CORE_TRANSFER_BOUND_GLOBAL_H
#define OFFLOAD_CORE_TRANSFER_BOUND_GLOBAL_H

#include "core/program/program.h"
#include "core/transfer/mapping.h"

typedef struct offload_bound_global offload_bound_global;

/* The variable takes the array's value. It replaces an earlier binding of the name. */
offload_status offload_bind_global(offload_program *program, const char *name, offload_array *host);

/* Call as a program is closed, holding a reference. Its bindings then no longer keep it alive. */
void offload_release_bound_program(offload_program *program);

/* What kernels see as the variable: offload_program_global, unless it is bound in place. */
offload_status offload_global_storage(offload_program *program, const char *name,
                                      offload_array **array);
offload_status offload_bound_global_storage(const offload_bound_global *bound,
                                            offload_array **array);

const char *offload_bound_global_name(const offload_bound_global *bound);

#endif
