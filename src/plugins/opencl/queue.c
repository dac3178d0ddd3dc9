#include "plugins/opencl/queue.h"

#include <stdlib.h>

#include "base/system.h"
#include "plugins/opencl/exit.h"

/* An OpenCL event happens once, so each record makes a new marker. */
typedef struct marked_event {
  pthread_mutex_t lock; /* guards `marker` against a waiting second thread */
  cl_event marker;
  bool timed;
} marked_event;

/* ---- Queues ---- */

static void release_handle(cl_command_queue handle) {
  offload_cl_forget_at_exit(handle);
  offload_cl.ReleaseCommandQueue(handle);
}

/* Takes a reference to the handle, and releases it on failure. */
static offload_status hold_handle(const offload_cl_device *device, cl_command_queue handle) {
  bool works_in_process = device->info.type == OFFLOAD_CPU || device->habits.compiles_lazily;
  offload_status status = works_in_process ? offload_cl_await_at_exit(handle) : OFFLOAD_OK;
  if (status != OFFLOAD_OK) offload_cl.ReleaseCommandQueue(handle);
  return status;
}

static offload_status wrap_queue(offload_cl_queue contents, void **queue) {
  offload_cl_queue *self = malloc(sizeof *self);
  if (!self) {
    release_handle(contents.handle);
    return offload_out_of_memory();
  }
  *self = contents;
  *queue = self;
  return OFFLOAD_OK;
}

static offload_status create_handle(const offload_cl_device *device,
                                    cl_command_queue_properties properties,
                                    cl_command_queue *handle) {
  cl_int code = CL_SUCCESS;
  *handle = offload_cl.CreateCommandQueue(device->context, device->id, properties, &code);
  OFFLOAD_TRY(offload_cl_check(code, "create a queue"));
  return hold_handle(device, *handle);
}

offload_status offload_cl_create_queue(void *device, void **queue) {
  cl_command_queue handle = NULL;
  OFFLOAD_TRY(create_handle(device, 0, &handle));
  return wrap_queue((offload_cl_queue){.device = device, .handle = handle}, queue);
}

offload_status offload_cl_adopt_queue(void *device, void *native_queue, void **queue) {
  const offload_cl_device *owner = device;
  cl_context context = NULL;
  cl_device_id id = NULL;
  cl_command_queue_properties properties = 0;
  if (offload_cl.GetCommandQueueInfo(native_queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context,
                                     NULL) != CL_SUCCESS)
    return offload_fail(OFFLOAD_INVALID, "the queue is not a cl_command_queue");
  offload_cl.GetCommandQueueInfo(native_queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL);
  offload_cl.GetCommandQueueInfo(native_queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties,
                                 NULL);
  if (context != owner->context || id != owner->id)
    return offload_fail(OFFLOAD_INVALID, "the queue belongs to another context or device");
  if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
    return offload_fail(OFFLOAD_INVALID, "an out-of-order queue cannot be adopted");
  OFFLOAD_TRY(offload_cl_check(offload_cl.RetainCommandQueue(native_queue), "adopt the queue"));
  OFFLOAD_TRY(hold_handle(owner, native_queue));
  return wrap_queue((offload_cl_queue){.device = device,
                                       .handle = native_queue,
                                       .profiles = properties & CL_QUEUE_PROFILING_ENABLE,
                                       .shown = true},
                    queue);
}

offload_status offload_cl_destroy_queue(void *device, void *queue) {
  (void)device;
  offload_cl_queue *self = queue;
  release_handle(self->handle);
  free(self);
  return OFFLOAD_OK;
}

/* The flush lets other queues and the host see the marker complete. */
static offload_status enqueue_marker(const offload_cl_queue *queue, cl_event *marker) {
  OFFLOAD_TRY(offload_cl_check(offload_cl.EnqueueMarkerWithWaitList(queue->handle, 0, NULL, marker),
                               "record an event"));
  offload_status status = offload_cl_flush(queue);
  if (status != OFFLOAD_OK) offload_cl.ReleaseEvent(*marker);
  return status;
}

/* Consumes the marker. */
static offload_status follow(cl_command_queue handle, cl_event marker) {
  cl_int code = offload_cl.EnqueueBarrierWithWaitList(handle, 1, &marker, NULL);
  offload_cl.ReleaseEvent(marker);
  return offload_cl_check(code, "order a queue after an event");
}

/* Profiling is fixed when a queue is made, and taxes every command. So a queue starts
 * without it, and its work carries on in a profiling one once something is timed. */
static offload_status start_profiling(offload_cl_queue *queue) {
  if (queue->profiles || queue->shown) return OFFLOAD_OK;
  cl_command_queue successor = NULL;
  OFFLOAD_TRY(create_handle(queue->device, CL_QUEUE_PROFILING_ENABLE, &successor));
  cl_event marker = NULL;
  offload_status status = enqueue_marker(queue, &marker);
  if (status == OFFLOAD_OK) status = follow(successor, marker);
  release_handle(status == OFFLOAD_OK ? queue->handle : successor);
  if (status != OFFLOAD_OK) return status;
  queue->handle = successor;
  queue->profiles = true;
  return OFFLOAD_OK;
}

