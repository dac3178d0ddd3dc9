#include "plugins/host/run.h"

#include <stdatomic.h>

#include "base/system.h"

enum { TRIAL_SHARE = 8, BYTES_PER_NANOSECOND = 16 };

/* A slice has this many work-items where their cost is unknown, and else this many instructions. */
enum { SLICE_ITEMS = 8192, SLICE_INSTRUCTIONS = 1 << 22 };

static uint64_t slice_units(const offload_host_step *step) {
  const offload_host_kernel *kernel = &step->launch.function->kernel;
  const uint64_t *group = step->launch.grid.group;
  uint64_t items = kernel->cost ? SLICE_INSTRUCTIONS / kernel->cost : SLICE_ITEMS;
  return items / (group[0] * group[1] * group[2]) + 1;
}

void offload_host_run_slices(const offload_host_runner *runner, const offload_host_step *step,
                             uint64_t first, uint64_t last, char *scratch) {
  bool launches = step->kind == OFFLOAD_LAUNCH;
  uint64_t slice = launches && step->cost > OFFLOAD_HOST_SHORT ? slice_units(step) : last - first;
  while (first < last && !(launches && offload_host_is_cancelled(runner))) {
    uint64_t end = last - first > slice ? first + slice : last;
    offload_host_run_units(step, first, end, scratch);
    first = end;
  }
}

typedef struct shared_step {
  const offload_host_runner *runner;
  const offload_host_step *step;
} shared_step;

static void run_units(void *context, uint64_t first, uint64_t last, char *scratch) {
  const shared_step *shared = context;
  offload_host_run_slices(shared->runner, shared->step, first, last, scratch);
}

/* A kernel's time depends on its arguments, so one that was quick before is only
 * likely to be quick now: a trial of its first units decides. */
static void run_launch(const offload_host_runner *runner, const offload_host_step *step,
                       offload_host_job *job) {
  _Atomic float *measured = &step->launch.function->item_nanoseconds;
  float unit_nanoseconds = 0;
  job->nanoseconds = atomic_load_explicit(measured, memory_order_relaxed) * step->launch.items;
  if (job->nanoseconds > 0 && job->nanoseconds < OFFLOAD_HOST_SHARED_NANOSECONDS) {
    job->first = (step->units - 1) / TRIAL_SHARE + 1;
    uint64_t start = offload_nanoseconds();
    offload_host_run_slices(runner, step, 0, job->first, runner->scratch->bytes);
    unit_nanoseconds = (float)(offload_nanoseconds() - start + 1) / (float)job->first;
    job->nanoseconds = unit_nanoseconds * (float)(job->last - job->first);
    if (job->nanoseconds < OFFLOAD_HOST_SHARED_NANOSECONDS) {
      offload_host_run_slices(runner, step, job->first, job->last, runner->scratch->bytes);
      return;
    }
  }
  unit_nanoseconds = offload_host_share(runner->worker, job);
  if (unit_nanoseconds > 0 && !offload_host_is_cancelled(runner))
    atomic_store_explicit(measured, unit_nanoseconds * (float)step->units / step->launch.items,
                          memory_order_relaxed);
}

bool offload_host_run_step(const offload_host_runner *runner, const offload_host_step *step) {
  if (!offload_host_reserve_scratch(runner->scratch, step->scratch_bytes)) return false;
  if (step->cost <= OFFLOAD_HOST_SHORT || step->units == 1 || !runner->worker ||
      offload_host_threads() == 1) {
    offload_host_run_slices(runner, step, 0, step->units, runner->scratch->bytes);
    return true;
  }
  offload_host_job job = {.run = run_units,
                          .context = &(shared_step){runner, step},
                          .last = step->units,
                          .scratch_bytes = step->scratch_bytes};
  if (step->kind == OFFLOAD_LAUNCH) {
    run_launch(runner, step, &job);
  } else {
    job.nanoseconds = (float)step->transfer.size / BYTES_PER_NANOSECOND;
    offload_host_share(runner->worker, &job);
  }
  return true;
}
