/* The `host` back end: this machine's processors, as one device. */
#include <stdio.h>
#include <string.h>

#include "base/threads.h"
#include "plugins/host/event.h"
#include "plugins/host/graph.h"
#include "plugins/host/queue.h"

static offload_status start(uint32_t *count) {
  const char *processor = NULL;
  OFFLOAD_TRY(offload_host_processor(&processor));
  offload_host_count_threads();
  *count = 1;
  return OFFLOAD_OK;
}

static void take_field(const char *line, const char *key, char *value, size_t size) {
  const char *colon = strstr(line, ": ");
  if (colon && strncmp(line, key, strlen(key)) == 0)
    snprintf(value, size, "%.*s", (int)strcspn(colon + 2, "\n"), colon + 2);
}

/* Reads no further than the first processor. */
static void read_names(offload_device_info *info) {
  FILE *file = fopen("/proc/cpuinfo", "re");
  if (!file) return;
  char line[256];
  for (int lines = 0; lines < 8 && fgets(line, sizeof line, file); lines++) {
    take_field(line, "model name", info->name, sizeof info->name);
    take_field(line, "vendor_id", info->vendor, sizeof info->vendor);
  }
  fclose(file);
}

static offload_status describe_device(uint32_t index, offload_device_info *info) {
  const char *processor = NULL;
  OFFLOAD_TRY(offload_host_processor(&processor));
  uint64_t memory = offload_host_memory();
  *info = (offload_device_info){
      .name = "CPU",
      .vendor = "unknown",
      .type = OFFLOAD_CPU,
      .features = OFFLOAD_FEATURE_F64 | OFFLOAD_FEATURE_F16 | OFFLOAD_FEATURE_SHARED_MEMORY |
                  OFFLOAD_FEATURE_IPC_MEMORY | OFFLOAD_FEATURE_IPC_EVENTS |
                  OFFLOAD_FEATURE_GLOBALS | OFFLOAD_FEATURE_HOST_CALLS |
                  OFFLOAD_FEATURE_NATIVE_GRAPHS | OFFLOAD_FEATURE_GRAPH_CONTROL |
                  OFFLOAD_FEATURE_SUITS_ZERO_COPY | OFFLOAD_FEATURE_ATOMICS_64,
      .formats = 1 << OFFLOAD_COMPILED | 1 << OFFLOAD_BINARY,
      .path = {index},
      .depth = 1,
      .compute_units = offload_thread_count(),
      .max_group = OFFLOAD_HOST_MAX_GROUP,
      .max_group_sizes = {OFFLOAD_HOST_MAX_GROUP, OFFLOAD_HOST_MAX_GROUP, OFFLOAD_HOST_MAX_GROUP},
      .memory = memory,
      .max_allocation = memory,
      .local_memory = OFFLOAD_HOST_LOCAL_MEMORY,
      .max_argument_bytes = 32 << 10};
  read_names(info);
  snprintf(info->driver, sizeof info->driver, "offload host %d, %s", OFFLOAD_HOST_IMAGE_VERSION,
           processor);
  snprintf(info->target, sizeof info->target, "host:%s", processor);
  return OFFLOAD_OK;
}

static offload_status open_device(uint32_t index, void **device) {
  (void)index;
  /* All state is the process's, but a device is never NULL. */
  static char the_device;
  *device = &the_device;
  return OFFLOAD_OK;
}

const offload_plugin offload_host_plugin = {
    .version = OFFLOAD_PLUGIN_VERSION,
    .name = "host",
    .start = start,
    .describe_device = describe_device,
    .open_device = open_device,
    .acquire_memory = offload_host_acquire_memory,
    .release_memory = offload_host_release_memory,
    .recognise = offload_host_recognise,
    .load_program = offload_host_load_program,
    .unload_program = offload_host_unload_program,
    .find_function = offload_host_find_function,
    .create_queue = offload_host_create_queue,
    .destroy_queue = offload_host_destroy_queue,
    .submit = offload_host_submit,
    .upload = offload_host_upload,
    .download = offload_host_download,
    .create_event = offload_host_create_event,
    .destroy_event = offload_host_destroy_event,
    .record_event = offload_host_record_event,
    .queue_wait = offload_host_queue_wait,
    .wait_event = offload_host_wait_event,
    .event_interval = offload_host_event_interval,
    .find_global = offload_host_find_global,
    .create_graph = offload_host_create_graph,
    .patch_graph = offload_host_patch_graph,
    .run_graph = offload_host_run_graph,
    .destroy_graph = offload_host_destroy_graph,
    .export_memory = offload_host_export_memory,
    .import_memory = offload_host_import_memory,
    .export_event = offload_host_export_event,
    .import_event = offload_host_import_event,
    .share_event = offload_host_share_event,
    .prefault = offload_host_prefault,
};
