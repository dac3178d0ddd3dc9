/* Letting work settle before the process exits.
 *
 * A driver that compiles lazily does it on its own threads, with an LLVM whose static
 * objects exit() destroys. So an exit soon after a first launch would crash. */
#ifndef OFFLOAD_PLUGINS_OPENCL_EXIT_H
#define OFFLOAD_PLUGINS_OPENCL_EXIT_H

#include "plugins/opencl/driver.h"

/* Has exit() wait for the queue, for a few seconds at most. */
offload_status offload_cl_await_at_exit(cl_command_queue queue);

/* Call before releasing any queue. */
void offload_cl_forget_at_exit(cl_command_queue queue);

#endif
