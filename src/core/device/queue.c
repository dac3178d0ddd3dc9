#include "core/device/queue.h"

#include <stdio.h>

#include "base/system.h"
#include "core/device/monitor.h"
#include "plugins/plugins.h"

/* Waits look for an interrupt this often. */
static const uint64_t SLICE_NANOSECONDS = 50000000;

/* With this many dropped queues still busy, a new queue waits for one of them. */
enum { MAX_ABANDONED = 32 };

/* Stamps may still name the queue, so it stays. */
static void abandon(void *object) {
  offload_queue *queue = object;
  queue->next_abandoned = queue->device->abandoned;
  queue->device->abandoned = queue;
}

static offload_queue *reusable_queue(offload_device *device) {
  size_t busy = 0;
  for (offload_queue **link = &device->abandoned; *link; link = &(*link)->next_abandoned) {
    offload_queue *queue = *link;
    offload_uses uses = {.write = {queue, queue->submitted}};
    if (++busy == MAX_ABANDONED) {
      device->runtime->holds_faults++;
      offload_uses_wait(&uses, OFFLOAD_READ);
      device->runtime->holds_faults--;
    }
    if (!offload_uses_idle(&uses, OFFLOAD_READ)) continue;
    *link = queue->next_abandoned;
    return queue;
  }
  return NULL;
}

offload_status offload_queue_create(offload_device *device, void *native, offload_queue **queue) {
  offload_queue *made = native ? NULL : reusable_queue(device);
  if (made) {
    *queue = offload_retain(made);
    return OFFLOAD_OK;
  }
  OFFLOAD_TRY(OFFLOAD_RESERVE(&device->queues, 1));
  made = offload_new(sizeof *made, abandon);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_status status = native
                              ? device->plugin->adopt_queue(device->handle, native, &made->handle)
                              : device->plugin->create_queue(device->handle, &made->handle);
  if (status != OFFLOAD_OK) {
    free(made);
    return offload_device_check(device, status);
  }
  made->device = device;
  made->number = (uint32_t)device->queues.count;
  made->next_fence = OFFLOAD_FENCE_INTERVAL;
  made->adopted = native != NULL;
  status = device->backend->watch ? offload_monitor_open(made) : OFFLOAD_OK;
  if (status != OFFLOAD_OK) {
    offload_queue_free(made);
    return status;
  }
  *queue = device->queues.items[device->queues.count++] = made;
  return OFFLOAD_OK;
}

void offload_queue_free(offload_queue *queue) {
  offload_device *device = queue->device;
  if (device->hardware->condition != OFFLOAD_INHERITED) {
    for (size_t i = 0; i < OFFLOAD_FENCES; i++)
      if (queue->fences[i].event)
        device->plugin->destroy_event(device->handle, queue->fences[i].event);
    if (queue->marker.event) device->plugin->destroy_event(device->handle, queue->marker.event);
    device->plugin->destroy_queue(device->handle, queue->handle);
  }
  offload_monitor_free(queue->monitor);
  free(queue->failure);
  free(queue->spared.items);
  free(queue);
}

void offload_queue_note(offload_queue *queue, const char *name) {
  const size_t room = sizeof queue->recent[0].name - 1;
  if (strncmp(queue->recent[queue->latest].name, name, room) != 0) {
    queue->latest = (queue->latest + 1) % OFFLOAD_RECENT_KERNELS;
    size_t length = strnlen(name, room);
    memcpy(queue->recent[queue->latest].name, name, length);
    queue->recent[queue->latest].name[length] = 0;
  }
  queue->recent[queue->latest].count = queue->submitted;
}

static void name_unfinished(const offload_queue *queue, char *names, size_t size) {
  for (uint32_t age = OFFLOAD_RECENT_KERNELS; age-- > 0;) {
    uint32_t i = (queue->latest + OFFLOAD_RECENT_KERNELS - age) % OFFLOAD_RECENT_KERNELS;
    char quoted[64];
    snprintf(quoted, sizeof quoted, "'%s'", queue->recent[i].name);
    if (queue->recent[i].count <= queue->completed || strstr(names, quoted) ||
        strstr(offload_error_message(), quoted))
      continue;
    size_t length = strlen(names);
    snprintf(names + length, size - length, "%s%s", length ? ", " : "", quoted);
  }
}

offload_status offload_queue_blame(offload_queue *queue, offload_status status) {
  char names[2 * OFFLOAD_RECENT_KERNELS * 64] = "";
  /* Work also fails when the work that it waited for does. */
  if (queue->followed.queue) name_unfinished(queue->followed.queue, names, sizeof names);
  name_unfinished(queue, names, sizeof names);
  return names[0] ? offload_fail(status, "%s (while running %s)", offload_error_message(), names)
                  : status;
}

