/* Points in a queue that scripts can wait for, time and share. */
#ifndef OFFLOAD_CORE_DEVICE_EVENT_H
#define OFFLOAD_CORE_DEVICE_EVENT_H

#include "core/device/queue.h"

/* What an event has once other processes know it. */
typedef struct offload_event_link {
  offload_object object; /* the event releases it after the plugin's event */
  /* In shared memory: record numbers handed out, and the highest one submitted. */
  _Atomic uint64_t *reserved, *submitted;
  /* Called while waiting for record `count`. Fails when it can no longer come. `expired` tells
   * that the wait has reached its time limit. */
  offload_status (*check)(struct offload_event_link *link, uint64_t count, bool expired);
  /* Optional. Called before a record of this process's has its number, and then with it. */
  offload_status (*make_room)(struct offload_event_link *link);
  void (*claim)(struct offload_event_link *link, uint64_t count);
} offload_event_link;

typedef struct offload_event {
  offload_resource resource;
  void *handle;
  bool borrowed; /* `link` frees the handle */
  uint32_t flags;
  uint64_t count;      /* the number of this process's latest record */
  offload_stamp stamp; /* the work before that record */
  offload_event_link *link;
  struct offload_notifier *notifier;
} offload_event;

/* `flags` are OFFLOAD_EVENT_*. */
offload_status offload_event_create(offload_device *device, uint32_t flags, offload_event **event);

/* An exportable event over a plugin's handle. Unless it is `borrowed`, the handle is taken
 * over, even on failure. */
offload_status offload_event_wrap(offload_device *device, void *handle, bool borrowed,
                                  offload_event **event);

uint64_t offload_event_count(const offload_event *event);
offload_status offload_event_record(offload_event *event, offload_queue *queue);

/* In both, `count` names a record, which may be yet to come from another process;
 * 0 means the latest, if any. */
offload_status offload_event_precede(offload_event *event, uint64_t count, offload_queue *queue);
offload_status offload_event_wait(offload_event *event, uint64_t count, uint64_t nanoseconds,
                                  bool *done);

/* A descriptor, the event's own, that is readable once its latest record has completed. */
offload_status offload_event_descriptor(offload_event *event, int *descriptor);

/* Waits for both events. */
offload_status offload_event_interval(offload_event *earlier, offload_event *later,
                                      double *seconds);

#endif
