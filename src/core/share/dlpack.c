#include "core/share/dlpack.h"

#include <stdio.h>

#include "core/device/drivers.h"
#include "core/device/loan.h"
#include "core/device/selector.h"

/* DLPack 1's layouts. Debian's header predates the versioned one. */
typedef struct tensor_layout {
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} tensor_layout;

typedef struct plain_tensor {
  tensor_layout layout;
  void *context;
  void (*deleter)(struct plain_tensor *tensor);
} plain_tensor;

typedef struct versioned_tensor {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct versioned_tensor *tensor);
  uint64_t flags;
  tensor_layout layout;
} versioned_tensor;

enum { SIGNED = 0, UNSIGNED = 1, FLOATING = 2, COMPLEX = 5, BOOLEAN = 6, READ_ONLY = 1 };
enum { CPU = 1, CUDA = 2, CUDA_HOST = 3, OPENCL = 4, CUDA_MANAGED = 13 };

static uint8_t code_of(offload_type type) {
  if (type <= OFFLOAD_U64) return type % 2 ? UNSIGNED : SIGNED;
  return type == OFFLOAD_BOOL ? BOOLEAN : offload_is_complex(type) ? COMPLEX : FLOATING;
}

typedef struct lent_tensor {
  union {
    plain_tensor plain;
    versioned_tensor versioned;
  };
  int64_t shape[OFFLOAD_MAX_RANK], strides[OFFLOAD_MAX_RANK];
} lent_tensor;

static void return_plain(plain_tensor *tensor) { offload_return_loan(tensor->context); }
static void return_versioned(versioned_tensor *tensor) { offload_return_loan(tensor->context); }

offload_status offload_export_tensor(offload_array *array, bool versioned, void **tensor) {
  const offload_device *device = array->device;
  offload_view view;
  OFFLOAD_TRY(offload_block_wait(array->block, OFFLOAD_WRITE));
  OFFLOAD_TRY(offload_array_expose(array, &view));
  tensor_layout layout = {.data = view.address,
                          .device_type = device->backend->dlpack_device,
                          .device_id = (int32_t)device->info->path[0],
                          .rank = (int32_t)view.rank,
                          .code = code_of(view.type),
                          .bits = (uint8_t)(8 * offload_type_size(view.type)),
                          .lanes = 1};
  if (layout.device_type == CUDA && view.kind != OFFLOAD_DEVICE_MEMORY) {
    /* DLPack gives page-locked and managed memory the id 0, as they belong to no one device. */
    layout.device_type = view.kind == OFFLOAD_HOST_MEMORY ? CUDA_HOST : CUDA_MANAGED;
    layout.device_id = 0;
    if (view.host) layout.data = view.host;
  } else if (layout.device_type == OPENCL && view.handle) {
    layout.data = view.handle;
    layout.byte_offset = view.offset;
  } else if (layout.device_type == OPENCL || !layout.device_type) {
    if (!view.host)
      return offload_fail(
          OFFLOAD_UNSUPPORTED,
          "DLPack cannot describe this memory of %s; copy the array to the host device",
          device->id);
    layout.data = view.host;
    layout.device_type = CPU;
    layout.device_id = 0;
  }
  offload_loan *loan;
  void *space;
  OFFLOAD_TRY(offload_lend(array->device->runtime, array, sizeof(lent_tensor), &loan, &space));
  lent_tensor *lent = space;
  layout.shape = memcpy(lent->shape, view.shape, sizeof lent->shape);
  layout.strides = memcpy(lent->strides, view.strides, sizeof lent->strides);
  if (versioned)
    lent->versioned = (versioned_tensor){1, 0, loan, return_versioned, 0, layout};
  else
    lent->plain = (plain_tensor){layout, loan, return_plain};
  *tensor = lent;
  return OFFLOAD_OK;
}

static void delete_plain(void *context) {
  plain_tensor *tensor = context;
  if (tensor->deleter) tensor->deleter(tensor);
}

static void delete_versioned(void *context) {
  versioned_tensor *tensor = context;
  if (tensor->deleter) tensor->deleter(tensor);
}

