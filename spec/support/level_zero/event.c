/* Event pools, events and fences. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "driver.h"

enum { POLL_NANOSECONDS = 100000, LONGEST_SLEEP = 1000000000 };

bool offload_driver_lost;
static pthread_cond_t signalled = PTHREAD_COND_INITIALIZER;
static uint32_t exported_pools;

void offload_driver_sleep(uint64_t nanoseconds, bool polls) {
  uint64_t longest = polls ? POLL_NANOSECONDS : LONGEST_SLEEP;
  uint64_t end = offload_nanoseconds() + (nanoseconds < longest ? nanoseconds : longest);
  struct timespec until = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
  pthread_cond_clockwait(&signalled, &offload_driver_lock, CLOCK_MONOTONIC, &until);
}

void offload_driver_wake(void) {
  pthread_cond_broadcast(&signalled);
  offload_driver_wake_engines();
}

static bool is_signalled(const object *awaited) {
  if (awaited->kind == FENCE) return ((const fence *)awaited)->signalled;
  return awaited->kind == QUEUE ? !awaited->uses : *event_state((const event *)awaited);
}

static ze_result_t await_signal(object *awaited, uint64_t nanoseconds) {
  bool polls = awaited->kind == EVENT && ((event *)awaited)->pool->flags & ZE_EVENT_POOL_FLAG_IPC;
  uint64_t since = nanoseconds ? offload_nanoseconds() : 0;
  for (;;) {
    REQUIRE(awaited->alive, "the %s was destroyed while a thread waited for it",
            offload_driver_kind_name(awaited->kind));
    if (offload_driver_lost) return ZE_RESULT_ERROR_DEVICE_LOST;
    if (is_signalled(awaited)) return ZE_RESULT_SUCCESS;
    uint64_t waited = nanoseconds ? offload_nanoseconds() - since : 0;
    if (waited >= nanoseconds) return ZE_RESULT_NOT_READY;
    offload_driver_sleep(nanoseconds - waited, polls);
  }
}

ze_result_t offload_driver_wait(object *awaited, uint64_t nanoseconds) {
  ze_result_t result = await_signal(awaited, nanoseconds);
  offload_buffer *text = awaited->kind == FENCE ? &awaited->parent->printed : &awaited->printed;
  if (result || !text->size) return result;
  fwrite(text->bytes, 1, text->size, stdout);
  fflush(stdout);
  offload_buffer_free(text);
  return result;
}

/* ---- Pools ---- */

static pool *new_pool(ze_context_handle_t context, ze_event_pool_flags_t flags, uint32_t count,
                      void *states) {
  pool *created =
      offload_driver_create(sizeof *created, POOL, offload_driver_get(context, CONTEXT));
  created->flags = flags;
  created->count = count;
  created->states = states;
  created->taken = offload_driver_allocate(count);
  created->descriptor = -1;
  return created;
}

