/* What the core and the plugins both need from the operating system. */
#ifndef OFFLOAD_BASE_SYSTEM_H
#define OFFLOAD_BASE_SYSTEM_H

#include <pthread.h>
#include <signal.h>

#include "base/error.h"

/* A monotonic clock. */
uint64_t offload_nanoseconds(void);

/* One step of a polling loop that began at `since`: spins at first, then sleeps
 * for a small part of the time already waited. */
void offload_back_off(uint64_t since);

typedef struct offload_exit_hook {
  void (*run)(void); /* may be called twice */
  bool at_exit, on_main_thread;
} offload_exit_hook;

/* Has `exit` run the hook before it destroys drivers' objects, which is sure only if this has been
 * called on the main thread. Call it as often as is handy, from one thread at a time. */
void offload_before_exit(offload_exit_hook *hook);

/* Whether the environment variable is set to 0. */
bool offload_is_switched_off(const char *variable);

typedef struct offload_symbol {
  const char *name;
  size_t offset; /* of its function pointer in the table */
  bool optional; /* left NULL when missing */
} offload_symbol;

/* Opens the first of the NULL-ended `names` that loads, for good, and fills `table`.
 * `library` may be NULL. */
offload_status offload_load_library(const char *const *names, const offload_symbol *symbols,
                                    size_t count, void *table, void **library);

/* Blocks every signal on this thread, and so on the threads that it starts, but for faults, which
 * debuggers and crash handlers must see. */
void offload_block_signals(sigset_t *before);

/* The application's signal handlers, which some drivers replace as they load. */
typedef struct offload_signals {
  struct sigaction actions[NSIG];
} offload_signals;

void offload_save_signals(offload_signals *saved);

/* Puts back every handler but that of the signal `keep`, which may be 0. */
void offload_restore_signals(const offload_signals *saved, int keep);

#endif
