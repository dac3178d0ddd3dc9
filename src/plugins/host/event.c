#include "plugins/host/event.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/system.h"
#include "plugins/host/board.h"
#include "plugins/host/queue.h"

/* When a record was reached. Each pending record has its own, since an earlier one may
 * be reached after a later one on another queue. */
typedef struct time_stamp {
  atomic_uint references;
  uint64_t nanoseconds;
} time_stamp;

typedef struct host_event {
  bool timed;
  offload_host_point point; /* of this process's latest record */
  uint64_t count;           /* its number */
  time_stamp *stamp;
  offload_host_board *board; /* only where other processes may know the event */
} host_event;

static void release_stamp(time_stamp *stamp) {
  if (stamp && --stamp->references == 0) free(stamp);
}

static offload_status make_event(bool timed, offload_host_board *board, void **event) {
  host_event *made = malloc(sizeof *made);
  if (!made) {
    offload_host_release_board(board);
    return offload_out_of_memory();
  }
  *made = (host_event){.timed = timed, .board = board};
  *event = made;
  return OFFLOAD_OK;
}

offload_status offload_host_create_event(void *device, uint32_t flags, void **event) {
  (void)device;
  offload_host_board *board = NULL;
  if (flags & OFFLOAD_EVENT_EXPORTABLE) OFFLOAD_TRY(offload_host_create_board(&board));
  return make_event(flags & OFFLOAD_EVENT_TIMED, board, event);
}

offload_status offload_host_destroy_event(void *device, void *event) {
  (void)device;
  host_event *self = event;
  offload_host_drop_point(&self->point);
  release_stamp(self->stamp);
  offload_host_release_board(self->board);
  free(self);
  return OFFLOAD_OK;
}

static bool take_time(offload_host_queue *queue, void *payload, const offload_host_runner *runner) {
  (void)queue;
  (void)runner;
  time_stamp *stamp = *(time_stamp **)payload;
  stamp->nanoseconds = offload_nanoseconds();
  release_stamp(stamp);
  return true;
}

static offload_status record_time(offload_host_queue *queue, host_event *self) {
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, take_time, sizeof(time_stamp *), &payload));
  if (!self->stamp || self->stamp->references > 1) {
    time_stamp *fresh = malloc(sizeof *fresh);
    if (!fresh) return offload_out_of_memory();
    *fresh = (time_stamp){.references = 1};
    release_stamp(self->stamp);
    self->stamp = fresh;
  }
  self->stamp->references++;
  *(time_stamp **)payload = self->stamp;
  offload_status status = offload_host_commit(queue, 0);
  if (status != OFFLOAD_OK) self->stamp->references--;
  return status;
}

offload_status offload_host_record_event(void *queue, void *event, uint64_t count) {
  host_event *self = event;
  if (self->timed) OFFLOAD_TRY(record_time(queue, self));
  if (self->board) OFFLOAD_TRY(offload_host_post(queue, self->board, count));
  offload_host_drop_point(&self->point);
  self->point = offload_host_mark(queue);
  self->count = count;
  return OFFLOAD_OK;
}

static bool needs_board(const host_event *self, uint64_t count) {
  return self->board && count != self->count;
}

offload_status offload_host_queue_wait(void *queue, void *event, uint64_t count) {
  host_event *self = event;
  return needs_board(self, count) ? offload_host_follow_board(queue, self->board, count)
                                  : offload_host_follow(queue, self->point);
}

offload_status offload_host_wait_event(void *event, uint64_t count, uint64_t nanoseconds,
                                       bool *done) {
  host_event *self = event;
  return needs_board(self, count) ? offload_host_await_board(self->board, count, nanoseconds, done)
                                  : offload_host_await(self->point, nanoseconds, done);
}

offload_status offload_host_event_interval(void *earlier, void *later, double *seconds) {
  const time_stamp *start = ((host_event *)earlier)->stamp, *end = ((host_event *)later)->stamp;
  if (!start || !end || start->references > 1 || end->references > 1)
    return offload_fail(OFFLOAD_INVALID, "this process has not timed both events");
  *seconds = (double)(int64_t)(end->nanoseconds - start->nanoseconds) * 1e-9;
  return OFFLOAD_OK;
}

offload_status offload_host_export_event(void *device, void *event, offload_ipc_handle *handle) {
  (void)device;
  const host_event *self = event;
  if (!self->board)
    return offload_fail(OFFLOAD_INVALID, "only an event made with ipc = true can be exported");
  *handle = (offload_ipc_handle){.descriptor = offload_host_board_descriptor(self->board)};
  return OFFLOAD_OK;
}

offload_status offload_host_import_event(void *device, const offload_ipc_handle *handle,
                                         void **event) {
  (void)device;
  offload_host_board *board = NULL;
  OFFLOAD_TRY(offload_host_open_board(handle->descriptor, &board));
  return make_event(false, board, event);
}
