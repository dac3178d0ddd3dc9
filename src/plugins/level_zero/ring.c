#include "plugins/level_zero/ring.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/system.h"
#include "plugins/level_zero/descriptor.h"

enum { LAP = 128, LAPS = 3, SLOTS = LAP * LAPS, COUNT_BITS = 32, EVENTS = SLOTS + COUNT_BITS };
enum { SLICE_NANOSECONDS = 1000000, PATIENCE_SECONDS = 60 };

struct offload_ze_ring {
  offload_ze_device *device;
  atomic_uint references;
  ze_event_pool_handle_t pool;
  ze_event_handle_t events[EVENTS];
  ze_ipc_event_pool_handle_t handle;
  bool exported, imported;
  int descriptor;                /* an importer's, or -1 */
  offload_event_commons commons; /* all zero until it is shared */
};

static offload_ze_ring *new_ring(offload_ze_device *device) {
  offload_ze_ring *ring = calloc(1, sizeof *ring);
  if (!ring) return NULL;
  ring->device = device;
  ring->references = 1;
  ring->descriptor = -1;
  return ring;
}

static offload_status finish_ring(offload_ze_ring *ring, offload_status status,
                                  offload_ze_ring **finished) {
  if (!status) status = offload_ze_create_events(ring->pool, ring->events, EVENTS);
  if (status)
    offload_ze_drop_ring(ring);
  else
    *finished = ring;
  return status;
}

offload_status offload_ze_create_ring(offload_ze_device *device, offload_ze_ring **created) {
  offload_ze_ring *ring = new_ring(device);
  if (!ring) return offload_out_of_memory();
  ze_event_pool_desc_t description = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                      .flags =
                                          ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_IPC,
                                      .count = EVENTS};
  offload_status status = OFFLOAD_ZE(zeEventPoolCreate, device->context->handle, &description, 1,
                                     &device->handle, &ring->pool);
  return finish_ring(ring, status, created);
}

offload_status offload_ze_import_ring(offload_ze_device *device, const offload_ipc_handle *handle,
                                      offload_ze_ring **imported) {
  offload_ze_ring *ring = new_ring(device);
  if (!ring) return offload_out_of_memory();
  ring->imported = true;
  offload_status status = offload_ze_unpack_handle(handle, ring->handle.data, &ring->descriptor);
  if (!status)
    status =
        OFFLOAD_ZE(zeEventPoolOpenIpcHandle, device->context->handle, ring->handle, &ring->pool);
  return finish_ring(ring, status, imported);
}

offload_status offload_ze_export_ring(offload_ze_ring *ring, offload_ipc_handle *handle) {
  if (!ring->exported && !ring->imported) {
    OFFLOAD_TRY(OFFLOAD_ZE(zeEventPoolGetIpcHandle, ring->pool, &ring->handle));
    ring->exported = true;
  }
  offload_ze_pack_handle(ring->device, ring->handle.data, handle);
  return OFFLOAD_OK;
}

offload_ze_ring *offload_ze_hold_ring(offload_ze_ring *ring) {
  atomic_fetch_add(&ring->references, 1);
  return ring;
}

void offload_ze_drop_ring(void *held) {
  offload_ze_ring *ring = held;
  if (!ring || atomic_fetch_sub(&ring->references, 1) != 1) return;
  offload_ze_destroy_events(ring->events, EVENTS);
  if (ring->exported && offload_ze.zeEventPoolPutIpcHandle)
    offload_ze.zeEventPoolPutIpcHandle(ring->device->context->handle, ring->handle);
  if (ring->pool && ring->imported) offload_ze.zeEventPoolCloseIpcHandle(ring->pool);
  if (ring->pool && !ring->imported) offload_ze.zeEventPoolDestroy(ring->pool);
  if (ring->descriptor >= 0) close(ring->descriptor);
  free(ring);
}

void offload_ze_share_ring(offload_ze_ring *ring, const offload_event_commons *commons) {
  ring->commons = *commons;
}

