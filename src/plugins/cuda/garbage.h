/* Freeing memory and modules. The driver makes that wait for every kernel in the context, so while
 * any Lua state has work there that may be endless, it is put off until a later call.
 *
 * The context must be current to discard or to collect. */
#ifndef OFFLOAD_CUDA_GARBAGE_H
#define OFFLOAD_CUDA_GARBAGE_H

#include "plugins/cuda/queue.h"

/* Just one of the four things is set. */
typedef struct offload_cuda_garbage {
  CUcontext context;
  CUdeviceptr memory;
  void *host_memory;
  CUmodule module;
  void *object; /* a library's */
  void (*destroy)(void *object);
} offload_cuda_garbage;

offload_status offload_cuda_discard(offload_cuda_garbage garbage);

/* Frees what was put off, unless that would wait and `must` is false. Returns whether it did. */
bool offload_cuda_collect(CUcontext context, bool must);

/* Call the first after giving a queue such work, and the second before
 * the queue is destroyed. */
void offload_cuda_note_long_work(offload_cuda_queue *queue);
void offload_cuda_forget_long_work(offload_cuda_queue *queue);

#endif
