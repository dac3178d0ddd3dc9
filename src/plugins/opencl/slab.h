/* Small pieces of fine-grained SVM, cut from larger allocations.
 *
 * PoCL searches a list of all its SVM allocations to free one, and for each pointer in a command.
 */
#ifndef OFFLOAD_PLUGINS_OPENCL_SLAB_H
#define OFFLOAD_PLUGINS_OPENCL_SLAB_H

#include "plugins/opencl/device.h"

enum { OFFLOAD_CL_ALIGNMENT = 128, OFFLOAD_CL_LARGEST_PIECE = 64 << 10 };

typedef struct offload_cl_slab offload_cl_slab;

/* NULL when there is no room. */
void *offload_cl_take_piece(const offload_cl_device *device, uint64_t size, offload_cl_slab **slab);
void offload_cl_return_piece(offload_cl_slab *slab, const void *piece);

#endif
