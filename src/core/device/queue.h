/* In-order queues, and the order of work between them.
 *
 * A submission is offload_queue_begin, then offload_queue_use for all that it
 * touches, then the plugin's call. offload_submit does that for one command. */
#ifndef OFFLOAD_CORE_DEVICE_QUEUE_H
#define OFFLOAD_CORE_DEVICE_QUEUE_H

#include "core/device/cancel.h"

/* A fence follows every OFFLOAD_FENCE_INTERVAL submissions, and a script that is
 * OFFLOAD_FENCES of them ahead of the device waits. */
enum { OFFLOAD_FENCE_INTERVAL = 256, OFFLOAD_FENCES = 8, OFFLOAD_RECENT_KERNELS = 8 };

typedef struct offload_fence {
  void *event;
  uint64_t records; /* of the event */
  uint64_t covers;  /* submissions before its latest record */
} offload_fence;

struct offload_queue {
  offload_object object; /* with no references it is idle, and may be handed out again */
  offload_device *device;
  offload_queue *next_abandoned;
  void *handle;
  uint32_t number; /* on its device; 0 is the default queue */
  bool adopted;
  _Atomic(char *) failure;         /* found by a poll, for the next wait to report */
  struct offload_monitor *monitor; /* NULL until something needs a status block */
  uint64_t submitted;
  uint64_t completed; /* known to have ended; it may lag */
  uint64_t given_up;  /* the latest submission that a cancel left running */
  uint64_t next_fence;
  offload_fence fences[OFFLOAD_FENCES];
  offload_fence marker;   /* recorded on demand, for a wait */
  offload_stamp followed; /* the latest work of another queue that this one waits for */
  /* The kernels launched most recently, to name in a failure. */
  struct {
    uint64_t count;
    char name[56];
  } recent[OFFLOAD_RECENT_KERNELS];
  uint32_t latest;
  /* What the submission with this count was trusted to overwrite; see core/memory/leftovers.h. */
  uint64_t spared_by;
  OFFLOAD_LIST(offload_span) spared;
};

/* `native` is the application's own queue, or NULL. */
offload_status offload_queue_create(offload_device *device, void *native, offload_queue **queue);
void offload_queue_free(offload_queue *queue);

offload_status offload_queue_pace(offload_queue *queue);

static inline offload_status offload_queue_begin(offload_queue *queue) {
  OFFLOAD_TRY(offload_device_ready(queue->device));
  OFFLOAD_TRY(offload_check_request(queue->device->runtime));
  if (queue->submitted >= queue->next_fence) OFFLOAD_TRY(offload_queue_pace(queue));
  queue->submitted++;
  return OFFLOAD_OK;
}

offload_status offload_queue_order(offload_queue *queue, offload_uses *uses, offload_access access);

/* Orders the submission just begun after the work it conflicts with, and records it. */
static inline offload_status offload_queue_use(offload_queue *queue, offload_uses *uses,
                                               offload_access access) {
  bool alone = (uses->write.queue == queue || !uses->write.queue) &&
               (uses->read_count == 0 || (uses->read_count == 1 && uses->reads[0].queue == queue));
  if (!alone || uses->prepare) return offload_queue_order(queue, uses, access);
  bool writes = access & OFFLOAD_WRITE;
  *(writes ? &uses->write : &uses->reads[0]) = (offload_stamp){queue, queue->submitted};
  uses->read_count = !writes;
  return OFFLOAD_OK;
}

offload_status offload_queue_sync(offload_queue *queue);

/* Call after a wait, outside any submission: passes on what kernels printed, and sweeps. */
void offload_work_ended(offload_runtime *runtime);

/* Blocks for at most `nanoseconds`; 0 polls. */
offload_status offload_stamp_wait(offload_stamp stamp, uint64_t nanoseconds, bool *done);

/* Tells a queue that the stamp's work is known to have ended. */
void offload_stamp_reached(offload_stamp stamp);

/* Waits until the host may access what `uses` describes. */
offload_status offload_uses_wait(offload_uses *uses, offload_access access);

/* Whether offload_uses_wait would return at once. Work that failed has ended. */
bool offload_uses_idle(offload_uses *uses, offload_access access);

static inline bool offload_queue_idle(offload_queue *queue) {
  return offload_uses_idle(&(offload_uses){.write = {queue, queue->submitted}}, OFFLOAD_READ);
}

/* Notes what the submission just begun runs: a kernel's name, or a word for a graph. */
void offload_queue_note(offload_queue *queue, const char *name);

/* Any thread may keep its latest error for the queue's next wait. That takes it, or else the
 * runtime's fault, and so fails once. Both take NULL. */
void offload_queue_keep_failure(offload_queue *queue);
offload_status offload_queue_take_failure(offload_queue *queue);

/* Adds the kernels that were in flight to the message of a failure that a wait found. */
offload_status offload_queue_blame(offload_queue *queue, offload_status status);

/* Calls the plugin's wait_event in slices, with offload_check_wait between them.
 * `check`, if any, is called between slices and may end the wait with a failure. */
offload_status offload_wait_plugin_event(offload_device *device, void *event, uint64_t count,
                                         uint64_t nanoseconds,
                                         offload_status (*check)(void *context), void *context,
                                         bool *done);

#endif
