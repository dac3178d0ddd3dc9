/* Views into buffers.
 *
 * A cl_mem has no interior pointers, and sub-buffers must be aligned and may not
 * overlap. So a kernel gets a generated twin, which takes the same arguments and
 * then a byte offset for each global or constant pointer, and calls it. */
#ifndef OFFLOAD_PLUGINS_OPENCL_SHIFTED_H
#define OFFLOAD_PLUGINS_OPENCL_SHIFTED_H

#include "plugins/opencl/program.h"

static inline bool offload_cl_takes_span(const offload_parameter *parameter) {
  return parameter->space == OFFLOAD_GLOBAL_POINTER || parameter->space == OFFLOAD_CONSTANT_POINTER;
}

/* Adds the twin's source. */
void offload_cl_add_shifted(const offload_cl_device *device, const offload_signature *signature,
                            offload_buffer *text);

/* Sets function->shifted, building the program once more if need be. */
offload_status offload_cl_make_shifted(offload_cl_function *function);

#endif
