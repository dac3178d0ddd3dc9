#include "plugins/host/step.h"

#include <string.h>

enum {
  BYTES_PER_INSTRUCTION = 8,
  WIDEST_PIECE = 4096, /* work-items of a flat kernel in one unit */
  TILE_WIDTH = 32,
  PIECES_PER_THREAD = 16,
  CHEAPEST_PHASE = 500, /* instructions, beside which starting a phase of a piece costs little */
  AMPLE_PIECE = OFFLOAD_HOST_SHORT / 2, /* worth a thread of its own, however many its phases */
  LONG = OFFLOAD_HOST_SHORT + 1
};

size_t offload_host_step_size(const offload_command *command) {
  if (command->kind != OFFLOAD_LAUNCH) return sizeof(offload_host_step);
  const offload_host_function *function = command->launch.function;
  return sizeof(offload_host_step) + function->kernel.argument_bytes;
}

/* Returns the bytes of local memory in use. */
static uint64_t pack_arguments(unsigned char *packed, const offload_launch *launch,
                               uint64_t local_bytes) {
  local_bytes = offload_host_round_up(local_bytes, OFFLOAD_HOST_ALIGNMENT);
  for (uint32_t i = 0; i < launch->signature->parameter_count; i++) {
    const offload_parameter *parameter = &launch->signature->parameters[i];
    const unsigned char *argument = launch->arguments + parameter->offset;
    if (parameter->space == OFFLOAD_BY_VALUE) {
      memcpy(packed, argument, parameter->size);
    } else if (parameter->space == OFFLOAD_LOCAL_POINTER) {
      uint64_t size;
      memcpy(&size, argument, sizeof size);
      memcpy(packed, &local_bytes, sizeof local_bytes);
      local_bytes += offload_host_round_up(size, OFFLOAD_HOST_ALIGNMENT);
    } else {
      offload_span span;
      memcpy(&span, argument, sizeof span);
      char *address = offload_host_address(span);
      memcpy(packed, &address, sizeof address);
    }
    packed += offload_host_argument_bytes(parameter);
  }
  return local_bytes;
}

/* Wide pieces cost least, but every thread should get several. A range too small to give
 * each a vector may be of work-items that take long. */
static uint64_t piece_width(const offload_host_kernel *kernel, float items, uint32_t threads) {
  if (!kernel->cost && items <= (float)threads) return 1;
  uint64_t width = kernel->barriers ? OFFLOAD_HOST_PHASED_PIECE : WIDEST_PIECE;
  uint64_t narrowest = kernel->lanes, cheapest = CHEAPEST_PHASE * (kernel->barriers + 1);
  if (threads > 1 && cheapest > AMPLE_PIECE) cheapest = AMPLE_PIECE;
  while (kernel->cost && narrowest / kernel->lanes * kernel->cost < cheapest) narrowest *= 2;
  while (width > narrowest && (float)(width * threads * PIECES_PER_THREAD) > items) width /= 2;
  return width;
}

static void shape_pieces(const offload_host_kernel *kernel, offload_host_grid *grid,
                         uint64_t size) {
  uint64_t width = kernel->layout & OFFLOAD_HOST_TILED && size > TILE_WIDTH ? TILE_WIDTH : size;
  while (width < size && width * grid->global[1] < size) width *= 2;
  bool has_rows = offload_host_piece_dimensions(kernel->layout) > 1;
  grid->group[0] = width;
  grid->group[1] = has_rows ? size / (width < grid->global[0] ? width : grid->global[0]) : 1;
  grid->group[2] = 1;
}

static bool could_straddle(const offload_host_grid *grid) {
  uint64_t width = grid->group[0];
  uint64_t alignment = width & (width - 1) || width > OFFLOAD_HOST_MAX_LANES
                           ? (uint64_t)OFFLOAD_HOST_MAX_LANES
                           : width;
  return grid->offset[0] + grid->global[0] > (uint64_t)INT32_MAX + 1 &&
         (width | grid->offset[0]) % alignment != 0;
}

void offload_host_set_offset(offload_host_step *step, const uint64_t offset[3]) {
  for (int axis = 0; axis < 3; axis++)
    step->launch.grid.offset[axis] =
        offset[offload_host_launch_axis(&step->launch.function->kernel, axis)];
  step->launch.grid.one_lane = could_straddle(&step->launch.grid);
}

static uint32_t launch_cost(const offload_host_kernel *kernel, const offload_host_grid *grid,
                            float items) {
  if (!kernel->cost) return LONG;
  /* A row takes a whole vector, however few of its lanes it fills. */
  uint64_t row = kernel->layout & OFFLOAD_HOST_FLAT ? grid->global[0] : grid->group[0];
  float cost = (float)kernel->cost * items / (float)(row < kernel->lanes ? row : kernel->lanes);
  return cost < LONG ? (uint32_t)cost : LONG;
}

