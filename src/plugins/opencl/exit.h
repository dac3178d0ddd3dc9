/* Letting work settle before the process exits.
 *
 * Drivers for processors work on threads of their own, with static objects that exit()
 * destroys. PoCL then crashes if it is compiling a first launch, and Intel's runtime
 * waits for ever for work that its threads no longer take. */
#ifndef OFFLOAD_PLUGINS_OPENCL_EXIT_H
#define OFFLOAD_PLUGINS_OPENCL_EXIT_H

#include "plugins/opencl/driver.h"

/* Has exit() wait for the queue, for a few seconds at most. */
offload_status offload_cl_await_at_exit(cl_command_queue queue);

/* Call before releasing any queue. */
void offload_cl_forget_at_exit(cl_command_queue queue);

#endif
