#include "core/device/cancel.h"

#include <stdio.h>

#include "base/system.h"
#include "core/device/monitor.h"
#include "plugins/plugins.h"

/* How long work may take to end, in nanoseconds: when a script asks, and when a wait is cut short.
 * A device that cannot stop a kernel gets a share of that. */
static const uint64_t PATIENT = 5000000000, HASTY = 500000000;
enum { UNSTOPPABLE_SHARE = 5 };

/* Some of a runtime's queues: one, those of one device, or with neither set, all. */
typedef struct queue_set {
  offload_runtime *runtime;
  const offload_device *device;
  const offload_queue *queue;
} queue_set;

static offload_queue *next_queue(queue_set set, const offload_queue *previous) {
  size_t next = 0;
  for (size_t i = 0; i < set.runtime->devices.count; i++) {
    const offload_device *device = set.runtime->devices.items[i];
    if (previous && previous->device != device) continue;
    if (previous) next = previous->number + 1;
    bool included = (!set.device || set.device == device) && !device->hardware->condition;
    for (; included && next < device->queues.count; next++)
      if (!set.queue || set.queue == device->queues.items[next]) return device->queues.items[next];
    previous = NULL;
    next = 0;
  }
  return NULL;
}

// NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot take them
#define EACH_QUEUE(queue, set)                                                                     \
  for (offload_queue *queue = next_queue(set, NULL); (queue); (queue) = next_queue(set, queue))
// NOLINTEND(bugprone-macro-parentheses)

static bool has_reached(offload_queue *queue, uint64_t count) {
  return offload_uses_idle(&(offload_uses){.write = {queue, count}}, OFFLOAD_READ);
}

/* ---- Cancelling ---- */

static bool await_end(offload_queue *queue, uint64_t began, uint64_t patience) {
  if (!queue->device->backend->watch) patience /= UNSTOPPABLE_SHARE;
  while (!offload_queue_idle(queue)) {
    if (offload_nanoseconds() - began > patience) return false;
    /* An earlier cancel that gave up has left the clearing of the word in the queue. */
    if (queue->given_up) offload_monitor_set_cancelled(queue->monitor, true);
    offload_back_off(began);
  }
  return true;
}

static offload_status refuse(offload_queue *queue) {
  const offload_device *device = queue->device;
  offload_status status =
      device->backend->watch
          ? offload_fail(OFFLOAD_FAILED,
                         "cancelled work on %s has not ended: it cannot be stopped, or it waits "
                         "for work that was not cancelled",
                         device->id)
          : offload_fail(OFFLOAD_UNSUPPORTED,
                         "device %s cannot stop a running kernel, so its work goes on", device->id);
  return offload_queue_blame(queue, status);
}

static offload_status cancel(queue_set set, uint64_t patience, bool *any) {
  offload_runtime *runtime = set.runtime;
  *any = false;
  EACH_QUEUE(queue, set) *any |= !offload_queue_idle(queue);
  offload_monitors_look(runtime);
  bool had_fault = runtime->fault.pending;
  EACH_QUEUE(queue, set)
  if (queue->completed < queue->submitted) offload_monitor_set_cancelled(queue->monitor, true);
  uint64_t began = offload_nanoseconds();
  offload_queue *stuck = NULL;
  EACH_QUEUE(queue, set) {
    queue->device->cancels++;
    if (await_end(queue, began, patience)) {
      offload_monitor_set_cancelled(queue->monitor, false);
      continue;
    }
    stuck = queue;
    queue->given_up = queue->submitted;
    if (offload_monitor_stops_work(queue->monitor))
      offload_monitor_clear(queue->monitor, offsetof(offload_status_block, cancelled),
                            sizeof(unsigned));
  }
  /* A kernel that ran on half-written arrays is not to blame for where it went. */
  runtime->fault.pending = had_fault;
  return stuck ? refuse(stuck) : OFFLOAD_OK;
}

static offload_status cancel_on_device(offload_device *device, const offload_queue *queue) {
  OFFLOAD_TRY(offload_device_ready(device));
  offload_status status =
      cancel((queue_set){device->runtime, device, queue}, PATIENT, &(bool){false});
  offload_work_ended(device->runtime);
  return status == OFFLOAD_OK ? offload_device_ready(device) : status;
}

