/* Deciding how many threads a step gets, and running it. */
#ifndef OFFLOAD_HOST_RUN_H
#define OFFLOAD_HOST_RUN_H

#include <fenv.h>

#include "plugins/host/pool.h"
#include "plugins/host/step.h"

/* Less work than this is not worth waking a worker for. */
enum { OFFLOAD_HOST_SHARED_NANOSECONDS = 6000 };

/* How the latest wide step of a graph's run was shared. The next few steps of as many units are
 * shared alike, however short, as their data is likely to be in those workers' caches. */
typedef struct offload_host_team {
  uint64_t units;
  uint32_t parts, steps_left;
} offload_host_team;

/* A thread that runs steps. The application's threads have no `worker`. */
typedef struct offload_host_runner {
  offload_host_worker *worker;
  offload_host_scratch *scratch;
  const offload_status_block *status; /* of the queue */
  offload_host_team *team;            /* NULL outside a graph */
} offload_host_runner;

static inline bool offload_host_is_cancelled(const offload_status_block *status) {
  return __atomic_load_n(&status->cancelled, __ATOMIC_RELAXED);
}

/* As offload_host_run_units, but a launch is given up once the queue is cancelled. */
void offload_host_run_slices(const offload_status_block *status, const offload_host_step *step,
                             uint64_t first, uint64_t last, char *scratch);

/* The time that the step is likely to take on one thread, or 0 if that is unknown. */
float offload_host_expect(const offload_host_step *step);

/* False, with nothing run, when there is no room for the step's scratch memory. */
bool offload_host_run_step(const offload_host_runner *runner, const offload_host_step *step);

/* The application's floating-point mode and flags, set aside while its thread runs kernels. */
#if defined(__x86_64__)
typedef unsigned offload_host_float_mode;

static inline offload_host_float_mode offload_host_enter_kernels(void) {
  enum { DEFAULT_MODE = 0x1f80, FLAGS = 0x3f };
  unsigned mode = __builtin_ia32_stmxcsr();
  if ((mode & ~FLAGS) != DEFAULT_MODE) __builtin_ia32_ldmxcsr(DEFAULT_MODE);
  return mode;
}

static inline void offload_host_leave_kernels(offload_host_float_mode mode) {
  if (__builtin_ia32_stmxcsr() != mode) __builtin_ia32_ldmxcsr(mode);
}
#else
typedef fenv_t offload_host_float_mode;

static inline offload_host_float_mode offload_host_enter_kernels(void) {
  fenv_t mode;
  fegetenv(&mode);
  fesetenv(FE_DFL_ENV);
  return mode;
}

static inline void offload_host_leave_kernels(offload_host_float_mode mode) { fesetenv(&mode); }
#endif

#endif
