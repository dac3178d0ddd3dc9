/* Arrays as DLPack tensors, and the reverse. */
#ifndef OFFLOAD_CORE_SHARE_DLPACK_H
#define OFFLOAD_CORE_SHARE_DLPACK_H

#include "core/memory/foreign.h"

/* `tensor` is a DLManagedTensorVersioned if `versioned`, else a DLManagedTensor. */
offload_status offload_export_tensor(offload_array *array, bool versioned, void **tensor);

/* `device` may be NULL. The array owns the tensor only on success. */
offload_status offload_import_tensor(offload_runtime *runtime, offload_device *device,
                                     bool versioned, void *tensor, offload_array **array);

#endif
