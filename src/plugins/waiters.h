/* The queues that wait for records of shared events, and the thread that watches over them.
 *
 * No queue may wait for ever for a process that has died. The watcher lets such a queue go on, and
 * the next wait for that queue's work fails, as does one for work that was ordered after it. */
#ifndef OFFLOAD_PLUGINS_WAITERS_H
#define OFFLOAD_PLUGINS_WAITERS_H

#include "plugins/shared_event.h"

typedef struct offload_waiter {
  offload_shared_event *event;
  uint64_t count;
  const void *queue;
  bool reports; /* offload_check_waiters is to fail if the record is lost */
  /* Lets the queue go on. It is NULL where the device watches the event itself. It runs on any
   * thread, under the lock of the list. */
  void (*release)(void *gate, bool lost);
  void *gate;
} offload_waiter;

offload_status offload_add_waiter(offload_waiter waiter);

/* The waits that a queue has made so far. An event takes this when it is recorded. */
typedef struct offload_waits {
  const void *queue;
  uint64_t last; /* waiters are numbered from 1, over all queues */
} offload_waits;

offload_waits offload_waits_so_far(const void *queue);

/* The queue has been ordered after those waits, so it is to report their lost records too. */
offload_status offload_inherit_waiters(const void *queue, offload_waits waits);

/* For waits that are over. Fails, once, if the record of one of them was lost. */
offload_status offload_check_waiters(offload_waits waits);

/* Call these before a queue or an event is destroyed. Waits that are still pending end as lost.
 * A NULL event stands for all events. */
void offload_forget_waiters(const void *queue);
void offload_end_waiters(const offload_shared_event *event);

#endif
