#include "core/memory/memory.h"

#include <inttypes.h>

#include "base/system.h"
#include "base/threads.h"
#include "core/device/monitor.h"
#include "core/memory/area.h"
#include "core/memory/leftovers.h"

/* Sizes fall into four classes for each power of two. Up to CLASSED bytes a block has
 * its class's size; a larger one is only rounded to GRAIN, so little memory is wasted. */
enum { SMALLEST = 256, CLASSES = 4 * 57, KINDS = 3, CLASSED = 32 << 20, GRAIN = 2 << 20 };

/* A request that the pool cannot serve first cuts it down to this, or to the bytes in use. */
static const uint64_t IDLE_BYTES = 256 << 20;

struct offload_pool {
  offload_memory_use use;
  bool bypassed; /* blocks have their exact size and are not kept, so that checkers see overruns */
  offload_resource *cached[CLASSES][KINDS]; /* the last one freed comes first */
};

static uint32_t class_of(uint64_t size, uint64_t *class_size) {
  if (size <= SMALLEST) {
    *class_size = SMALLEST;
    return 0;
  }
  uint32_t shift = 61 - (uint32_t)__builtin_clzll(size - 1);
  uint64_t quarters = ((size - 1) >> shift) + 1;
  *class_size = quarters << shift;
  return (shift - 6) * 4 + (uint32_t)quarters - 4;
}

static offload_resource **find_cached(struct offload_pool *pool, offload_memory_kind kind,
                                      uint64_t size) {
  uint64_t class_size;
  offload_resource **link = &pool->cached[class_of(size, &class_size)][kind];
  while (*link && ((offload_block *)*link)->memory.size < size) link = &(*link)->next;
  return link;
}

bool offload_pool_holds(offload_device *device, offload_memory_kind kind, uint64_t size) {
  return device->pool && *find_cached(device->pool, kind, size);
}

offload_memory_use offload_pool_use(const offload_device *device) {
  return device->pool ? device->pool->use : (offload_memory_use){0};
}

/* Retires cached blocks, the largest first, until at most `keep` bytes are left. */
static void shrink(struct offload_pool *pool, uint64_t keep) {
  for (size_t class = CLASSES; class -- > 0 && pool->use.cached > keep;) {
    for (size_t kind = 0; kind < KINDS; kind++) {
      offload_resource **list = &pool->cached[class][kind];
      while (*list && pool->use.cached > keep) {
        offload_block *block = (offload_block *)*list;
        *list = block->resource.next;
        pool->use.cached -= block->memory.size;
        offload_retire(block);
      }
    }
  }
}

void offload_pool_release(offload_device *device) {
  if (device->pool) shrink(device->pool, 0);
}

offload_status offload_pool_trim(offload_device *device) {
  OFFLOAD_TRY(offload_device_sync(device));
  offload_pool_release(device);
  offload_runtime_sweep(device->runtime);
  return OFFLOAD_OK;
}

static void dispose(void *resource) {
  offload_block *block = resource;
  offload_device *device = block->resource.device;
  offload_area_leave(block);
  if (block->wrapping) block->wrapping->block = NULL;
  offload_release(block->wrapping);
  if (block->memory.origin != OFFLOAD_GLOBAL && !block->revoked && !block->borrowed)
    device->plugin->release_memory(device->handle, &block->memory);
  offload_release(block->owner);
  free(block);
}

static void destroy(void *object) {
  offload_block *block = object;
  offload_device *device = block->resource.device;
  block->resource.uses.prepare = NULL;
  if (block->charged) {
    device->pool->use.used -= block->charged;
    device->runtime->memory_used -= block->charged;
  }
  if (block->memory.origin != OFFLOAD_ALLOCATED || block->external || block->owner ||
      device->pool->bypassed) {
    block->resource.uses = *block->uses;
    offload_retire(block);
    return;
  }
  block->watchers = 0;
  if (block->area) offload_area_leave(block);
  /* It keeps its stamps, so its next user is ordered after its last. */
  struct offload_pool *pool = device->pool;
  uint64_t class_size;
  offload_resource **list =
      &pool->cached[class_of(block->memory.size, &class_size)][block->memory.kind];
  block->resource.next = *list;
  *list = &block->resource;
  pool->use.cached += block->memory.size;
  if (pool->use.cached > device->info->memory / 4) shrink(pool, device->info->memory / 4);
}

