#include "core/memory/leftovers.h"

#include <sys/mman.h>
#include <unistd.h>

#include "plugins/plugins.h"

/* A CPU's block of at least SPARSE_BYTES is searched for runs of RUN_PAGES that were never touched.
 */
enum { SPARSE_BYTES = 4 << 20, RUN_PAGES = 64 };

static offload_status fill(offload_queue *queue, offload_block *block, uint64_t begin,
                           uint64_t end) {
  if (begin == end) return OFFLOAD_OK;
  offload_command command = {
      OFFLOAD_FILL, .fill = {.to = {&block->memory, begin, end - begin}, .pattern_size = 1}};
  return offload_device_check(queue->device,
                              queue->device->plugin->submit(queue->handle, &command));
}

/* Filling pages that are not resident would make the system commit them. They are discarded
 * instead, in case they were swapped out, and then read as zeros. The block is idle. */
static offload_status fill_resident(offload_queue *queue, offload_block *block, uint64_t size) {
  char *bytes = block->memory.host;
  uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)bytes % page;
  uint64_t pages = (size - lead) / page, erased = 0;
  unsigned char *resident = malloc(pages);
  if (!resident || mincore(bytes + lead, pages * page, resident) != 0) pages = 0;
  offload_status status = OFFLOAD_OK;
  for (uint64_t first = 0, last; first < pages && status == OFFLOAD_OK; first = last + 1) {
    for (last = first; last < pages && !(resident[last] & 1);) last++;
    uint64_t begin = lead + first * page, end = lead + last * page;
    if (last - first < RUN_PAGES || madvise(bytes + begin, end - begin, MADV_DONTNEED) != 0)
      continue;
    status = fill(queue, block, erased, begin);
    erased = end;
  }
  free(resident);
  return status == OFFLOAD_OK ? fill(queue, block, erased, size) : status;
}

static offload_status erase(offload_queue *queue, offload_block *block) {
  /* An importer can reach the bytes beyond the array too. */
  uint64_t size = block->external ? block->memory.size : block->charged;
  bool sparse = queue->device->info->type == OFFLOAD_CPU && block->memory.host &&
                !block->external && size >= SPARSE_BYTES;
  if (sparse) {
    /* The fence of this wait must not claim to cover the submission that has only begun. */
    queue->submitted--;
    offload_status status = offload_uses_wait(block->uses, OFFLOAD_WRITE);
    queue->submitted++;
    OFFLOAD_TRY(status);
  }
  OFFLOAD_TRY(offload_queue_use(queue, block->uses, OFFLOAD_WRITE));
  return sparse ? fill_resident(queue, block, size) : fill(queue, block, 0, size);
}

static offload_status prepare(offload_queue *queue, offload_uses *uses) {
  offload_block *block = OFFLOAD_CONTAINER(uses, offload_block, resource.uses);
  /* Another device's queue may copy from the block, but cannot fill it. */
  if (queue->device != block->resource.device) return offload_erase_leftovers(block);
  uses->prepare = NULL;
  offload_status status = erase(queue, block);
  if (status != OFFLOAD_OK) uses->prepare = prepare;
  return status;
}

void offload_mark_leftovers(offload_block *block) { block->resource.uses.prepare = prepare; }

/* A cancel since the promise may have kept its kernel from being submitted. */
static offload_status spare(offload_queue *queue, offload_uses *uses) {
  offload_block *block = OFFLOAD_CONTAINER(uses, offload_block, resource.uses);
  if (queue->device != block->resource.device || block->promised_at != queue->device->cancels)
    return prepare(queue, uses);
  if (queue->spared_by != queue->submitted) queue->spared.count = 0;
  queue->spared_by = queue->submitted;
  OFFLOAD_TRY(OFFLOAD_APPEND(&queue->spared, ((offload_span){&block->memory, 0, block->charged})));
  uses->prepare = NULL;
  return OFFLOAD_OK;
}

void offload_kernel_will_overwrite(offload_span span) {
  offload_block *block = offload_block_of(span.memory);
  if (!offload_has_leftovers(block)) return;
  offload_will_overwrite(span);
  if (offload_has_leftovers(block) || !block->resource.device->backend->watch) return;
  block->promised_at = block->resource.device->cancels;
  block->resource.uses.prepare = spare;
}

bool offload_needs_erasing(const offload_block *block) {
  return offload_has_leftovers(block) && block->resource.uses.prepare != spare;
}

offload_status offload_erase_spared_if_cancelled(offload_queue *queue) {
  size_t count = queue->spared_by == queue->submitted ? queue->spared.count : 0;
  queue->spared.count = 0;
  offload_device *device = queue->device;
  for (size_t i = 0; i < count; i++)
    OFFLOAD_TRY(offload_device_check(
        device, device->backend->erase_if_cancelled(queue->handle, queue->spared.items[i])));
  return OFFLOAD_OK;
}

offload_status offload_erase_if_cancelled(offload_block *block) {
  offload_device *device = block->resource.device;
  if (!device->backend->watch || !block->charged) return OFFLOAD_OK;
  offload_span all = {&block->memory, 0, block->charged};
  OFFLOAD_TRY(offload_queue_begin(device->queue));
  OFFLOAD_TRY(offload_queue_use_span(device->queue, all, OFFLOAD_WRITE));
  return offload_device_check(device,
                              device->backend->erase_if_cancelled(device->queue->handle, all));
}

static offload_status refuse_unwritten(offload_queue *queue, offload_uses *uses) {
  (void)queue;
  (void)uses;
  return offload_fail(OFFLOAD_INVALID, "this array was made in a capture, and has no value until "
                                       "its graph has run");
}

void offload_await_run(offload_block *block) {
  if (offload_has_leftovers(block)) block->resource.uses.prepare = refuse_unwritten;
}

void offload_end_awaiting(offload_block *block) {
  if (block->resource.uses.prepare == refuse_unwritten) offload_mark_leftovers(block);
}

offload_status offload_erase_leftovers(offload_block *block) {
  if (!offload_has_leftovers(block)) return OFFLOAD_OK;
  offload_queue *queue = block->resource.device->queue;
  OFFLOAD_TRY(offload_queue_begin(queue));
  return block->resource.uses.prepare(queue, block->uses);
}
