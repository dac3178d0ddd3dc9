#include "plugins/level_zero/descriptor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LAYOUT_VERSION = 1 };

typedef struct layout {
  char driver[ZE_MAX_IPC_HANDLE_SIZE];
  uint32_t version;
  int32_t process;
  uint64_t process_space; /* where `process` has its meaning */
} layout;

static uint64_t process_space(void) {
  struct stat space;
  return stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0;
}

void offload_ze_pack_handle(const offload_ze_device *device,
                            const char bytes[ZE_MAX_IPC_HANDLE_SIZE], offload_ipc_handle *handle) {
  layout packed = {
      .version = LAYOUT_VERSION, .process = getpid(), .process_space = process_space()};
  memcpy(packed.driver, bytes, sizeof packed.driver);
  memcpy(handle->bytes, &packed, sizeof packed);
  handle->size = sizeof packed;
  int first;
  memcpy(&first, bytes, sizeof first);
  handle->descriptor = device->by_intel && first > 0 && fcntl(first, F_GETFD) >= 0 ? first : -1;
}

offload_status offload_ze_unpack_handle(const offload_ipc_handle *handle,
                                        char bytes[ZE_MAX_IPC_HANDLE_SIZE], int *descriptor) {
  layout packed;
  memcpy(&packed, handle->bytes, sizeof packed);
  *descriptor = -1;
  if (handle->size != sizeof packed || packed.version != LAYOUT_VERSION)
    return offload_fail(OFFLOAD_INVALID, "the handle is not one of this Level Zero back end");
  memcpy(bytes, packed.driver, sizeof packed.driver);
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

int offload_ze_watch_exporter(const offload_ipc_handle *handle) {
  layout packed;
  memcpy(&packed, handle->bytes, sizeof packed);
  if (packed.process_space != process_space()) return -1;
  return (int)syscall(SYS_pidfd_open, packed.process, 0);
}
