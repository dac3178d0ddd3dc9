/* An event that processes share is a tally: a word of shared host memory with the number of the
 * last record that has ended. Records end in order. A stream writes the word, or waits for it.
 *
 * The driver's own IPC events cannot serve: they tell only of their latest record, and a stream
 * that waits for one of a process that died is stuck for good. Here a thread steps the word past
 * such a record, and the stream's next wait fails. */
#ifndef OFFLOAD_CUDA_TALLY_H
#define OFFLOAD_CUDA_TALLY_H

#include "plugins/cuda/queue.h"

typedef struct offload_cuda_tally {
  offload_event_commons commons; /* all zero until the event is shared */
  offload_memory page;           /* that holds the word; locked when a stream first needs it */
  bool exported;                 /* by this process */
  /* This process's latest write. */
  uint64_t count;
  const offload_cuda_queue *queue;
} offload_cuda_tally;

/* For records made before the event was shared: all up to `count` have ended, or with a `queue`,
 * will have when that gets this far. The context is current. */
offload_status offload_cuda_start_tally(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                        uint64_t count);

/* For both, the context is current. */
offload_status offload_cuda_write_tally(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                        uint64_t count);
offload_status offload_cuda_follow_tally(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                         uint64_t count);

/* Any thread may call these three. The second fails for a record that was stepped past. */
bool offload_cuda_tally_reached(const offload_cuda_tally *tally, uint64_t count);
offload_status offload_cuda_check_tally(const offload_cuda_tally *tally, uint64_t count);
/* Fails, once, if the queue was let past such a record. */
offload_status offload_cuda_check_holds(const offload_cuda_queue *queue);

/* The queue has been ordered after `from`, so it is to hear of the records that that misses. */
offload_status offload_cuda_inherit_holds(const offload_cuda_queue *queue,
                                          const offload_cuda_queue *from);

void offload_cuda_close_tally(offload_cuda_tally *tally, void *device);
void offload_cuda_forget_holds(const offload_cuda_queue *queue);

#endif
