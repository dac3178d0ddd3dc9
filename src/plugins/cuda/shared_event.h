/* CUDA's shared events. The event's counter, in shared host memory, holds the number of the last
 * record that has ended. Records end in order. A stream writes the counter, or waits for it.
 *
 * The driver's own IPC events cannot serve: they tell only of their latest record, and a stream
 * that waits for one of a process that died is stuck for good. Here the watcher steps the counter
 * past such a record. */
#ifndef OFFLOAD_CUDA_SHARED_EVENT_H
#define OFFLOAD_CUDA_SHARED_EVENT_H

#include "plugins/cuda/queue.h"
#include "plugins/waiters.h"

/* All zero until the event is shared. */
typedef struct offload_cuda_shared {
  offload_shared_event base;
  offload_memory page; /* that holds the counter; locked when a stream first needs it */
  bool exported;       /* by this process */
  /* This process's latest write. */
  uint64_t count;
  const offload_cuda_queue *queue;
} offload_cuda_shared;

/* The context is current in these three. The records up to `count` were made before the event was
 * shared. They have ended, or with a `queue`, will have when that gets this far. */
offload_status offload_cuda_start_sharing(offload_cuda_shared *event,
                                          const offload_event_commons *commons,
                                          const offload_cuda_queue *queue, uint64_t count);
offload_status offload_cuda_record_shared(offload_cuda_shared *event,
                                          const offload_cuda_queue *queue, uint64_t count);
offload_status offload_cuda_follow_shared(offload_cuda_shared *event,
                                          const offload_cuda_queue *queue, uint64_t count);

static inline bool offload_cuda_has_reached(offload_cuda_shared *event, uint64_t count) {
  return *offload_shared_counter(&event->base) >= count;
}

void offload_cuda_close_shared(offload_cuda_shared *event, void *device);

#endif
