#include "plugins/host/shared_event.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "plugins/host/futex.h"
#include "plugins/waiters.h"

enum { SLOTS = 4095 /* more records than a queue can have pending */, SPIN_NANOSECONDS = 50000 };

/* Records on different queues end in any order, so each has a slot. */
typedef struct offload_host_slots {
  atomic_uint endings, sleepers;
  _Atomic uint64_t ended[SLOTS]; /* the highest record that has ended in each */
} offload_host_slots;

static _Atomic uint64_t *slot_of(const offload_host_shared *event, uint64_t count) {
  return &event->slots->ended[count % SLOTS];
}

static void spin_for(const offload_host_shared *event, uint64_t count) {
  offload_host_spin spin = {0};
  while (*slot_of(event, count) < count && offload_host_keep_spinning(&spin, SPIN_NANOSECONDS))
    continue;
}

static offload_status sleep_for(offload_shared_event *base, uint64_t count, uint64_t nanoseconds,
                                bool *done) {
  const offload_host_shared *event = (offload_host_shared *)base;
  offload_host_slots *slots = event->slots;
  for (uint64_t start = 0;;) {
    unsigned endings = slots->endings;
    *done = *slot_of(event, count) >= count;
    if (*done) return OFFLOAD_OK;
    uint64_t now = offload_nanoseconds();
    if (!start) start = now;
    if (now - start >= nanoseconds) return OFFLOAD_OK;
    slots->sleepers++;
    offload_host_sleep(&slots->endings, endings, nanoseconds - (now - start));
    slots->sleepers--;
  }
}

offload_status offload_host_await_shared(offload_host_shared *event, uint64_t count,
                                         uint64_t nanoseconds, bool *done) {
  if (nanoseconds > SPIN_NANOSECONDS) spin_for(event, count);
  return offload_wait_for_record(&event->base, count, nanoseconds, done);
}

/* ---- Opening and closing ---- */

static offload_status wrap(int descriptor, void *slots, offload_host_shared **event) {
  *event = descriptor < 0 ? NULL : malloc(sizeof **event);
  if (!*event) {
    offload_status status = offload_fail_errno("cannot open a shared event");
    munmap(slots, sizeof(offload_host_slots));
    if (descriptor >= 0) close(descriptor);
    return status;
  }
  **event = (offload_host_shared){
      .base.wait = sleep_for, .references = 1, .slots = slots, .descriptor = descriptor};
  return OFFLOAD_OK;
}

offload_status offload_host_create_shared_event(offload_host_shared **event) {
  int descriptor = -1;
  void *slots = NULL;
  OFFLOAD_TRY(offload_host_create_shared(sizeof(offload_host_slots), &descriptor, &slots));
  return wrap(descriptor, slots, event);
}

offload_status offload_host_open_shared_event(int descriptor, offload_host_shared **event) {
  void *slots = NULL;
  OFFLOAD_TRY(offload_host_map_shared(descriptor, sizeof(offload_host_slots), &slots));
  return wrap(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), slots, event);
}

static void release(offload_host_shared *event) {
  if (--event->references != 0) return;
  munmap(event->slots, sizeof *event->slots);
  close(event->descriptor);
  free(event);
}

void offload_host_close_shared_event(offload_host_shared *event) {
  if (!event) return;
  offload_end_waiters(&event->base);
  release(event);
}

/* ---- Entries of a queue. Each keeps its event's memory alive. ---- */

typedef struct event_entry {
  offload_host_shared *event;
  uint64_t count;
  bool parked;
} event_entry;

static offload_status add_entry(offload_host_queue *queue, offload_host_action *action,
                                offload_host_shared *event, uint64_t count, uint64_t cost) {
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, action, sizeof(event_entry), &payload));
  *(event_entry *)payload = (event_entry){.event = event, .count = count};
  event->references++;
  offload_status status = offload_host_commit(queue, cost);
  if (status != OFFLOAD_OK) event->references--;
  return status;
}

static bool end_record(offload_host_queue *queue, void *payload,
                       const offload_host_runner *runner) {
  (void)queue;
  (void)runner;
  const event_entry *entry = payload;
  offload_host_slots *slots = entry->event->slots;
  *slot_of(entry->event, entry->count) = entry->count;
  slots->endings++;
  if (slots->sleepers) offload_host_wake(&slots->endings);
  release(entry->event);
  return true;
}

offload_status offload_host_record_shared(offload_host_queue *queue, offload_host_shared *event,
                                          uint64_t count) {
  if (count > SLOTS) OFFLOAD_TRY(offload_retire_record(&event->base, count - SLOTS));
  return add_entry(queue, end_record, event, count, 0);
}

static void resume(void *queue, bool lost) {
  if (lost)
    offload_host_fail_queue(
        queue, "the process that made a record of a shared event ended before reaching it");
  offload_host_resume(queue);
}

/* A long wait parks the queue, and is left to the watcher. */
static bool await_record(offload_host_queue *queue, void *payload,
                         const offload_host_runner *runner) {
  (void)runner;
  event_entry *entry = payload;
  if (!entry->parked) spin_for(entry->event, entry->count);
  if (!entry->parked && *slot_of(entry->event, entry->count) != entry->count) {
    entry->parked = true;
    offload_waiter waiter = {&entry->event->base, entry->count, queue, .release = resume,
                             .gate = queue};
    if (offload_add_waiter(waiter) == OFFLOAD_OK) return false;
    offload_host_fail_queue(queue, "out of memory or threads to wait for a shared event");
  }
  release(entry->event);
  return true;
}

offload_status offload_host_follow_shared(offload_host_queue *queue, offload_host_shared *event,
                                          uint64_t count) {
  if (*slot_of(event, count) == count) return OFFLOAD_OK;
  return add_entry(queue, await_record, event, count, UINT64_MAX);
}