/* A block with no owner yet, so that free() still undoes it. NULL as for offload_new. */
static offload_block *new_block(offload_device *device, const offload_memory *memory,
                                offload_uses *uses) {
  offload_block *made = offload_new_resource(sizeof *made, device, dispose);
  if (!made) return NULL;
  made->resource.object.destroy = destroy;
  made->memory = *memory;
  made->uses = uses ? uses : &made->resource.uses;
  made->external = memory->origin == OFFLOAD_EXPORTABLE || memory->origin == OFFLOAD_IMPORTED ||
                   memory->origin == OFFLOAD_WRAPPED;
  return made;
}

offload_status offload_block_adopt(offload_device *device, const offload_memory *memory,
                                   void *owner, offload_uses *uses, offload_block **block) {
  offload_block *made = new_block(device, memory, uses);
  if (!made) {
    offload_memory lost = *memory;
    if (lost.origin != OFFLOAD_GLOBAL) device->plugin->release_memory(device->handle, &lost);
    return OFFLOAD_NO_MEMORY;
  }
  made->owner = offload_retain(owner);
  *block = made;
  return OFFLOAD_OK;
}

offload_status offload_block_acquire(offload_device *device, offload_memory request, void *owner,
                                     offload_uses *uses, offload_block **block) {
  OFFLOAD_TRY(offload_device_ready(device));
  offload_block *made = new_block(device, &request, uses);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_status status = device->plugin->acquire_memory(device->handle, &made->memory);
  if (status != OFFLOAD_OK) {
    free(made);
    return offload_device_check(device, status);
  }
  made->owner = offload_retain(owner);
  *block = made;
  return OFFLOAD_OK;
}

static offload_status acquire_fresh(offload_device *device, offload_memory request, uint64_t size,
                                    offload_block **block) {
  struct offload_pool *pool = device->pool;
  class_of(size, &request.size);
  if (size > CLASSED) request.size = (size + GRAIN - 1) / GRAIN * GRAIN;
  if (request.size > device->info->max_allocation || pool->bypassed) request.size = size ? size : 1;
  shrink(pool, pool->use.used > IDLE_BYTES ? pool->use.used : IDLE_BYTES);
  offload_runtime_sweep(device->runtime);
  /* Retired blocks that wait for their work must not pile up. */
  uint64_t waiting = 0;
  for (offload_resource *resource = device->runtime->retired; resource; resource = resource->next)
    if (resource->dispose == dispose && resource->device == device)
      waiting += ((offload_block *)resource)->memory.size;
  if (waiting > IDLE_BYTES + pool->use.used) OFFLOAD_TRY(offload_device_sync(device));
  offload_status status = offload_block_acquire(device, request, NULL, NULL, block);
  if (status != OFFLOAD_NO_MEMORY) return status;
  OFFLOAD_TRY(offload_pool_trim(device));
  status = offload_block_acquire(device, request, NULL, NULL, block);
  if (status != OFFLOAD_NO_MEMORY) return status;
  return offload_fail(status,
                      "out of memory on %s: cannot allocate %" PRIu64 " bytes with %" PRIu64
                      " of %" PRIu64 " in use (%s)",
                      device->id, size, pool->use.used, device->info->memory,
                      offload_error_message());
}

static offload_status check_request(offload_device *device, offload_memory_kind kind, uint64_t size,
                                    bool exportable) {
  const offload_runtime *runtime = device->runtime;
  const offload_device_info *info = device->info;
  if (kind == OFFLOAD_SHARED_MEMORY && !offload_device_has(device, OFFLOAD_FEATURE_SHARED_MEMORY))
    return offload_fail(OFFLOAD_UNSUPPORTED, "device %s has no memory of the kind \"shared\"",
                        device->id);
  if (exportable && !offload_device_has(device, OFFLOAD_FEATURE_IPC_MEMORY))
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "device %s cannot share arrays: it has no IPC memory handles", device->id);
  if (size > info->max_allocation)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "out of memory on %s: cannot allocate %" PRIu64
                        " bytes, as its limit for one array is %" PRIu64,
                        device->id, size, info->max_allocation);
  if (size > runtime->memory_limit || runtime->memory_used > runtime->memory_limit - size)
    return offload_fail(OFFLOAD_NO_MEMORY,
                        "out of memory: cannot allocate %" PRIu64 " bytes with %" PRIu64
                        " in use under a memory limit of %" PRIu64,
                        size, runtime->memory_used, runtime->memory_limit);
  /* A CPU's driver would overcommit, and the kernel would later kill the process. */
  uint64_t used = device->pool->use.used;
  if (info->type == OFFLOAD_CPU && used + size > offload_host_memory())
    return offload_fail(OFFLOAD_NO_MEMORY,
                        "out of memory on %s: cannot allocate %" PRIu64 " bytes with %" PRIu64
                        " of %" PRIu64 " in use",
                        device->id, size, used, offload_host_memory());
  return OFFLOAD_OK;
}

