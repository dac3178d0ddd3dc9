/* A command as a kernel with its grid and arguments, for a launch or a graph node. */
#ifndef OFFLOAD_CUDA_CALL_H
#define OFFLOAD_CUDA_CALL_H

#include "plugins/cuda/abi.h"
#include "plugins/cuda/device.h"
#include "plugins/cuda/function.h"

enum { OFFLOAD_CUDA_MAX_PARAMETERS = OFFLOAD_CUDA_MAX_PARAMETER_BYTES / 8 };

/* Points into itself and into the command's arguments, so it is never copied. */
typedef struct offload_cuda_call {
  CUDA_KERNEL_NODE_PARAMS kernel;
  offload_cuda_hidden hidden;
  void *pointers[OFFLOAD_CUDA_MAX_PARAMETERS + 1];
  uint64_t words[OFFLOAD_CUDA_MAX_PARAMETERS];
} offload_cuda_call;

static inline uint64_t offload_cuda_group_count(const offload_cuda_call *call) {
  return (uint64_t)call->kernel.gridDimX * call->kernel.gridDimY * call->kernel.gridDimZ;
}

/* For modes that concern every group. */
static inline void offload_cuda_add_mode(offload_cuda_call *call, uint32_t mode) {
  call->hidden.mode |= mode;
  call->hidden.plain_groups = 0;
}

/* Whether the command's kernel can be gated, and can start early. */
static inline bool offload_cuda_chains(const offload_command *command) {
  return command->kind != OFFLOAD_LAUNCH ||
         ((const offload_cuda_function *)command->launch.function)->chains;
}

/* A larger kernel has nothing to gain that would pay for its prologue. */
static inline bool offload_cuda_is_small(const offload_cuda_call *call,
                                         const offload_cuda_device *device) {
  const uint64_t groups_per_processor = 32;
  return offload_cuda_group_count(call) <= device->processors * groups_per_processor;
}

/* Lets the next kernel start early; `waits` if this one may have done so. */
static inline void offload_cuda_set_chaining(offload_cuda_call *call,
                                             const offload_cuda_device *device, bool waits) {
  if (!device->starts_early) return;
  if (waits) offload_cuda_add_mode(call, OFFLOAD_CUDA_WAITS);
  if (offload_cuda_group_count(call) <= device->processors)
    offload_cuda_add_mode(call, OFFLOAD_CUDA_SIGNALS);
}

/* For a launch, a copy, a fill or nothing. */
offload_status offload_cuda_prepare(offload_cuda_call *call, const offload_cuda_device *device,
                                    const offload_command *command);

/* For one work-item of a helper that takes `count` words. */
void offload_cuda_prepare_helper(offload_cuda_call *call, const offload_cuda_device *device,
                                 offload_cuda_helper helper, const uint64_t *words, size_t count);

#endif
