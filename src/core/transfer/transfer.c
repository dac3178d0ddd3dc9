#include "core/transfer/transfer.h"

#include "core/launch/launch.h"
#include "core/memory/leftovers.h"
#include "core/memory/pin.h"
#include "core/memory/staging.h"
#include "core/transfer/strided.h"

/* Between two devices that cannot reach each other, bytes pass through this much host memory. */
enum { RELAY_BYTES = 64 << 20 };

void offload_plan_free(offload_plan *plan) {
  for (uint32_t i = 0; i < plan->count; i++) {
    if (plan->kernels[i]) free((void *)plan->commands[i].launch.arguments);
    offload_release(plan->kernels[i]);
  }
  offload_release(plan->temporary);
  *plan = (offload_plan){0};
}

static offload_status add_strided(offload_plan *plan, const offload_array *to,
                                  const offload_array *from, const void *element) {
  OFFLOAD_TRY(offload_strided_launch(to, from, element, &plan->commands[plan->count],
                                     &plan->kernels[plan->count]));
  plan->count++;
  return OFFLOAD_OK;
}

offload_status offload_plan_fill(const offload_array *to, const void *element, offload_plan *plan) {
  *plan = (offload_plan){0};
  if (to->size == 0) return OFFLOAD_OK;
  /* No driver has a fill of 16 bytes and few have a fast one of 8. Zeros and ones need only 4. */
  uint32_t size = offload_type_size(to->type);
  while (size > 4 && memcmp(element, (const char *)element + size / 2, size / 2) == 0) size /= 2;
  offload_fill fill = {.to = offload_array_span(to), .pattern_size = size};
  if (!to->contiguous || size > sizeof fill.pattern) return add_strided(plan, to, NULL, element);
  memcpy(fill.pattern, element, size);
  plan->commands[plan->count++] = (offload_command){OFFLOAD_FILL, .fill = fill};
  return OFFLOAD_OK;
}

static offload_status add_copy(offload_plan *plan, const offload_array *to,
                               const offload_array *from) {
  if (!to->contiguous || !from->contiguous) return add_strided(plan, to, from, NULL);
  plan->commands[plan->count++] =
      (offload_command){OFFLOAD_COPY, .copy = {offload_array_span(to), offload_array_span(from)}};
  return OFFLOAD_OK;
}

static offload_status create_like(const offload_array *array, offload_array **made) {
  offload_shape shape = offload_array_shape(array);
  return offload_array_create(array->device, array->type, &shape, OFFLOAD_DEVICE_MEMORY, false,
                              made);
}

static offload_status check_alike(const offload_array *to, const offload_array *from) {
  bool alike = to->type == from->type && to->rank == from->rank;
  for (uint32_t i = 0; alike && i < to->rank; i++) alike = to->axes[i].size == from->axes[i].size;
  if (alike) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "cannot copy %s into %s: type and shape must be equal",
                      offload_array_text(from).text, offload_array_text(to).text);
}

offload_status offload_plan_copy(const offload_array *to, const offload_array *from,
                                 offload_plan *plan) {
  *plan = (offload_plan){0};
  OFFLOAD_TRY(check_alike(to, from));
  if (to->device != from->device)
    return offload_fail(OFFLOAD_INVALID,
                        "this copy must stay on one device, but goes from %s to %s",
                        from->device->id, to->device->id);
  if (to->size == 0) return OFFLOAD_OK;
  if (!offload_arrays_overlap(to, from)) return add_copy(plan, to, from);
  OFFLOAD_TRY(create_like(from, &plan->temporary));
  offload_status status = add_copy(plan, plan->temporary, from);
  if (status == OFFLOAD_OK) status = add_copy(plan, to, plan->temporary);
  if (status != OFFLOAD_OK) offload_plan_free(plan);
  return status;
}

static offload_status run_plan(offload_device *device, offload_plan *plan) {
  offload_status status = offload_device_ready(device);
  for (uint32_t i = 0; i < plan->count && status == OFFLOAD_OK; i++)
    status = offload_submit(device->queue, &plan->commands[i], plan->kernels[i]);
  offload_plan_free(plan);
  return status;
}

static offload_status copy_on_device(const offload_array *to, const offload_array *from) {
  offload_plan plan;
  OFFLOAD_TRY(offload_plan_copy(to, from, &plan));
  if (plan.temporary) offload_will_overwrite(offload_array_span(plan.temporary));
  if (to->contiguous && to->block != from->block) offload_will_overwrite(offload_array_span(to));
  return run_plan(to->device, &plan);
}

static char *host_address(const offload_array *array) {
  return array->block->memory.host ? (char *)array->block->memory.host + array->offset : NULL;
}

/* Needs no kernel: where the host cannot reach the view, all of its extent travels. */
static offload_status scatter_by_host(const offload_array *to, const void *bytes, bool repeat) {
  if (host_address(to)) {
    OFFLOAD_TRY(offload_block_wait(to->block, OFFLOAD_WRITE));
    offload_scatter(to, host_address(to), bytes, repeat);
    return OFFLOAD_OK;
  }
  void *extent = malloc(to->extent);
  if (!extent) return offload_out_of_memory();
  offload_status status = offload_download(extent, offload_array_span(to));
  if (status == OFFLOAD_OK) {
    offload_scatter(to, extent, bytes, repeat);
    status = offload_upload(offload_array_span(to), extent);
  }
  free(extent);
  return status;
}

