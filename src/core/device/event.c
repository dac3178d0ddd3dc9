#include "core/device/event.h"

#include <inttypes.h>

#include "base/system.h"
#include "core/device/monitor.h"
#include "core/device/notifier.h"

static void dispose(void *resource) {
  offload_event *event = resource;
  offload_device *device = event->resource.device;
  offload_notifier_free(event->notifier);
  if (!event->borrowed) device->plugin->destroy_event(device->handle, event->handle);
  offload_release(event->link);
  free(event);
}

static offload_status wrap(offload_device *device, void *handle, uint32_t flags, bool borrowed,
                           offload_event **event) {
  offload_event *made = offload_new_resource(sizeof *made, device, dispose);
  if (!made) {
    if (!borrowed) device->plugin->destroy_event(device->handle, handle);
    return OFFLOAD_NO_MEMORY;
  }
  made->handle = handle;
  made->flags = flags;
  made->borrowed = borrowed;
  *event = made;
  return OFFLOAD_OK;
}

offload_status offload_event_wrap(offload_device *device, void *handle, bool borrowed,
                                  offload_event **event) {
  return wrap(device, handle, OFFLOAD_EVENT_EXPORTABLE, borrowed, event);
}

offload_status offload_event_create(offload_device *device, uint32_t flags, offload_event **event) {
  OFFLOAD_TRY(offload_device_ready(device));
  if (flags & OFFLOAD_EVENT_EXPORTABLE && !offload_device_has(device, OFFLOAD_FEATURE_IPC_EVENTS))
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "device %s cannot share events: it has no IPC event handles", device->id);
  offload_runtime_sweep(device->runtime);
  void *handle;
  OFFLOAD_TRY(
      offload_device_check(device, device->plugin->create_event(device->handle, flags, &handle)));
  return wrap(device, handle, flags, false, event);
}

uint64_t offload_event_count(const offload_event *event) {
  return event->link ? atomic_load(event->link->submitted) : event->count;
}

offload_status offload_event_record(offload_event *event, offload_queue *queue) {
  offload_device *device = event->resource.device;
  if (queue->device != device)
    return offload_fail(OFFLOAD_INVALID, "an event of %s cannot be recorded on a queue of %s",
                        device->id, queue->device->id);
  offload_event_link *link = event->link;
  if (link && link->make_room) OFFLOAD_TRY(link->make_room(link));
  OFFLOAD_TRY(offload_queue_begin(queue));
  offload_notifier_stop(event->notifier);
  /* Sharing must not end while a queue still has to record it. */
  if (link) OFFLOAD_TRY(offload_queue_use(queue, &event->resource.uses, OFFLOAD_READ));
  uint64_t count = link ? atomic_fetch_add(link->reserved, 1) + 1 : event->count + 1;
  if (link && link->claim) link->claim(link, count);
  offload_status status = device->plugin->record_event(queue->handle, event->handle, count);
  if (status != OFFLOAD_OK) {
    uint64_t mine = count;
    if (link) atomic_compare_exchange_strong(link->reserved, &mine, count - 1);
    return offload_device_check(device, status);
  }
  event->count = count;
  event->stamp = (offload_stamp){queue, queue->submitted};
  uint64_t seen = 0;
  while (link && seen < count && !atomic_compare_exchange_weak(link->submitted, &seen, count)) {
  }
  return event->notifier ? offload_notifier_watch(event->notifier, count, queue) : OFFLOAD_OK;
}

offload_status offload_event_descriptor(offload_event *event, int *descriptor) {
  offload_device *device = event->resource.device;
  OFFLOAD_TRY(offload_device_ready(device));
  if (!event->notifier) {
    offload_runtime_sweep(device->runtime); /* retired events hold descriptors */
    OFFLOAD_TRY(offload_notifier_create(device->plugin, event->handle, &event->notifier));
  }
  *descriptor = offload_notifier_descriptor(event->notifier);
  uint64_t count = offload_event_count(event);
  return offload_notifier_watch(event->notifier, count,
                                count == event->count ? event->stamp.queue : NULL);
}