static void prepare_launch(offload_host_step *step, const offload_launch *launch,
                           uint32_t threads) {
  offload_host_function *function = launch->function;
  const offload_host_kernel *kernel = &function->kernel;
  const offload_range *range = &launch->range;
  offload_host_grid *grid = &step->launch.grid;
  float items = (float)range->global[0] * (float)range->global[1] * (float)range->global[2];
  step->units = 1;
  for (int axis = 0; axis < 3; axis++) {
    grid->global[axis] = range->global[offload_host_launch_axis(kernel, axis)];
    grid->group[axis] = range->group[offload_host_launch_axis(kernel, axis)];
    grid->offset[axis] = 0;
  }
  step->launch.local_bytes = pack_arguments(step->arguments, launch, kernel->local_bytes);
  if (function->divide) function->divide(step->arguments, grid->global, threads, grid->group);
  if (kernel->layout & OFFLOAD_HOST_FLAT)
    shape_pieces(kernel, grid, piece_width(kernel, items, threads));
  for (int axis = 0; axis < 3; axis++) {
    uint64_t global = grid->global[axis], group = grid->group[axis];
    grid->groups[axis] = group == 1 ? global : (global - 1) / group + 1;
    step->units *= grid->groups[axis];
  }
  grid->dimensions = range->dimensions;
  grid->one_lane = could_straddle(grid);
  /* An odd number of vectors keeps a work-item's values in different cache sets. */
  uint64_t members = grid->group[0] * grid->group[1] * grid->group[2];
  grid->capacity = kernel->barriers ? offload_host_round_up(members, OFFLOAD_HOST_MAX_LANES) |
                                          OFFLOAD_HOST_MAX_LANES
                                    : kernel->lanes;
  step->launch.function = function;
  step->launch.items = items;
  step->scratch_bytes = step->launch.local_bytes + grid->capacity * kernel->item_bytes;
  step->cost = launch_cost(kernel, grid, items);
}

void offload_host_prepare_copy(offload_host_step *step, void *to, const void *from, uint64_t size) {
  step->kind = OFFLOAD_COPY;
  step->cost = size / BYTES_PER_INSTRUCTION < LONG ? size / BYTES_PER_INSTRUCTION : LONG;
  step->units = (size - 1) / OFFLOAD_HOST_TRANSFER_UNIT + 1;
  step->scratch_bytes = 0;
  step->transfer.to = to;
  step->transfer.from = from;
  step->transfer.size = size;
}

static void prepare_fill(offload_host_step *step, const offload_fill *fill) {
  offload_host_prepare_copy(step, offload_host_address(fill->to), NULL, fill->to.size);
  unsigned char pattern[8];
  for (size_t i = 0; i < sizeof pattern; i++)
    pattern[i] = fill->pattern[i & (fill->pattern_size - 1)];
  memcpy(&step->transfer.pattern, pattern, sizeof pattern);
}

static void prepare_control(offload_host_step *step, const offload_command *command) {
  const offload_control *control = &command->control;
  *step = (offload_host_step){.cost = command->kind == OFFLOAD_LOOP ? LONG : 0,
                              .control = {.flag = offload_host_address(control->flag),
                                          .trips = offload_host_address(control->trips),
                                          .flag_size = control->flag.size,
                                          .mask = control->mask,
                                          .max_trips = control->max_trips}};
}

void offload_host_prepare(offload_host_step *step, const offload_command *command,
                          uint32_t threads) {
  switch (command->kind) {
  case OFFLOAD_LAUNCH: prepare_launch(step, &command->launch, threads); break;
  case OFFLOAD_COPY:
    offload_host_prepare_copy(step, offload_host_address(command->copy.to),
                              offload_host_address(command->copy.from), command->copy.to.size);
    break;
  case OFFLOAD_FILL: prepare_fill(step, &command->fill); break;
  case OFFLOAD_LOOP:
  case OFFLOAD_BRANCH: prepare_control(step, command); break;
  case OFFLOAD_NOTHING: *step = (offload_host_step){0}; break;
  }
  step->kind = command->kind;
}

static void fill_bytes(char *to, uint64_t size, uint64_t pattern) {
  if (pattern == (pattern & 0xff) * 0x0101010101010101U) {
    memset(to, (int)(pattern & 0xff), size);
    return;
  }
  const uint64_t line[8] = {pattern, pattern, pattern, pattern, pattern, pattern, pattern, pattern};
  for (; size >= sizeof line; size -= sizeof line, to += sizeof line) memcpy(to, line, sizeof line);
  memcpy(to, line, size);
}

void offload_host_run_units(const offload_host_step *step, uint64_t first, uint64_t last,
                            char *scratch) {
  if (step->kind == OFFLOAD_LAUNCH) {
    char *storage = scratch ? scratch + step->launch.local_bytes : NULL;
    step->launch.function->kernel.entry(step->arguments, &step->launch.grid, first, last, scratch,
                                        storage);
    return;
  }
  uint64_t start = first * OFFLOAD_HOST_TRANSFER_UNIT;
  uint64_t end = last == step->units ? step->transfer.size : last * OFFLOAD_HOST_TRANSFER_UNIT;
  if (step->kind == OFFLOAD_COPY)
    memcpy(step->transfer.to + start, step->transfer.from + start, end - start);
  else if (step->kind == OFFLOAD_FILL)
    fill_bytes(step->transfer.to + start, end - start, step->transfer.pattern);
}
