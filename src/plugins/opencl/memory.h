/* OpenCL memory. Each piece is either a pointer (`address` is set: SVM, or the host's own
 * memory where kernels can take that) or a buffer (`handle` is set), never both. */
#ifndef OFFLOAD_PLUGINS_OPENCL_MEMORY_H
#define OFFLOAD_PLUGINS_OPENCL_MEMORY_H

#include "plugins/opencl/device.h"

typedef struct offload_cl_memory {
  /* Unique in the process and never 0, unlike handles and addresses, which come back. */
  uint64_t serial;
  cl_mem cover;                 /* a buffer over a pointer's bytes, made on first use */
  void *owned;                  /* host memory behind a buffer */
  struct offload_cl_slab *slab; /* that a pointer was cut from, if any */
} offload_cl_memory;

static inline void *offload_cl_pointer(const offload_memory *memory, uint64_t offset) {
  return (void *)(uintptr_t)(memory->address + offset); // NOLINT(performance-no-int-to-ptr)
}

offload_status offload_cl_acquire_memory(void *device, offload_memory *memory);
offload_status offload_cl_release_memory(void *device, offload_memory *memory);

/* See `locate` in plugins.h. */
void offload_cl_locate(const offload_memory *memory, const void **buffer, uint64_t *begin);

/* The memory as a buffer, whichever it is. It lasts as long as the memory. */
offload_status offload_cl_as_buffer(offload_cl_device *device, offload_memory *memory,
                                    cl_mem *buffer);

#endif
