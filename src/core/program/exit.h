/* Keeps kernels' text and faults when the process ends with a Lua state still open. */
#ifndef OFFLOAD_CORE_PROGRAM_EXIT_H
#define OFFLOAD_CORE_PROGRAM_EXIT_H

#include "core/program/program.h"

/* From now on, an exit on the calling thread waits for the code's launches, and passes on their
 * text or their fault. An exit on another thread cannot, as the code's state may be in use. */
offload_status offload_await_at_exit(offload_code *code, bool prints);
void offload_forget_at_exit(const offload_code *code);

/* Does that now, for a process that is about to end in another way. */
void offload_finish_printing(uint64_t nanoseconds);

#endif
