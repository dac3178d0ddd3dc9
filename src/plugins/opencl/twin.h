/* A kernel's twin: a generated kernel that takes the same arguments and some more, and calls it.
 *
 * A cl_mem has no interior pointers, and sub-buffers must be aligned and may not overlap. So the
 * twin takes a byte offset for each global or constant pointer. A guarded twin then takes the
 * range as a ulong4, and skips the work-items beyond it, so that a launch can be padded. */
#ifndef OFFLOAD_PLUGINS_OPENCL_TWIN_H
#define OFFLOAD_PLUGINS_OPENCL_TWIN_H

#include "plugins/opencl/program.h"

static inline bool offload_cl_takes_span(const offload_parameter *parameter) {
  return parameter->space == OFFLOAD_GLOBAL_POINTER || parameter->space == OFFLOAD_CONSTANT_POINTER;
}

static inline bool offload_cl_twin_is_guarded(const offload_cl_device *device,
                                              const offload_signature *signature) {
  return offload_cl_shares_groups(device) && !offload_cl_sees_groups(signature);
}

/* Adds the twin's source. */
void offload_cl_add_twin(const offload_cl_device *device, const offload_signature *signature,
                         offload_buffer *text);

/* Sets function->twin, building the program once more if need be. */
offload_status offload_cl_make_twin(offload_cl_function *function);

#endif