offload_status offload_wait_plugin_event(offload_device *device, void *event, uint64_t count,
                                         uint64_t nanoseconds,
                                         offload_status (*check)(void *context), void *context,
                                         bool *done) {
  for (uint64_t began = 0;;) {
    uint64_t slice = nanoseconds < SLICE_NANOSECONDS ? nanoseconds : SLICE_NANOSECONDS;
    *done = false;
    OFFLOAD_TRY(offload_device_ready(device));
    OFFLOAD_TRY(
        offload_device_check(device, device->plugin->wait_event(event, count, slice, done)));
    if (*done) return OFFLOAD_OK;
    if (check) OFFLOAD_TRY(check(context));
    if (nanoseconds == slice) return OFFLOAD_OK;
    if (nanoseconds != OFFLOAD_FOREVER) nanoseconds -= slice;
    if (!began) began = offload_nanoseconds() - slice;
    OFFLOAD_TRY(offload_check_wait(device->runtime, &began));
  }
}

static offload_status record_fence(offload_queue *queue, offload_fence *fence) {
  offload_device *device = queue->device;
  OFFLOAD_TRY(offload_device_ready(device));
  if (!fence->event) {
    void *event;
    OFFLOAD_TRY(
        offload_device_check(device, device->plugin->create_event(device->handle, 0, &event)));
    fence->event = event;
  }
  OFFLOAD_TRY(offload_device_check(
      device, device->plugin->record_event(queue->handle, fence->event, fence->records + 1)));
  fence->records++;
  fence->covers = queue->submitted;
  return OFFLOAD_OK;
}

/* The earliest fence that follows the stamp, recorded now if there is none. */
static offload_status fence_after(offload_stamp stamp, offload_fence **fence) {
  offload_queue *queue = stamp.queue;
  offload_fence *best = queue->marker.covers >= stamp.count ? &queue->marker : NULL;
  for (size_t i = 0; i < OFFLOAD_FENCES; i++) {
    offload_fence *candidate = &queue->fences[i];
    if (candidate->covers >= stamp.count && (!best || candidate->covers < best->covers))
      best = candidate;
  }
  *fence = best ? best : &queue->marker;
  return best ? OFFLOAD_OK : record_fence(queue, &queue->marker);
}

void offload_stamp_reached(offload_stamp stamp) {
  if (!stamp.queue || stamp.count <= stamp.queue->completed) return;
  stamp.queue->completed = stamp.count;
  offload_runtime *runtime = stamp.queue->device->runtime;
  if (runtime->stopping.requested) runtime->stopping.affected = true;
  offload_monitors_look(runtime);
}

static bool has_ended(offload_stamp stamp) {
  return !stamp.queue || stamp.count <= stamp.queue->completed;
}

static offload_status wait_for_fence(offload_queue *queue, const offload_fence *fence,
                                     uint64_t nanoseconds, bool *done) {
  offload_status status = offload_wait_plugin_event(queue->device, fence->event, fence->records,
                                                    nanoseconds, NULL, NULL, done);
  if (status == OFFLOAD_INTERRUPTED || status == OFFLOAD_DEVICE_LOST) return status;
  if (status != OFFLOAD_OK) {
    offload_queue_blame(queue, status);
    /* A driver reports failed work once it has ended. If the wait itself failed, the work
     * may still be running, so ask again before its memory is given up. */
    char *cause = strdup(offload_error_message());
    offload_status again =
        offload_wait_plugin_event(queue->device, fence->event, fence->records, 0, NULL, NULL, done);
    if (again != OFFLOAD_OK) *done = true;
    if (cause) offload_fail(status, "%s", cause);
    free(cause);
  }
  if (*done) offload_stamp_reached((offload_stamp){queue, fence->covers});
  return status;
}

void offload_queue_keep_failure(offload_queue *queue) {
  if (!queue) return;
  char *none = NULL, *failure = strdup(offload_error_message());
  if (!atomic_compare_exchange_strong(&queue->failure, &none, failure)) free(failure);
}

offload_status offload_queue_take_failure(offload_queue *queue) {
  if (!queue) return OFFLOAD_OK;
  if (!queue->failure) return offload_take_fault(queue->device->runtime);
  char *failure = atomic_exchange(&queue->failure, NULL);
  offload_fail(OFFLOAD_FAILED, "%s", failure);
  free(failure);
  return OFFLOAD_FAILED;
}

offload_status offload_stamp_wait(offload_stamp stamp, uint64_t nanoseconds, bool *done) {
  *done = has_ended(stamp);
  if (*done || stamp.queue->failure) return offload_queue_take_failure(stamp.queue);
  offload_fence *fence;
  OFFLOAD_TRY(fence_after(stamp, &fence));
  OFFLOAD_TRY(wait_for_fence(stamp.queue, fence, nanoseconds, done));
  return offload_queue_take_failure(stamp.queue);
}

static offload_status await_stamp(offload_stamp stamp) {
  bool done;
  return offload_stamp_wait(stamp, OFFLOAD_FOREVER, &done);
}

