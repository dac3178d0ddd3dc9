#include "plugins/level_zero/event.h"

#include <inttypes.h>
#include <stdlib.h>

#include "plugins/level_zero/relay.h"

typedef struct event {
  offload_ze_device *device;
  bool timed;
  offload_ze_ring *ring; /* when other processes may know the event */
  /* This process's latest record: its mark, its number, and its queue's serial. */
  offload_ze_mark *mark;
  uint64_t count, serial;
} event;

static offload_status new_event(offload_ze_device *device, bool timed, offload_ze_ring *ring,
                                void **created) {
  event *made = calloc(1, sizeof *made);
  if (!made) {
    offload_ze_drop_ring(ring);
    return offload_out_of_memory();
  }
  *made = (event){.device = device, .timed = timed, .ring = ring};
  *created = made;
  return OFFLOAD_OK;
}

offload_status offload_ze_create_event(void *opened, uint32_t flags, void **created) {
  offload_ze_ring *ring = NULL;
  if (flags & OFFLOAD_EVENT_EXPORTABLE) OFFLOAD_TRY(offload_ze_create_ring(opened, &ring));
  return new_event(opened, flags & OFFLOAD_EVENT_TIMED, ring, created);
}

offload_status offload_ze_import_event(void *opened, const offload_ipc_handle *handle,
                                       void **created) {
  offload_ze_ring *ring = NULL;
  OFFLOAD_TRY(offload_ze_import_ring(opened, handle, &ring));
  return new_event(opened, false, ring, created);
}

offload_status offload_ze_export_event(void *opened, void *created, offload_ipc_handle *handle) {
  (void)opened;
  const event *exported = created;
  if (!exported->ring) return offload_fail(OFFLOAD_INVALID, "the event was not made for export");
  return offload_ze_export_ring(exported->ring, handle);
}

offload_status offload_ze_share_event(void *created, const offload_event_commons *commons,
                                      void *queue) {
  (void)queue;
  offload_ze_share_ring(((event *)created)->ring, commons);
  return OFFLOAD_OK;
}

offload_status offload_ze_destroy_event(void *opened, void *created) {
  (void)opened;
  event *ended = created;
  offload_ze_drop_mark(ended->mark);
  if (ended->ring) offload_ze_orphan_relays(ended->ring);
  offload_ze_drop_ring(ended->ring);
  /* A ring holds descriptors, which should not wait for its marks to be needed again. */
  if (ended->ring) offload_ze_sweep_marks(ended->device->context);
  free(ended);
  return OFFLOAD_OK;
}

static offload_status append_record(offload_ze_queue *queue, const event *recorded, uint64_t count,
                                    offload_ze_mark *mark) {
  if (recorded->timed) {
    OFFLOAD_TRY(offload_ze_begin_work(queue));
    OFFLOAD_TRY(OFFLOAD_ZE(zeCommandListAppendWriteGlobalTimestamp, queue->list, mark->timestamp,
                           NULL, 0, NULL));
  }
  if (recorded->ring) {
    OFFLOAD_TRY(offload_ze_signal_ring(recorded->ring, queue, count));
    mark->held = offload_ze_hold_ring(recorded->ring);
    mark->let_go = offload_ze_drop_ring;
  }
  return offload_ze_signal_mark(queue, mark);
}

offload_status offload_ze_record_event(void *recorder, void *created, uint64_t count) {
  offload_ze_queue *queue = recorder;
  event *recorded = created;
  offload_ze_mark *mark;
  OFFLOAD_TRY(offload_ze_take_mark(queue->device->context, &mark));
  offload_status status = append_record(queue, recorded, count, mark);
  offload_ze_drop_mark(status ? mark : recorded->mark);
  OFFLOAD_TRY(status);
  recorded->mark = mark;
  recorded->count = count;
  recorded->serial = queue->serial;
  return OFFLOAD_OK;
}

static bool needs_ring(const event *awaited, uint64_t count) {
  return awaited->ring && count && count != awaited->count;
}

static offload_status wait_for_record(const event *awaited, uint64_t count, uint64_t nanoseconds,
                                      bool *done) {
  if (needs_ring(awaited, count)) {
    bool orphaned = offload_ze_is_orphan(awaited->ring, count);
    OFFLOAD_TRY(offload_ze_wait_for_ring(awaited->ring, count, nanoseconds, done));
    if (*done || !orphaned) return OFFLOAD_OK;
    return offload_fail(OFFLOAD_FAILED,
                        "the process that made record %" PRIu64
                        " of a shared event ended before reaching it",
                        count);
  }
  *done = true;
  return awaited->mark ? offload_ze_wait(awaited->mark->handle, nanoseconds, done) : OFFLOAD_OK;
}

offload_status offload_ze_wait_event(void *created, uint64_t count, uint64_t nanoseconds,
                                     bool *done) {
  const event *awaited = created;
  OFFLOAD_TRY(wait_for_record(awaited, count, nanoseconds, done));
  return *done ? offload_ze_check_relays(awaited->serial) : OFFLOAD_OK;
}

offload_status offload_ze_queue_wait(void *waiter, void *created, uint64_t count) {
  const event *awaited = created;
  if (!needs_ring(awaited, count))
    OFFLOAD_TRY(offload_ze_inherit_relays(((offload_ze_queue *)waiter)->serial, awaited->serial));
  bool done;
  OFFLOAD_TRY(wait_for_record(awaited, count, 0, &done));
  if (done) return OFFLOAD_OK;
  if (needs_ring(awaited, count)) return offload_ze_relay(waiter, awaited->ring, count);
  return offload_ze_await_mark(waiter, awaited->mark, NULL);
}

offload_status offload_ze_event_interval(void *earlier, void *later, double *seconds) {
  const event *from = earlier, *to = later;
  if (!from->timed || !to->timed || !from->mark || !to->mark)
    return offload_fail(OFFLOAD_INVALID, "both events must be timed, and recorded by this process");
  /* The clock wraps at its width, so the shorter way round is taken. */
  uint32_t bits = to->device->tick_bits;
  uint64_t mask = bits && bits < 64 ? ((uint64_t)1 << bits) - 1 : UINT64_MAX;
  uint64_t forward = (*to->mark->timestamp - *from->mark->timestamp) & mask;
  uint64_t backward = -forward & mask;
  *seconds = (forward <= backward ? (double)forward : -(double)backward) * to->device->tick_seconds;
  return OFFLOAD_OK;
}
