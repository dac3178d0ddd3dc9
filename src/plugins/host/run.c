#include "plugins/host/run.h"

#include <stdatomic.h>

#include "base/system.h"

enum {
  TRIAL_SHARE = 8,
  BYTES_PER_NANOSECOND = 16,
  INSTRUCTIONS_PER_NANOSECOND = 6,
  TEAM_STEPS = 4,
  FASTEST_GROWTH = 4
};

/* A slice has this many work-items where their cost is unknown, and else this many instructions. */
enum { SLICE_ITEMS = 8192, SLICE_INSTRUCTIONS = 1 << 22 };

static uint64_t slice_units(const offload_host_step *step) {
  const offload_host_kernel *kernel = &step->launch.function->kernel;
  const uint64_t *group = step->launch.grid.group;
  uint64_t items = kernel->cost ? SLICE_INSTRUCTIONS / kernel->cost : SLICE_ITEMS;
  return items / (group[0] * group[1] * group[2]) + 1;
}

void offload_host_run_slices(const offload_status_block *status, const offload_host_step *step,
                             uint64_t first, uint64_t last, char *scratch) {
  bool launches = step->kind == OFFLOAD_LAUNCH;
  uint64_t slice = launches && step->cost > OFFLOAD_HOST_SHORT ? slice_units(step) : last - first;
  while (first < last && !(launches && offload_host_is_cancelled(status))) {
    uint64_t end = last - first > slice ? first + slice : last;
    offload_host_run_units(step, first, end, scratch);
    first = end;
  }
}

static void run_units(const offload_host_job *job, uint64_t first, uint64_t last, char *scratch) {
  offload_host_run_slices(job->status, job->context, first, last, scratch);
}

float offload_host_expect(const offload_host_step *step) {
  if (step->kind == OFFLOAD_COPY || step->kind == OFFLOAD_FILL)
    return (float)step->transfer.size / BYTES_PER_NANOSECOND;
  if (step->kind != OFFLOAD_LAUNCH) return 0;
  if (step->cost <= OFFLOAD_HOST_SHORT) return (float)step->cost / INSTRUCTIONS_PER_NANOSECOND;
  return atomic_load_explicit(&step->launch.function->item_nanoseconds, memory_order_relaxed) *
         step->launch.items;
}

/* A timing that is near the last is dropped, so that the step keeps its parts. One that is far
 * longer may be of a thread that lost its processor, and is believed only by degrees. */
static void remember(const offload_host_step *step, float nanoseconds) {
  float known = offload_host_expect(step);
  if (known > 0 && nanoseconds > FASTEST_GROWTH * known) nanoseconds = FASTEST_GROWTH * known;
  if (step->kind == OFFLOAD_LAUNCH && nanoseconds > 0 &&
      (nanoseconds > 1.5F * known || 1.25F * nanoseconds < known))
    atomic_store_explicit(&step->launch.function->item_nanoseconds,
                          nanoseconds / step->launch.items, memory_order_relaxed);
}

/* The parts that the step takes over from those before it, or 1. */
static uint32_t inherit_parts(offload_host_team *team, const offload_host_step *step) {
  if (!team || !team->steps_left || team->units != step->units) return 1;
  team->steps_left--;
  return team->parts;
}

/* The time of a kernel with loops depends on its arguments, so one that was quick before is only
 * likely to be quick now. This runs its first units, and returns the time of the rest. */
static float run_trial(const offload_host_runner *runner, offload_host_job *job) {
  job->first = (job->last - 1) / TRIAL_SHARE + 1;
  uint64_t start = offload_nanoseconds();
  run_units(job, 0, job->first, runner->scratch->bytes);
  float elapsed = (float)(offload_nanoseconds() - start + 1);
  return elapsed / (float)job->first * (float)(job->last - job->first);
}

bool offload_host_run_step(const offload_host_runner *runner, const offload_host_step *step) {
  if (!offload_host_reserve_scratch(runner->scratch, step->scratch_bytes)) return false;
  offload_host_job job = {run_units, step, runner->status, .last = step->units};
  offload_host_demand demand = {step->scratch_bytes, .parts = inherit_parts(runner->team, step)};
  bool is_short = step->cost <= OFFLOAD_HOST_SHORT;
  if (!runner->worker || step->units <= 1 || (is_short && demand.parts == 1)) {
    run_units(&job, 0, job.last, runner->scratch->bytes);
    return true;
  }
  demand.nanoseconds = offload_host_expect(step);
  if (demand.parts == 1 && step->kind == OFFLOAD_LAUNCH && !step->launch.function->kernel.cost &&
      demand.nanoseconds > 0 && demand.nanoseconds < OFFLOAD_HOST_SHARED_NANOSECONDS)
    demand.nanoseconds = run_trial(runner, &job);
  uint32_t parts = offload_host_parts(demand.nanoseconds);
  if (runner->team && parts > 1 && parts >= demand.parts)
    *runner->team = (offload_host_team){step->units, parts, TEAM_STEPS};
  if (parts > demand.parts) demand.parts = parts;
  float nanoseconds = offload_host_share(runner->worker, &job, demand);
  if (!is_short && !offload_host_is_cancelled(runner->status))
    remember(step, nanoseconds * (float)job.last / (float)(job.last - job.first));
  return true;
}
