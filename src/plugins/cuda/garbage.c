#include "plugins/cuda/garbage.h"

#include <pthread.h>
#include <unistd.h>

#include "base/list.h"
#include "base/system.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static OFFLOAD_LIST(offload_cuda_queue *) busy; /* those with `has_long_work` */
static OFFLOAD_LIST(offload_cuda_garbage) postponed;
static atomic_uint loads; /* while there are any, no long work is submitted */
static pthread_cond_t loads_ended = PTHREAD_COND_INITIALIZER;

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
    /* The flag goes first, so that a submission which starts meanwhile takes the lock. */
    queue->has_long_work = false;
    if (queue->submitting || offload_cuda.cuStreamQuery(queue->stream) == CUDA_ERROR_NOT_READY) {
      queue->has_long_work = true;
      return true;
    }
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

static bool goes_idle_within(CUcontext context, uint64_t nanoseconds) {
  for (uint64_t began = offload_nanoseconds();; offload_back_off(began)) {
    pthread_mutex_lock(&lock);
    bool idle = !would_wait(context);
    pthread_mutex_unlock(&lock);
    if (idle || offload_nanoseconds() - began > nanoseconds) return idle;
  }
}

/* A busy queue never goes idle by itself, so submissions are held back. Those holds grow, and have
 * pauses between them in which a script can reach its cancel. */
offload_status offload_cuda_begin_load(CUcontext context) {
  enum { FIRST_HOLD = 5000000, LONGEST_HOLD = 320000000, PAUSE_MICROSECONDS = 5000 };
  for (uint64_t hold = FIRST_HOLD;; hold = hold < LONGEST_HOLD ? 2 * hold : hold) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* so that the pauses are everyone's */
    pthread_mutex_lock(&turn);
    loads++;
    bool idle = goes_idle_within(context, hold);
    if (!idle) {
      offload_cuda_end_load();
      usleep(PAUSE_MICROSECONDS);
    }
    pthread_mutex_unlock(&turn);
    if (idle) return OFFLOAD_OK;
    if (offload_patience.check) OFFLOAD_TRY(offload_patience.check(offload_patience.context));
  }
}

void offload_cuda_end_load(void) {
  pthread_mutex_lock(&lock);
  loads--;
  pthread_cond_broadcast(&loads_ended);
  pthread_mutex_unlock(&lock);
}

/* A query of the application's own stream could ruin a capture of it. */
void offload_cuda_begin_long_work(offload_cuda_queue *queue) {
  if (queue->adopted) return;
  queue->submitting = true;
  if (queue->has_long_work && !loads) return;
  queue->submitting = false;
  pthread_mutex_lock(&lock);
  while (loads) pthread_cond_wait(&loads_ended, &lock);
  if (!queue->has_long_work) queue->has_long_work = OFFLOAD_APPEND(&busy, queue) == OFFLOAD_OK;
  queue->submitting = true;
  pthread_mutex_unlock(&lock);
}

void offload_cuda_forget_long_work(offload_cuda_queue *queue) {
  pthread_mutex_lock(&lock);
  for (size_t i = busy.count; i-- > 0;)
    if (busy.items[i] == queue) busy.items[i] = busy.items[--busy.count];
  pthread_mutex_unlock(&lock);
}
