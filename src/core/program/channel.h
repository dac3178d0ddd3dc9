/* What kernels say to the host while they run: printf, and calls to be served. */
#ifndef OFFLOAD_CORE_PROGRAM_CHANNEL_H
#define OFFLOAD_CORE_PROGRAM_CHANNEL_H

#include "core/program/program.h"

/* Connects one of the code's modules, and sets `code->channel`, if it is from offload-cc and its
 * kernels have `uses` OFFLOAD_USES_PRINTF or OFFLOAD_USES_HOST_CALLS. Does nothing for others. */
offload_status offload_channel_open(offload_code *code, void *module, uint32_t uses);

/* From the code's `dispose`. */
void offload_channel_close(offload_code *code);

/* Called once a kernel with OFFLOAD_USES_HOST_CALLS has been submitted: answers it
 * until the queue is idle. */
offload_status offload_channel_serve(offload_queue *queue, offload_kernel *kernel);

/* Makes each work-item that calls the host end instead, for a launch that is being served
 * but to which the server will never return. */
void offload_channel_cancel_calls(offload_runtime *runtime);

#endif
