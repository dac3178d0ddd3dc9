#include "plugins/level_zero/descriptor.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void offload_ze_pack_handle(const offload_ze_device *device,
                            const char bytes[ZE_MAX_IPC_HANDLE_SIZE], offload_ipc_handle *handle) {
  memcpy(handle->bytes, bytes, ZE_MAX_IPC_HANDLE_SIZE);
  handle->size = ZE_MAX_IPC_HANDLE_SIZE;
  int first;
  memcpy(&first, bytes, sizeof first);
  handle->descriptor = device->by_intel && first > 0 && fcntl(first, F_GETFD) >= 0 ? first : -1;
}

offload_status offload_ze_unpack_handle(const offload_ipc_handle *handle,
                                        char bytes[ZE_MAX_IPC_HANDLE_SIZE], int *descriptor) {
  *descriptor = -1;
  if (handle->size != ZE_MAX_IPC_HANDLE_SIZE)
    return offload_fail(OFFLOAD_INVALID, "the handle is not one of this Level Zero back end");
  memcpy(bytes, handle->bytes, ZE_MAX_IPC_HANDLE_SIZE);
  if (handle->descriptor < 0) return OFFLOAD_OK;
  /* Newer drivers take the exporter's own number as an order to fetch it from there. */
  int theirs;
  memcpy(&theirs, bytes, sizeof theirs);
  int ours = fcntl(handle->descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (ours >= 0 && ours == theirs) {
    ours = fcntl(theirs, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(theirs);
  }
  if (ours < 0) return offload_fail_errno("cannot keep the handle's descriptor");
  memcpy(bytes, &ours, sizeof ours);
  *descriptor = ours;
  return OFFLOAD_OK;
}
