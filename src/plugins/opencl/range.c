#include "plugins/opencl/range.h"

enum {
  FEW_ITEMS = 1024,     /* run quickly on a processor even one to a group */
  FEW_GROUPS = 4096,    /* run on a GPU in about the time that one more launch takes */
  MANY_ITEMS = 1 << 18, /* take long enough on a processor to hide one more launch */
  WIDEST_OFFSET = INT32_MAX
};

/* A body is more than half of its axis and a tail is less, which tells them apart.
 * An axis that was not cut has offset 0. */
const char offload_cl_exact_range[] =
    "static inline size_t offload_global_size(uint axis) {\n"
    "  size_t whole = get_global_offset(axis);\n"
    "  return whole ? whole : get_global_size(axis);\n"
    "}\n"
    "static inline size_t offload_global_id(uint axis) {\n"
    "  size_t whole = get_global_offset(axis), piece = get_global_size(axis);\n"
    "  return get_global_id(axis) - (2 * piece > whole ? whole : piece);\n"
    "}\n"
    "#undef get_global_size\n"
    "#undef get_global_id\n"
    "#undef get_global_offset\n"
    "#undef get_global_linear_id\n"
    "#define get_global_size offload_global_size\n"
    "#define get_global_id offload_global_id\n"
    "#define get_global_offset(axis) ((void)(axis), (size_t)0)\n"
    "#define get_global_linear_id() (get_global_id(0) + get_global_size(0) * "
    "(get_global_id(1) + get_global_size(1) * get_global_id(2)))\n";

static size_t volume(const size_t sizes[3]) { return sizes[0] * sizes[1] * sizes[2]; }

static size_t largest_divisor(size_t number, size_t most) {
  while (number % most) most--;
  return most;
}

/* On a GPU, a small range does better in one launch of somewhat smaller groups. A huge
 * one must take them too, as drivers there keep offsets in 32 bits. */
static void prefer_one_launch(offload_cl_piece *whole) {
  size_t dividing[3];
  for (int axis = 0; axis < 3; axis++)
    dividing[axis] = largest_divisor(whole->global[axis], whole->group[axis]);
  bool small = volume(whole->global) / volume(dividing) <= FEW_GROUPS &&
               4 * volume(dividing) >= volume(whole->group);
  for (int axis = 0; axis < 3; axis++)
    if (small || whole->global[axis] > WIDEST_OFFSET) whole->group[axis] = dividing[axis];
}

static void cut_axis(offload_cl_plan *plan, int axis, offload_cl_cutting cutting) {
  size_t whole = plan->pieces[0].global[axis], rest = whole % plan->pieces[0].group[axis];
  if (rest == 0) return;
  bool exact = cutting == OFFLOAD_CL_BY_EXACT_RANGE;
  for (uint32_t i = 0; i < plan->count; i++) {
    offload_cl_piece *body = &plan->pieces[i], *tail = &plan->pieces[plan->count + i];
    *tail = *body;
    body->global[axis] = whole - rest;
    body->offset[axis] = exact ? whole : 0;
    tail->global[axis] = tail->group[axis] = rest;
    tail->offset[axis] = exact ? whole : whole - rest;
  }
  plan->count *= 2;
}

/* Makes the range one launch, in groups whose sides are powers of two, or returns false. A small
 * range gets small groups, so that slow work-items still spread over the processor's cores. */
static bool share_group(offload_cl_plan *plan, offload_cl_cutting cutting, bool can_pad) {
  offload_cl_piece piece = plan->pieces[0];
  size_t items = volume(piece.global), room = items <= 32 ? 1 : items <= 256 ? 32 : 256;
  bool padded = false;
  for (int axis = 0; axis < 3; axis++) {
    size_t size = piece.global[axis], side = 1;
    while (side < size && side < room) side *= 2;
    room /= side;
    piece.group[axis] = side;
    if (size % side == 0) continue;
    piece.global[axis] += side - size % side;
    piece.offset[axis] = cutting == OFFLOAD_CL_BY_EXACT_RANGE ? size : 0;
    padded = true;
  }
  if (items > MANY_ITEMS || (padded && !can_pad)) return false;
  plan->pieces[0] = piece;
  plan->padded = padded;
  return true;
}

void offload_cl_plan_range(const offload_cl_device *device, offload_cl_cutting cutting,
                           bool can_pad, const offload_range *range, offload_cl_plan *plan) {
  offload_cl_piece *whole = &plan->pieces[0];
  plan->range = *range;
  plan->count = 1;
  plan->padded = false;
  for (int axis = 0; axis < 3; axis++) {
    whole->offset[axis] = 0;
    whole->global[axis] = range->global[axis];
    whole->group[axis] =
        range->group[axis] < range->global[axis] ? range->group[axis] : range->global[axis];
  }
  if (cutting == OFFLOAD_CL_WHOLE) return;
  bool shares = offload_cl_shares_groups(device);
  if (shares && device->info.max_group >= 256 && share_group(plan, cutting, can_pad)) return;
  if (device->info.type != OFFLOAD_CPU) prefer_one_launch(whole);
  /* Tails, and small ranges that cannot be padded, come in every size. */
  size_t single = shares ? FEW_ITEMS : 0;
  if (volume(whole->global) > single)
    for (int axis = 0; axis < 3; axis++) cut_axis(plan, axis, cutting);
  for (offload_cl_piece *piece = whole; piece < whole + plan->count; piece++)
    if (volume(piece->global) <= single) piece->group[0] = piece->group[1] = piece->group[2] = 1;
}
