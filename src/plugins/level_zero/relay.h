/* Orders a queue after a record of a shared event.
 *
 * The device never waits on the ring itself: another process may reset the slot before
 * the wait runs, or die before it signals, and either would hang the device. It waits
 * on a mark of ours, which a thread signals when it sees that the record is done. */
#ifndef OFFLOAD_LEVEL_ZERO_RELAY_H
#define OFFLOAD_LEVEL_ZERO_RELAY_H

#include "plugins/level_zero/ring.h"

offload_status offload_ze_relay(offload_ze_queue *queue, offload_ze_ring *ring, uint64_t count);

/* The queue of `serial` has been ordered after that of `from`, so it is to share its failures. */
offload_status offload_ze_inherit_relays(uint64_t serial, uint64_t from);

/* The ring's event is going, and its commons with it. Relays that still wait then fail. */
void offload_ze_orphan_relays(offload_ze_ring *ring);

/* Fails, once, if the queue of that serial was let past a record that never ended. */
offload_status offload_ze_check_relays(uint64_t serial);
void offload_ze_forget_relays(uint64_t serial);

/* Returns when the thread holds nothing for the marks that it has signalled. */
void offload_ze_settle_relays(void);

#endif