static bool poll_stamp(offload_stamp stamp) {
  if (has_ended(stamp)) return true;
  offload_queue *queue = stamp.queue;
  offload_fence *fence;
  bool done = false;
  offload_status status = fence_after(stamp, &fence);
  if (status == OFFLOAD_OK) status = wait_for_fence(queue, fence, 0, &done);
  if (status == OFFLOAD_DEVICE_LOST) return true;
  if (status != OFFLOAD_OK && done) offload_queue_keep_failure(queue);
  return done;
}

/* A driver whose queue is full blocks, and nothing can interrupt that. So behind work that may be
 * endless, the script waits here for the latest fence and not for the oldest. */
offload_status offload_queue_pace(offload_queue *queue) {
  uint64_t number = queue->next_fence / OFFLOAD_FENCE_INTERVAL;
  offload_fence *fence = &queue->fences[number % OFFLOAD_FENCES];
  bool wary = queue->device->info->type == OFFLOAD_GPU && queue->monitor &&
              queue->monitor->may_last > queue->completed;
  const offload_fence *awaited = wary ? &queue->fences[(number - 1) % OFFLOAD_FENCES] : fence;
  OFFLOAD_TRY(await_stamp((offload_stamp){queue, awaited->covers}));
  OFFLOAD_TRY(record_fence(queue, fence));
  queue->next_fence += OFFLOAD_FENCE_INTERVAL;
  offload_work_ended(queue->device->runtime);
  return OFFLOAD_OK;
}

/* Orders the queue's later work after the stamp. Between devices that cannot reach
 * each other this blocks. */
static offload_status follow_stamp(offload_queue *queue, offload_stamp stamp) {
  if (stamp.queue == queue || has_ended(stamp)) return OFFLOAD_OK;
  if (queue->followed.queue == stamp.queue && queue->followed.count >= stamp.count)
    return OFFLOAD_OK;
  offload_device *device = queue->device;
  if (!offload_device_reaches(device, stamp.queue->device)) return await_stamp(stamp);
  offload_fence *fence;
  OFFLOAD_TRY(fence_after(stamp, &fence));
  OFFLOAD_TRY(offload_device_check(
      device, device->plugin->queue_wait(queue->handle, fence->event, fence->records)));
  queue->followed = (offload_stamp){stamp.queue, fence->covers};
  return OFFLOAD_OK;
}

offload_status offload_queue_order(offload_queue *queue, offload_uses *uses,
                                   offload_access access) {
  if (uses->prepare) OFFLOAD_TRY(uses->prepare(queue, uses));
  offload_stamp now = {queue, queue->submitted};
  OFFLOAD_TRY(follow_stamp(queue, uses->write));
  if (access & OFFLOAD_WRITE) {
    for (uint32_t i = 0; i < uses->read_count; i++)
      OFFLOAD_TRY(follow_stamp(queue, uses->reads[i]));
    uses->write = now;
    uses->read_count = 0;
    return OFFLOAD_OK;
  }
  if (has_ended(uses->write) && !(uses->write.queue && uses->write.queue->failure))
    uses->write = (offload_stamp){0};
  for (uint32_t i = uses->read_count; i-- > 0;)
    if (uses->reads[i].queue == queue || has_ended(uses->reads[i]))
      uses->reads[i] = uses->reads[--uses->read_count];
  if (uses->read_count == OFFLOAD_READERS) {
    /* No room: following one reader lets this read stand for both. */
    OFFLOAD_TRY(follow_stamp(queue, uses->reads[0]));
    uses->reads[0] = uses->reads[--uses->read_count];
  }
  uses->reads[uses->read_count++] = now;
  return OFFLOAD_OK;
}

static void drain_output(offload_runtime *runtime) {
  if (runtime->drain_output) runtime->drain_output(runtime);
}

void offload_work_ended(offload_runtime *runtime) {
  drain_output(runtime);
  offload_runtime_sweep(runtime);
}

offload_status offload_queue_sync(offload_queue *queue) {
  OFFLOAD_TRY(offload_device_ready(queue->device));
  /* The application's own work on its queue is not counted. */
  if (queue->adopted) OFFLOAD_TRY(offload_queue_begin(queue));
  offload_status status = await_stamp((offload_stamp){queue, queue->submitted});
  offload_work_ended(queue->device->runtime);
  return status;
}

offload_status offload_uses_wait(offload_uses *uses, offload_access access) {
  offload_queue *writer = has_ended(uses->write) ? NULL : uses->write.queue;
  OFFLOAD_TRY(await_stamp(uses->write));
  for (uint32_t i = 0; access & OFFLOAD_WRITE && i < uses->read_count; i++)
    OFFLOAD_TRY(await_stamp(uses->reads[i]));
  if (writer) drain_output(writer->device->runtime);
  return OFFLOAD_OK;
}

bool offload_uses_idle(offload_uses *uses, offload_access access) {
  for (uint32_t i = 0; access & OFFLOAD_WRITE && i < uses->read_count; i++)
    if (!poll_stamp(uses->reads[i])) return false;
  return poll_stamp(uses->write);
}
