#include "plugins/host/event.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/system.h"
#include "plugins/host/shared_event.h"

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
  offload_host_shared *shared; /* only where other processes may know the event */
} host_event;

static void release_stamp(time_stamp *stamp) {
  if (stamp && --stamp->references == 0) free(stamp);
}

static offload_status make_event(bool timed, offload_host_shared *shared, void **event) {
  host_event *made = malloc(sizeof *made);
  if (!made) {
    offload_host_close_shared_event(shared);
    return offload_out_of_memory();
  }
  *made = (host_event){.timed = timed, .shared = shared};
  *event = made;
  return OFFLOAD_OK;
}

offload_status offload_host_create_event(void *device, uint32_t flags, void **event) {
  (void)device;
  offload_host_shared *shared = NULL;
  if (flags & OFFLOAD_EVENT_EXPORTABLE) OFFLOAD_TRY(offload_host_create_shared_event(&shared));
  return make_event(flags & OFFLOAD_EVENT_TIMED, shared, event);
}

offload_status offload_host_destroy_event(void *device, void *event) {
  (void)device;
  host_event *self = event;
  offload_host_drop_point(&self->point);
  release_stamp(self->stamp);
  offload_host_close_shared_event(self->shared);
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
  if (self->shared) OFFLOAD_TRY(offload_host_record_shared(queue, self->shared, count));
  offload_host_drop_point(&self->point);
  self->point = offload_host_take_point(queue);
  self->count = count;
  return OFFLOAD_OK;
}

static bool needs_slot(const host_event *self, uint64_t count) {
  return self->shared && count != self->count;
}

offload_status offload_host_queue_wait(void *queue, void *event, uint64_t count) {
  host_event *self = event;
  return needs_slot(self, count) ? offload_host_follow_shared(queue, self->shared, count)
                                 : offload_host_follow(queue, self->point);
}

offload_status offload_host_wait_event(void *event, uint64_t count, uint64_t nanoseconds,
                                       bool *done) {
  host_event *self = event;
  return needs_slot(self, count) ? offload_host_await_shared(self->shared, count, nanoseconds, done)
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
  if (!self->shared)
    return offload_fail(OFFLOAD_INVALID, "only an event made with ipc = true can be exported");
  *handle = (offload_ipc_handle){.descriptor = self->shared->descriptor};
  return OFFLOAD_OK;
}

offload_status offload_host_import_event(void *device, const offload_ipc_handle *handle,
                                         void **event) {
  (void)device;
  offload_host_shared *shared = NULL;
  OFFLOAD_TRY(offload_host_open_shared_event(handle->descriptor, &shared));
  return make_event(false, shared, event);
}

offload_status offload_host_share_event(void *event, const offload_event_commons *commons,
                                        void *queue) {
  (void)queue;
  offload_start_sharing(&((host_event *)event)->shared->base, commons);
  return OFFLOAD_OK;
}
