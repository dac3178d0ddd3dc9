#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/system.h"
#include "plugins/cuda/queue.h"

/* A sleep overshoots by tens of microseconds, which only a wait longer than this can afford. */
enum { SPIN_NANOSECONDS = 10000000 };

typedef struct cuda_event {
  CUcontext context;
  CUevent event;
  bool timed;
  /* When the first wait for the latest record began, or 0. The core waits in slices. */
  _Atomic uint64_t awaited_since;
} cuda_event;

static offload_status keep_event(CUcontext context, CUevent native, bool timed, void **result) {
  cuda_event *event = calloc(1, sizeof *event);
  if (!event) {
    offload_cuda.cuEventDestroy(native);
    return offload_out_of_memory();
  }
  event->context = context;
  event->event = native;
  event->timed = timed;
  *result = event;
  return OFFLOAD_OK;
}

offload_status offload_cuda_create_event(void *device, uint32_t flags, void **result) {
  CUcontext context = ((offload_cuda_device *)device)->context;
  CUDA_ENTER(context);
  bool timed = flags == OFFLOAD_EVENT_TIMED;
  CUevent event;
  CUDA_TRY(
      "create an event",
      cuEventCreate(&event, (timed ? 0 : CU_EVENT_DISABLE_TIMING) |
                                (flags & OFFLOAD_EVENT_EXPORTABLE ? CU_EVENT_INTERPROCESS : 0)));
  return keep_event(context, event, timed, result);
}

offload_status offload_cuda_destroy_event(void *device, void *handle) {
  CUevent event = ((cuda_event *)handle)->event;
  free(handle);
  CUDA_ENTER(((offload_cuda_device *)device)->context);
  return CUDA_CALL("destroy an event", cuEventDestroy(event));
}

offload_status offload_cuda_record_event(void *queue_handle, void *handle, uint64_t count) {
  (void)count;
  const offload_cuda_queue *queue = queue_handle;
  cuda_event *event = handle;
  atomic_store_explicit(&event->awaited_since, 0, memory_order_relaxed);
  CUDA_ENTER(queue->device->context);
  return CUDA_CALL("record an event", cuEventRecord(event->event, queue->stream));
}

offload_status offload_cuda_queue_wait(void *queue_handle, void *handle, uint64_t count) {
  (void)count;
  const offload_cuda_queue *queue = queue_handle;
  CUDA_ENTER(queue->device->context);
  return CUDA_CALL("order a stream after an event",
                   cuStreamWaitEvent(queue->stream, ((cuda_event *)handle)->event, 0));
}

/* Polls, since the driver has no wait with a time limit. */
offload_status offload_cuda_wait_event(void *handle, uint64_t count, uint64_t nanoseconds,
                                       bool *done) {
  (void)count;
  cuda_event *event = handle;
  CUDA_ENTER(event->context);
  CUresult result = offload_cuda.cuEventQuery(event->event);
  if (result == CUDA_ERROR_NOT_READY && nanoseconds) {
    uint64_t start = offload_nanoseconds(), now = start, since = 0;
    if (atomic_compare_exchange_strong(&event->awaited_since, &since, start)) since = start;
    for (; result == CUDA_ERROR_NOT_READY && now - start < nanoseconds;
         now = offload_nanoseconds()) {
      if (now > since + SPIN_NANOSECONDS) offload_back_off(since + SPIN_NANOSECONDS);
      result = offload_cuda.cuEventQuery(event->event);
    }
  }
  *done = result == CUDA_SUCCESS;
  if (result == CUDA_ERROR_NOT_READY) return OFFLOAD_OK;
  /* Another process may make the next record. */
  atomic_store_explicit(&event->awaited_since, 0, memory_order_relaxed);
  return offload_cuda_check(result, "wait for the device");
}

offload_status offload_cuda_event_interval(void *earlier, void *later, double *seconds) {
  const cuda_event *first = earlier, *second = later;
  if (!first->timed || !second->timed)
    return offload_fail(OFFLOAD_UNSUPPORTED, "CUDA keeps no time for events that can be shared");
  CUDA_ENTER(first->context);
  float milliseconds = 0;
  CUDA_TRY("time the events", cuEventElapsedTime(&milliseconds, first->event, second->event));
  *seconds = milliseconds / 1e3;
  return OFFLOAD_OK;
}

offload_status offload_cuda_export_event(void *device, void *handle, offload_ipc_handle *exported) {
  CUDA_ENTER(((offload_cuda_device *)device)->context);
  CUipcEventHandle native = {0};
  CUDA_TRY("export an event", cuIpcGetEventHandle(&native, ((cuda_event *)handle)->event));
  *exported = (offload_ipc_handle){.size = sizeof native, .descriptor = -1};
  memcpy(exported->bytes, &native, sizeof native);
  return OFFLOAD_OK;
}

offload_status offload_cuda_import_event(void *device, const offload_ipc_handle *exported,
                                         void **result) {
  CUipcEventHandle native;
  if (exported->size != sizeof native)
    return offload_fail(OFFLOAD_INVALID, "this is not a CUDA event handle");
  memcpy(&native, exported->bytes, sizeof native);
  CUcontext context = ((offload_cuda_device *)device)->context;
  CUDA_ENTER(context);
  CUevent event;
  CUDA_TRY("import an event", cuIpcOpenEventHandle(&event, native));
  return keep_event(context, event, false, result);
}
