/* OpenCL queues and events, and the commands that move bytes. */
#ifndef OFFLOAD_PLUGINS_OPENCL_QUEUE_H
#define OFFLOAD_PLUGINS_OPENCL_QUEUE_H

#include "plugins/opencl/device.h"

typedef struct offload_cl_queue {
  offload_cl_device *device;
  cl_command_queue handle;
  bool profiles;
  bool shown; /* the application knows `handle`, so it must stay */
} offload_cl_queue;

static inline offload_status offload_cl_flush(const offload_cl_queue *queue) {
  return offload_cl_check(offload_cl.Flush(queue->handle), "start queued work");
}

offload_status offload_cl_create_queue(void *device, void **queue);
offload_status offload_cl_adopt_queue(void *device, void *native_queue, void **queue);
offload_status offload_cl_destroy_queue(void *device, void *queue);
offload_status offload_cl_get_native(void *device, void *queue, offload_native *native);

offload_status offload_cl_create_event(void *device, uint32_t flags, void **event);
offload_status offload_cl_destroy_event(void *device, void *event);
offload_status offload_cl_record_event(void *queue, void *event, uint64_t count);
offload_status offload_cl_queue_wait(void *queue, void *event, uint64_t count);
offload_status offload_cl_wait_event(void *event, uint64_t count, uint64_t nanoseconds, bool *done);
offload_status offload_cl_event_interval(void *earlier, void *later, double *seconds);

offload_status offload_cl_upload(void *queue, offload_span to, const void *from);
offload_status offload_cl_download(void *queue, void *to, offload_span from);
offload_status offload_cl_copy(offload_cl_queue *queue, const offload_copy *copy);
offload_status offload_cl_fill(offload_cl_queue *queue, const offload_fill *fill);

#endif
