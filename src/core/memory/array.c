#include "core/memory/array.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/memory/area.h"

static offload_text shape_text(const char *prefix, const offload_shape *shape) {
  offload_text result;
  const size_t room = sizeof result.text;
  size_t length = (size_t)snprintf(result.text, room, "%s[", prefix);
  for (uint32_t i = 0; i < shape->rank; i++) {
    if (length > room - 32) {
      length += (size_t)snprintf(result.text + length, room - length, ", ...");
      break;
    }
    length += (size_t)snprintf(result.text + length, room - length, "%s%" PRId64, i ? ", " : "",
                               shape->sizes[i]);
  }
  snprintf(result.text + length, room - length, "]");
  return result;
}

offload_shape offload_array_shape(const offload_array *array) {
  offload_shape shape = {.rank = array->rank};
  for (uint32_t i = 0; i < array->rank; i++) shape.sizes[i] = array->axes[i].size;
  return shape;
}

offload_text offload_array_text(const offload_array *array) {
  offload_shape shape = offload_array_shape(array);
  return shape_text(offload_type_names[array->type], &shape);
}

offload_status offload_shape_bytes(const offload_shape *shape, offload_type type, uint64_t *bytes) {
  /* Sizes of zero are left out of the product, since strides must not overflow either. */
  int64_t product = offload_type_size(type);
  bool empty = false;
  for (uint32_t i = 0; i < shape->rank; i++) {
    int64_t size = shape->sizes[i];
    if (size < 0)
      return offload_fail(OFFLOAD_INVALID, "the shape %s has a negative size",
                          shape_text("", shape).text);
    empty |= size == 0;
    if (size && __builtin_mul_overflow(product, size, &product))
      return offload_fail(OFFLOAD_INVALID, "%s is too large: its size in bytes overflows",
                          shape_text(offload_type_names[type], shape).text);
  }
  *bytes = empty ? 0 : (uint64_t)product;
  return OFFLOAD_OK;
}

static void destroy(void *object) {
  offload_block *block = ((offload_array *)object)->block;
  offload_uncount_array(block);
  offload_release(block);
  free(object);
}

static offload_status check_layout(offload_type type, uint32_t rank, const offload_axis *axes,
                                   uint64_t *bytes, uint64_t *extent) {
  if (rank > OFFLOAD_MAX_RANK)
    return offload_fail(OFFLOAD_INVALID, "an array has at most %d dimensions", OFFLOAD_MAX_RANK);
  offload_shape shape;
  shape.rank = rank;
  for (uint32_t i = 0; i < rank; i++) shape.sizes[i] = axes[i].size;
  OFFLOAD_TRY(offload_shape_bytes(&shape, type, bytes));
  int64_t last = *bytes ? 1 : 0, step;
  for (uint32_t i = 0; *bytes && i < rank; i++) {
    if (axes[i].stride < 0)
      return offload_fail(OFFLOAD_UNSUPPORTED, "negative strides are not supported");
    if (__builtin_mul_overflow(axes[i].size - 1, axes[i].stride, &step) ||
        __builtin_add_overflow(last, step, &last))
      return offload_fail(OFFLOAD_INVALID, "the strides overflow");
  }
  if (__builtin_mul_overflow(last, offload_type_size(type), &last))
    return offload_fail(OFFLOAD_INVALID, "the strides overflow");
  *extent = (uint64_t)last;
  return OFFLOAD_OK;
}

offload_status offload_layout_extent(offload_type type, uint32_t rank, const offload_axis *axes,
                                     uint64_t *extent) {
  uint64_t bytes;
  return check_layout(type, rank, axes, &bytes, extent);
}

