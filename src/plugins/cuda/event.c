#include <stdatomic.h>
#include <stdlib.h>

#include "base/system.h"
#include "plugins/cuda/shared_event.h"

/* A sleep overshoots by tens of microseconds, which only a wait longer than this can afford. */
enum { SPIN_NANOSECONDS = 10000000 };

typedef struct cuda_event {
  CUcontext context;
  CUevent event;
  bool timed, exportable;
  /* This process's latest record, and the waits of its queue before it. */
  uint64_t count;
  offload_waits waits;
  /* When the first wait for the latest record began, or 0. The core waits in slices. */
  _Atomic uint64_t awaited_since;
  offload_cuda_shared shared;
} cuda_event;

static bool is_shared(const cuda_event *event) { return event->shared.base.is_shared; }

offload_status offload_cuda_create_event(void *device, uint32_t flags, void **result) {
  CUcontext context = ((offload_cuda_device *)device)->context;
  CUDA_ENTER(context);
  cuda_event *event = calloc(1, sizeof *event);
  if (!event) return offload_out_of_memory();
  event->context = context;
  event->timed = flags == OFFLOAD_EVENT_TIMED;
  event->exportable = flags & OFFLOAD_EVENT_EXPORTABLE;
  offload_status status = CUDA_CALL(
      "create an event", cuEventCreate(&event->event, event->timed ? 0 : CU_EVENT_DISABLE_TIMING));
  if (status == OFFLOAD_OK)
    *result = event;
  else
    free(event);
  return status;
}

offload_status offload_cuda_destroy_event(void *device, void *handle) {
  CUevent event = ((cuda_event *)handle)->event;
  offload_cuda_close_shared(&((cuda_event *)handle)->shared, device);
  free(handle);
  CUDA_ENTER(((offload_cuda_device *)device)->context);
  return CUDA_CALL("destroy an event", cuEventDestroy(event));
}

offload_status offload_cuda_record_event(void *queue_handle, void *handle, uint64_t count) {
  const offload_cuda_queue *queue = queue_handle;
  cuda_event *event = handle;
  atomic_store_explicit(&event->awaited_since, 0, memory_order_relaxed);
  CUDA_USE_CONTEXT(queue->device->context);
  CUstream stream = offload_cuda_stream(queue);
  if (is_shared(event))
    OFFLOAD_TRY(offload_cuda_record_shared(&event->shared, queue, count));
  else if (event->exportable && event->count && event->waits.queue != queue)
    CUDA_TRY("record an event", cuStreamWaitEvent(stream, event->event, 0));
  event->count = count;
  event->waits = offload_waits_so_far(queue);
  return CUDA_CALL("record an event", cuEventRecord(event->event, stream));
}

offload_status offload_cuda_queue_wait(void *queue_handle, void *handle, uint64_t count) {
  const offload_cuda_queue *queue = queue_handle;
  cuda_event *event = handle;
  CUDA_USE_CONTEXT(queue->device->context);
  if (is_shared(event) && count != event->count)
    return offload_cuda_follow_shared(&event->shared, queue, count);
  OFFLOAD_TRY(offload_inherit_waiters(queue, event->waits));
  return CUDA_CALL("order a stream after an event",
                   cuStreamWaitEvent(offload_cuda_stream(queue), event->event, 0));
}

/* The driver is asked about a shared event too, since only it knows of a fault. */
static CUresult query(cuda_event *event, uint64_t count) {
  if (is_shared(event) && offload_cuda_has_reached(&event->shared, count)) return CUDA_SUCCESS;
  CUresult result = offload_cuda.cuEventQuery(event->event);
  return result == CUDA_SUCCESS && is_shared(event) ? CUDA_ERROR_NOT_READY : result;
}

/* Polls, since the driver has no wait with a time limit. */
offload_status offload_cuda_wait_event(void *handle, uint64_t count, uint64_t nanoseconds,
                                       bool *done) {
  cuda_event *event = handle;
  CUDA_ENTER(event->context);
  CUresult result = query(event, count);
  if (result == CUDA_ERROR_NOT_READY && nanoseconds) {
    uint64_t start = offload_nanoseconds(), now = start, since = 0;
    if (atomic_compare_exchange_strong(&event->awaited_since, &since, start)) since = start;
    for (; result == CUDA_ERROR_NOT_READY && now - start < nanoseconds;
         now = offload_nanoseconds()) {
      if (now > since + SPIN_NANOSECONDS) offload_back_off(since + SPIN_NANOSECONDS);
      result = query(event, count);
    }
  }
  *done = result == CUDA_SUCCESS;
  if (result != CUDA_ERROR_NOT_READY) {
    /* Another process may make the next record. */
    atomic_store_explicit(&event->awaited_since, 0, memory_order_relaxed);
    OFFLOAD_TRY(offload_cuda_check(result, "wait for the device"));
  }
  if (is_shared(event)) {
    OFFLOAD_TRY(offload_wait_for_record(&event->shared.base, count, 0, done));
    if (count != event->count) return OFFLOAD_OK;
  }
  return *done ? offload_check_waiters(event->waits) : OFFLOAD_OK;
}

offload_status offload_cuda_event_interval(void *earlier, void *later, double *seconds) {
  const cuda_event *first = earlier, *second = later;
  if (!first->timed || !second->timed)
    return offload_fail(OFFLOAD_UNSUPPORTED, "an event that can be shared keeps no time");
  CUDA_ENTER(first->context);
  float milliseconds = 0;
  CUDA_TRY("time the events", cuEventElapsedTime(&milliseconds, first->event, second->event));
  *seconds = milliseconds / 1e3;
  return OFFLOAD_OK;
}

/* All that travels is the commons. */
offload_status offload_cuda_export_event(void *device, void *handle, offload_ipc_handle *exported) {
  (void)device;
  ((cuda_event *)handle)->shared.exported = true;
  *exported = (offload_ipc_handle){.descriptor = -1};
  return OFFLOAD_OK;
}

offload_status offload_cuda_import_event(void *device, const offload_ipc_handle *exported,
                                         void **result) {
  (void)exported;
  return offload_cuda_create_event(device, OFFLOAD_EVENT_EXPORTABLE, result);
}

offload_status offload_cuda_share_event(void *handle, const offload_event_commons *commons,
                                        void *queue) {
  cuda_event *event = handle;
  CUDA_ENTER(event->context);
  bool pending = queue && offload_cuda.cuEventQuery(event->event) != CUDA_SUCCESS;
  return offload_cuda_start_sharing(&event->shared, commons, pending ? queue : NULL, event->count);
}
