#include "plugins/cuda/garbage.h"

#include <pthread.h>

#include "base/list.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static OFFLOAD_LIST(offload_cuda_queue *) busy; /* those with `has_long_work` */
static OFFLOAD_LIST(offload_cuda_garbage) postponed;

static offload_status release(offload_cuda_garbage garbage) {
  if (garbage.object) {
    garbage.destroy(garbage.object);
    return OFFLOAD_OK;
  }
  if (garbage.module) return CUDA_CALL("unload a program", cuModuleUnload(garbage.module));
  if (garbage.host_memory)
    return CUDA_CALL("free page-locked memory", cuMemFreeHost(garbage.host_memory));
  return CUDA_CALL("free device memory", cuMemFree(garbage.memory));
}

/* The lock is held. */
static bool would_wait(CUcontext context) {
  for (size_t i = busy.count; i-- > 0;) {
    offload_cuda_queue *queue = busy.items[i];
    if (queue->device->context != context) continue;
    if (offload_cuda.cuStreamQuery(queue->stream) == CUDA_ERROR_NOT_READY) return true;
    queue->has_long_work = false;
    busy.items[i] = busy.items[--busy.count];
  }
  return false;
}

static bool take_postponed(CUcontext context, bool must, offload_cuda_garbage *garbage) {
  pthread_mutex_lock(&lock);
  size_t i = 0;
  while (i < postponed.count && postponed.items[i].context != context) i++;
  bool found = i < postponed.count && (must || !would_wait(context));
  if (found) {
    *garbage = postponed.items[i];
    postponed.items[i] = postponed.items[--postponed.count];
  }
  pthread_mutex_unlock(&lock);
  return found;
}

bool offload_cuda_collect(CUcontext context, bool must) {
  bool any = false;
  for (offload_cuda_garbage garbage; take_postponed(context, must, &garbage); any = true)
    release(garbage);
  return any;
}

offload_status offload_cuda_discard(offload_cuda_garbage garbage) {
  pthread_mutex_lock(&lock);
  bool later = would_wait(garbage.context) && OFFLOAD_APPEND(&postponed, garbage) == OFFLOAD_OK;
  pthread_mutex_unlock(&lock);
  if (later) return OFFLOAD_OK;
  offload_cuda_collect(garbage.context, false);
  return release(garbage);
}

/* A query of the application's own stream could ruin a capture of it. */
void offload_cuda_note_long_work(offload_cuda_queue *queue) {
  if (queue->has_long_work || queue->adopted) return;
  pthread_mutex_lock(&lock);
  queue->has_long_work = OFFLOAD_APPEND(&busy, queue) == OFFLOAD_OK;
  pthread_mutex_unlock(&lock);
}

void offload_cuda_forget_long_work(offload_cuda_queue *queue) {
  pthread_mutex_lock(&lock);
  for (size_t i = busy.count; i-- > 0;)
    if (busy.items[i] == queue) busy.items[i] = busy.items[--busy.count];
  pthread_mutex_unlock(&lock);
}
