#include "core/share/owners.h"

#include "base/system.h"

/* A device may go on with a process's work for a moment after its locks have gone. */
static const uint64_t LINGER_NANOSECONDS = 1000000000;

static offload_record_run *run_at(offload_ledger_entry *entry, uint64_t index) {
  return &entry->runs[index % OFFLOAD_LEDGER_RUNS];
}

static bool has_latest_run(const offload_ledger *ledger, offload_ledger_entry *entry) {
  uint64_t end = entry->run_count;
  return end && run_at(entry, end - 1)->seat == ledger->seat;
}

uint64_t offload_record_to_forget(const offload_ledger *ledger, offload_ledger_entry *entry) {
  uint64_t end = entry->run_count;
  if (end < OFFLOAD_LEDGER_RUNS || has_latest_run(ledger, entry)) return 0;
  uint64_t last = run_at(entry, end + 1)->first - 1;
  return last <= entry->submitted ? last : 0;
}

void offload_claim_record(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t count,
                          bool follows_own) {
  if (follows_own && has_latest_run(ledger, entry)) return;
  offload_record_run *run = run_at(entry, entry->run_count++);
  run->first = UINT64_MAX;
  run->missed_since = 0;
  run->seat = ledger->seat;
  run->first = count;
}

bool offload_is_orphan(const offload_ledger *ledger, offload_ledger_entry *entry, uint64_t count) {
  uint64_t end = entry->run_count;
  uint64_t begin = end > OFFLOAD_LEDGER_RUNS ? end - OFFLOAD_LEDGER_RUNS : 0;
  offload_record_run *found = NULL;
  for (uint64_t i = begin; i < end; i++) {
    offload_record_run *run = run_at(entry, i);
    if (run->first <= count && (!found || run->first >= found->first)) found = run;
  }
  /* A record that was forgotten and has not ended was lost. */
  if (!found) return begin > 0;
  if (offload_ledger_is_seated(ledger, found->seat)) return false;
  uint64_t now = offload_nanoseconds(), since = 0;
  if (!atomic_compare_exchange_strong(&found->missed_since, &since, now))
    return (int64_t)(now - since) > (int64_t)LINGER_NANOSECONDS;
  for (uint64_t i = begin; i < end; i++)
    if (run_at(entry, i)->seat == found->seat) run_at(entry, i)->missed_since = now;
  return false;
}
