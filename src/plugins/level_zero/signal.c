#include "plugins/level_zero/signal.h"

#include <stdlib.h>

/* Signals mostly fire in the order of their dropping, so a few tries are enough. */
enum { POOL_SIGNALS = 64, RECYCLING_TRIES = 2 };

typedef struct offload_ze_pool {
  ze_event_pool_handle_t handle;
  void *timestamps;
  ze_event_handle_t events[POOL_SIGNALS];
  offload_ze_signal signals[POOL_SIGNALS];
  struct offload_ze_pool *next;
} offload_ze_pool;

offload_status offload_ze_wait(ze_event_handle_t event, uint64_t nanoseconds, bool *done) {
  ze_result_t result = offload_ze.zeEventHostSynchronize(event, nanoseconds);
  *done = result == ZE_RESULT_SUCCESS;
  if (result == ZE_RESULT_NOT_READY) return OFFLOAD_OK;
  return offload_ze_check(result, "zeEventHostSynchronize");
}

offload_status offload_ze_create_events(ze_event_pool_handle_t pool, ze_event_handle_t *events,
                                        uint32_t count) {
  ze_event_desc_t description = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                 .signal = ZE_EVENT_SCOPE_FLAG_HOST,
                                 .wait = ZE_EVENT_SCOPE_FLAG_HOST};
  for (; description.index < count; description.index++)
    OFFLOAD_TRY(OFFLOAD_ZE(zeEventCreate, pool, &description, &events[description.index]));
  return OFFLOAD_OK;
}

void offload_ze_destroy_events(ze_event_handle_t *events, uint32_t count) {
  for (uint32_t i = 0; i < count && events[i]; i++) offload_ze.zeEventDestroy(events[i]);
}

/* ---- Pools ---- */

static void destroy_pool(const offload_ze_context *context, offload_ze_pool *pool) {
  offload_ze_destroy_events(pool->events, POOL_SIGNALS);
  if (pool->handle) offload_ze.zeEventPoolDestroy(pool->handle);
  if (pool->timestamps) offload_ze.zeMemFree(context->handle, pool->timestamps);
  free(pool);
}

static offload_status fill_pool(offload_ze_context *context, offload_ze_pool *pool) {
  ze_event_pool_desc_t events = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                 .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                 .count = POOL_SIGNALS};
  ze_host_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  ze_device_handle_t *only = context->only_device ? &context->only_device : NULL;
  OFFLOAD_TRY(
      OFFLOAD_ZE(zeEventPoolCreate, context->handle, &events, only ? 1 : 0, only, &pool->handle));
  OFFLOAD_TRY(OFFLOAD_ZE(zeMemAllocHost, context->handle, &memory, POOL_SIGNALS * sizeof(uint64_t),
                         sizeof(uint64_t), &pool->timestamps));
  return offload_ze_create_events(pool->handle, pool->events, POOL_SIGNALS);
}

/* Under the lock. */
static offload_status add_pool(offload_ze_context *context) {
  offload_ze_pool *pool = calloc(1, sizeof *pool);
  if (!pool) return offload_out_of_memory();
  offload_status status = fill_pool(context, pool);
  if (status) {
    destroy_pool(context, pool);
    return status;
  }
  for (size_t i = 0; i < POOL_SIGNALS; i++) {
    offload_ze_signal *signal = &pool->signals[i];
    signal->handle = pool->events[i];
    signal->timestamp = (uint64_t *)pool->timestamps + i;
    signal->context = context;
    signal->next = context->fresh;
    context->fresh = signal;
  }
  pool->next = context->pools;
  context->pools = pool;
  return OFFLOAD_OK;
}

/* ---- Signals ---- */

static void queue_dropped(offload_ze_signal *signal) {
  offload_ze_context *context = signal->context;
  pthread_mutex_lock(&context->lock);
  signal->next = NULL;
  if (context->oldest)
    context->newest->next = signal;
  else
    context->oldest = signal;
  context->newest = signal;
  context->dropped_count++;
  pthread_mutex_unlock(&context->lock);
}

static void let_go(offload_ze_signal *signal) {
  void *held = signal->held;
  signal->held = NULL;
  if (held) signal->let_go(held);
}

