/* The hidden arguments of a launch, and the words for its fault. */
#ifndef OFFLOAD_CORE_LAUNCH_FAULT_H
#define OFFLOAD_CORE_LAUNCH_FAULT_H

#include "core/device/monitor.h"
#include "core/program/variant.h"

/* A launch's number tells its variant, the place in the script that made it, and which of its
 * queue's recent submissions it is. */
enum { OFFLOAD_SERIAL_BITS = 16, OFFLOAD_PLACE_BITS = 24 };

/* Sets all hidden arguments but the status block, for a variant that has them. */
void offload_set_hidden_arguments(const offload_kernel *kernel, const offload_variant *variant,
                                  unsigned char *arguments);

static inline bool offload_takes_status(const offload_launch *launch,
                                        const offload_kernel *kernel) {
  return launch->signature->parameter_count > kernel->signature->parameter_count;
}

/* Points such a launch at the status block of the queue that is about to get it. Its arguments
 * change in place, which no plugin minds, as each has copied those that it was given before. */
offload_status offload_attach_status(offload_queue *queue, const offload_launch *launch,
                                     const offload_kernel *kernel);

/* Fails with the words for a fault that the kernel's summary foretells. */
offload_status offload_refuse_launch(const offload_kernel *kernel,
                                     const offload_fault_record *fault);

#endif