offload_status offload_queue_cancel(offload_queue *queue) {
  return cancel_on_device(queue->device, queue);
}

offload_status offload_device_cancel(offload_device *device) {
  return cancel_on_device(device, NULL);
}

offload_status offload_runtime_cancel(offload_runtime *runtime, bool *any) {
  return cancel((queue_set){.runtime = runtime}, HASTY, any);
}

/* ---- Waits ---- */

static offload_status cut_short(offload_runtime *runtime, const char *cause) {
  if (offload_runtime_cancel(runtime, &(bool){false}) == OFFLOAD_OK)
    return offload_fail(OFFLOAD_INTERRUPTED, "%s", cause);
  return offload_fail(OFFLOAD_INTERRUPTED, "%s; %s", cause, offload_error_message());
}

bool offload_wait_must_end(offload_runtime *runtime, uint64_t *began) {
  if (runtime->stopping.requested || offload_runtime_check_interrupt(runtime)) return true;
  if (runtime->stopping.time_limit == OFFLOAD_FOREVER) return false;
  uint64_t now = offload_nanoseconds();
  if (!*began) *began = now;
  return now - *began >= runtime->stopping.time_limit;
}

offload_status offload_check_wait(offload_runtime *runtime, uint64_t *began) {
  if (!offload_wait_must_end(runtime, began)) return OFFLOAD_OK;
  if (runtime->stopping.requested) {
    runtime->stopping.affected = true; /* the wait is, even if the queues are idle */
    return offload_answer_request(runtime);
  }
  if (offload_runtime_check_interrupt(runtime)) return cut_short(runtime, "interrupted");
  char cause[96];
  snprintf(cause, sizeof cause, "the work was cancelled at the time limit of %g s",
           (double)runtime->stopping.time_limit * 1e-9);
  return cut_short(runtime, cause);
}

/* ---- Requests from other threads ---- */

static pthread_mutex_t owners_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, offload_runtime) owned;

static void lock_owners(void) { pthread_mutex_lock(&owners_lock); }
static void unlock_owners(void) { pthread_mutex_unlock(&owners_lock); }

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(lock_owners, unlock_owners, unlock_owners);
}

void offload_accept_requests(offload_runtime *runtime, const void *owner) {
  lock_owners();
  LIST_INSERT_HEAD(&owned, runtime, stopping.link);
  runtime->stopping.owner = owner;
  unlock_owners();
}

offload_status offload_request_cancel(const void *owner) {
  lock_owners();
  offload_runtime *runtime = LIST_FIRST(&owned);
  while (runtime && runtime->stopping.owner != owner) runtime = LIST_NEXT(runtime, stopping.link);
  if (runtime) {
    runtime->stopping.requested = true;
    offload_monitors_cancel(runtime);
  }
  unlock_owners();
  return runtime ? OFFLOAD_OK
                 : offload_fail(OFFLOAD_NOT_FOUND,
                                "this is not the main thread of a Lua state that has offload open");
}

offload_status offload_answer_request(offload_runtime *runtime) {
  /* The lock waits until the request has set all the words, which are cleared below. */
  lock_owners();
  runtime->stopping.requested = false;
  unlock_owners();
  bool affected = runtime->stopping.affected;
  EACH_QUEUE(queue, ((queue_set){.runtime = runtime}))
  affected |= queue->completed < queue->submitted;
  offload_status status = cut_short(runtime, "the application cancelled the work");
  runtime->stopping.affected = false;
  return affected ? status : OFFLOAD_OK;
}

/* ---- Closing ---- */

bool offload_runtime_finish(offload_runtime *runtime) {
  bool ended = true;
  EACH_QUEUE(queue, ((queue_set){.runtime = runtime})) {
    /* A failure of earlier work ends the first wait early, and a fault gives the queue more work.
     */
    for (int tries = 0; tries < 3 && has_reached(queue, queue->given_up); tries++)
      if (offload_queue_sync(queue) == OFFLOAD_OK && queue->completed == queue->submitted) break;
    ended &= has_reached(queue, queue->given_up);
  }
  lock_owners();
  if (runtime->stopping.owner) LIST_REMOVE(runtime, stopping.link);
  unlock_owners();
  return ended;
}
