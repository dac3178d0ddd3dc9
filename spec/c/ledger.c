/* A full ledger refuses the next export, and gives an ended one's entry to it with a new token. */
#include "core/share/ledger.h"
#include "check.h"

enum { MOST_EXPORTS = 65536, ENDED = 40000 };

int main(void) {
  offload_ledger *ledger = NULL;
  offload_ledger_entry *entry = NULL;
  offload_token ended = {0};
  uint32_t index = 0;
  SUCCEEDS(offload_ledger_create(&ledger));
  for (uint32_t count = 0; count < MOST_EXPORTS; count++) {
    SUCCEEDS(offload_ledger_add(ledger, &entry, &index));
    CHECK(index == count);
    entry->submitted = 7;
    if (index == ENDED) ended = entry->token;
  }
  FAILS(offload_ledger_add(ledger, &entry, &index), "at most 65536 exports");
  CHECK(offload_ledger_end(ledger, ENDED));
  SUCCEEDS(offload_ledger_add(ledger, &entry, &index));
  CHECK(index == ENDED && entry->submitted == 0 && !offload_same_token(entry->token, ended));
  return 0;
}
