#include "plugins/shared_event.h"

#include <inttypes.h>

enum { PATIENCE_SECONDS = 60, SLICES_PER_SECOND = 10 };

/* The last two words bound the records that were skipped. All between them count as lost. */
enum { COUNTER, FIRST_LOST, LAST_LOST };

static _Atomic uint64_t *word(offload_shared_event *event, int which) {
  return (_Atomic uint64_t *)(event->is_shared ? event->commons.words : event->own_words) + which;
}

_Atomic uint64_t *offload_shared_counter(offload_shared_event *event) {
  return word(event, COUNTER);
}

void offload_start_sharing(offload_shared_event *event, const offload_event_commons *commons) {
  /* Only an exporter has counted anything yet. */
  if (*word(event, COUNTER)) commons->words[COUNTER] = *word(event, COUNTER);
  event->commons = *commons;
  event->is_shared = true;
}

bool offload_record_is_orphan(const offload_shared_event *event, uint64_t count) {
  return event->is_shared && event->commons.is_orphan(event->commons.context, count);
}

void offload_skip_record(offload_shared_event *event, uint64_t count) {
  if (!*word(event, FIRST_LOST) || *word(event, FIRST_LOST) > count)
    *word(event, FIRST_LOST) = count;
  if (*word(event, LAST_LOST) < count) *word(event, LAST_LOST) = count;
}

offload_status offload_refuse_lost_record(uint64_t count) {
  return offload_fail(
      OFFLOAD_FAILED,
      "the process that made record %" PRIu64 " of a shared event ended before reaching it", count);
}

/* Looks again after it finds the process gone, since the record may have ended just before. */
static offload_status await_end(offload_shared_event *event, uint64_t count, uint64_t nanoseconds,
                                bool *done, bool *lost) {
  OFFLOAD_TRY(event->wait(event, count, nanoseconds, done));
  *lost = !*done && !event->in_order && offload_record_is_orphan(event, count);
  if (*lost) OFFLOAD_TRY(event->wait(event, count, 0, done));
  if (*done) *lost = count <= *word(event, LAST_LOST) && count >= *word(event, FIRST_LOST);
  return OFFLOAD_OK;
}

offload_status offload_wait_for_record(offload_shared_event *event, uint64_t count,
                                       uint64_t nanoseconds, bool *done) {
  bool lost = false;
  OFFLOAD_TRY(await_end(event, count, nanoseconds, done, &lost));
  return lost ? offload_refuse_lost_record(count) : OFFLOAD_OK;
}

offload_status offload_retire_record(offload_shared_event *event, uint64_t count) {
  for (int slice = 0; slice <= PATIENCE_SECONDS * SLICES_PER_SECOND; slice++) {
    bool done = false, lost = false;
    OFFLOAD_TRY(await_end(event, count, slice ? 1000000000 / SLICES_PER_SECOND : 0, &done, &lost));
    if (lost) offload_skip_record(event, count);
    if (done || lost) return OFFLOAD_OK;
  }
  return offload_fail(OFFLOAD_FAILED,
                      "record %" PRIu64 " of the shared event does not end, and too many more are "
                      "pending",
                      count);
}
