/* Level Zero's shared events: an IPC event pool, with a slot for each record.
 *
 * The slots form three laps. The first record of a lap retires the records of two laps ago, counts
 * that lap in the event's counter, and resets its slots for the next lap. So a record is done when
 * its slot is signalled or its lap is retired. */
#ifndef OFFLOAD_LEVEL_ZERO_SHARED_EVENT_H
#define OFFLOAD_LEVEL_ZERO_SHARED_EVENT_H

#include "plugins/level_zero/queue.h"
#include "plugins/waiters.h"

enum { OFFLOAD_ZE_LAP = 128, OFFLOAD_ZE_LAPS = 3 };

typedef struct offload_ze_shared {
  offload_shared_event base;
  offload_ze_device *device;
  atomic_uint references;
  ze_event_pool_handle_t pool;
  ze_event_handle_t slots[OFFLOAD_ZE_LAP * OFFLOAD_ZE_LAPS];
  ze_ipc_event_pool_handle_t handle;
  bool exported, imported;
  int descriptor; /* an importer's, or -1 */
} offload_ze_shared;

/* Opens the event of `handle`, or makes a new one if that is NULL. */
offload_status offload_ze_open_shared(offload_ze_device *device, const offload_ipc_handle *handle,
                                      offload_ze_shared **opened);
offload_status offload_ze_export_shared(offload_ze_shared *event, offload_ipc_handle *handle);
/* Takes NULL. */
void offload_ze_close_shared(offload_ze_shared *event);

/* Ends record `count` once the queue gets this far. `after` must fire later: it keeps the pool
 * alive until then. */
offload_status offload_ze_record_shared(offload_ze_shared *event, offload_ze_queue *queue,
                                        uint64_t count, offload_ze_signal *after);
offload_status offload_ze_follow_shared(offload_ze_shared *event, offload_ze_queue *queue,
                                        uint64_t count);

#endif