/* Blocks until some process has submitted record `count`, and takes the time from `nanoseconds`. */
static offload_status await_submission(offload_event *event, uint64_t count, uint64_t *nanoseconds,
                                       bool *submitted) {
  const uint64_t check_interval = 20000000;
  *submitted = offload_event_count(event) >= count;
  if (*submitted) return OFFLOAD_OK;
  if (!event->link && *nanoseconds == OFFLOAD_FOREVER)
    return offload_fail(OFFLOAD_INVALID,
                        "the event has %" PRIu64 " records and is not shared, so record %" PRIu64
                        " can never come",
                        event->count, count);
  if (!event->link) return OFFLOAD_OK;
  uint64_t began = offload_nanoseconds(), next_check = check_interval, waited = 0;
  while (!*submitted) {
    bool expired = waited >= *nanoseconds;
    if (expired || waited >= next_check) {
      next_check = waited + check_interval;
      OFFLOAD_TRY(offload_check_wait(event->resource.device->runtime, &began));
      offload_status status = event->link->check(event->link, count, expired);
      /* A process may submit the record and then end. */
      if (status != OFFLOAD_OK && offload_event_count(event) < count) return status;
    }
    if (expired) return OFFLOAD_OK;
    offload_back_off(began);
    waited = offload_nanoseconds() - began;
    *submitted = offload_event_count(event) >= count;
  }
  if (*nanoseconds != OFFLOAD_FOREVER)
    *nanoseconds -= waited < *nanoseconds ? waited : *nanoseconds;
  return OFFLOAD_OK;
}

typedef struct awaited {
  offload_event_link *link;
  uint64_t count;
} awaited;

static offload_status check_link(void *context) {
  const awaited *record = context;
  return record->link->check(record->link, record->count, false);
}

offload_status offload_event_wait(offload_event *event, uint64_t count, uint64_t nanoseconds,
                                  bool *done) {
  offload_device *device = event->resource.device;
  OFFLOAD_TRY(offload_device_ready(device));
  if (count == 0) count = offload_event_count(event);
  OFFLOAD_TRY(await_submission(event, count, &nanoseconds, done));
  if (!*done || count == 0) return OFFLOAD_OK;
  awaited record = {event->link, count};
  offload_status status = offload_wait_plugin_event(device, event->handle, count, nanoseconds,
                                                    event->link ? check_link : NULL, &record, done);
  if (status == OFFLOAD_FAILED && event->stamp.queue)
    offload_queue_blame(event->stamp.queue, status);
  if (status != OFFLOAD_OK || !*done) return status;
  /* Another process's later record may have stood in for ours. */
  if (count == event->count && !event->link) offload_stamp_reached(event->stamp);
  offload_monitors_look(device->runtime);
  offload_work_ended(device->runtime);
  if (count == event->count) OFFLOAD_TRY(offload_queue_take_failure(event->stamp.queue));
  return offload_take_fault(device->runtime);
}

offload_status offload_event_precede(offload_event *event, uint64_t count, offload_queue *queue) {
  offload_device *device = queue->device;
  bool done;
  if (!offload_device_reaches(device, event->resource.device))
    return offload_event_wait(event, count, OFFLOAD_FOREVER, &done);
  OFFLOAD_TRY(offload_device_ready(event->resource.device));
  if (count == 0) count = offload_event_count(event);
  if (count == 0) return OFFLOAD_OK;
  uint64_t forever = OFFLOAD_FOREVER;
  OFFLOAD_TRY(await_submission(event, count, &forever, &done));
  OFFLOAD_TRY(offload_queue_begin(queue));
  /* Sharing must not end while a queue still waits on it. */
  if (event->link) OFFLOAD_TRY(offload_queue_use(queue, &event->resource.uses, OFFLOAD_READ));
  return offload_device_check(device,
                              device->plugin->queue_wait(queue->handle, event->handle, count));
}

offload_status offload_event_interval(offload_event *earlier, offload_event *later,
                                      double *seconds) {
  offload_device *device = later->resource.device;
  if (earlier->resource.device != device)
    return offload_fail(OFFLOAD_INVALID, "the events are of two devices, %s and %s",
                        earlier->resource.device->id, device->id);
  if (!(earlier->flags & later->flags & OFFLOAD_EVENT_TIMED))
    return offload_fail(OFFLOAD_INVALID, "an event made with ipc = true has no time");
  if (!earlier->count || !later->count)
    return offload_fail(OFFLOAD_INVALID, "an event that was never recorded has no time");
  bool done;
  OFFLOAD_TRY(offload_event_wait(earlier, 0, OFFLOAD_FOREVER, &done));
  OFFLOAD_TRY(offload_event_wait(later, 0, OFFLOAD_FOREVER, &done));
  return offload_device_check(
      device, device->plugin->event_interval(earlier->handle, later->handle, seconds));
}
