#include "plugins/level_zero/shared_event.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/system.h"
#include "plugins/level_zero/descriptor.h"

enum { LAP = OFFLOAD_ZE_LAP, LAPS = OFFLOAD_ZE_LAPS, SLOTS = LAP * LAPS };
enum { SLICE_NANOSECONDS = 1000000 };

static ze_event_handle_t slot_of(const offload_ze_shared *event, uint64_t count) {
  return event->slots[(count - 1) % SLOTS];
}

static offload_status wait_for_slot(offload_shared_event *base, uint64_t count,
                                    uint64_t nanoseconds, bool *done) {
  uint64_t since = offload_nanoseconds(), slice = 0;
  for (;;) {
    OFFLOAD_TRY(offload_ze_wait(slot_of((offload_ze_shared *)base, count), slice, done));
    if (!*done) *done = *offload_shared_counter(base) > (count - 1) / LAP;
    uint64_t waited = offload_nanoseconds() - since;
    if (*done || waited >= nanoseconds) return OFFLOAD_OK;
    slice = nanoseconds - waited < SLICE_NANOSECONDS ? nanoseconds - waited : SLICE_NANOSECONDS;
  }
}

/* ---- Opening and closing ---- */

static void release(void *held) {
  offload_ze_shared *event = held;
  if (atomic_fetch_sub(&event->references, 1) != 1) return;
  offload_ze_destroy_events(event->slots, SLOTS);
  if (event->exported && offload_ze.zeEventPoolPutIpcHandle)
    offload_ze.zeEventPoolPutIpcHandle(event->device->context->handle, event->handle);
  if (event->pool && event->imported) offload_ze.zeEventPoolCloseIpcHandle(event->pool);
  if (event->pool && !event->imported) offload_ze.zeEventPoolDestroy(event->pool);
  if (event->descriptor >= 0) close(event->descriptor);
  free(event);
}

static offload_status open_pool(offload_ze_shared *event, const offload_ipc_handle *handle) {
  ze_context_handle_t context = event->device->context->handle;
  if (handle) {
    OFFLOAD_TRY(offload_ze_unpack_handle(handle, event->handle.data, &event->descriptor));
    return OFFLOAD_ZE(zeEventPoolOpenIpcHandle, context, event->handle, &event->pool);
  }
  ze_event_pool_desc_t description = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                      .flags =
                                          ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_IPC,
                                      .count = SLOTS};
  return OFFLOAD_ZE(zeEventPoolCreate, context, &description, 1, &event->device->handle,
                    &event->pool);
}

offload_status offload_ze_open_shared(offload_ze_device *device, const offload_ipc_handle *handle,
                                      offload_ze_shared **opened) {
  offload_ze_shared *event = malloc(sizeof *event);
  if (!event) return offload_out_of_memory();
  *event = (offload_ze_shared){.base.wait = wait_for_slot,
                               .device = device,
                               .references = 1,
                               .imported = handle != NULL,
                               .descriptor = -1};
  offload_status status = open_pool(event, handle);
  if (!status) status = offload_ze_create_events(event->pool, event->slots, SLOTS);
  if (status)
    release(event);
  else
    *opened = event;
  return status;
}

offload_status offload_ze_export_shared(offload_ze_shared *event, offload_ipc_handle *handle) {
  if (!event->exported && !event->imported) {
    OFFLOAD_TRY(OFFLOAD_ZE(zeEventPoolGetIpcHandle, event->pool, &event->handle));
    event->exported = true;
  }
  offload_ze_pack_handle(event->device, event->handle.data, handle);
  return OFFLOAD_OK;
}

void offload_ze_close_shared(offload_ze_shared *event) {
  if (!event) return;
  offload_ze_context *context = event->device->context;
  offload_end_waiters(&event->base);
  release(event);
  /* The pool holds descriptors, which should not wait for its signals to be needed again. */
  offload_ze_sweep_signals(context);
}

/* ---- Records ---- */

static offload_status retire_lap(offload_ze_shared *event, uint64_t lap) {
  uint64_t first = lap * LAP + 1;
  for (uint64_t count = first; count < first + LAP; count++)
    OFFLOAD_TRY(offload_retire_record(&event->base, count));
  *offload_shared_counter(&event->base) = lap + 1;
  for (uint64_t count = first; count < first + LAP; count++)
    OFFLOAD_TRY(OFFLOAD_ZE(zeEventHostReset, slot_of(event, count)));
  return OFFLOAD_OK;
}

offload_status offload_ze_record_shared(offload_ze_shared *event, offload_ze_queue *queue,
                                        uint64_t count, offload_ze_signal *after) {
  uint64_t lap = (count - 1) / LAP;
  if (lap >= LAPS - 1 && (count - 1) % LAP == 0) OFFLOAD_TRY(retire_lap(event, lap - (LAPS - 1)));
  /* After a lap could not be retired, its slots still show the old records. */
  if (lap >= LAPS && !offload_ze.zeEventQueryStatus(slot_of(event, count)))
    return offload_fail(OFFLOAD_FAILED, "an earlier record of the shared event never ended");
  OFFLOAD_TRY(OFFLOAD_ZE(zeCommandListAppendBarrier, queue->list, slot_of(event, count), 0, NULL));
  atomic_fetch_add(&event->references, 1);
  after->held = event;
  after->let_go = release;
  return OFFLOAD_OK;
}

/* ---- Waits ----
 * The device never waits on a slot itself: another process may reset the slot before the wait runs,
 * or die before it signals, and either would hang the device. It waits on a signal of ours, a gate,
 * which the watcher fires. */

static void open_gate(void *gate, bool lost) {
  (void)lost;
  offload_ze.zeEventHostSignal(((offload_ze_signal *)gate)->handle);
  offload_ze_drop_signal(gate);
}

/* The loader unloads its drivers at exit, and the watcher must not be in one then. */
static void end_all_waiters(void) { offload_end_waiters(NULL); }
static void prepare_for_exit(void) { atexit(end_all_waiters); }

offload_status offload_ze_follow_shared(offload_ze_shared *event, offload_ze_queue *queue,
                                        uint64_t count) {
  bool done = false;
  OFFLOAD_TRY(offload_wait_for_record(&event->base, count, 0, &done));
  if (done) return OFFLOAD_OK;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare_for_exit);
  offload_ze_signal *gate = NULL;
  OFFLOAD_TRY(offload_ze_take_signal(queue->device->context, &gate));
  gate->armed = true;
  offload_status status = offload_add_waiter(
      (offload_waiter){&event->base, count, queue, true, open_gate, offload_ze_hold_signal(gate)});
  if (status)
    open_gate(gate, true);
  else
    status = offload_ze_await_signal(queue, gate, NULL);
  offload_ze_drop_signal(gate);
  return status;
}
