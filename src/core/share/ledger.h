/* The shared memory in which a process lists its exports, an entry for each.
 *
 * Processes show that they are present by holding record locks on its file: each on its seat, and
 * importers also on entries. The system drops those when a process dies, and a forked
 * child has none. It also drops them when any descriptor of the file is closed, so a process opens
 * each ledger once.
 *
 * Only the functions that ask about presence may be called outside the share table's lock. */
#ifndef OFFLOAD_CORE_SHARE_LEDGER_H
#define OFFLOAD_CORE_SHARE_LEDGER_H

#include "core/share/handle.h"

enum { OFFLOAD_LEDGER_RUNS = 16 };

/* See owners.h. */
typedef struct offload_record_run {
  _Atomic uint64_t first, seat;
  _Atomic uint64_t missed_since; /* when its process was first found gone, or 0 */
} offload_record_run;

typedef struct offload_ledger_entry {
  _Alignas(64) atomic_bool live;
  offload_token token;
  /* Written once, before any handle exists. The descriptor's number is the exporter's. */
  offload_ipc_handle native;
  uint64_t size; /* 0 for an event */
  uint32_t kind;
  atomic_bool held; /* a script of the exporter still has it */
  _Atomic uint64_t imports;
  _Atomic uint64_t reserved, submitted; /* see offload_event_link */
  uint64_t words[OFFLOAD_EVENT_WORDS];
  _Atomic uint64_t run_count;
  offload_record_run runs[OFFLOAD_LEDGER_RUNS];
} offload_ledger_entry;

typedef struct offload_ledger {
  struct offload_ledger *next;
  struct offload_ledger_file *file;
  offload_token name;
  int descriptor;
  uint64_t inode;
  uint64_t seat;  /* this process's number among all that ever opened it */
  uint32_t users; /* of another process's ledger */
  /* Of this process's. */
  uint32_t process;
  uint32_t first_free;      /* every entry before it is live */
  offload_token last_token; /* random at first, and then counted up */
} offload_ledger;

/* ---- The exporter's side ---- */

/* Makes this process's ledger, with a new name. It lasts as long as the process. */
offload_status offload_ledger_create(offload_ledger **ledger);

/* A live entry with a new token. */
offload_status offload_ledger_add(offload_ledger *ledger, offload_ledger_entry **entry,
                                  uint32_t *index);

/* Ends the export, unless it has importers. */
bool offload_ledger_end(offload_ledger *ledger, uint32_t index);

/* ---- The importer's side ---- */

/* The ledger of that name, to be released, if this process has it open; else NULL. */
offload_ledger *offload_ledger_find(offload_token name);

/* Opens a ledger that is not open yet, to be released. Takes over `descriptor`. */
offload_status offload_ledger_open(int descriptor, offload_token name, offload_ledger **ledger);

/* A few unused ledgers stay open, since an exporter seldom hands over just one thing. */
void offload_ledger_release(offload_ledger *ledger);

/* Becomes an importer, which keeps the export from ending. */
offload_status offload_ledger_join(const offload_ledger *ledger,
                                   const offload_export_address *address,
                                   offload_ledger_entry **entry);

void offload_ledger_leave(const offload_ledger *ledger, uint32_t index);

/* ---- Both sides ---- */

bool offload_ledger_is_seated(const offload_ledger *ledger, uint64_t seat);

/* Both ask about other processes only. */
bool offload_ledger_has_exporter(const offload_ledger *ledger);
bool offload_ledger_has_importers(const offload_ledger *ledger, uint32_t index);

/* For a forked child, which holds no lock on any of them. `own` is its parent's, or NULL. */
void offload_ledger_forget_all(const offload_ledger *own);

offload_status offload_refuse_stale_handle(void);

/* As offload_fail_errno, but a lack of descriptors is OFFLOAD_NO_MEMORY, since
 * collecting garbage may cure it. */
offload_status offload_fail_descriptor(const char *action);

#endif
