#include "plugins/level_zero/event.h"

#include <stdlib.h>

#include "plugins/level_zero/shared_event.h"

typedef struct event {
  offload_ze_device *device;
  bool timed;
  offload_ze_shared *shared; /* when other processes may know the event */
  /* This process's latest record: its signal, its number, and the waits of its queue before it. */
  offload_ze_signal *signal;
  uint64_t count;
  offload_waits waits;
} event;

static offload_status new_event(offload_ze_device *device, bool timed, offload_ze_shared *shared,
                                void **created) {
  event *made = calloc(1, sizeof *made);
  if (!made) {
    offload_ze_close_shared(shared);
    return offload_out_of_memory();
  }
  *made = (event){.device = device, .timed = timed, .shared = shared};
  *created = made;
  return OFFLOAD_OK;
}

offload_status offload_ze_create_event(void *opened, uint32_t flags, void **created) {
  offload_ze_shared *shared = NULL;
  if (flags & OFFLOAD_EVENT_EXPORTABLE) OFFLOAD_TRY(offload_ze_open_shared(opened, NULL, &shared));
  return new_event(opened, flags & OFFLOAD_EVENT_TIMED, shared, created);
}

offload_status offload_ze_import_event(void *opened, const offload_ipc_handle *handle,
                                       void **created) {
  offload_ze_shared *shared = NULL;
  OFFLOAD_TRY(offload_ze_open_shared(opened, handle, &shared));
  return new_event(opened, false, shared, created);
}

offload_status offload_ze_export_event(void *opened, void *created, offload_ipc_handle *handle) {
  (void)opened;
  const event *exported = created;
  if (!exported->shared) return offload_fail(OFFLOAD_INVALID, "the event was not made for export");
  return offload_ze_export_shared(exported->shared, handle);
}

offload_status offload_ze_share_event(void *created, const offload_event_commons *commons,
                                      void *queue) {
  (void)queue;
  offload_start_sharing(&((event *)created)->shared->base, commons);
  return OFFLOAD_OK;
}

offload_status offload_ze_destroy_event(void *opened, void *created) {
  (void)opened;
  event *ended = created;
  offload_ze_drop_signal(ended->signal);
  offload_ze_close_shared(ended->shared);
  free(ended);
  return OFFLOAD_OK;
}

static offload_status append_record(offload_ze_queue *queue, const event *recorded, uint64_t count,
                                    offload_ze_signal *signal) {
  if (recorded->timed) {
    OFFLOAD_TRY(offload_ze_begin_work(queue));
    OFFLOAD_TRY(OFFLOAD_ZE(zeCommandListAppendWriteGlobalTimestamp, queue->list, signal->timestamp,
                           NULL, 0, NULL));
  }
  if (recorded->shared)
    OFFLOAD_TRY(offload_ze_record_shared(recorded->shared, queue, count, signal));
  return offload_ze_append_signal(queue, signal);
}

offload_status offload_ze_record_event(void *recorder, void *created, uint64_t count) {
  offload_ze_queue *queue = recorder;
  event *recorded = created;
  offload_ze_signal *signal;
  OFFLOAD_TRY(offload_ze_take_signal(queue->device->context, &signal));
  offload_status status = append_record(queue, recorded, count, signal);
  offload_ze_drop_signal(status ? signal : recorded->signal);
  OFFLOAD_TRY(status);
  recorded->signal = signal;
  recorded->count = count;
  recorded->waits = offload_waits_so_far(queue);
  return OFFLOAD_OK;
}

static bool needs_slot(const event *awaited, uint64_t count) {
  return awaited->shared && count && count != awaited->count;
}

static offload_status wait_for_latest(const event *awaited, uint64_t nanoseconds, bool *done) {
  *done = true;
  return awaited->signal ? offload_ze_wait(awaited->signal->handle, nanoseconds, done) : OFFLOAD_OK;
}

offload_status offload_ze_wait_event(void *created, uint64_t count, uint64_t nanoseconds,
                                     bool *done) {
  const event *awaited = created;
  bool in_slot = needs_slot(awaited, count);
  OFFLOAD_TRY(in_slot ? offload_wait_for_record(&awaited->shared->base, count, nanoseconds, done)
                      : wait_for_latest(awaited, nanoseconds, done));
  if (!*done) return OFFLOAD_OK;
  offload_ze_flush_output(awaited->device->context);
  return in_slot ? OFFLOAD_OK : offload_check_waiters(awaited->waits);
}

offload_status offload_ze_queue_wait(void *queue, void *created, uint64_t count) {
  const event *awaited = created;
  if (needs_slot(awaited, count)) return offload_ze_follow_shared(awaited->shared, queue, count);
  OFFLOAD_TRY(offload_inherit_waiters(queue, awaited->waits));
  bool done;
  OFFLOAD_TRY(wait_for_latest(awaited, 0, &done));
  return done ? OFFLOAD_OK : offload_ze_await_signal(queue, awaited->signal, NULL);
}

offload_status offload_ze_event_interval(void *earlier, void *later, double *seconds) {
  const event *from = earlier, *to = later;
  if (!from->timed || !to->timed || !from->signal || !to->signal)
    return offload_fail(OFFLOAD_INVALID, "both events must be timed, and recorded by this process");
  /* The clock wraps at its width, so the shorter way round is taken. */
  uint32_t bits = to->device->tick_bits;
  uint64_t mask = bits && bits < 64 ? ((uint64_t)1 << bits) - 1 : UINT64_MAX;
  uint64_t forward = (*to->signal->timestamp - *from->signal->timestamp) & mask;
  uint64_t backward = -forward & mask;
  *seconds = (forward <= backward ? (double)forward : -(double)backward) * to->device->tick_seconds;
  return OFFLOAD_OK;
}
