/* In-order queues, run by the pool.
 *
 * One thread at a time adds entries, and one worker at a time runs them. An entry
 * that must wait parks its queue, so no worker ever blocks on one. */
#ifndef OFFLOAD_HOST_QUEUE_H
#define OFFLOAD_HOST_QUEUE_H

#include "plugins/host/run.h"
#include "plugins/plugins.h"

typedef struct offload_host_queue offload_host_queue;

/* Returns false after parking the queue, which it must not touch from then on. It is
 * called again once the queue is resumed. */
typedef bool offload_host_action(offload_host_queue *queue, void *payload,
                                 const offload_host_runner *runner);

/* The moment at which a queue has run its first `position` entries. It keeps the queue's
 * record alive. The zero point is always reached. */
typedef struct offload_host_point {
  offload_host_queue *queue;
  uint64_t position;
} offload_host_point;

offload_status offload_host_create_queue(void *device, void **queue);
offload_status offload_host_destroy_queue(void *device, void *queue);
void offload_host_watch(void *queue, offload_watch watch);
offload_status offload_host_erase_if_cancelled(void *queue, offload_span span);
offload_status offload_host_submit(void *queue, const offload_command *command);
offload_status offload_host_upload(void *queue, offload_span to, const void *from);
offload_status offload_host_download(void *queue, void *to, offload_span from);

/* Gives room for an entry's payload. The entry is dropped unless a commit follows. */
offload_status offload_host_begin(offload_host_queue *queue, offload_host_action *action,
                                  size_t size, void **payload);
/* Runs the entry at once if the queue is idle and `cost` is short, and else adds it. */
offload_status offload_host_commit(offload_host_queue *queue, uint64_t cost);

/* Makes the next wait that gets this far fail. `message` is static. */
void offload_host_fail_queue(offload_host_queue *queue, const char *message);
/* Fails the queue unless `had_room`, for scratch memory. */
void offload_host_note_room(offload_host_queue *queue, bool had_room);
void offload_host_resume(offload_host_queue *queue);

offload_host_point offload_host_take_point(offload_host_queue *queue);
void offload_host_drop_point(offload_host_point *point);
offload_status offload_host_follow(offload_host_queue *queue, offload_host_point point);
offload_status offload_host_await(offload_host_point point, uint64_t nanoseconds, bool *done);

#endif