offload_status offload_ze_reset_signal(offload_ze_signal *signal) {
  if (signal->armed) OFFLOAD_TRY(OFFLOAD_ZE(zeEventHostReset, signal->handle));
  signal->armed = false;
  let_go(signal);
  return OFFLOAD_OK;
}

/* Makes the oldest dropped signal fresh if it has fired, else the newest. */
static void recycle_oldest(offload_ze_context *context) {
  pthread_mutex_lock(&context->lock);
  offload_ze_signal *signal = context->oldest;
  if (signal) {
    context->oldest = signal->next;
    context->dropped_count--;
  }
  pthread_mutex_unlock(&context->lock);
  if (!signal) return;
  if ((signal->armed && offload_ze.zeEventHostSynchronize(signal->handle, 0)) ||
      offload_ze_reset_signal(signal)) {
    queue_dropped(signal);
    return;
  }
  pthread_mutex_lock(&context->lock);
  signal->next = context->fresh;
  context->fresh = signal;
  pthread_mutex_unlock(&context->lock);
}

offload_status offload_ze_take_signal(offload_ze_context *context, offload_ze_signal **taken) {
  for (int i = 0; i < RECYCLING_TRIES; i++) recycle_oldest(context);
  pthread_mutex_lock(&context->lock);
  offload_status status = context->fresh ? OFFLOAD_OK : add_pool(context);
  if (!status) {
    *taken = context->fresh;
    context->fresh = (*taken)->next;
    atomic_store(&(*taken)->references, 1);
  }
  pthread_mutex_unlock(&context->lock);
  return status;
}

offload_ze_signal *offload_ze_hold_signal(offload_ze_signal *signal) {
  atomic_fetch_add(&signal->references, 1);
  return signal;
}

void offload_ze_drop_signal(void *held) {
  offload_ze_signal *signal = held;
  if (signal && atomic_fetch_sub(&signal->references, 1) == 1) queue_dropped(signal);
}

void offload_ze_sweep_signals(offload_ze_context *context) {
  pthread_mutex_lock(&context->lock);
  size_t count = context->dropped_count;
  pthread_mutex_unlock(&context->lock);
  while (count--) recycle_oldest(context);
}

/* ---- What kernels print ---- */

offload_status offload_ze_expect_output(offload_ze_signal *signal) {
  offload_ze_context *context = signal->context;
  pthread_mutex_lock(&context->output_lock);
  offload_status status = OFFLOAD_APPEND(&context->output, signal);
  if (!status) offload_ze_hold_signal(signal);
  pthread_mutex_unlock(&context->output_lock);
  return status;
}

void offload_ze_flush_output(offload_ze_context *context) {
  pthread_mutex_lock(&context->output_lock);
  offload_ze_signal **signals = context->output.items;
  /* The newest is asked first, so that no launch is seen to have ended before one that it follows.
   */
  for (size_t i = context->output.count; i-- > 0;)
    signals[i]->seen = offload_ze.zeEventQueryStatus(signals[i]->handle) != ZE_RESULT_NOT_READY;
  size_t kept = 0;
  for (size_t i = 0; i < context->output.count; i++) {
    if (signals[i]->seen) {
      offload_ze.zeEventHostSynchronize(signals[i]->handle, 0);
      offload_ze_drop_signal(signals[i]);
    } else {
      signals[kept++] = signals[i];
    }
  }
  context->output.count = kept;
  pthread_mutex_unlock(&context->output_lock);
}

/* ---- Contexts ---- */

offload_ze_context *offload_ze_new_context(void) {
  offload_ze_context *context = calloc(1, sizeof *context);
  if (!context) return NULL;
  pthread_mutex_init(&context->lock, NULL);
  pthread_mutex_init(&context->output_lock, NULL);
  return context;
}

void offload_ze_free_context(offload_ze_context *context) {
  for (offload_ze_pool *pool = context->pools; pool; pool = pool->next)
    for (size_t i = 0; i < POOL_SIGNALS; i++) let_go(&pool->signals[i]);
  while (context->pools) {
    offload_ze_pool *pool = context->pools;
    context->pools = pool->next;
    destroy_pool(context, pool);
  }
  pthread_mutex_destroy(&context->lock);
  pthread_mutex_destroy(&context->output_lock);
  free(context->output.items);
  free(context);
}
