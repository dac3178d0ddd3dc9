#include "core/close.h"

#include <stdio.h>

#include "core/device/loan.h"
#include "core/memory/staging.h"
#include "core/program/build.h"
#include "core/transfer/strided.h"

/* No wait is left to raise it. */
static void report_fault(const offload_runtime *runtime) {
  if (!runtime->fault.pending || !runtime->log.write) return;
  char line[sizeof runtime->fault.text + 16];
  int length = snprintf(line, sizeof line, "offload: %s\n", runtime->fault.text);
  runtime->log.write(runtime->log.context, line, (size_t)length);
}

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
  report_fault(runtime);
  /* What a kernel that could not be stopped may still use is never freed. */
  if (!ended) return;
  empty_devices(runtime);
  if (!offload_leave_to_loans(runtime, free_runtime)) free_runtime(runtime);
}
