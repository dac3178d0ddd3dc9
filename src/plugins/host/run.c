#include "plugins/host/run.h"

#include <stdatomic.h>

#include "base/system.h"

enum { TRIAL_SHARE = 8, BYTES_PER_NANOSECOND = 16 };

static void run_units(void *context, uint64_t first, uint64_t last, char *scratch) {
  offload_host_run_units(context, first, last, scratch);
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
    offload_host_run_units(step, 0, job->first, runner->scratch->bytes);
    unit_nanoseconds = (float)(offload_nanoseconds() - start + 1) / (float)job->first;
    job->nanoseconds = unit_nanoseconds * (float)(job->last - job->first);
    if (job->nanoseconds < OFFLOAD_HOST_SHARED_NANOSECONDS) {
      offload_host_run_units(step, job->first, job->last, runner->scratch->bytes);
      return;
    }
  }
  unit_nanoseconds = offload_host_share(runner->worker, job);
  if (unit_nanoseconds > 0)
    atomic_store_explicit(measured, unit_nanoseconds * (float)step->units / step->launch.items,
                          memory_order_relaxed);
}

bool offload_host_run_step(const offload_host_runner *runner, const offload_host_step *step) {
  if (!offload_host_reserve_scratch(runner->scratch, step->scratch_bytes)) return false;
  if (step->cost <= OFFLOAD_HOST_SHORT || step->units == 1 || !runner->worker ||
      offload_host_threads() == 1) {
    offload_host_run_units(step, 0, step->units, runner->scratch->bytes);
    return true;
  }
  offload_host_job job = {.run = run_units,
                          .context = (void *)step,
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
