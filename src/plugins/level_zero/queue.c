#include "plugins/level_zero/queue.h"

#include <stdlib.h>

#include "plugins/level_zero/command.h"
#include "plugins/level_zero/fill.h"
#include "plugins/level_zero/memory.h"
#include "plugins/waiters.h"

ze_command_queue_desc_t offload_ze_describe_queue(const offload_ze_device *device) {
  return (ze_command_queue_desc_t){.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                   .ordinal = device->ordinal,
                                   .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
}

static offload_ze_queue *new_queue(offload_ze_device *device) {
  offload_ze_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return NULL;
  queue->device = device;
  offload_ze_hold_fills(device);
  return queue;
}

static void free_queue(offload_ze_queue *queue) {
  offload_ze_drop_fills(queue->device);
  free(queue);
}

static offload_status create_list(offload_ze_queue *queue) {
  const offload_ze_device *device = queue->device;
  ze_context_handle_t context = device->context->handle;
  ze_command_queue_desc_t description = offload_ze_describe_queue(device);
  if (device->driver->api >= ZE_MAKE_VERSION(1, 7)) {
    /* The validation layer of an older loader refuses the flag. */
    description.flags = OFFLOAD_ZE_QUEUE_IN_ORDER;
    queue->in_order = !offload_ze.zeCommandListCreateImmediate(context, device->handle,
                                                               &description, &queue->list);
    if (queue->in_order) return OFFLOAD_OK;
    description.flags = 0;
  }
  return OFFLOAD_ZE(zeCommandListCreateImmediate, context, device->handle, &description,
                    &queue->list);
}

offload_status offload_ze_create_queue(void *opened, void **created) {
  offload_ze_queue *queue = new_queue(opened);
  if (!queue) return offload_out_of_memory();
  offload_status status = create_list(queue);
  if (status)
    free_queue(queue);
  else
    *created = queue;
  return status;
}

offload_status offload_ze_adopt_queue(void *opened, void *native_queue, void **created) {
  offload_ze_queue *queue = new_queue(opened);
  if (!queue) return offload_out_of_memory();
  queue->list = native_queue;
  queue->adopted = queue->exposed = true;
  *created = queue;
  return OFFLOAD_OK;
}

offload_status offload_ze_destroy_queue(void *opened, void *created) {
  (void)opened;
  offload_ze_queue *queue = created;
  offload_forget_waiters(queue);
  offload_status status =
      queue->adopted ? OFFLOAD_OK : OFFLOAD_ZE(zeCommandListDestroy, queue->list);
  free_queue(queue);
  return status;
}

offload_status offload_ze_get_native(void *opened, void *created, offload_native *native) {
  const offload_ze_device *device = opened;
  offload_ze_queue *queue = created;
  if (queue) queue->exposed = true;
  *native = (offload_native){.context = device->context->handle,
                             .device = device->handle,
                             .queue = queue ? queue->list : NULL};
  return OFFLOAD_OK;
}

/* ---- Order ---- */

static offload_status end_work(offload_ze_queue *queue) {
  return queue->in_order ? OFFLOAD_OK : offload_ze_append_barrier(queue->list);
}

offload_status offload_ze_begin_work(offload_ze_queue *queue) {
  return queue->exposed ? end_work(queue) : OFFLOAD_OK;
}

offload_status offload_ze_append_signal(offload_ze_queue *queue, offload_ze_signal *signal) {
  OFFLOAD_TRY(OFFLOAD_ZE(zeCommandListAppendBarrier, queue->list, signal->handle, 0, NULL));
  signal->armed = true;
  return OFFLOAD_OK;
}

offload_status offload_ze_await_signal(offload_ze_queue *queue, offload_ze_signal *awaited,
                                       offload_ze_signal **passed) {
  offload_ze_signal *guard;
  OFFLOAD_TRY(offload_ze_take_signal(queue->device->context, &guard));
  offload_status status =
      OFFLOAD_ZE(zeCommandListAppendBarrier, queue->list, guard->handle, 1, &awaited->handle);
  if (!status) {
    guard->armed = true;
    guard->held = offload_ze_hold_signal(awaited);
    guard->let_go = offload_ze_drop_signal;
    if (passed) *passed = offload_ze_hold_signal(guard);
  }
  offload_ze_drop_signal(guard);
  return status;
}

/* ---- Work ---- */

offload_status offload_ze_submit(void *created, const offload_command *command) {
  offload_ze_queue *queue = created;
  OFFLOAD_TRY(offload_ze_begin_work(queue));
  OFFLOAD_TRY(offload_ze_append_command(queue->device, queue->list, command));
  return end_work(queue);
}

static offload_status transfer(offload_ze_queue *queue, void *to, const void *from, uint64_t size) {
  OFFLOAD_TRY(offload_ze_begin_work(queue));
  OFFLOAD_TRY(offload_ze_append_copy(queue->list, to, from, size));
  return end_work(queue);
}

offload_status offload_ze_upload(void *created, offload_span to, const void *from) {
  return transfer(created, offload_ze_address(to), from, to.size);
}

offload_status offload_ze_download(void *created, void *to, offload_span from) {
  return transfer(created, to, offload_ze_address(from), from.size);
}