bool offload_ze_is_orphan(const offload_ze_ring *ring, uint64_t count) {
  return ring->commons.is_orphan && ring->commons.is_orphan(ring->commons.context, count);
}

/* ---- The count of retired laps ----
 * It is in Gray's code, so that one event changes at each step. */

static uint32_t read_code(const offload_ze_ring *ring) {
  uint32_t code = 0;
  for (uint32_t bit = 0; bit < COUNT_BITS; bit++)
    if (!offload_ze.zeEventQueryStatus(ring->events[SLOTS + bit])) code |= 1U << bit;
  return code;
}

static uint32_t retired_laps(const offload_ze_ring *ring) {
  /* A reading that several steps overtook is not repeated by the next. */
  uint32_t code = 0, again = read_code(ring);
  while (code != again) {
    code = again;
    again = read_code(ring);
  }
  uint32_t count = 0;
  for (; code; code >>= 1) count ^= code;
  return count;
}

static offload_status step_retired_laps(const offload_ze_ring *ring, uint32_t count) {
  int bit = __builtin_ctz(count);
  ze_event_handle_t event = ring->events[SLOTS + bit];
  if ((count ^ count >> 1) >> bit & 1) return OFFLOAD_ZE(zeEventHostSignal, event);
  return OFFLOAD_ZE(zeEventHostReset, event);
}

/* ---- Records ---- */

static ze_event_handle_t slot_of(const offload_ze_ring *ring, uint64_t count) {
  return ring->events[(count - 1) % SLOTS];
}

offload_status offload_ze_wait_for_ring(const offload_ze_ring *ring, uint64_t count,
                                        uint64_t nanoseconds, bool *done) {
  uint64_t since = offload_nanoseconds(), slice = 0;
  for (;;) {
    OFFLOAD_TRY(offload_ze_wait(slot_of(ring, count), slice, done));
    if (!*done) *done = retired_laps(ring) > (count - 1) / LAP;
    uint64_t waited = offload_nanoseconds() - since;
    if (*done || waited >= nanoseconds) return OFFLOAD_OK;
    slice = nanoseconds - waited < SLICE_NANOSECONDS ? nanoseconds - waited : SLICE_NANOSECONDS;
  }
}

/* The process that made the record may have died, so this cannot wait for ever. */
static offload_status await_old_record(const offload_ze_ring *ring, uint64_t count) {
  for (int second = 0; second < PATIENCE_SECONDS; second++) {
    bool done;
    OFFLOAD_TRY(offload_ze_wait_for_ring(ring, count, 1000000000, &done));
    if (done) return OFFLOAD_OK;
    if (offload_ze_is_orphan(ring, count)) break;
  }
  return offload_fail(
      OFFLOAD_FAILED,
      "record %" PRIu64 " of the shared event does not end, and %d more are pending", count, LAP);
}

static offload_status retire_lap(const offload_ze_ring *ring, uint64_t lap) {
  uint64_t first = lap * LAP + 1;
  for (uint64_t count = first; count < first + LAP; count++)
    OFFLOAD_TRY(await_old_record(ring, count));
  OFFLOAD_TRY(step_retired_laps(ring, (uint32_t)lap + 1));
  for (uint64_t count = first; count < first + LAP; count++)
    OFFLOAD_TRY(OFFLOAD_ZE(zeEventHostReset, slot_of(ring, count)));
  return OFFLOAD_OK;
}

offload_status offload_ze_signal_ring(offload_ze_ring *ring, offload_ze_queue *queue,
                                      uint64_t count) {
  uint64_t lap = (count - 1) / LAP;
  if (lap >= LAPS - 1 && (count - 1) % LAP == 0) OFFLOAD_TRY(retire_lap(ring, lap - (LAPS - 1)));
  /* After a lap could not be retired, its slots still show the old records. */
  if (lap >= LAPS && !offload_ze.zeEventQueryStatus(slot_of(ring, count)))
    return offload_fail(OFFLOAD_FAILED, "an earlier record of the shared event never ended");
  return OFFLOAD_ZE(zeCommandListAppendBarrier, queue->list, slot_of(ring, count), 0, NULL);
}
