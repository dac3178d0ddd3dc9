/* The page of shared memory that stands for one export.
 *
 * Processes show that they are present by holding record locks on its file. The
 * system drops those when a process dies, and a forked child has none. It also drops
 * them when any descriptor of the file is closed, so a process opens each ledger once. */
#ifndef OFFLOAD_CORE_SHARE_LEDGER_H
#define OFFLOAD_CORE_SHARE_LEDGER_H

#include "core/share/handle.h"

typedef struct offload_ledger_page {
  uint32_t version;
  offload_token token;
  /* Written once, before any handle exists. The descriptor's number is the exporter's. */
  offload_ipc_handle native;
  uint64_t size; /* 0 for an event */
  uint32_t kind;
  atomic_bool held;  /* a script of the exporter still has it */
  atomic_bool ended; /* the exporter has freed it */
  _Atomic uint64_t imports;
  _Atomic uint64_t reserved, submitted; /* see offload_event_link */
} offload_ledger_page;

typedef struct offload_ledger {
  int descriptor;
  uint64_t inode;
  offload_ledger_page *page;
} offload_ledger;

/* Makes a ledger with a new token, with this process as its exporter. */
offload_status offload_ledger_create(offload_ledger *ledger);

/* Becomes an importer, which keeps the export from ending. Closes `descriptor` on failure. */
offload_status offload_ledger_join(int descriptor, offload_token token, offload_ledger *ledger);

/* For the exporter: ends the export, unless it has importers. */
bool offload_ledger_end(const offload_ledger *ledger);

void offload_ledger_close(const offload_ledger *ledger);

/* Both ask about other processes only. */
bool offload_ledger_has_exporter(const offload_ledger *ledger);
bool offload_ledger_has_importers(const offload_ledger *ledger);

offload_status offload_refuse_stale_handle(void);

/* As offload_fail_errno, but a lack of descriptors is OFFLOAD_NO_MEMORY, since
 * collecting garbage may cure it. */
offload_status offload_fail_descriptor(const char *action);

#endif
