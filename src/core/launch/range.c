/* Checking a launch's range, and choosing its group size. */
#include <inttypes.h>

#include "core/launch/launch.h"
#include "core/program/offsets.h"
#include "language/implicit.h"

static offload_status read_sizes(const offload_number *numbers, uint32_t count, const char *what,
                                 int64_t least, int64_t *sizes) {
  for (uint32_t i = 0; i < count; i++)
    if (!offload_exact_integer(numbers[i], &sizes[i]) || sizes[i] < least)
      return offload_fail(OFFLOAD_INVALID,
                          "a %s size must be an integer of %" PRId64 " or more, got %s", what,
                          least, offload_number_text(numbers[i]).text);
  return OFFLOAD_OK;
}

static uint32_t group_limit(const offload_kernel *kernel) {
  return kernel->info.max_group ? kernel->info.max_group : kernel->device->info->max_group;
}

static offload_status take_group(const offload_kernel *kernel, const int64_t *sizes,
                                 offload_range *range) {
  const uint32_t *required = kernel->signature->required_group;
  uint64_t items = 1;
  for (uint32_t i = 0; i < 3; i++) {
    uint32_t most = kernel->device->info->max_group_sizes[i];
    if (required[0] && sizes[i] != required[i])
      return offload_fail(OFFLOAD_INVALID, "it requires the group { %u, %u, %u }", required[0],
                          required[1], required[2]);
    if (sizes[i] > most)
      return offload_fail(OFFLOAD_INVALID,
                          "the group size %" PRId64
                          " is above the limit of %u in dimension %u on %s",
                          sizes[i], most, i + 1, kernel->device->id);
    if (range->global[i] % (uint64_t)sizes[i])
      return offload_fail(OFFLOAD_INVALID,
                          "the %sgroup size %" PRId64 " does not divide the range %" PRIu64,
                          required[0] ? "required " : "", sizes[i], range->global[i]);
    range->group[i] = (uint32_t)sizes[i];
    items *= range->group[i];
  }
  if (items <= group_limit(kernel)) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID,
                      "a group of %" PRIu64 " work-items is above its limit of %u on %s", items,
                      group_limit(kernel), kernel->device->id);
}

/* The largest divisor up to `preferred`; where that is poor, the smallest above it up to `most`. */
static uint32_t best_divisor(uint64_t size, uint32_t preferred, uint32_t most) {
  uint32_t below = size < preferred ? (uint32_t)size : preferred;
  while (size % below) below--;
  for (uint32_t above = preferred + 1; below < preferred / 8 && above <= most && above <= size;
       above++)
    if (size % above == 0) return above;
  return below;
}

static void choose_group(offload_kernel *kernel, offload_range *range) {
  if (memcmp(kernel->searched.global, range->global, sizeof range->global) == 0) {
    memcpy(range->group, kernel->searched.group, sizeof range->group);
    return;
  }
  uint32_t most = group_limit(kernel),
           room = kernel->info.preferred_group ? kernel->info.preferred_group : 256;
  if (room > most) room = most;
  for (uint32_t i = 0; i < 3; i++) {
    uint32_t limit = kernel->device->info->max_group_sizes[i],
             preferred = room < limit ? room : limit;
    uint64_t size = range->global[i];
    if (kernel->info.uneven_groups)
      range->group[i] = size < preferred ? (uint32_t)size : preferred;
    else
      range->group[i] = best_divisor(size, preferred, most < limit ? most : limit);
    if (range->group[i] <= 1) continue;
    room = room > range->group[i] ? room / range->group[i] : 1;
    most /= range->group[i];
    if (room > most) room = most;
  }
  if (kernel->built) kernel->searched = *range;
}

static offload_status check_group_count(const offload_kernel *kernel, const offload_range *range) {
  for (uint32_t i = 0; i < 3; i++) {
    uint64_t most = kernel->device->info->max_groups[i];
    if (most && range->global[i] > most && (range->global[i] - 1) / range->group[i] >= most)
      return offload_fail(OFFLOAD_INVALID,
                          "the range %" PRIu64 " needs more than the %" PRIu64
                          " groups that %s allows in dimension %u",
                          range->global[i], most, kernel->device->id, i + 1);
  }
  return OFFLOAD_OK;
}