static ze_result_t create_pool(ze_context_handle_t context, const ze_event_pool_desc_t *description,
                               uint32_t device_count, ze_device_handle_t *devices,
                               ze_event_pool_handle_t *handle) {
  CALL();
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
  uint32_t count = description->count;
  REQUIRE(count, "the pool has no events");
  REQUIRE(!(description->flags & ~(ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_IPC)),
          "the flags are 0x%x", description->flags);
  for (uint32_t i = 0; i < device_count; i++) offload_driver_get(devices[i], DEVICE);
  int descriptor = -1;
  void *states = description->flags & ZE_EVENT_POOL_FLAG_IPC
                     ? offload_driver_create_shared(count, &descriptor)
                     : offload_driver_allocate(count);
  if (!states) return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  pool *created = new_pool(context, description->flags, count, states);
  created->descriptor = descriptor;
  created->only_device = device_count == 1 ? (device *)devices[0] : NULL;
  *handle = (ze_event_pool_handle_t)created;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t end_pool(ze_event_pool_handle_t handle, bool imported) {
  pool *ended = offload_driver_get(handle, POOL);
  REQUIRE(ended->imported == imported, "an imported pool is closed, and any other is destroyed");
  offload_driver_destroy(&ended->base);
  if (ended->flags & ZE_EVENT_POOL_FLAG_IPC)
    offload_driver_unmap(ended->states, ended->count);
  else
    free(ended->states);
  if (ended->descriptor >= 0) close(ended->descriptor);
  free(ended->taken);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_pool(ze_event_pool_handle_t handle) {
  CALL_ALONE_ON(handle);
  return end_pool(handle, false);
}

static ze_result_t close_pool(ze_event_pool_handle_t handle) {
  CALL_ALONE_ON(handle);
  return end_pool(handle, true);
}

static ze_result_t export_pool(ze_event_pool_handle_t handle, ze_ipc_event_pool_handle_t *bytes) {
  CALL();
  const pool *exported = offload_driver_get(handle, POOL);
  REQUIRE(exported->descriptor >= 0, "the pool was not created with the IPC flag");
  offload_driver_write_handle(bytes->data, POOL, exported->descriptor, exported->count);
  exported_pools++;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t put_pool_handle(ze_context_handle_t context, ze_ipc_event_pool_handle_t bytes) {
  CALL();
  (void)bytes;
  offload_driver_get(context, CONTEXT);
  REQUIRE(exported_pools, "more handles came back than the driver gave out");
  exported_pools--;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t open_pool(ze_context_handle_t context, ze_ipc_event_pool_handle_t bytes,
                             ze_event_pool_handle_t *handle) {
  CALL();
  uint64_t count;
  void *states = offload_driver_open_shared(bytes.data, POOL, &count);
  if (!states) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  pool *opened = new_pool(context, ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_IPC,
                          (uint32_t)count, states);
  opened->imported = true;
  *handle = (ze_event_pool_handle_t)opened;
  return ZE_RESULT_SUCCESS;
}

/* ---- Events ---- */

static ze_result_t create_event(ze_event_pool_handle_t from, const ze_event_desc_t *description,
                                ze_event_handle_t *handle) {
  CALL_ALONE_ON(from);
  pool *home = offload_driver_get(from, POOL);
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_EVENT_DESC);
  uint32_t index = description->index;
  REQUIRE(index < home->count, "the pool has no index %u", index);
  REQUIRE(!home->taken[index], "another event has index %u", index);
  home->taken[index] = true;
  event *created = offload_driver_create(sizeof *created, EVENT, &home->base);
  created->pool = home;
  created->index = index;
  created->scope = description->signal;
  if (!home->imported) *event_state(created) = false;
  *handle = (ze_event_handle_t)created;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_event(ze_event_handle_t handle) {
  CALL_ALONE_ON(handle);
  event *destroyed = offload_driver_get(handle, EVENT);
  offload_driver_destroy(&destroyed->base);
  destroyed->pool->taken[destroyed->index] = false;
  return ZE_RESULT_SUCCESS;
}

static event *visible_event(ze_event_handle_t handle) {
  event *found = offload_driver_get(handle, EVENT);
  REQUIRE(found->pool->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE, "the host cannot see the pool");
  return found;
}

static ze_result_t signal_event(ze_event_handle_t handle) {
  CALL();
  *event_state(visible_event(handle)) = true;
  offload_driver_wake();
  return ZE_RESULT_SUCCESS;
}

static ze_result_t reset_event(ze_event_handle_t handle) {
  CALL();
  event *reset = visible_event(handle);
  offload_driver_require_idle(&reset->base);
  *event_state(reset) = false;
  offload_buffer_free(&reset->base.printed);
  return ZE_RESULT_SUCCESS;
}

static object *awaitable_event(ze_event_handle_t handle) {
  event *awaited = visible_event(handle);
  REQUIRE(awaited->scope & ZE_EVENT_SCOPE_FLAG_HOST,
          "the event's signal does not make results visible to the host");
  return &awaited->base;
}

static ze_result_t wait_for_event(ze_event_handle_t handle, uint64_t nanoseconds) {
  CALL();
  return offload_driver_wait(awaitable_event(handle), nanoseconds);
}

static ze_result_t query_event(ze_event_handle_t handle) {
  CALL();
  return await_signal(awaitable_event(handle), 0);
}

/* ---- Fences ---- */

static ze_result_t create_fence(ze_command_queue_handle_t queue, const ze_fence_desc_t *description,
                                ze_fence_handle_t *handle) {
  CALL();
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_FENCE_DESC);
  fence *created = offload_driver_create(sizeof *created, FENCE, offload_driver_get(queue, QUEUE));
  created->signalled = description->flags & ZE_FENCE_FLAG_SIGNALED;
  *handle = (ze_fence_handle_t)created;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_fence(ze_fence_handle_t handle) {
  CALL_ALONE_ON(handle);
  offload_driver_destroy(offload_driver_get(handle, FENCE));
  return ZE_RESULT_SUCCESS;
}

static ze_result_t wait_for_fence(ze_fence_handle_t handle, uint64_t nanoseconds) {
  CALL();
  return offload_driver_wait(offload_driver_get(handle, FENCE), nanoseconds);
}

static ze_result_t query_fence(ze_fence_handle_t handle) {
  CALL();
  return await_signal(offload_driver_get(handle, FENCE), 0);
}

static ze_result_t reset_fence(ze_fence_handle_t handle) {
  CALL();
  fence *reset = offload_driver_get(handle, FENCE);
  offload_driver_require_idle(&reset->base);
  reset->signalled = false;
  return ZE_RESULT_SUCCESS;
}

/* ---- Tables ---- */

TABLE(zeGetEventPoolProcAddrTable, ze_event_pool_dditable_t) {
  pDdiTable->pfnCreate = create_pool;
  pDdiTable->pfnDestroy = destroy_pool;
  pDdiTable->pfnGetIpcHandle = export_pool;
  pDdiTable->pfnOpenIpcHandle = open_pool;
  pDdiTable->pfnCloseIpcHandle = close_pool;
  SET_NEWER_ENTRY(5, 6, put_pool_handle);
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetEventProcAddrTable, ze_event_dditable_t) {
  pDdiTable->pfnCreate = create_event;
  pDdiTable->pfnDestroy = destroy_event;
  pDdiTable->pfnHostSignal = signal_event;
  pDdiTable->pfnHostReset = reset_event;
  pDdiTable->pfnHostSynchronize = wait_for_event;
  pDdiTable->pfnQueryStatus = query_event;
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetFenceProcAddrTable, ze_fence_dditable_t) {
  pDdiTable->pfnCreate = create_fence;
  pDdiTable->pfnDestroy = destroy_fence;
  pDdiTable->pfnHostSynchronize = wait_for_fence;
  pDdiTable->pfnQueryStatus = query_fence;
  pDdiTable->pfnReset = reset_fence;
  return ZE_RESULT_SUCCESS;
}