offload_status offload_array_strided(offload_block *block, uint64_t offset, offload_type type,
                                     uint32_t rank, const offload_axis *axes,
                                     offload_array **array) {
  uint64_t bytes = 0, extent = 0;
  OFFLOAD_TRY(check_layout(type, rank, axes, &bytes, &extent));
  if (extent == 0) offset = 0;
  if (offset > block->memory.size || extent > block->memory.size - offset)
    return offload_fail(OFFLOAD_INVALID,
                        "%" PRIu64 " bytes at offset %" PRIu64 " lie outside memory of %" PRIu64
                        " bytes",
                        extent, offset, block->memory.size);
  if (offset % offload_type_size(type))
    return offload_fail(OFFLOAD_INVALID,
                        "byte offset %" PRIu64 " is misaligned for %s; clone the array first",
                        offset, offload_type_names[type]);
  offload_array *made = offload_new(sizeof *made + rank * sizeof *axes, destroy);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->device = block->resource.device;
  made->block = offload_retain(block);
  offload_count_array(block);
  made->offset = offset;
  made->extent = extent;
  made->size = bytes / offload_type_size(type);
  made->type = type;
  made->rank = rank;
  made->contiguous = true;
  int64_t dense = 1;
  for (uint32_t i = rank; i-- > 0;) {
    made->axes[i] = axes[i];
    if (bytes && axes[i].size != 1 && axes[i].stride != dense) made->contiguous = false;
    dense *= axes[i].size;
  }
  *array = made;
  return OFFLOAD_OK;
}

offload_status offload_array_like(const offload_array *model, offload_block *block, uint64_t offset,
                                  offload_array **array) {
  return offload_array_strided(block, offset, model->type, model->rank, model->axes, array);
}

void offload_dense_axes(const offload_shape *shape, offload_axis *axes) {
  int64_t stride = 1;
  for (uint32_t i = shape->rank; i-- > 0;) {
    axes[i] = (offload_axis){shape->sizes[i], stride};
    if (shape->sizes[i]) stride *= shape->sizes[i];
  }
}

offload_status offload_array_over(offload_block *block, uint64_t offset, offload_type type,
                                  const offload_shape *shape, offload_array **array) {
  uint64_t bytes;
  OFFLOAD_TRY(offload_shape_bytes(shape, type, &bytes));
  offload_axis axes[OFFLOAD_MAX_RANK];
  axes[0] = (offload_axis){0};
  offload_dense_axes(shape, axes);
  return offload_array_strided(block, offset, type, shape->rank, axes, array);
}

offload_status offload_array_create(offload_device *device, offload_type type,
                                    const offload_shape *shape, offload_memory_kind kind,
                                    bool exportable, offload_array **array) {
  uint64_t bytes = 0;
  OFFLOAD_TRY(offload_shape_bytes(shape, type, &bytes));
  offload_block *block;
  OFFLOAD_TRY(offload_block_allocate(device, kind, bytes, exportable, &block));
  offload_status status = offload_array_over(block, 0, type, shape, array);
  offload_release(block);
  return status;
}

static uint64_t offset_along(const offload_array *array, uint32_t axis, int64_t index) {
  return array->offset +
         (uint64_t)index * (uint64_t)array->axes[axis].stride * offload_type_size(array->type);
}

offload_status offload_array_row(const offload_array *array, int64_t index, offload_array **view) {
  return offload_array_strided(array->block, offset_along(array, 0, index), array->type,
                               array->rank - 1, array->axes + 1, view);
}

offload_status offload_array_slice(const offload_array *array, uint32_t axis, int64_t first,
                                   int64_t count, offload_array **view) {
  offload_axis axes[OFFLOAD_MAX_RANK];
  memcpy(axes, array->axes, array->rank * sizeof *axes);
  axes[axis].size = count;
  return offload_array_strided(array->block, offset_along(array, axis, first), array->type,
                               array->rank, axes, view);
}

offload_status offload_array_transpose(const offload_array *array, const uint32_t *order,
                                       offload_array **view) {
  offload_axis axes[OFFLOAD_MAX_RANK] = {0};
  for (uint32_t i = 0; i < array->rank; i++) axes[i] = array->axes[order[i]];
  return offload_array_strided(array->block, array->offset, array->type, array->rank, axes, view);
}

/* Walks both shapes from the last axis. `run` is what is left of the old axes that
 * have been joined so far, which they can be only where their strides line up. */
