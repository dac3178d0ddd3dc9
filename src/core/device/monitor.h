/* A monitor is the host's side of a queue's status block; see language/status_layout.h.
 *
 * Whenever work is seen to have ended, the monitors are looked at. The first fault is put into
 * words at once, while its code is still loaded, and the runtime keeps it for the next wait. */
#ifndef OFFLOAD_CORE_DEVICE_MONITOR_H
#define OFFLOAD_CORE_DEVICE_MONITOR_H

#include "core/device/queue.h"
#include "language/status_layout.h"

typedef struct offload_monitor {
  offload_queue *queue;
  offload_memory block;
  offload_memory host_record;   /* its size is 0 unless the block points to it */
  offload_fault_record *record; /* NULL if the host has to download it */
  uint64_t serial;              /* counts the launches and nodes that were given the block */
  uint64_t may_fault;           /* the queue's latest submission that might */
  uint64_t may_last;            /* its latest that may go on until it is cancelled */
  uint64_t seen;                /* no submission up to this one has a fault that is not known */
  struct offload_monitor *next; /* in the runtime */
} offload_monitor;

offload_status offload_monitor_open(offload_queue *queue);

/* Gives the queue its `monitor`, which lasts as long as it does. */
static inline offload_status offload_monitor_provide(offload_queue *queue) {
  return queue->monitor ? OFFLOAD_OK : offload_monitor_open(queue);
}

static inline offload_span offload_monitor_span(offload_monitor *monitor) {
  return (offload_span){&monitor->block, 0, sizeof(offload_status_block)};
}

/* Whether the block can be written while the queue's kernels run. It takes NULL. */
bool offload_monitor_stops_work(const offload_monitor *monitor);

/* If so, this sets or clears the block's `cancelled` at once. */
void offload_monitor_set_cancelled(offload_monitor *monitor, bool cancelled);

/* Sets that word for all of the runtime's queues. Any thread may call this. */
void offload_monitors_cancel(offload_runtime *runtime);

/* Zeroes 4 or 8 bytes of the block, after all that the queue has been given. */
offload_status offload_monitor_clear(offload_monitor *monitor, size_t offset, uint32_t size);

/* Call when more of a queue's work is known to have ended. Keeps the error message. */
void offload_monitors_look(offload_runtime *runtime);

/* Fails, once, with the fault that the runtime keeps. */
offload_status offload_take_fault(offload_runtime *runtime);

/* Writes that fault to the log, where no wait is left to raise it. */
void offload_log_fault(offload_runtime *runtime);

/* Whether the latest failure was that. */
bool offload_is_fault(const offload_runtime *runtime);

/* Waits for the work that might yet fault, and takes the fault. */
offload_status offload_await_faults(offload_runtime *runtime);

void offload_monitor_free(offload_monitor *monitor); /* takes NULL */

#endif
