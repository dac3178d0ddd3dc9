/* The share table: all that this process has exported or imported, whichever Lua state did it.
 *
 * An export belongs to the process, so that it can outlive the array and even the
 * state that made it. A thread, started by the first export, answers importers and
 * frees each abandoned export once its last importer has gone. */
#ifndef OFFLOAD_CORE_SHARE_TABLE_H
#define OFFLOAD_CORE_SHARE_TABLE_H

#include "core/device/event.h"
#include "core/share/ledger.h"

/* Nothing but `ties` and the links changes while it has a tie. */
typedef struct offload_share {
  LIST_ENTRY(offload_share) in_bucket, in_abandoned;
  struct offload_tie *ties;
  offload_export_address address;
  offload_ledger *ledger;
  offload_ledger_entry *entry;
  offload_ipc_handle native; /* with a descriptor of this process */
  /* Only where this process is the exporter, and then `memory` or `event` is its to free. */
  offload_hardware *hardware;
  offload_memory memory;
  void *event;
} offload_share;

/* Holds a share for one block or event, which owns it. */
typedef struct offload_tie {
  offload_event_link link; /* a block uses only its `object` */
  struct offload_tie *next;
  offload_share *share;
  offload_device *device;
  offload_resource *holder; /* NULL while it is being made */
  /* For an event: how long a wait has gone on with nobody left to end it. */
  uint64_t alone_since, last_check;
  bool deserted;    /* a wait has failed for that, and nobody has come since */
  uint64_t settled; /* a record that it has seen end, or fail to */
} offload_tie;

/* Exports `memory` or `event`, whichever is not NULL, and on success takes it over. */
offload_status offload_share_table_export(offload_device *device, offload_memory *memory,
                                          offload_event *event, offload_tie **tie);

/* Gives the plugin's event the share's commons, if it wants them. `queue` may be NULL. */
offload_status offload_give_commons(offload_share *share, offload_device *device, void *event,
                                    offload_queue *queue);

/* A new tie to the share, which is fetched unless this process has it already. */
offload_status offload_share_table_import(offload_device *device,
                                          const offload_export_address *address, offload_tie **tie);

/* The newest other holder of the tie's share on its device, or NULL. It may be retired.
 * `elsewhere` tells whether the share is also tied to another device. */
offload_resource *offload_share_table_sibling(const offload_tie *tie, bool *elsewhere);

#endif
