/* Queues, which are streams, and events. */
#ifndef OFFLOAD_CUDA_QUEUE_H
#define OFFLOAD_CUDA_QUEUE_H

#include <stdatomic.h>

#include "plugins/cuda/library.h"
#include "plugins/plugins.h"

typedef struct offload_cuda_queue {
  const offload_cuda_device *device;
  CUstream stream;
  bool adopted;
  bool is_shared;                        /* the application may put its own work on the stream */
  bool ends_in_library;                  /* its last kernel is a library's */
  CUstream detour;                       /* only where `stream` is the legacy default stream */
  offload_watch watch;                   /* zeros for a queue that is never cancelled */
  atomic_bool has_long_work, submitting; /* see garbage.h */
  offload_cuda_workspace workspace;
} offload_cuda_queue;

/* The stream for the queue's next command. The context is current.
 *
 * While the application captures a blocking stream, any use of the legacy stream would ruin that
 * capture. Work then takes the detour: a blocking stream, so it is ordered with the legacy one. */
static inline CUstream offload_cuda_stream(const offload_cuda_queue *queue) {
  CUstreamCaptureStatus capture;
  bool barred = queue->detour && offload_cuda.cuStreamIsCapturing(queue->stream, &capture) ==
                                     CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  return barred ? queue->detour : queue->stream;
}

static inline bool offload_cuda_may_be_endless(const offload_cuda_queue *queue) {
  return queue->watch.status && *queue->watch.may_last > *queue->watch.completed;
}

offload_status offload_cuda_create_queue(void *device, void **result);
offload_status offload_cuda_adopt_queue(void *device, void *stream, void **result);
offload_status offload_cuda_destroy_queue(void *device, void *handle);
void offload_cuda_watch(void *handle, offload_watch watch);
offload_status offload_cuda_erase_if_cancelled(void *handle, offload_span span);
offload_status offload_cuda_get_native(void *handle, void *queue, offload_native *native);
offload_status offload_cuda_submit(void *handle, const offload_command *command);
offload_status offload_cuda_upload(void *handle, offload_span to, const void *from);
offload_status offload_cuda_download(void *handle, void *to, offload_span from);
offload_status offload_cuda_prefault(void *handle, offload_span span);

offload_status offload_cuda_create_event(void *device, uint32_t flags, void **result);
offload_status offload_cuda_destroy_event(void *device, void *handle);
offload_status offload_cuda_record_event(void *queue_handle, void *handle, uint64_t count);
offload_status offload_cuda_queue_wait(void *queue_handle, void *handle, uint64_t count);
offload_status offload_cuda_wait_event(void *handle, uint64_t count, uint64_t nanoseconds,
                                       bool *done);
offload_status offload_cuda_event_interval(void *earlier, void *later, double *seconds);
offload_status offload_cuda_export_event(void *device, void *handle, offload_ipc_handle *exported);
offload_status offload_cuda_import_event(void *device, const offload_ipc_handle *exported,
                                         void **result);
offload_status offload_cuda_share_event(void *handle, const offload_event_commons *commons,
                                        void *queue);

#endif
