#include "core/share/owners.h"

#include "core/system.h"

/* A device may go on with a process's work for a moment after its locks have gone. */
static const uint64_t LINGER_NANOSECONDS = 1000000000;

void offload_begin_run(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t first) {
  offload_record_run *run = &entry->runs[entry->run_count++ % OFFLOAD_LEDGER_RUNS];
  run->first = UINT64_MAX;
  run->missed_since = 0;
  run->seat = ledger->seat;
  run->first = first;
}

static bool has_stopped(const offload_ledger *ledger, offload_record_run *run) {
  if (offload_ledger_is_seated(ledger, run->seat)) return false;
  uint64_t now = offload_nanoseconds(), since = 0;
  return !atomic_compare_exchange_strong(&run->missed_since, &since, now) &&
         (int64_t)(now - since) > (int64_t)LINGER_NANOSECONDS;
}

bool offload_is_orphan(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t count) {
  uint64_t end = entry->run_count;
  uint64_t begin = end > OFFLOAD_LEDGER_RUNS ? end - OFFLOAD_LEDGER_RUNS : 0;
  offload_record_run *found = NULL;
  for (uint64_t i = begin; i < end; i++) {
    offload_record_run *run = &entry->runs[i % OFFLOAD_LEDGER_RUNS];
    if (run->first <= count && (!found || run->first >= found->first)) found = run;
  }
  if (found) return has_stopped(ledger, found);
  /* Its run is forgotten. Processes that take so many turns depend on each other anyway. */
  for (uint64_t i = begin; begin && i < end; i++)
    if (has_stopped(ledger, &entry->runs[i % OFFLOAD_LEDGER_RUNS])) return true;
  return false;
}