offload_status offload_submit_transfer(offload_queue *queue, const offload_command *command) {
  OFFLOAD_TRY(offload_queue_begin(queue));
  bool copies = command->kind == OFFLOAD_COPY;
  offload_span to = copies ? command->copy.to : command->fill.to;
  if (copies) OFFLOAD_TRY(offload_queue_use_span(queue, command->copy.from, OFFLOAD_READ));
  offload_will_overwrite(to);
  OFFLOAD_TRY(offload_queue_use_span(queue, to, OFFLOAD_WRITE));
  return offload_device_check(queue->device, queue->device->plugin->submit(queue->handle, command));
}

static offload_status open_pool(offload_device *device) {
  device->pool = calloc(1, sizeof *device->pool);
  if (!device->pool) return offload_out_of_memory();
  device->pool->bypassed = offload_is_switched_off("OFFLOAD_POOL");
  return OFFLOAD_OK;
}

offload_status offload_block_allocate(offload_device *device, offload_memory_kind kind,
                                      uint64_t size, bool exportable, offload_block **block) {
  OFFLOAD_TRY(offload_device_ready(device));
  if (!device->pool) OFFLOAD_TRY(open_pool(device));
  struct offload_pool *pool = device->pool;
  offload_status status = check_request(device, kind, size, exportable);
  if (status == OFFLOAD_NO_MEMORY) {
    /* Retired graphs and aliases, on any device, may still hold arrays. */
    OFFLOAD_TRY(offload_runtime_settle(device->runtime));
    status = check_request(device, kind, size, exportable);
  }
  OFFLOAD_TRY(status);
  offload_resource **cached = find_cached(pool, kind, size);
  offload_block *made = exportable ? NULL : (offload_block *)*cached;
  if (made) {
    *cached = made->resource.next;
    pool->use.cached -= made->memory.size;
    offload_retain(made);
  } else {
    offload_memory request = {.kind = kind,
                              .origin = exportable ? OFFLOAD_EXPORTABLE : OFFLOAD_ALLOCATED};
    status = acquire_fresh(device, request, size, &made);
    if (!made) return status;
  }
  if (size || exportable) offload_mark_leftovers(made);
  made->charged = size;
  device->runtime->memory_used += size;
  pool->use.used += size;
  if (pool->use.used > pool->use.peak) pool->use.peak = pool->use.used;
  status = exportable ? offload_erase_leftovers(made) : OFFLOAD_OK;
  if (exportable && status == OFFLOAD_OK) status = offload_uses_wait(made->uses, OFFLOAD_WRITE);
  if (status == OFFLOAD_OK)
    *block = made;
  else
    offload_release(made);
  return status;
}

offload_status offload_block_refuse_write(void) {
  return offload_fail(OFFLOAD_INVALID,
                      "a negative step gives a copy, as does an index that a reduction computed on "
                      "the device, so a write here would not reach the array; assign through the "
                      "index, as in a[key] = x, or clone the copy");
}

offload_status offload_block_refuse_revoked(void) {
  return offload_fail(OFFLOAD_INVALID,
                      "the array is closed: the application has revoked its memory");
}

offload_status offload_block_wait(offload_block *block, offload_access access) {
  if (block->revoked) return offload_block_refuse_revoked();
  OFFLOAD_TRY(offload_device_ready(block->resource.device));
  OFFLOAD_TRY(offload_erase_leftovers(block));
  /* Writes from outside are ordered only by what the queues wait for. */
  if (block->external) OFFLOAD_TRY(offload_device_sync(block->resource.device));
  OFFLOAD_TRY(offload_uses_wait(block->uses, access));
  return offload_take_fault(block->resource.device->runtime);
}

void offload_block_revoke(offload_block *block) {
  if (block->revoked) return;
  offload_device *device = block->resource.device;
  if (device->hardware->condition != OFFLOAD_INHERITED)
    device->plugin->release_memory(device->handle, &block->memory);
  block->revoked = true;
  /* An alias keeps its owner, whose uses it points at. */
  if (block->uses != &block->resource.uses) return;
  offload_release(block->owner);
  block->owner = NULL;
}