offload_status offload_cl_get_native(void *device, void *queue, offload_native *native) {
  const offload_cl_device *owner = device;
  offload_cl_queue *self = queue;
  *native = (offload_native){.context = owner->context, .device = owner->id};
  if (!self) return OFFLOAD_OK;
  OFFLOAD_TRY(start_profiling(self));
  self->shown = true;
  native->queue = self->handle;
  return OFFLOAD_OK;
}

/* ---- Events ---- */

offload_status offload_cl_create_event(void *device, uint32_t flags, void **event) {
  (void)device;
  if (flags & OFFLOAD_EVENT_EXPORTABLE)
    return offload_fail(OFFLOAD_UNSUPPORTED, "OpenCL has no IPC event handles");
  marked_event *self = calloc(1, sizeof *self);
  if (!self) return offload_out_of_memory();
  pthread_mutex_init(&self->lock, NULL);
  self->timed = flags & OFFLOAD_EVENT_TIMED;
  *event = self;
  return OFFLOAD_OK;
}

offload_status offload_cl_destroy_event(void *device, void *event) {
  (void)device;
  marked_event *self = event;
  if (self->marker) offload_cl.ReleaseEvent(self->marker);
  pthread_mutex_destroy(&self->lock);
  free(self);
  return OFFLOAD_OK;
}

offload_status offload_cl_record_event(void *queue, void *event, uint64_t count) {
  (void)count;
  marked_event *self = event;
  if (self->timed) OFFLOAD_TRY(start_profiling(queue));
  cl_event marker = NULL;
  OFFLOAD_TRY(enqueue_marker(queue, &marker));
  pthread_mutex_lock(&self->lock);
  cl_event previous = self->marker;
  self->marker = marker;
  pthread_mutex_unlock(&self->lock);
  if (previous) offload_cl.ReleaseEvent(previous);
  return OFFLOAD_OK;
}

/* The latest marker, retained, or NULL. */
static cl_event hold_marker(marked_event *event) {
  pthread_mutex_lock(&event->lock);
  cl_event marker = event->marker;
  if (marker) offload_cl.RetainEvent(marker);
  pthread_mutex_unlock(&event->lock);
  return marker;
}

offload_status offload_cl_queue_wait(void *queue, void *event, uint64_t count) {
  (void)count;
  cl_event marker = hold_marker(event);
  return marker ? follow(((offload_cl_queue *)queue)->handle, marker) : OFFLOAD_OK;
}

static offload_status poll_marker(cl_event marker, bool *done) {
  cl_int state = CL_QUEUED;
  cl_int code = offload_cl.GetEventInfo(marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state,
                                        &state, NULL);
  /* Reading the status is no synchronisation point: only a wait makes the results visible. */
  if (code == CL_SUCCESS && state == CL_COMPLETE) code = offload_cl.WaitForEvents(1, &marker);
  *done = code == CL_SUCCESS && state == CL_COMPLETE;
  if (code == CL_SUCCESS && state >= 0) return OFFLOAD_OK;
  /* After a command fails, OpenCL promises nothing more of its context. */
  offload_cl_fail(code == CL_SUCCESS ? state : code, "finish queued work");
  return OFFLOAD_DEVICE_LOST;
}

offload_status offload_cl_wait_event(void *event, uint64_t count, uint64_t nanoseconds,
                                     bool *done) {
  (void)count;
  cl_event marker = hold_marker(event);
  *done = true;
  if (!marker) return OFFLOAD_OK;
  if (nanoseconds == OFFLOAD_FOREVER) offload_cl.WaitForEvents(1, &marker);
  offload_status status = poll_marker(marker, done);
  /* OpenCL has no wait with a limit, and some drivers call back milliseconds late. */
  uint64_t since = offload_nanoseconds();
  while (status == OFFLOAD_OK && !*done && offload_nanoseconds() - since < nanoseconds) {
    offload_back_off(since);
    status = poll_marker(marker, done);
  }
  offload_cl.ReleaseEvent(marker);
  return status;
}

static offload_status read_time(const marked_event *event, cl_ulong *nanoseconds) {
  cl_int code = offload_cl.GetEventProfilingInfo(event->marker, CL_PROFILING_COMMAND_END,
                                                 sizeof *nanoseconds, nanoseconds, NULL);
  if (code == CL_PROFILING_INFO_NOT_AVAILABLE)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "an adopted queue gives times only with CL_QUEUE_PROFILING_ENABLE");
  return offload_cl_check(code, "read an event's time");
}

offload_status offload_cl_event_interval(void *earlier, void *later, double *seconds) {
  cl_ulong first = 0, second = 0;
  OFFLOAD_TRY(read_time(earlier, &first));
  OFFLOAD_TRY(read_time(later, &second));
  *seconds = (double)(int64_t)(second - first) * 1e-9;
  return OFFLOAD_OK;
}
