#include "core/memory/foreign.h"

#include "core/memory/area.h"
#include "core/memory/leftovers.h"
#include "core/memory/pin.h"

typedef struct keeper {
  offload_object object;
  void (*release)(void *context);
  void *context;
} keeper;

static void destroy_keeper(void *object) {
  keeper *owner = object;
  if (owner->release) owner->release(owner->context);
  free(owner);
}

static offload_status read_axes(const offload_view *view, offload_axis *axes) {
  if (!offload_is_element_type(view->type))
    return offload_fail(OFFLOAD_INVALID, "the view's type is no element type");
  if ((unsigned)view->kind > OFFLOAD_SHARED_MEMORY)
    return offload_fail(OFFLOAD_INVALID, "the view's kind is no kind of memory");
  if (view->rank > OFFLOAD_MAX_RANK)
    return offload_fail(OFFLOAD_INVALID, "the view's rank is above %d", OFFLOAD_MAX_RANK);
  offload_shape shape = {.rank = view->rank};
  memcpy(shape.sizes, view->shape, view->rank * sizeof *shape.sizes);
  uint64_t bytes;
  OFFLOAD_TRY(offload_shape_bytes(&shape, view->type, &bytes));
  offload_dense_axes(&shape, axes);
  bool strided = false;
  for (uint32_t i = 0; i < view->rank; i++) strided |= view->strides[i] != 0;
  for (uint32_t i = 0; strided && i < view->rank; i++) axes[i].stride = view->strides[i];
  return OFFLOAD_OK;
}

static offload_status make_revocable(offload_block *block) {
  block->wrapping = offload_new(sizeof *block->wrapping, free);
  if (!block->wrapping) return OFFLOAD_NO_MEMORY;
  block->wrapping->block = block;
  return OFFLOAD_OK;
}

offload_status offload_array_wrap(offload_device *device, const offload_view *view,
                                  void (*release)(void *context), void *context,
                                  offload_array **array) {
  offload_axis axes[OFFLOAD_MAX_RANK] = {0};
  uint64_t extent = 0, offset = view->address ? 0 : view->offset;
  OFFLOAD_TRY(read_axes(view, axes));
  OFFLOAD_TRY(offload_layout_extent(view->type, view->rank, axes, &extent));
  if (extent && !view->address && !view->handle)
    return offload_fail(OFFLOAD_INVALID, "the view has neither an address nor a handle");
  if ((uintptr_t)view->address % offload_type_size(view->type))
    return offload_fail(OFFLOAD_INVALID, "the view's address is misaligned for %s",
                        offload_type_names[view->type]);
  if (offset > INT64_MAX) return offload_fail(OFFLOAD_INVALID, "the view's offset is too large");
  keeper *owner = offload_new(sizeof *owner, destroy_keeper);
  if (!owner) return OFFLOAD_NO_MEMORY;
  offload_memory request = {.kind = view->kind,
                            .origin = OFFLOAD_WRAPPED,
                            .size = offset + extent,
                            .address = (uintptr_t)view->address,
                            .handle = view->address ? NULL : view->handle};
  if (!extent) request = (offload_memory){.size = 256}; /* there is nothing to wrap */
  offload_block *block = NULL;
  offload_runtime_sweep(device->runtime);
  offload_status status = offload_block_acquire(device, request, owner, NULL, &block);
  if (status == OFFLOAD_OK) status = make_revocable(block);
  if (status == OFFLOAD_OK && extent) status = offload_area_join(block, offset);
  if (status == OFFLOAD_OK)
    status = offload_array_strided(block, offset, view->type, view->rank, axes, array);
  if (status == OFFLOAD_OK) {
    owner->release = release;
    owner->context = context;
  }
  offload_release(block);
  offload_release(owner);
  return status;
}

offload_status offload_wrapping_revoke(const offload_wrapping *wrapping) {
  offload_block *block = wrapping->block;
  if (!block) return OFFLOAD_OK;
  offload_runtime *runtime = block->resource.device->runtime;
  /* A wait ends early to report each failure of the script's work, which must not stop this. */
  offload_status status = OFFLOAD_OK;
  for (int failures = 0; !offload_uses_idle(block->uses, OFFLOAD_WRITE); failures++) {
    if (status == OFFLOAD_INTERRUPTED || failures > 2 * (OFFLOAD_READERS + 1)) return status;
    runtime->holds_faults++;
    status = offload_uses_wait(block->uses, OFFLOAD_WRITE);
    runtime->holds_faults--;
  }
  offload_block *held = block->arrays ? offload_retain(block) : NULL;
  runtime->block_changes++;
  offload_area_leave(block);
  offload_revoke_pins(block);
  offload_block_revoke(block);
  offload_release(held);
  return OFFLOAD_OK;
}

offload_status offload_array_expose(const offload_array *array, offload_view *view) {
  offload_block *block = array->block, *original = offload_pinned_block(block);
  if (block->revoked) return offload_block_refuse_revoked();
  /* The application may write a new array at once, so erasing it must not come later. */
  if (offload_has_leftovers(block)) OFFLOAD_TRY(offload_block_wait(block, OFFLOAD_WRITE));
  OFFLOAD_TRY(offload_area_join(original, 0));
  const offload_memory *memory = &block->memory;
  *view = (offload_view){.type = array->type,
                         .rank = array->rank,
                         .kind = memory->kind,
                         .handle = memory->handle,
                         .offset = array->offset};
  for (uint32_t i = 0; i < array->rank; i++) {
    view->shape[i] = array->axes[i].size;
    view->strides[i] = array->axes[i].stride;
  }
  if (memory->address) view->address = (void *)(uintptr_t)(memory->address + array->offset);
  if (memory->host) view->host = (char *)memory->host + array->offset;
  block->external = original->external = true;
  return OFFLOAD_OK;
}
