#include "plugins/cuda/shared_event.h"

#include <unistd.h>

#include "plugins/cuda/memory.h"

/* Never blocks: streams wait on the device, and a script's wait polls the driver too. */
static offload_status skip_lost(offload_shared_event *event, uint64_t count, uint64_t nanoseconds,
                                bool *done) {
  (void)nanoseconds;
  _Atomic uint64_t *counter = offload_shared_counter(event);
  for (uint64_t ended = *counter; ended < count && offload_record_is_orphan(event, ended + 1);
       ended = *counter) {
    if (*counter != ended) continue;
    offload_skip_record(event, ended + 1);
    atomic_compare_exchange_strong(counter, &ended, ended + 1);
  }
  *done = *counter >= count;
  return OFFLOAD_OK;
}

static offload_status find_address(offload_cuda_shared *event, const offload_cuda_queue *queue,
                                   CUdeviceptr *address) {
  char *counter = (char *)offload_shared_counter(&event->base);
  if (!event->page.address) {
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    offload_memory page = {
        .origin = OFFLOAD_PINNED, .size = size, .host = counter - (uintptr_t)counter % size};
    OFFLOAD_TRY(offload_cuda_acquire_memory((void *)queue->device, &page));
    event->page = page;
  }
  *address = event->page.address + (uint64_t)(counter - (char *)event->page.host);
  return OFFLOAD_OK;
}

/* `depends` tells whether the queue's work needs the record, and not only its turn. */
static offload_status hold_back(offload_cuda_shared *event, const offload_cuda_queue *queue,
                                uint64_t count, bool depends) {
  CUdeviceptr address = 0;
  OFFLOAD_TRY(find_address(event, queue, &address));
  OFFLOAD_TRY(offload_add_waiter((offload_waiter){&event->base, count, queue, .reports = depends}));
  return CUDA_CALL(
      "order a stream after an event",
      cuStreamWaitValue64(offload_cuda_stream(queue), address, count, CU_STREAM_WAIT_VALUE_GEQ));
}

static offload_status write_count(offload_cuda_shared *event, const offload_cuda_queue *queue,
                                  uint64_t count) {
  CUdeviceptr address = 0;
  OFFLOAD_TRY(find_address(event, queue, &address));
  CUDA_TRY("record an event", cuStreamWriteValue64(offload_cuda_stream(queue), address, count, 0));
  event->count = count;
  event->queue = queue;
  return OFFLOAD_OK;
}

offload_status offload_cuda_start_sharing(offload_cuda_shared *event,
                                          const offload_event_commons *commons,
                                          const offload_cuda_queue *queue, uint64_t count) {
  event->base.wait = skip_lost;
  event->base.in_order = true;
  if (!queue) *offload_shared_counter(&event->base) = count;
  offload_start_sharing(&event->base, commons);
  offload_status status = queue ? write_count(event, queue, count) : OFFLOAD_OK;
  if (status != OFFLOAD_OK) event->base.is_shared = false;
  return status;
}

offload_status offload_cuda_record_shared(offload_cuda_shared *event,
                                          const offload_cuda_queue *queue, uint64_t count) {
  bool in_order = event->count == count - 1 && event->queue == queue;
  if (!in_order && !offload_cuda_has_reached(event, count - 1))
    OFFLOAD_TRY(hold_back(event, queue, count - 1, false));
  return write_count(event, queue, count);
}

offload_status offload_cuda_follow_shared(offload_cuda_shared *event,
                                          const offload_cuda_queue *queue, uint64_t count) {
  if (!offload_cuda_has_reached(event, count)) return hold_back(event, queue, count, true);
  return offload_wait_for_record(&event->base, count, 0, &(bool){false});
}

void offload_cuda_close_shared(offload_cuda_shared *event, void *device) {
  if (!event->page.address) return;
  offload_end_waiters(&event->base);
  /* Locking a page costs as much as a hand-over, and the next export is likely to lie in it. */
  if (!event->exported) offload_cuda_release_memory(device, &event->page);
}
