#include "core/memory/staging.h"

#include <inttypes.h>

#include "base/system.h"
#include "base/threads.h"
#include "core/memory/leftovers.h"

enum {
  BUFFERS = 4,
  SMALL_BUFFER = 1 << 20,
  LARGE_BUFFER = 32 << 20,
  /* A write this small to memory in use is queued; a larger one waits and copies once. */
  QUEUED_WRITE = 64 << 10,
  BYTES_PER_THREAD = 2 << 20,
  COPY_THREADS = 8
};

typedef struct buffer {
  offload_resource resource;
  offload_memory pinned; /* its size is 0 when `bytes` came from malloc */
  unsigned char *bytes;
  uint64_t capacity, taken;
} buffer;

struct offload_staging {
  buffer *buffers[BUFFERS];
  uint32_t current;
};

typedef struct share {
  void *to;
  const void *from;
  size_t size;
  pthread_t thread;
  bool started;
} share;

static void *copy_share(void *argument) {
  const share *part = argument;
  memcpy(part->to, part->from, part->size);
  return NULL;
}

/* One thread copies at a fraction of what a GPU's link carries. */
static void copy_bytes(void *to, const void *from, size_t size) {
  size_t count = size / BYTES_PER_THREAD;
  bool overlaps = (uintptr_t)to < (uintptr_t)from + size && (uintptr_t)from < (uintptr_t)to + size;
  if (count < 2 || overlaps) {
    memmove(to, from, size);
    return;
  }
  size_t threads = offload_thread_count();
  if (count > threads) count = threads;
  if (count > COPY_THREADS) count = COPY_THREADS;
  share parts[COPY_THREADS];
  for (size_t i = count; i-- > 0;) {
    size_t first = size / count * i, end = i + 1 == count ? size : size / count * (i + 1);
    parts[i] =
        (share){.to = (char *)to + first, .from = (const char *)from + first, .size = end - first};
    parts[i].started =
        i > 0 && offload_start_thread(&parts[i].thread, 0, copy_share, &parts[i]) == OFFLOAD_OK;
    if (!parts[i].started) copy_share(&parts[i]);
  }
  for (size_t i = 0; i < count; i++)
    if (parts[i].started) pthread_join(parts[i].thread, NULL);
}

static void dispose(void *resource) {
  buffer *old = resource;
  offload_device *device = old->resource.device;
  if (old->pinned.size)
    device->plugin->release_memory(device->handle, &old->pinned);
  else
    free(old->bytes);
  free(old);
}

static offload_status create_buffer(offload_device *device, uint64_t capacity, buffer **result) {
  buffer *made = offload_new_resource(sizeof *made, device, dispose);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->capacity = capacity;
  made->pinned = (offload_memory){.kind = OFFLOAD_HOST_MEMORY, .size = capacity};
  bool pinned = device->info->type != OFFLOAD_CPU &&
                device->plugin->acquire_memory(device->handle, &made->pinned) == OFFLOAD_OK;
  if (pinned && made->pinned.host) {
    made->bytes = made->pinned.host;
  } else {
    if (pinned) device->plugin->release_memory(device->handle, &made->pinned);
    made->pinned.size = 0;
    made->bytes = malloc(capacity);
  }
  if (!made->bytes) {
    free(made);
    return offload_out_of_memory();
  }
  *result = made;
  return OFFLOAD_OK;
}

/* One piece of a transfer, and its room in a buffer. */
typedef struct piece {
  buffer *owner;
  unsigned char *bytes;
  offload_span span;
  offload_stamp stamp;
} piece;

/* Finds room for the start of `*rest`, and takes that off it. */
static offload_status take_piece(offload_device *device, offload_span *rest, piece *taken) {
  if (!device->staging) device->staging = calloc(1, sizeof *device->staging);
  struct offload_staging *staging = device->staging;
  if (!staging) return offload_out_of_memory();
  uint64_t capacity = rest->size > (uint64_t)8 * SMALL_BUFFER ? LARGE_BUFFER : SMALL_BUFFER;
  uint64_t size = rest->size < capacity ? rest->size : capacity;
  buffer **slot = &staging->buffers[staging->current];
  if (*slot && (*slot)->capacity - (*slot)->taken < size) {
    uint32_t next = (staging->current + 1) % BUFFERS;
    slot = &staging->buffers[next];
    if (*slot) {
      OFFLOAD_TRY(offload_uses_wait(&(*slot)->resource.uses, OFFLOAD_WRITE));
      (*slot)->taken = 0;
    }
    if (*slot && (*slot)->capacity < size) {
      offload_release(*slot);
      *slot = NULL;
    }
    staging->current = next;
  }
  if (!*slot) OFFLOAD_TRY(create_buffer(device, capacity, slot));
  *taken = (piece){.owner = *slot,
                   .bytes = (*slot)->bytes + (*slot)->taken,
                   .span = {rest->memory, rest->offset, size}};
  (*slot)->taken += (size + 63) / 64 * 64;
  rest->offset += size;
  rest->size -= size;
  return OFFLOAD_OK;
}

void offload_staging_release(offload_device *device) {
  for (size_t i = 0; device->staging && i < BUFFERS; i++)
    offload_release(device->staging->buffers[i]);
  free(device->staging);
  device->staging = NULL;
}

static offload_device *device_of(offload_span span) {
  return offload_block_of(span.memory)->resource.device;
}

static uint64_t start_clock(const offload_device *device) {
  return device->runtime->observers ? offload_nanoseconds() : 0;
}

