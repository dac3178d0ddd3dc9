#include "plugins/host/futex.h"

#include <sched.h>

enum {
  SLOW_YIELD_NANOSECONDS = 300000,
  CROWDED_SPIN_NANOSECONDS = 3000,
  /* Keeps what yields lose to a few hundredths of the time. */
  CROWDED_FACTOR = 32,
  LONGEST_CROWDED_NANOSECONDS = 500000000
};

/* The thread that is waited for may need this very processor, so a spinner yields. But a
 * yield to a busy stranger loses a whole time slice, which a sleeper would not, as it is
 * woken ahead of others. So after a slow yield, a thread prefers sleep for a while. */
bool offload_host_check_spin(offload_host_spin *spin, uint64_t nanoseconds) {
  static _Thread_local uint64_t crowded_until;
  uint64_t now = offload_nanoseconds();
  if (!spin->since) spin->since = now;
  if (now - spin->since >= nanoseconds) return false;
  if (now < crowded_until) return now - spin->since < CROWDED_SPIN_NANOSECONDS;
  sched_yield();
  uint64_t lost = offload_nanoseconds() - now, pause = lost * CROWDED_FACTOR;
  if (lost > SLOW_YIELD_NANOSECONDS)
    crowded_until =
        now + (pause < LONGEST_CROWDED_NANOSECONDS ? pause : LONGEST_CROWDED_NANOSECONDS);
  return true;
}
