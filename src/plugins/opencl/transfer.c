/* Uploads, downloads, copies and fills, for pointers and buffers alike. */
#include "plugins/opencl/memory.h"
#include "plugins/opencl/queue.h"

static void *span_pointer(offload_span span) {
  return offload_cl_pointer(span.memory, span.offset);
}

static cl_int copy_pointers(const offload_cl_queue *queue, void *to, const void *from,
                            uint64_t size) {
  return offload_cl.EnqueueSVMMemcpy(queue->handle, CL_FALSE, to, from, size, 0, NULL, NULL);
}

static offload_status start(const offload_cl_queue *queue, cl_int code, const char *action) {
  OFFLOAD_TRY(offload_cl_check(code, action));
  return offload_cl_flush(queue);
}

offload_status offload_cl_upload(void *queue, offload_span to, const void *from) {
  const offload_cl_queue *self = queue;
  cl_int code = to.memory->handle
                    ? offload_cl.EnqueueWriteBuffer(self->handle, to.memory->handle, CL_FALSE,
                                                    to.offset, to.size, from, 0, NULL, NULL)
                    : copy_pointers(self, span_pointer(to), from, to.size);
  return start(self, code, "copy to the device");
}

offload_status offload_cl_download(void *queue, void *to, offload_span from) {
  const offload_cl_queue *self = queue;
  cl_int code = from.memory->handle
                    ? offload_cl.EnqueueReadBuffer(self->handle, from.memory->handle, CL_FALSE,
                                                   from.offset, from.size, to, 0, NULL, NULL)
                    : copy_pointers(self, to, span_pointer(from), from.size);
  return start(self, code, "copy from the device");
}

offload_status offload_cl_copy(offload_cl_queue *queue, const offload_copy *copy) {
  offload_span to = copy->to, from = copy->from;
  if (!to.memory->handle && !from.memory->handle)
    return start(queue, copy_pointers(queue, span_pointer(to), span_pointer(from), to.size),
                 "copy");
  if (!from.memory->handle && from.memory->host)
    return offload_cl_upload(queue, to, span_pointer(from));
  if (!to.memory->handle && to.memory->host)
    return offload_cl_download(queue, span_pointer(to), from);
  cl_mem target = NULL, source = NULL;
  OFFLOAD_TRY(offload_cl_as_buffer(queue->device, to.memory, &target));
  OFFLOAD_TRY(offload_cl_as_buffer(queue->device, from.memory, &source));
  return start(queue,
               offload_cl.EnqueueCopyBuffer(queue->handle, source, target, from.offset, to.offset,
                                            to.size, 0, NULL, NULL),
               "copy");
}

offload_status offload_cl_fill(offload_cl_queue *queue, const offload_fill *fill) {
  offload_span to = fill->to;
  /* Drivers fill only the pointers that they allocated themselves. */
  bool foreign = to.memory->origin != OFFLOAD_ALLOCATED && to.memory->host;
  if (!to.memory->handle && !foreign)
    return start(queue,
                 offload_cl.EnqueueSVMMemFill(queue->handle, span_pointer(to), fill->pattern,
                                              fill->pattern_size, to.size, 0, NULL, NULL),
                 "fill");
  cl_mem buffer = NULL;
  OFFLOAD_TRY(offload_cl_as_buffer(queue->device, to.memory, &buffer));
  return start(queue,
               offload_cl.EnqueueFillBuffer(queue->handle, buffer, fill->pattern,
                                            fill->pattern_size, to.offset, to.size, 0, NULL, NULL),
               "fill");
}
