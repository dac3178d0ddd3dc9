/* Typed, shaped views of blocks. An array never changes; its elements do. */
#ifndef OFFLOAD_CORE_MEMORY_ARRAY_H
#define OFFLOAD_CORE_MEMORY_ARRAY_H

#include <offload_view.h>

#include "core/memory/memory.h"
#include "core/memory/number.h"

typedef struct offload_shape {
  uint32_t rank;
  int64_t sizes[OFFLOAD_MAX_RANK];
} offload_shape;

typedef struct offload_axis {
  int64_t size, stride; /* in elements; a stride is never negative */
} offload_axis;

struct offload_array {
  offload_object object;
  offload_device *device;
  offload_block *block;
  uint64_t offset; /* bytes, of the first element */
  uint64_t extent; /* bytes from there to the end of the last element */
  uint64_t size;   /* elements */
  offload_type type;
  bool contiguous;
  uint32_t rank;
  offload_axis axes[];
};

static inline offload_span offload_array_span(const offload_array *array) {
  return (offload_span){&array->block->memory, array->offset, array->extent};
}

static inline uint64_t offload_array_bytes(const offload_array *array) {
  return array->size * offload_type_size(array->type);
}

/* Refuses negative sizes and overflow. */
offload_status offload_shape_bytes(const offload_shape *shape, offload_type type, uint64_t *bytes);
/* Row-major strides, for a shape that has passed offload_shape_bytes. */
void offload_dense_axes(const offload_shape *shape, offload_axis *axes);

/* Bytes from the first element to the end of the last. Refuses bad strides and overflow. */
offload_status offload_layout_extent(offload_type type, uint32_t rank, const offload_axis *axes,
                                     uint64_t *extent);

offload_shape offload_array_shape(const offload_array *array);

/* "f32[256, 256]" */
offload_text offload_array_text(const offload_array *array);

offload_status offload_array_create(offload_device *device, offload_type type,
                                    const offload_shape *shape, offload_memory_kind kind,
                                    bool exportable, offload_array **array);

/* A row-major array at a byte offset in a block, which it retains. Checks that it fits. */
offload_status offload_array_over(offload_block *block, uint64_t offset, offload_type type,
                                  const offload_shape *shape, offload_array **array);

/* The same, with any strides. */
offload_status offload_array_strided(offload_block *block, uint64_t offset, offload_type type,
                                     uint32_t rank, const offload_axis *axes,
                                     offload_array **array);

/* The same, with the type, shape and strides of `model`. */
offload_status offload_array_like(const offload_array *model, offload_block *block, uint64_t offset,
                                  offload_array **array);

/* Views. Indices and axes count from 0, and have been checked. */
offload_status offload_array_row(const offload_array *array, int64_t index, offload_array **view);
offload_status offload_array_slice(const offload_array *array, uint32_t axis, int64_t first,
                                   int64_t count, offload_array **view);
offload_status offload_array_transpose(const offload_array *array, const uint32_t *order,
                                       offload_array **view);

/* These two fail, naming `clone`, where the strides allow no such view. */
offload_status offload_array_reshape(const offload_array *array, const offload_shape *shape,
                                     offload_array **view);
offload_status offload_array_retype(const offload_array *array, offload_type type,
                                    offload_array **view);

/* Whether the extents of two arrays share a byte. */
bool offload_arrays_overlap(const offload_array *a, const offload_array *b);

/* Whether two arrays have the same device, type and shape. */
bool offload_arrays_alike(const offload_array *a, const offload_array *b);

/* Whether two arrays share memory other than element for element. */
bool offload_arrays_overlap_unevenly(const offload_array *a, const offload_array *b);

#endif
