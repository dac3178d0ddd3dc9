/* The positions are cut into slabs. One job runs a trapezoid in each slab: every stage keeps as far
 * from the slab's ends as its skew, so it needs nothing from another slab. A second job runs the
 * triangles that this leaves around the cuts. Within either shape the stages advance together, each
 * behind the first by its skew. Every layer runs once, and after all that it conflicts with, so the
 * result is that of running the steps one by one. */
#include "plugins/host/tiles.h"

#include <stdlib.h>
#include <unistd.h>

enum {
  FEWEST_LAYERS = 4, /* of each stage in a slab, which keeps the slabs about even */
  /* A worker gets several slabs, so that one who is done early can help another. */
  MOST_SLABS = 4,
  ROOMY_LAYERS = 32, /* a slab is not split into any with fewer */
  /* So many stages are tiled even if they need more than a core's own cache. */
  SHALLOWEST_TILE = 4,
  STRIDE_BYTES = 32 << 10,
  LEAST_CACHE = 512 << 10
};

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t skew_of(const offload_host_stage *stages, uint32_t index) {
  return stages[index].skew - stages[0].skew;
}

static int64_t last_skew(const offload_host_stage *stages) {
  return skew_of(stages, stages->tiling.stages - 1);
}

static int64_t span_of(const offload_host_stage *stage) {
  return stage->thickness * stage->layers->count;
}

/* ---- Running ---- */

/* Where a slab starts. The outer two lose nothing at one end, so they are thinner. */
static int64_t cut(const offload_host_stage *stages, int64_t slab) {
  int64_t skew = last_skew(stages), span = stages->tiling.span + skew, slabs = stages->tiling.slabs;
  return span / slabs * slab + span % slabs * slab / slabs - skew / 2;
}

static uint64_t first_unit(const offload_host_stage *stage, int64_t position) {
  if (position <= 0) return 0;
  int64_t layers = stage->layers->count;
  uint64_t layer = (uint64_t)least((position - 1) / stage->thickness + 1, layers);
  return layer * (stage->step->units / (uint64_t)layers);
}

/* An end of a shape: a position, and how far it moves for each position of skew. */
typedef struct edge {
  int64_t position, slope;
} edge;

static void run_shape(const offload_host_job *job, edge low, edge high, char *scratch) {
  const offload_host_stage *stages = job->context;
  int64_t end = high.position + (high.slope + 1) * last_skew(stages),
          stride = stages->tiling.stride;
  for (int64_t front = low.position; front < end; front += stride) {
    for (uint32_t i = 0; i < stages->tiling.stages; i++) {
      int64_t skew = skew_of(stages, i);
      int64_t from = most(front - skew, low.position + low.slope * skew);
      int64_t to = least(front - skew + stride, high.position + high.slope * skew);
      if (from < to)
        offload_host_run_slices(job->status, stages[i].step, first_unit(&stages[i], from),
                                first_unit(&stages[i], to), scratch);
    }
  }
}

static void run_trapezoids(const offload_host_job *job, uint64_t first, uint64_t last,
                           char *scratch) {
  const offload_host_stage *stages = job->context;
  for (int64_t slab = (int64_t)first; slab < (int64_t)last; slab++) {
    edge low = {0, 0}, high = {stages->tiling.span, 0};
    if (slab > 0) low = (edge){cut(stages, slab), 1};
    if (slab + 1 < stages->tiling.slabs) high = (edge){cut(stages, slab + 1), -1};
    run_shape(job, low, high, scratch);
  }
}

static void run_triangles(const offload_host_job *job, uint64_t first, uint64_t last,
                          char *scratch) {
  const offload_host_stage *stages = job->context;
  for (int64_t slab = (int64_t)first + 1; slab <= (int64_t)last && slab < stages->tiling.slabs;
       slab++)
    run_shape(job, (edge){cut(stages, slab), -1}, (edge){cut(stages, slab), 1}, scratch);
}

/* ---- Choosing the tiles ---- */

/* Of a core's own cache. */
static float cache_bytes(void) {
  static _Atomic long size;
  if (!size) {
    const char *setting = getenv("OFFLOAD_HOST_CACHE");
    long asked = setting ? strtol(setting, NULL, 10) : 0;
    size = asked > 0 ? asked : most(sysconf(_SC_LEVEL2_CACHE_SIZE), LEAST_CACHE);
  }
  return (float)size;
}

/* Takes as many of the stages as the slabs are thick enough for, and as the cache can hold. It
 * takes none if the workers' caches can hold all their data, with room to spare. */
static offload_host_tiling choose_tiling(const offload_host_stage *stages, uint32_t count) {
  int64_t parts = offload_host_parts(0), roomy = stages->layers->count / parts / ROOMY_LAYERS;
  offload_host_tiling self = {offload_host_threads(), .slabs = parts};
  if (parts > 1) self.slabs *= most(least(roomy, MOST_SLABS), 1);
  int64_t slab = span_of(stages) / self.slabs, thickest = 1;
  float density = 0; /* the bytes at a position */
  for (uint32_t i = 0; i < least(count, OFFLOAD_HOST_DEEPEST_TILE) && (!i || stages[i].follows);
       i++) {
    const offload_host_stage *stage = &stages[i];
    int64_t skew = skew_of(stages, i);
    density += (float)(i ? stage->new_bytes : stage->all_bytes) / (float)stage->thickness;
    thickest = most(thickest, stage->thickness);
    bool fits = density * (float)(skew + 2 * thickest) <= cache_bytes();
    if (FEWEST_LAYERS * thickest > slab || (self.slabs > 1 && 2 * skew > slab) ||
        (!fits && i >= SHALLOWEST_TILE))
      break;
    float stride = density * (float)slab > STRIDE_BYTES ? STRIDE_BYTES / density : (float)slab;
    self.stride = ((int64_t)stride / thickest + 1) * thickest;
    self.span = most(self.span, span_of(stage));
    self.stages++;
  }
  if (density * (float)self.span <= (float)parts * cache_bytes() / 2) self.stages = 0;
  return self;
}

uint32_t offload_host_run_tiles(const offload_host_runner *runner, offload_host_stage *stages,
                                uint32_t count) {
  if (count < 2 || !stages[1].follows) return 0;
  offload_host_tiling *self = &stages->tiling;
  if (self->threads != offload_host_threads()) *self = choose_tiling(stages, count);
  if (self->stages < 2) return 0;
  offload_host_demand demand = {.parts = offload_host_parts(0)};
  for (uint32_t i = 0; i < self->stages; i++)
    if (stages[i].step->scratch_bytes > demand.scratch_bytes)
      demand.scratch_bytes = stages[i].step->scratch_bytes;
  if (!offload_host_reserve_scratch(runner->scratch, demand.scratch_bytes)) return 0;
  offload_host_job job = {run_trapezoids, stages, runner->status, .last = (uint64_t)self->slabs};
  offload_host_share(runner->worker, &job, demand);
  job.run = run_triangles;
  if (self->slabs > 1 && last_skew(stages)) offload_host_share(runner->worker, &job, demand);
  return self->stages;
}