static bool restride(const offload_array *array, const offload_shape *shape, offload_axis *axes) {
  offload_axis run = {1, 1};
  uint32_t old = array->rank;
  for (uint32_t i = shape->rank; i-- > 0;) {
    int64_t size = shape->sizes[i];
    while (run.size % size && old > 0) {
      offload_axis next = array->axes[--old];
      if (run.size == 1)
        run = next;
      else if (next.size == 1 || next.stride == run.size * run.stride)
        run.size *= next.size;
      else
        return false;
    }
    axes[i] = (offload_axis){size, run.stride};
    run = (offload_axis){run.size / size, run.stride * size};
  }
  return true;
}

offload_status offload_array_reshape(const offload_array *array, const offload_shape *shape,
                                     offload_array **view) {
  uint64_t bytes = 0;
  OFFLOAD_TRY(offload_shape_bytes(shape, array->type, &bytes));
  if (bytes != offload_array_bytes(array))
    return offload_fail(OFFLOAD_INVALID,
                        "cannot reshape %s to %s: it has %" PRIu64 " elements, not %" PRIu64,
                        offload_array_text(array).text, shape_text("", shape).text, array->size,
                        bytes / offload_type_size(array->type));
  if (array->contiguous)
    return offload_array_over(array->block, array->offset, array->type, shape, view);
  offload_axis axes[OFFLOAD_MAX_RANK] = {0};
  if (!restride(array, shape, axes))
    return offload_fail(OFFLOAD_INVALID,
                        "cannot reshape this strided view of %s to %s; clone it first",
                        offload_array_text(array).text, shape_text("", shape).text);
  return offload_array_strided(array->block, array->offset, array->type, shape->rank, axes, view);
}

offload_status offload_array_retype(const offload_array *array, offload_type type,
                                    offload_array **view) {
  int64_t old_size = offload_type_size(array->type), new_size = offload_type_size(type);
  if (old_size == new_size)
    return offload_array_strided(array->block, array->offset, type, array->rank, array->axes, view);
  uint32_t rank = array->rank ? array->rank : 1;
  offload_axis axes[OFFLOAD_MAX_RANK] = {{1, 1}}, *last = &axes[rank - 1];
  memcpy(axes, array->axes, array->rank * sizeof *axes);
  if (last->size * old_size % new_size)
    return offload_fail(
        OFFLOAD_INVALID,
        "cannot view %s as %s: a row of %" PRId64 " bytes is no whole number of elements",
        offload_array_text(array).text, offload_type_names[type], last->size * old_size);
  bool possible = last->size <= 1 || last->stride == 1;
  *last = (offload_axis){last->size * old_size / new_size, 1};
  for (uint32_t i = 0; i + 1 < rank; i++) {
    if (axes[i].size > 1 && axes[i].stride * old_size % new_size) possible = false;
    axes[i].stride = axes[i].stride * old_size / new_size;
  }
  if (!possible && array->size)
    return offload_fail(OFFLOAD_INVALID, "cannot view this strided %s as %s; clone it first",
                        offload_array_text(array).text, offload_type_names[type]);
  return offload_array_strided(array->block, array->offset, type, rank, axes, view);
}

bool offload_arrays_overlap(const offload_array *a, const offload_array *b) {
  if (a->block->uses != b->block->uses || !a->extent || !b->extent) return false;
  if (a->block == b->block)
    return a->offset < b->offset + b->extent && b->offset < a->offset + a->extent;
  offload_place first = offload_array_place(a), second = offload_array_place(b);
  /* Blocks that share their uses but cannot be compared are assumed to overlap. */
  return first.space != second.space || offload_compare_places(&first, &second) == 0;
}

bool offload_arrays_overlap_unevenly(const offload_array *a, const offload_array *b) {
  if (!offload_arrays_overlap(a, b)) return false;
  bool same = a->block == b->block && a->offset == b->offset && a->rank == b->rank &&
              offload_type_size(a->type) == offload_type_size(b->type) &&
              memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0;
  return !same;
}

bool offload_arrays_alike(const offload_array *a, const offload_array *b) {
  bool same = a->device == b->device && a->type == b->type && a->rank == b->rank;
  for (uint32_t i = 0; same && i < a->rank; i++) same = a->axes[i].size == b->axes[i].size;
  return same;
}
