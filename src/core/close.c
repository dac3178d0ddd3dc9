#include "core/close.h"

#include "core/device/loan.h"
#include "core/device/monitor.h"
#include "core/memory/staging.h"
#include "core/program/build.h"
#include "core/transfer/strided.h"

static void empty_devices(offload_runtime *runtime) {
  for (size_t i = 0; i < runtime->devices.count; i++) {
    offload_device *device = runtime->devices.items[i];
    offload_strided_release(device);
    offload_staging_release(device);
    offload_pool_release(device);
  }
  offload_runtime_sweep(runtime);
}

static void free_runtime(offload_runtime *runtime) {
  /* Disposal and the loans that this sweep collects may hand blocks back to a pool. */
  offload_runtime_sweep(runtime);
  empty_devices(runtime);
  for (size_t i = 0; i < runtime->devices.count; i++)
    offload_device_free(runtime->devices.items[i]);
  free(runtime->devices.items);
  free(runtime->compiler);
  free(runtime);
}

void offload_runtime_close(offload_runtime *runtime) {
  runtime->interrupted = NULL;
  runtime->observers = NULL;
  runtime->log_topics = 0;
  offload_builds_close(runtime);
  runtime->holds_faults++;
  bool ended = offload_runtime_finish(runtime);
  offload_log_fault(runtime);
  /* What a kernel that could not be stopped may still use is never freed. */
  if (!ended) return;
  empty_devices(runtime);
  if (!offload_leave_to_loans(runtime, free_runtime)) free_runtime(runtime);
}
