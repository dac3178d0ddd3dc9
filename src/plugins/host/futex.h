/* Spinning, and sleeping on a word. */
#ifndef OFFLOAD_HOST_FUTEX_H
#define OFFLOAD_HOST_FUTEX_H

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"

static inline struct timespec offload_host_timespec(uint64_t nanoseconds) {
  return (struct timespec){.tv_sec = (time_t)(nanoseconds / 1000000000U),
                           .tv_nsec = (long)(nanoseconds % 1000000000U)};
}

/* Sleeps while `word`, which may be in shared memory, holds `value`. May return early. */
static inline void offload_host_sleep(atomic_uint *word, unsigned value, uint64_t nanoseconds) {
  struct timespec limit = offload_host_timespec(nanoseconds);
  syscall(SYS_futex, word, FUTEX_WAIT, value, nanoseconds == OFFLOAD_FOREVER ? NULL : &limit);
}

static inline void offload_host_wake(atomic_uint *word) {
  syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* Starts zeroed, but for `eager`. */
typedef struct offload_host_spin {
  uint64_t since;
  unsigned turns;
  unsigned eager; /* nanoseconds before the first yield */
} offload_host_spin;

static inline void offload_host_pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/* Whether this thread has lately found that others want its processor. */
bool offload_host_is_crowded(void);

/* The part of offload_host_keep_spinning that reads the clock. */
bool offload_host_check_spin(offload_host_spin *spin, uint64_t nanoseconds);

/* One turn of a polling loop; false once it has lasted about `nanoseconds`, or sooner
 * where other threads want the processor. The caller should then sleep. */
static inline bool offload_host_keep_spinning(offload_host_spin *spin, uint64_t nanoseconds) {
  if (++spin->turns % 32 == 0) return offload_host_check_spin(spin, nanoseconds);
  offload_host_pause();
  return true;
}

#endif
