#include "plugins/host/futex.h"

#include <sched.h>

enum {
  SLOW_YIELD_NANOSECONDS = 300000,
  CROWDED_SPIN_NANOSECONDS = 3000,
  /* Keeps what yields lose to a few hundredths of the time. */
  CROWDED_FACTOR = 32,
  SUSPECTED_FACTOR = 4,
  LONGEST_CROWDED_NANOSECONDS = 500000000
};

static _Thread_local uint64_t crowded_until;

bool offload_host_is_crowded(void) { return offload_nanoseconds() < crowded_until; }

/* One slow yield may be chance, or two of our own threads on one processor, which a sleep parts. So
 * it only ends the spin. Each that soon follows another doubles the time that is then crowded. */
static void note_slow_yield(uint64_t now, uint64_t lost) {
  static _Thread_local uint64_t factor, suspected_until;
  if (now >= suspected_until)
    factor = 0;
  else if (factor < CROWDED_FACTOR)
    factor = factor ? 2 * factor : 1;
  uint64_t pause = lost * factor;
  crowded_until =
      now + lost + (pause < LONGEST_CROWDED_NANOSECONDS ? pause : LONGEST_CROWDED_NANOSECONDS);
  suspected_until = crowded_until + SUSPECTED_FACTOR * lost;
}

/* The thread that is waited for may need this very processor, so a spinner yields. But a
 * yield to a busy stranger loses a whole time slice, which a sleeper would not, as it is
 * woken ahead of others. So after slow yields, a thread prefers sleep for a while. */
bool offload_host_check_spin(offload_host_spin *spin, uint64_t nanoseconds) {
  uint64_t now = offload_nanoseconds();
  if (!spin->since) spin->since = now;
  if (now - spin->since >= nanoseconds) return false;
  if (now < crowded_until) return now - spin->since < CROWDED_SPIN_NANOSECONDS;
  if (now - spin->since < spin->eager) return true;
  sched_yield();
  uint64_t lost = offload_nanoseconds() - now;
  if (lost > SLOW_YIELD_NANOSECONDS) note_slow_yield(now, lost);
  return lost <= SLOW_YIELD_NANOSECONDS;
}
