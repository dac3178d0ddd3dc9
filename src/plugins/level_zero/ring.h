/* An event that processes share: an IPC event pool, with a slot for each record.
 *
 * The slots form three laps. The first record of a lap waits for the records of two
 * laps ago, counts that lap as retired, and resets its slots for the next lap. So a
 * record is done when its slot is signalled or its lap is retired. The pool is all the
 * memory that the processes share here, so more of its events hold that count. */
#ifndef OFFLOAD_LEVEL_ZERO_RING_H
#define OFFLOAD_LEVEL_ZERO_RING_H

#include "plugins/level_zero/queue.h"

typedef struct offload_ze_ring offload_ze_ring;

/* Both give one reference. */
offload_status offload_ze_create_ring(offload_ze_device *device, offload_ze_ring **created);
offload_status offload_ze_import_ring(offload_ze_device *device, const offload_ipc_handle *handle,
                                      offload_ze_ring **imported);
offload_status offload_ze_export_ring(offload_ze_ring *ring, offload_ipc_handle *handle);

void offload_ze_share_ring(offload_ze_ring *ring, const offload_event_commons *commons);

offload_ze_ring *offload_ze_hold_ring(offload_ze_ring *ring);
/* Takes a ring or NULL, and serves as a mark's `let_go`. */
void offload_ze_drop_ring(void *held);

/* Appends the signal of record `count`. The caller holds the ring until that has run. */
offload_status offload_ze_signal_ring(offload_ze_ring *ring, offload_ze_queue *queue,
                                      uint64_t count);

/* Any thread may call these two. */
offload_status offload_ze_wait_for_ring(const offload_ze_ring *ring, uint64_t count,
                                        uint64_t nanoseconds, bool *done);
/* As offload_event_commons.is_orphan. */
bool offload_ze_is_orphan(const offload_ze_ring *ring, uint64_t count);

#endif
