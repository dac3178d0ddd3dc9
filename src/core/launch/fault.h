/* The hidden arguments of a launch, and the words for its fault. */
#ifndef OFFLOAD_CORE_LAUNCH_FAULT_H
#define OFFLOAD_CORE_LAUNCH_FAULT_H

#include "core/device/monitor.h"
#include "core/launch/launch.h"
#include "core/program/variant.h"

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

/* The variant of a launch that takes the status block. */
static inline const offload_variant *offload_variant_of(const offload_launch *launch,
                                                        const offload_kernel *kernel) {
  return launch->signature == kernel->built->signature ? kernel->built : kernel->checked;
}

static inline bool offload_may_fault(const offload_launch *launch, const offload_kernel *kernel) {
  return offload_takes_status(launch, kernel) && offload_variant_of(launch, kernel)->may_fault;
}

/* Whether the launch has a long loop, or so many work-items that it is slow without one. */
static inline bool offload_may_last(const offload_launch *launch, const offload_kernel *kernel) {
  return offload_takes_status(launch, kernel) || offload_count_items(&launch->range) >> 32;
}

/* Whether a launch should be told its place. Finding that takes half as long as the rest of a small
 * launch, so only a variant's first launches and its large ones get one. */
static inline bool offload_wants_place(const offload_launch *launch, const offload_kernel *kernel) {
  enum { FIRST_LAUNCHES = 256, MANY_ITEMS = 1 << 20 };
  return offload_may_fault(launch, kernel) &&
         (offload_variant_of(launch, kernel)->placed_launches < FIRST_LAUNCHES ||
          offload_count_items(&launch->range) >= MANY_ITEMS);
}

/* Tells a launch which line of a script made it, for the words of its fault. */
void offload_set_place(const offload_launch *launch, const offload_kernel *kernel,
                       const char *script, int line);

/* Its address is the function of a launch that cannot run; see offload_make_launch. */
extern char offload_no_function;

/* For a built kernel: whether its summary foretold a fault. */
static inline bool offload_is_refused(const offload_command *command) {
  return command->kind == OFFLOAD_LAUNCH && command->launch.function == &offload_no_function;
}

/* Fails with the words for that fault. */
offload_status offload_refuse_launch(const offload_launch *launch, offload_kernel *kernel);

#endif
