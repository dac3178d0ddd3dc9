#include "plugins/host/chain.h"

#include <stdlib.h>
#include <string.h>

__extension__ typedef __int128 wide;

enum {
  FINENESS = 16, /* positions in a byte, so that narrower elements get a whole thickness too */
  /* The steps of a chain span the same positions to within this part, so that any run of positions
   * has its share of each step's work. */
  UNEVEN_SHARE = 8
};

/* Far beyond any array, and small enough that no sum of a few overflows. */
static const int64_t FARTHEST = (int64_t)1 << 56;

static bool is_near(wide value) { return value > -FARTHEST && value < FARTHEST; }

/* ---- Layers ---- */

static bool find_band(const offload_host_grid *grid, int outer, const offload_window *window,
                      offload_host_band *band) {
  /* Memory that was imported twice has two addresses. */
  if (window->span.memory->origin == OFFLOAD_IMPORTED) return false;
  wide base = (uintptr_t)offload_host_address(window->span);
  wide begin = base + window->begin, end = base + window->end;
  for (int axis = 0; axis < 3; axis++) {
    uint64_t items = axis == outer ? grid->group[axis] : grid->global[axis];
    if (!is_near(items)) return false;
    *(window->step[axis] < 0 ? &begin : &end) += (wide)window->step[axis] * (items - 1);
  }
  wide pitch = (wide)window->step[outer] * grid->group[outer];
  *band = (offload_host_band){(int64_t)begin, (int64_t)end, (int64_t)pitch, window->writes};
  return is_near(begin) && is_near(end) && is_near(pitch) &&
         is_near(pitch * grid->groups[outer] * FINENESS);
}

offload_host_layers *offload_host_find_layers(const offload_host_step *step,
                                              const offload_window *windows, uint32_t count) {
  offload_host_grid bytes = {.global = {step->transfer.size, 1, 1},
                             .group = {OFFLOAD_HOST_TRANSFER_UNIT, 1, 1},
                             .groups = {step->units, 1, 1}};
  const offload_host_grid *grid = step->kind == OFFLOAD_LAUNCH ? &step->launch.grid : &bytes;
  int outer = grid->groups[2] > 1 ? 2 : grid->groups[1] > 1;
  offload_host_layers *layers = malloc(sizeof *layers + count * sizeof *layers->bands);
  if (!layers) return NULL;
  *layers = (offload_host_layers){(int64_t)grid->groups[outer], count};
  bool found = layers->count > 1;
  for (uint32_t i = 0; found && i < count; i++) {
    offload_window window = windows[i];
    for (int axis = 0; axis < 3 && step->kind == OFFLOAD_LAUNCH; axis++)
      window.step[axis] =
          windows[i].step[offload_host_launch_axis(&step->launch.function->kernel, axis)];
    found = find_band(grid, outer, &window, &layers->bands[i]);
  }
  if (found) return layers;
  free(layers);
  return NULL;
}

bool offload_host_same_layers(const offload_host_layers *a, const offload_host_layers *b) {
  if (!a || !b) return a == b;
  return a->band_count == b->band_count &&
         memcmp(a, b, sizeof *a + (size_t)a->band_count * sizeof *a->bands) == 0;
}

/* ---- Chains ---- */

/* All the addresses that the band's layers touch, with a pitch of 0. */
static offload_host_band whole(offload_host_band band, int64_t layers) {
  *(band.pitch < 0 ? &band.begin : &band.end) += band.pitch * (layers - 1);
  band.pitch = 0;
  return band;
}

static bool overlap(offload_host_band a, offload_host_band b) {
  return a.begin < b.end && b.begin < a.end;
}

static int64_t common_divisor(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/* Orders band `b` of `stage` after band `a` of `earlier`, which it conflicts with. Fails unless
 * both move through memory at the same rate for each position. */
static bool order_after(offload_host_stage *stage, const offload_host_band *b,
                        const offload_host_stage *earlier, const offload_host_band *a) {
  if (a->pitch <= 0 || b->pitch <= 0) return false;
  wide scaled = (wide)earlier->thickness * b->pitch;
  if (!stage->thickness && is_near(scaled / a->pitch))
    stage->thickness = (int64_t)(scaled / a->pitch);
  if ((wide)stage->thickness * a->pitch != scaled) return false;
  /* Layers i and j meet only if j * b->pitch - i * a->pitch is this small, in either direction. */
  int64_t bytes =
      (b->end - a->begin > a->end - b->begin ? b->end - a->begin : a->end - b->begin) - 1;
  bytes -= bytes % common_divisor(a->pitch, b->pitch);
  wide skew = earlier->skew + (wide)bytes * earlier->thickness / a->pitch;
  if (skew > stage->skew) stage->skew = (int64_t)skew;
  return is_near(skew);
}

/* `before` stages of its chain precede it. */
static bool link_band(offload_host_stage *stage, const offload_host_band *band, uint32_t before) {
  offload_host_band all = whole(*band, stage->layers->count);
  bool is_new = true;
  for (const offload_host_stage *earlier = stage - before; earlier < stage; earlier++) {
    for (int64_t i = 0; i < earlier->layers->band_count; i++) {
      const offload_host_band *other = &earlier->layers->bands[i];
      if (!overlap(all, whole(*other, earlier->layers->count))) continue;
      is_new = false;
      if ((band->writes || other->writes) && !order_after(stage, band, earlier, other))
        return false;
    }
  }
  stage->all_bytes += llabs(band->pitch);
  if (is_new) stage->new_bytes += llabs(band->pitch);
  return true;
}

/* For a stage that no conflict ties to another. */
static int64_t own_thickness(const offload_host_layers *layers) {
  int64_t widest = 1;
  for (int64_t i = 0; i < layers->band_count; i++)
    if (layers->bands[i].pitch > widest) widest = layers->bands[i].pitch;
  return widest * FINENESS;
}

static bool link_stage(offload_host_stage *stage, uint32_t before) {
  const offload_host_stage *head = stage - before;
  if (before >= OFFLOAD_HOST_DEEPEST_TILE) before = OFFLOAD_HOST_DEEPEST_TILE - 1;
  *stage = (offload_host_stage){stage->step, stage->layers, .follows = before,
                                .skew = before ? stage[-1].skew : 0};
  for (int64_t i = 0; i < stage->layers->band_count; i++)
    if (!link_band(stage, &stage->layers->bands[i], before)) return false;
  if (!stage->thickness) stage->thickness = own_thickness(stage->layers);
  wide span = (wide)head->thickness * head->layers->count;
  wide excess = (wide)stage->thickness * stage->layers->count - span;
  return is_near(span) && excess <= span / UNEVEN_SHARE && -excess <= span / UNEVEN_SHARE;
}

void offload_host_link_stages(offload_host_stage *stages, uint32_t count) {
  uint32_t before = 0;
  for (offload_host_stage *stage = stages; stage < stages + count; stage++) {
    if (stage->layers && before && link_stage(stage, before))
      before++;
    else
      before = stage->layers && link_stage(stage, 0);
    stage->follows = before > 1;
  }
}
