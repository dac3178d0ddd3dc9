/* Which process made each record of a shared event, so that nobody waits for ever on one whose
 * process has ended. A ledger's entry keeps the latest runs of records by one process. */
#ifndef OFFLOAD_CORE_SHARE_OWNERS_H
#define OFFLOAD_CORE_SHARE_OWNERS_H

#include "core/share/ledger.h"

/* This process makes record `first`, and those after it until the next run. */
void offload_begin_run(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t first);

/* As offload_event_commons.is_orphan. */
bool offload_is_orphan(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t count);

#endif