static offload_status gather_by_host(const offload_array *from, void *bytes) {
  if (host_address(from)) {
    OFFLOAD_TRY(offload_block_wait(from->block, OFFLOAD_READ));
    offload_gather(from, host_address(from), bytes);
    return OFFLOAD_OK;
  }
  void *extent = malloc(from->extent);
  if (!extent) return offload_out_of_memory();
  offload_status status = offload_download(extent, offload_array_span(from));
  if (status == OFFLOAD_OK) offload_gather(from, extent, bytes);
  free(extent);
  return status;
}

offload_status offload_array_fill(const offload_array *to, const void *element) {
  offload_plan plan;
  offload_status status = offload_plan_fill(to, element, &plan);
  if (status == OFFLOAD_UNSUPPORTED) return scatter_by_host(to, element, true);
  return status == OFFLOAD_OK ? run_plan(to->device, &plan) : status;
}

offload_status offload_array_write(const offload_array *to, const void *bytes) {
  if (to->contiguous) return offload_upload(offload_array_span(to), bytes);
  if (host_address(to)) return scatter_by_host(to, bytes, false);
  offload_array *dense = NULL;
  OFFLOAD_TRY(create_like(to, &dense));
  offload_status status = offload_upload(offload_array_span(dense), bytes);
  if (status == OFFLOAD_OK) status = copy_on_device(to, dense);
  offload_release(dense);
  return status == OFFLOAD_UNSUPPORTED ? scatter_by_host(to, bytes, false) : status;
}

offload_status offload_array_read(const offload_array *from, void *bytes) {
  const uint64_t cheap_extent = 1 << 20;
  if (from->contiguous) return offload_download(bytes, offload_array_span(from));
  if (host_address(from) || from->extent <= cheap_extent) return gather_by_host(from, bytes);
  offload_array *dense = NULL;
  offload_status status = create_like(from, &dense);
  if (status == OFFLOAD_OK) status = copy_on_device(dense, from);
  if (status == OFFLOAD_OK) status = offload_download(bytes, offload_array_span(dense));
  offload_release(dense);
  return status == OFFLOAD_UNSUPPORTED || status == OFFLOAD_NO_MEMORY ? gather_by_host(from, bytes)
                                                                      : status;
}

static offload_status relay(const offload_array *to, const offload_array *from) {
  uint64_t total = offload_array_bytes(to);
  bool in_pieces = to->contiguous && from->contiguous && total > RELAY_BYTES &&
                   !offload_arrays_overlap(to, from);
  void *bytes = malloc(in_pieces ? RELAY_BYTES : total);
  if (!bytes) return offload_out_of_memory();
  offload_status status = OFFLOAD_OK;
  for (uint64_t done = 0; in_pieces && done < total && status == OFFLOAD_OK; done += RELAY_BYTES) {
    uint64_t size = total - done < RELAY_BYTES ? total - done : RELAY_BYTES;
    status =
        offload_download(bytes, (offload_span){&from->block->memory, from->offset + done, size});
    if (status == OFFLOAD_OK)
      status = offload_upload((offload_span){&to->block->memory, to->offset + done, size}, bytes);
  }
  if (!in_pieces) status = offload_array_read(from, bytes);
  if (!in_pieces && status == OFFLOAD_OK) status = offload_array_write(to, bytes);
  free(bytes);
  return status;
}

static offload_status copy_between_devices(const offload_array *to, const offload_array *from) {
  OFFLOAD_TRY(offload_device_ready(to->device));
  OFFLOAD_TRY(offload_device_ready(from->device));
  if (to->block->revoked || from->block->revoked) return offload_block_refuse_revoked();
  if (offload_arrays_overlap(to, from)) return relay(to, from);
  offload_span target = offload_array_span(to), source = offload_array_span(from);
  if (to->contiguous && from->contiguous) {
    if (offload_is_pinned(to->device, from->block)) return offload_upload_pinned(target, source);
    if (offload_is_pinned(from->device, to->block)) return offload_download_pinned(target, source);
    /* Shared memory migrates only between the host and its own device. */
    if (from->block->memory.kind != OFFLOAD_SHARED_MEMORY &&
        offload_device_reaches(to->device, from->device))
      return offload_submit(to->device->queue,
                            &(offload_command){OFFLOAD_COPY, .copy = {target, source}}, NULL);
  }
  /* The side that is not plain host memory makes the transfer, and counts it. */
  bool reads_in_place = from->contiguous && host_address(from),
       writes_in_place = to->contiguous && host_address(to);
  if (writes_in_place && (!reads_in_place || offload_is_host_array(to))) {
    offload_will_overwrite(target);
    OFFLOAD_TRY(offload_block_wait(to->block, OFFLOAD_WRITE));
    return offload_array_read(from, host_address(to));
  }
  if (!reads_in_place) return relay(to, from);
  OFFLOAD_TRY(offload_block_wait(from->block, OFFLOAD_READ));
  return offload_array_write(to, host_address(from));
}

offload_status offload_array_copy(const offload_array *to, const offload_array *from) {
  OFFLOAD_TRY(check_alike(to, from));
  if (to->size == 0) return OFFLOAD_OK;
  if (to->device != from->device) return copy_between_devices(to, from);
  offload_status status = copy_on_device(to, from);
  return status == OFFLOAD_UNSUPPORTED ? relay(to, from) : status;
}