static void count_transfer(offload_device *device, bool upload, uint64_t bytes, uint64_t began) {
  offload_traffic *traffic = &device->traffic;
  *(upload ? &traffic->uploads : &traffic->downloads) += 1;
  *(upload ? &traffic->uploaded_bytes : &traffic->downloaded_bytes) += bytes;
  offload_runtime *runtime = device->runtime;
  if (runtime->log_topics)
    offload_log(runtime, OFFLOAD_LOG_TRANSFERS, "%s: %s %" PRIu64 " bytes", device->id,
                upload ? "upload" : "download", bytes);
  for (offload_observer *observer = runtime->observers; observer; observer = observer->next)
    if (observer->transferred) observer->transferred(observer, device, upload, bytes, began);
}

static offload_status submit_upload(offload_span to, const void *from, offload_uses *source) {
  offload_device *device = device_of(to);
  offload_queue *queue = device->queue;
  OFFLOAD_TRY(offload_queue_begin(queue));
  OFFLOAD_TRY(offload_queue_use(queue, source, OFFLOAD_READ));
  OFFLOAD_TRY(offload_queue_use_span(queue, to, OFFLOAD_WRITE));
  return offload_device_check(device, device->plugin->upload(queue->handle, to, from));
}

static offload_status submit_download(offload_queue *queue, void *to, offload_span from,
                                      offload_uses *target, offload_access access) {
  OFFLOAD_TRY(offload_queue_begin(queue));
  OFFLOAD_TRY(offload_queue_use(queue, target, access));
  OFFLOAD_TRY(offload_queue_use_span(queue, from, OFFLOAD_READ));
  return offload_device_check(queue->device,
                              queue->device->plugin->download(queue->handle, to, from));
}

offload_status offload_upload(offload_span to, const void *from) {
  if (to.size == 0) return OFFLOAD_OK;
  offload_block *block = offload_block_of(to.memory);
  offload_device *device = device_of(to);
  OFFLOAD_TRY(offload_device_ready(device));
  uint64_t began = start_clock(device);
  offload_will_overwrite(to);
  if (to.memory->host && (to.size > QUEUED_WRITE || block->external ||
                          offload_uses_idle(block->uses, OFFLOAD_WRITE))) {
    OFFLOAD_TRY(offload_block_wait(block, OFFLOAD_WRITE));
    copy_bytes((char *)to.memory->host + to.offset, from, to.size);
  } else {
    for (offload_span rest = to; rest.size;) {
      piece part;
      OFFLOAD_TRY(take_piece(device, &rest, &part));
      copy_bytes(part.bytes, (const char *)from + (part.span.offset - to.offset), part.span.size);
      OFFLOAD_TRY(submit_upload(part.span, part.bytes, &part.owner->resource.uses));
    }
  }
  count_transfer(device, true, to.size, began);
  return OFFLOAD_OK;
}

/* Each piece is copied out while the next is on its way. */
static offload_status download_staged(offload_queue *queue, void *to, offload_span from) {
  piece arriving = {0};
  for (offload_span rest = from; rest.size || arriving.owner;) {
    piece next = {0};
    if (rest.size) {
      OFFLOAD_TRY(take_piece(queue->device, &rest, &next));
      OFFLOAD_TRY(
          submit_download(queue, next.bytes, next.span, &next.owner->resource.uses, OFFLOAD_READ));
      next.stamp = (offload_stamp){queue, queue->submitted};
    }
    if (arriving.owner)
      copy_bytes((char *)to + (arriving.span.offset - from.offset), arriving.bytes,
                 arriving.span.size);
    bool done;
    OFFLOAD_TRY(offload_stamp_wait(next.stamp, OFFLOAD_FOREVER, &done));
    arriving = next;
  }
  offload_work_ended(queue->device->runtime);
  return OFFLOAD_OK;
}

offload_status offload_download(void *to, offload_span from) {
  if (from.size == 0) return OFFLOAD_OK;
  offload_block *block = offload_block_of(from.memory);
  offload_device *device = device_of(from);
  OFFLOAD_TRY(offload_device_ready(device));
  uint64_t began = start_clock(device);
  if (from.memory->host || block->external) OFFLOAD_TRY(offload_block_wait(block, OFFLOAD_READ));
  if (from.memory->host) {
    copy_bytes(to, (const char *)from.memory->host + from.offset, from.size);
  } else {
    /* On the writer's queue it need not wait for unrelated work. */
    offload_queue *writer = block->uses->write.queue;
    OFFLOAD_TRY(
        download_staged(writer && writer->device == device ? writer : device->queue, to, from));
  }
  count_transfer(device, false, from.size, began);
  return OFFLOAD_OK;
}

offload_status offload_upload_pinned(offload_span to, offload_span host) {
  uint64_t began = start_clock(device_of(to));
  offload_will_overwrite(to);
  OFFLOAD_TRY(submit_upload(to, (const char *)host.memory->host + host.offset,
                            offload_block_of(host.memory)->uses));
  count_transfer(device_of(to), true, to.size, began);
  return OFFLOAD_OK;
}

offload_status offload_download_pinned(offload_span host, offload_span from) {
  offload_device *device = device_of(from);
  uint64_t began = start_clock(device);
  OFFLOAD_TRY(submit_download(device->queue, (char *)host.memory->host + host.offset, from,
                              offload_block_of(host.memory)->uses, OFFLOAD_WRITE));
  count_transfer(device, false, from.size, began);
  return OFFLOAD_OK;
}