static offload_status set_range(offload_kernel *kernel, const offload_value *value,
                                offload_range *range) {
  bool listed = value->kind == OFFLOAD_VALUE_LIST;
  uint32_t dimensions = listed ? value->list.count : 1,
           grouped = listed ? value->list.group_count : 0;
  if ((!listed && value->kind != OFFLOAD_VALUE_NUMBER) || dimensions < 1 || dimensions > 3)
    return offload_fail(OFFLOAD_INVALID,
                        "expected a range (n, or { nx, ny, nz, group = ... }), got %s",
                        offload_value_text(value).text);
  if (grouped && grouped != dimensions)
    return offload_fail(OFFLOAD_INVALID, "the range has %u dimensions, but its group has %u",
                        dimensions, grouped);
  int64_t global[3] = {1, 1, 1}, group[3] = {1, 1, 1}, items;
  OFFLOAD_TRY(
      read_sizes(listed ? value->list.items : &value->number, dimensions, "range's", 0, global));
  if (__builtin_mul_overflow(global[0], global[1], &items) ||
      __builtin_mul_overflow(items, global[2], &items))
    return offload_fail(OFFLOAD_INVALID,
                        "the range is too large: its count of work-items overflows");
  *range = (offload_range){
      {(uint64_t)global[0], (uint64_t)global[1], (uint64_t)global[2]}, {1, 1, 1}, dimensions};
  const uint32_t *required = kernel->signature->required_group;
  if (grouped) OFFLOAD_TRY(read_sizes(value->list.group, grouped, "group's", 1, group));
  for (uint32_t i = 0; !grouped && required[0] && i < 3; i++) group[i] = required[i];
  if (grouped || required[0])
    OFFLOAD_TRY(take_group(kernel, group, range));
  else if (items)
    choose_group(kernel, range);
  return check_group_count(kernel, range);
}

/* Takes the most usual ranges, those of one dimension, where they are plainly right. */
static bool set_usual_range(const offload_kernel *kernel, const offload_value *value,
                            offload_range *range) {
  bool listed = value->kind == OFFLOAD_VALUE_LIST;
  const offload_number *size = listed ? value->list.items : &value->number,
                       *group = value->list.group;
  if ((listed ? value->list.count != 1 : value->kind != OFFLOAD_VALUE_NUMBER) ||
      size->kind != OFFLOAD_INTEGER || size->integer < 1)
    return false;
  uint64_t global = (uint64_t)size->integer, items = kernel->searched.group[0];
  const offload_device_info *info = kernel->device->info;
  if (kernel->signature->required_group[0] || (info->max_groups[0] && global > info->max_groups[0]))
    return false;
  if (listed && value->list.group_count) {
    items = (uint64_t)group->integer;
    if (!kernel->built || value->list.group_count != 1 || group->kind != OFFLOAD_INTEGER ||
        items - 1 >= group_limit(kernel) || items > info->max_group_sizes[0] || global % items)
      return false;
  } else if (kernel->searched.global[0] != global || kernel->searched.dimensions != 1) {
    return false;
  }
  *range = (offload_range){{global, 1, 1}, {(uint32_t)items, 1, 1}, 1};
  return true;
}

static offload_status read_offset(const offload_value *range, int64_t *offset) {
  if (range->list.offset_count != range->list.count)
    return offload_fail(OFFLOAD_INVALID, "the range has %u dimensions, but its offset has %u",
                        range->list.count, range->list.offset_count);
  for (uint32_t i = 0; i < range->list.count; i++) {
    int64_t size = 0;
    if (!offload_exact_integer(range->list.offset[i], &offset[i]) || offset[i] < 0)
      return offload_fail(OFFLOAD_INVALID, "an offset must be an integer of 0 or more, got %s",
                          offload_number_text(range->list.offset[i]).text);
    if (offload_exact_integer(range->list.items[i], &size) && size > INT64_MAX - offset[i])
      return offload_fail(OFFLOAD_INVALID, "the range is too large: with its offset it overflows");
  }
  return OFFLOAD_OK;
}

offload_status offload_kernel_for_offset(const offload_value *range, offload_kernel **kernel) {
  int64_t offset[3] = {0};
  offload_kernel *given = *kernel;
  offload_status status = offload_has_offset(range) ? read_offset(range, offset) : OFFLOAD_OK;
  if (status == OFFLOAD_OK && (offset[0] || offset[1] || offset[2]))
    status = offload_kernel_shifted(given, kernel);
  if (status == OFFLOAD_OK) return status;
  return offload_fail(status, "kernel '%s': %s", given->signature->name, offload_error_message());
}

void offload_set_offset(const offload_kernel *kernel, const offload_value *range,
                        unsigned char *arguments) {
  const offload_parameter *place =
      offload_has_offset(range) ? offload_offset_of(kernel->signature) : NULL;
  if (place) read_offset(range, (int64_t *)(arguments + place->offset));
}

offload_status offload_check_range(offload_kernel *kernel, const offload_value *value,
                                   offload_range *range) {
  offload_range checked;
  offload_status status = set_range(kernel, value, &checked);
  if (status != OFFLOAD_OK)
    return offload_fail(status, "kernel '%s': %s", kernel->signature->name,
                        offload_error_message());
  *range = checked;
  return OFFLOAD_OK;
}

offload_status offload_set_range(offload_kernel *kernel, const offload_value *value,
                                 offload_range *range) {
  if (set_usual_range(kernel, value, range)) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_kernel_build(kernel));
  return offload_check_range(kernel, value, range);
}
