/* Stopping work: at a script's call, at Ctrl-C, at a time limit, or at another thread's request.
 *
 * A queue is cancelled by setting the word in its status block. That stops its kernels and its
 * graphs' loops, and makes it skip launches. Transfers, fills and records of events still run, so
 * stamps stay true and whoever waits is released. The word is cleared when the work has ended. */
#ifndef OFFLOAD_CORE_DEVICE_CANCEL_H
#define OFFLOAD_CORE_DEVICE_CANCEL_H

#include "core/device/device.h"

/* These return when the work has ended. If it will not, they fail after a while and say why. */
offload_status offload_queue_cancel(offload_queue *queue);
offload_status offload_device_cancel(offload_device *device);

/* The same for all devices, with less patience. `any` tells whether there was work. */
offload_status offload_runtime_cancel(offload_runtime *runtime, bool *any);

/* Whether a wait for work must end. `began` is when the wait did; if it is 0 it may be set. */
bool offload_wait_must_end(offload_runtime *runtime, uint64_t *began);

/* Call between the slices of such a wait. If it must end, this cancels the runtime's work, and
 * fails with OFFLOAD_INTERRUPTED. */
offload_status offload_check_wait(offload_runtime *runtime, uint64_t *began);

/* Waits for all work, as a runtime closes. It does not wait again for what could not be cancelled,
 * and returns whether all has ended. */
bool offload_runtime_finish(offload_runtime *runtime);

/* ---- Requests from other threads ---- */

/* Lets offload_request_cancel find the runtime by `owner`, until offload_runtime_finish. */
void offload_accept_requests(offload_runtime *runtime, const void *owner);

/* Any thread may call this. It stops the work, and does not wait for it. */
offload_status offload_request_cancel(const void *owner);

offload_status offload_answer_request(offload_runtime *runtime);

/* Completes a request, if there is one. It fails with OFFLOAD_INTERRUPTED if work was affected. */
static inline offload_status offload_check_request(offload_runtime *runtime) {
  return atomic_load_explicit(&runtime->stopping.requested, memory_order_acquire)
             ? offload_answer_request(runtime)
             : OFFLOAD_OK;
}

#endif
