/* What every back end does alike for an event that processes share.
 *
 * A back end publishes the end of a record in its own way. A record is lost when its process ends
 * first, and then every wait for it fails. waiters.h has the waits that queues make. */
#ifndef OFFLOAD_PLUGINS_SHARED_EVENT_H
#define OFFLOAD_PLUGINS_SHARED_EVENT_H

#include <stdatomic.h>

#include "base/error.h"

/* Begins a back end's own structure. Any thread may call the functions below. */
typedef struct offload_shared_event {
  /* Blocks for at most `nanoseconds`, until the record has ended or was skipped. */
  offload_status (*wait)(struct offload_shared_event *event, uint64_t count, uint64_t nanoseconds,
                         bool *done);
  bool in_order; /* records end in order, and `wait` itself skips those that are lost */
  /* The rest starts as zeros. The event keeps its words to itself until it is shared. */
  atomic_bool is_shared;
  offload_event_commons commons;
  uint64_t own_words[OFFLOAD_EVENT_WORDS];
} offload_shared_event;

void offload_start_sharing(offload_shared_event *event, const offload_event_commons *commons);

/* A counter that all of the event's processes see. The back end decides what it counts. */
_Atomic uint64_t *offload_shared_counter(offload_shared_event *event);

/* Whether the record's process has gone. The record may have ended before that. */
bool offload_record_is_orphan(const offload_shared_event *event, uint64_t count);

/* Notes that the record is lost. Call it before the record is made to look as if it had ended. */
void offload_skip_record(offload_shared_event *event, uint64_t count);

/* As the event's `wait`, but fails if the record is lost. */
offload_status offload_wait_for_record(offload_shared_event *event, uint64_t count,
                                       uint64_t nanoseconds, bool *done);

/* Waits until an old record has ended, or skips it, so that a new one can take its slot. */
offload_status offload_retire_record(offload_shared_event *event, uint64_t count);

offload_status offload_refuse_lost_record(uint64_t count);

#endif
