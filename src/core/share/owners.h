/* Which process made each record of a shared event, so that nobody waits for ever on one whose
 * process has ended. A ledger's entry keeps the latest runs of records by one process. */
#ifndef OFFLOAD_CORE_SHARE_OWNERS_H
#define OFFLOAD_CORE_SHARE_OWNERS_H

#include "core/share/ledger.h"

/* The last record of the run that this process's next record would push out, or 0. That must have
 * ended first. */
uint64_t offload_record_to_forget(const offload_ledger *ledger, offload_ledger_entry *entry);

/* This process makes record `count`; `follows_own` if it made the one before. */
void offload_claim_record(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t count,
                          bool follows_own);

/* As offload_event_commons.is_orphan. */
bool offload_is_orphan(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t count);

#endif
