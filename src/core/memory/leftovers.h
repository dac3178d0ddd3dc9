/* A new block may hold leftovers: the bytes of a freed array, or of the heap. They are erased as
 * part of its first use, unless that overwrites them all. */
#ifndef OFFLOAD_CORE_MEMORY_LEFTOVERS_H
#define OFFLOAD_CORE_MEMORY_LEFTOVERS_H

#include "core/memory/memory.h"

void offload_mark_leftovers(offload_block *block);

static inline bool offload_has_leftovers(const offload_block *block) {
  return block->resource.uses.prepare != NULL;
}

/* Says that all of the span is about to be written, before anything reads it. */
static inline void offload_will_overwrite(offload_span span) {
  offload_block *block = offload_block_of(span.memory);
  if (span.size >= block->charged && !block->resource.device->runtime->always_erases)
    block->resource.uses.prepare = NULL;
}

/* The same where a kernel does the writing, in the block's next use. A cancel may stop that, so
 * offload_follow_spared must come after each submission that has kernels. */
void offload_kernel_will_overwrite(offload_span span);

/* Whether the block has leftovers, and no kernel has been promised to overwrite them. */
bool offload_needs_erasing(const offload_block *block);

offload_status offload_erase_spared_if_cancelled(offload_queue *queue);

static inline offload_status offload_follow_spared(offload_queue *queue) {
  return queue->spared.count ? offload_erase_spared_if_cancelled(queue) : OFFLOAD_OK;
}

/* Where several launches of the device's own queue write a block, a promise for its next use would
 * cover only the first. Such a block is given to offload_will_overwrite, and to this after the
 * last. */
offload_status offload_erase_if_cancelled(offload_block *block);

/* A block that a captured node is to fill has no value yet. Until a graph that writes it is run, or
 * it is overwritten whole, any use of it fails. */
void offload_await_run(offload_block *block);
void offload_end_awaiting(offload_block *block);

/* Submits the erasing now, if there is any to do. */
offload_status offload_erase_leftovers(offload_block *block);

#endif
