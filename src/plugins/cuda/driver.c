#include "plugins/cuda/driver.h"

#include "base/system.h"

offload_cuda_driver offload_cuda;

offload_status offload_cuda_start(uint32_t *count) {
  static const char *const names[] = {"libcuda.so.1", NULL};
  static const offload_symbol symbols[] = {
#define SYMBOL(name, suffix, optional, parameters)                                                 \
  {#name #suffix, offsetof(offload_cuda_driver, name), optional},
      OFFLOAD_CUDA_CALLS(SYMBOL)};
  OFFLOAD_TRY(offload_load_library(names, symbols, OFFLOAD_LENGTH(symbols), &offload_cuda, NULL));
  CUDA_TRY("start CUDA", cuInit(0));
  CUDA_TRY("start CUDA", cuDriverGetVersion(&offload_cuda.version));
  int found = 0;
  CUDA_TRY("count CUDA devices", cuDeviceGetCount(&found));
  *count = (uint32_t)found;
  return OFFLOAD_OK;
}

static offload_status status_of(CUresult result) {
  switch (result) {
  case CUDA_ERROR_INVALID_VALUE: return OFFLOAD_INVALID;
  case CUDA_ERROR_OUT_OF_MEMORY: return OFFLOAD_NO_MEMORY;
  case CUDA_ERROR_NO_DEVICE:
  case CUDA_ERROR_NOT_FOUND: return OFFLOAD_NOT_FOUND;
  case CUDA_ERROR_NOT_SUPPORTED: return OFFLOAD_UNSUPPORTED;
  case CUDA_ERROR_ECC_UNCORRECTABLE:
  case CUDA_ERROR_NVLINK_UNCORRECTABLE:
  case CUDA_ERROR_CONTAINED:
  case CUDA_ERROR_TENSOR_MEMORY_LEAK:
  case CUDA_ERROR_MPS_CLIENT_TERMINATED:
  case CUDA_ERROR_EXTERNAL_DEVICE:
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_LAUNCH_TIMEOUT:
  case CUDA_ERROR_CONTEXT_IS_DESTROYED:
  case CUDA_ERROR_ASSERT:
  case CUDA_ERROR_HARDWARE_STACK_ERROR:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
  case CUDA_ERROR_INVALID_ADDRESS_SPACE:
  case CUDA_ERROR_INVALID_PC:
  case CUDA_ERROR_LAUNCH_FAILED: return OFFLOAD_DEVICE_LOST;
  default: return OFFLOAD_FAILED;
  }
}

offload_status offload_cuda_fail(CUresult result, const char *action) {
  const char *name = NULL, *text = NULL;
  offload_cuda.cuGetErrorName(result, &name);
  offload_cuda.cuGetErrorString(result, &text);
  if (!name || !text)
    return offload_fail(OFFLOAD_FAILED, "cannot %s: CUDA error %d", action, (int)result);
  offload_status status = status_of(result);
  /* Such an error comes from earlier work, so the call that met it is no part of the cause. */
  if (status == OFFLOAD_DEVICE_LOST) return offload_fail(status, "%s (%s)", text, name);
  return offload_fail(status, "cannot %s: %s (%s)", action, text, name);
}