/* Both the host and CUDA can reach page-locked and managed memory. */
static bool is_memory_of(int32_t type, const offload_device *device) {
  int32_t own = device->backend->dlpack_device;
  return type == own ||
         ((type == CUDA_HOST || type == CUDA_MANAGED) && (own == CUDA || own == CPU));
}

static offload_status find_device(offload_runtime *runtime, int32_t type, int32_t id,
                                  offload_device **device) {
  if (*device) {
    if (is_memory_of(type, *device)) return OFFLOAD_OK;
    return offload_fail(OFFLOAD_INVALID, "a tensor of DLPack device type %d is not memory of %s",
                        type, (*device)->id);
  }
  type = type == CUDA_MANAGED ? CUDA : type == CUDA_HOST ? CPU : type;
  size_t count;
  const offload_driver *drivers = offload_drivers(&count);
  for (size_t i = 0; type && i < count; i++) {
    if (drivers[i].backend.dlpack_device != type) continue;
    char selector[64];
    snprintf(selector, sizeof selector, "%s:%d", drivers[i].backend.plugin->name,
             type == CPU ? 0 : id);
    return offload_select_first(runtime, selector, device);
  }
  return offload_fail(OFFLOAD_UNSUPPORTED, "no back end takes tensors of DLPack device type %d",
                      type);
}

static offload_status read_layout(const tensor_layout *layout, offload_view *view) {
  *view = (offload_view){.type = OFFLOAD_OPAQUE, .rank = (uint32_t)layout->rank};
  for (offload_type type = OFFLOAD_I8; type <= OFFLOAD_C128; type++)
    if (offload_is_element_type(type) && layout->code == code_of(type) &&
        layout->bits == 8 * offload_type_size(type) && layout->lanes == 1)
      view->type = type;
  if (view->type == OFFLOAD_OPAQUE)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "no dtype matches the tensor's: DLPack code %u with %u bits and %u lanes",
                        layout->code, layout->bits, layout->lanes);
  if (view->rank > OFFLOAD_MAX_RANK)
    return offload_fail(OFFLOAD_UNSUPPORTED, "an array has at most %d dimensions",
                        OFFLOAD_MAX_RANK);
  bool empty = false;
  for (uint32_t i = 0; i < view->rank; i++) {
    view->shape[i] = layout->shape[i];
    empty |= layout->shape[i] == 0;
  }
  /* An empty tensor's strides and address mean nothing. */
  if (empty) return OFFLOAD_OK;
  for (uint32_t i = 0; layout->strides && i < view->rank; i++) {
    view->strides[i] = layout->shape[i] > 1 ? layout->strides[i] : 1;
    if (view->strides[i] == 0)
      return offload_fail(
          OFFLOAD_UNSUPPORTED,
          "the tensor repeats its elements with a stride of 0; make it contiguous first");
  }
  if (layout->device_type == OPENCL) {
    view->handle = layout->data;
    view->offset = layout->byte_offset;
  } else if (layout->data) {
    view->address = (char *)layout->data + layout->byte_offset;
  }
  return OFFLOAD_OK;
}

offload_status offload_import_tensor(offload_runtime *runtime, offload_device *device,
                                     bool versioned, void *tensor, offload_array **array) {
  const versioned_tensor *newer = tensor;
  if (versioned && newer->major != 1)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "the tensor is of DLPack %u; this library reads version 1", newer->major);
  if (versioned && newer->flags & READ_ONLY)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "the tensor is read-only, and every array can be written");
  const tensor_layout *layout = versioned ? &newer->layout : &((plain_tensor *)tensor)->layout;
  offload_view view;
  OFFLOAD_TRY(read_layout(layout, &view));
  int32_t type = layout->device_type;
  if (type == CUDA_MANAGED) view.kind = OFFLOAD_SHARED_MEMORY;
  OFFLOAD_TRY(find_device(runtime, type, layout->device_id, &device));
  if (type == CUDA_HOST && !device->hardware->own) view.kind = OFFLOAD_HOST_MEMORY;
  return offload_array_wrap(device, &view, versioned ? delete_versioned : delete_plain, tensor,
                            array);
}
