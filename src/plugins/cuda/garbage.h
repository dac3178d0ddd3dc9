/* Freeing memory and modules, and loading code. The driver makes those wait for every kernel in the
 * context, and nothing can interrupt that. So while any Lua state has work there that may be
 * endless, freeing is put off until a later call, and loading waits here instead.
 *
 * The context must be current to discard, to collect or to load. */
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

/* Call these around the calls that load code. The first fails if the thread's patience ends. */
offload_status offload_cuda_begin_load(CUcontext context);
void offload_cuda_end_load(void);

/* Call these around giving a queue work that may be endless. */
void offload_cuda_begin_long_work(offload_cuda_queue *queue);
static inline void offload_cuda_end_long_work(offload_cuda_queue *queue) {
  atomic_store_explicit(&queue->submitting, false, memory_order_release);
}

/* Call it before the queue is destroyed. */
void offload_cuda_forget_long_work(offload_cuda_queue *queue);

#endif
