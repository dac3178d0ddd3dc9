/* Blocks of memory, and each device's pool of them. */
#ifndef OFFLOAD_CORE_MEMORY_MEMORY_H
#define OFFLOAD_CORE_MEMORY_MEMORY_H

#include "core/device/queue.h"

typedef struct offload_area offload_area; /* see area.h */

/* The application's hold on memory that it has wrapped. It does not keep the block alive. */
typedef struct offload_wrapping {
  offload_object object;
  offload_block *block; /* NULL once it is gone */
} offload_wrapping;

/* What stands in the way of a write to a block. */
enum {
  OFFLOAD_WATCHED = 1,       /* pending expressions must be told first */
  OFFLOAD_REFUSES_CALLS = 2, /* it is a copy that passes for a view, so the write would be lost */
  OFFLOAD_REFUSES_RUNS = 4,  /* the same for a graph's run, unless a graph computes the copy */
};

struct offload_block {
  offload_resource resource;
  offload_memory memory;
  /* The block's own, unless it is another name for memory that `owner` holds. */
  offload_uses *uses;
  uint64_t charged;     /* bytes counted as used */
  uint32_t promised_at; /* the device's `cancels` when a kernel was promised to overwrite it */
  /* Released after the plugin has let go of the memory. */
  offload_object *owner;
  bool borrowed; /* `owner` frees the memory */
  /* Something outside this runtime may use it: it is exportable, imported or wrapped. */
  bool external;
  bool revoked;                         /* the application took it back; no new work may touch it */
  uint32_t watchers;                    /* a set of OFFLOAD_WATCHED and its kin */
  struct offload_pin_record *pins;      /* see pin.h */
  void *export_record;                  /* the sharing code's, valid while `owner` is */
  offload_wrapping *wrapping;           /* NULL unless the application may revoke it */
  size_t arrays;                        /* over this block */
  offload_area *area;                   /* may be NULL */
  LIST_ENTRY(offload_block) neighbours; /* in the area */
};

static inline offload_block *offload_block_of(offload_memory *memory) {
  return OFFLOAD_CONTAINER(memory, offload_block, memory);
}

/* A block of at least `size` bytes, which may be 0. It comes from the pool unless it is
 * `exportable`. When memory is short this drains the device, trims and tries again. */
offload_status offload_block_allocate(offload_device *device, offload_memory_kind kind,
                                      uint64_t size, bool exportable, offload_block **block);

/* Whether the pool holds a block for such a request. */
bool offload_pool_holds(offload_device *device, offload_memory_kind kind, uint64_t size);

/* An unpooled, uncounted block over memory that the plugin has filled in already. It
 * calls release_memory in the end (on failure too), unless the origin is OFFLOAD_GLOBAL.
 * It retains `owner`, and with `uses` it is ordered as one with the owner's memory. */
offload_status offload_block_adopt(offload_device *device, const offload_memory *memory,
                                   void *owner, offload_uses *uses, offload_block **block);

/* The same, but it asks the plugin's acquire_memory to fill in the request. */
offload_status offload_block_acquire(offload_device *device, offload_memory request, void *owner,
                                     offload_uses *uses, offload_block **block);

/* Lets go of an idle block's memory and its owner. */
void offload_block_revoke(offload_block *block);
offload_status offload_block_refuse_revoked(void);
offload_status offload_block_refuse_write(void);

/* offload_queue_use for the block behind a span. */
static inline offload_status offload_queue_use_span(offload_queue *queue, offload_span span,
                                                    offload_access access) {
  offload_block *block = offload_block_of(span.memory);
  return block->revoked ? offload_block_refuse_revoked()
                        : offload_queue_use(queue, block->uses, access);
}

/* Submits a copy or a fill in order with all that it touches. Unlike offload_submit, it tells
 * neither the log nor the observers. */
offload_status offload_submit_transfer(offload_queue *queue, const offload_command *command);

/* Waits until the host may access the block, through `memory.host` or a transfer. */
offload_status offload_block_wait(offload_block *block, offload_access access);

typedef struct offload_memory_use {
  uint64_t used, cached, peak;
} offload_memory_use;

offload_memory_use offload_pool_use(const offload_device *device);

/* Retires every cached block. */
void offload_pool_release(offload_device *device);

/* Waits for the device, and gives all cached and retired memory back to the driver. */
offload_status offload_pool_trim(offload_device *device);

#endif
