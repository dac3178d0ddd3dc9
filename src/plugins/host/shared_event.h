/* The host's shared events: shared memory with a slot for each record that may be pending. */
#ifndef OFFLOAD_HOST_SHARED_EVENT_H
#define OFFLOAD_HOST_SHARED_EVENT_H

#include "plugins/host/queue.h"
#include "plugins/shared_event.h"

typedef struct offload_host_shared {
  offload_shared_event base;
  atomic_uint references;
  struct offload_host_slots *slots;
  int descriptor;
} offload_host_shared;

/* Makes a new event, or opens that of a descriptor, which stays the caller's. */
offload_status offload_host_create_shared_event(offload_host_shared **event);
offload_status offload_host_open_shared_event(int descriptor, offload_host_shared **event);
/* Takes NULL. */
void offload_host_close_shared_event(offload_host_shared *event);

/* Ends record `count` once the queue gets this far. */
offload_status offload_host_record_shared(offload_host_queue *queue, offload_host_shared *event,
                                          uint64_t count);

/* Both fail if the record is lost. */
offload_status offload_host_follow_shared(offload_host_queue *queue, offload_host_shared *event,
                                          uint64_t count);
offload_status offload_host_await_shared(offload_host_shared *event, uint64_t count,
                                         uint64_t nanoseconds, bool *done);

#endif
