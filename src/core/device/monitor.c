#include "core/device/monitor.h"

#include <stdio.h>

#include "base/system.h"
#include "plugins/plugins.h"

/* ---- Reaching the block from outside its queue ---- */

static offload_status open_side_queue(offload_device *device) {
  const offload_plugin *plugin = device->plugin;
  if (!device->side.queue) OFFLOAD_TRY(plugin->create_queue(device->handle, &device->side.queue));
  if (device->side.event) return OFFLOAD_OK;
  return plugin->create_event(device->handle, 0, &device->side.event);
}

/* One of `to` and `from` is NULL. */
static offload_status transfer_locked(offload_device *device, offload_span span, void *to,
                                      const void *from) {
  const offload_plugin *plugin = device->plugin;
  OFFLOAD_TRY(open_side_queue(device));
  OFFLOAD_TRY(to ? plugin->download(device->side.queue, to, span)
                 : plugin->upload(device->side.queue, span, from));
  OFFLOAD_TRY(plugin->record_event(device->side.queue, device->side.event, ++device->side.records));
  for (bool done = false; !done;)
    OFFLOAD_TRY(
        plugin->wait_event(device->side.event, device->side.records, OFFLOAD_FOREVER, &done));
  return OFFLOAD_OK;
}

static offload_status transfer(offload_device *device, offload_span span, void *to,
                               const void *from) {
  pthread_mutex_lock(&device->runtime->monitors_lock);
  offload_status status = transfer_locked(device, span, to, from);
  pthread_mutex_unlock(&device->runtime->monitors_lock);
  return status;
}

static offload_status write_block(offload_monitor *monitor, size_t offset, const void *bytes,
                                  size_t size) {
  offload_device *device = monitor->queue->device;
  if (!monitor->block.host)
    return offload_device_check(
        device, transfer(device, (offload_span){&monitor->block, offset, size}, NULL, bytes));
  memcpy((char *)monitor->block.host + offset, bytes, size);
  atomic_thread_fence(memory_order_seq_cst);
  return OFFLOAD_OK;
}

offload_status offload_monitor_clear(offload_monitor *monitor, size_t offset, uint32_t size) {
  offload_queue *queue = monitor->queue;
  offload_command fill = {OFFLOAD_FILL, .fill = {{&monitor->block, offset, size}, {0}, size}};
  queue->submitted++;
  return offload_device_check(queue->device, queue->device->plugin->submit(queue->handle, &fill));
}

/* ---- Cancelling ---- */

bool offload_monitor_stops_work(const offload_monitor *monitor) {
  return monitor && (monitor->block.host || monitor->queue->device->backend->watch);
}

/* A failure is left for the wait that follows to find. */
static void set_cancelled_locked(offload_monitor *monitor, unsigned value) {
  offload_device *device = monitor->queue->device;
  if (!offload_monitor_stops_work(monitor) || device->hardware->condition) return;
  offload_status_block *block = monitor->block.host;
  offload_span word = {&monitor->block, offsetof(offload_status_block, cancelled), sizeof value};
  if (block)
    __atomic_store_n(&block->cancelled, value, __ATOMIC_SEQ_CST);
  else
    transfer_locked(device, word, NULL, &value);
}

void offload_monitor_set_cancelled(offload_monitor *monitor, bool cancelled) {
  if (!monitor) return;
  offload_runtime *runtime = monitor->queue->device->runtime;
  pthread_mutex_lock(&runtime->monitors_lock);
  set_cancelled_locked(monitor, cancelled);
  pthread_mutex_unlock(&runtime->monitors_lock);
}

void offload_monitors_cancel(offload_runtime *runtime) {
  pthread_mutex_lock(&runtime->monitors_lock);
  for (offload_monitor *monitor = runtime->monitors; monitor; monitor = monitor->next)
    set_cancelled_locked(monitor, true);
  pthread_mutex_unlock(&runtime->monitors_lock);
}

/* ---- Opening and closing ---- */

static offload_status acquire(offload_device *device, offload_memory_kind kind, size_t size,
                              offload_memory *memory) {
  *memory = (offload_memory){.kind = kind, .size = size};
  offload_status status = device->plugin->acquire_memory(device->handle, memory);
  if (status != OFFLOAD_OK) memory->size = 0;
  return offload_device_check(device, status);
}

static offload_status set_up(offload_monitor *monitor) {
  offload_device *device = monitor->queue->device;
  offload_status_block initial = {0};
  OFFLOAD_TRY(acquire(device, OFFLOAD_DEVICE_MEMORY, sizeof initial, &monitor->block));
  if (monitor->block.host) {
    monitor->record = &((offload_status_block *)monitor->block.host)->record;
  } else if (offload_device_has(device, OFFLOAD_FEATURE_HOST_CALLS)) {
    OFFLOAD_TRY(acquire(device, OFFLOAD_HOST_MEMORY, sizeof initial.record, &monitor->host_record));
    monitor->record = memset(monitor->host_record.host, 0, sizeof initial.record);
    initial.record_address = monitor->host_record.address;
  }
  return write_block(monitor, 0, &initial, sizeof initial);
}

offload_status offload_monitor_open(offload_queue *queue) {
  offload_runtime *runtime = queue->device->runtime;
  offload_monitor *made = calloc(1, sizeof *made);
  if (!made) return offload_out_of_memory();
  made->queue = queue;
  offload_status status = set_up(made);
  if (status != OFFLOAD_OK) {
    offload_monitor_free(made);
    return status;
  }
  pthread_mutex_lock(&runtime->monitors_lock);
  made->next = runtime->monitors;
  runtime->monitors = queue->monitor = made;
  pthread_mutex_unlock(&runtime->monitors_lock);
  const offload_backend *backend = queue->device->backend;
  if (backend->watch)
    backend->watch(queue->handle,
                   (offload_watch){&made->block, &made->may_last, &queue->completed});
  return OFFLOAD_OK;
}

void offload_monitor_free(offload_monitor *monitor) {
  if (!monitor) return;
  offload_device *device = monitor->queue->device;
  offload_monitor **link = &device->runtime->monitors;
  pthread_mutex_lock(&device->runtime->monitors_lock);
  while (*link && *link != monitor) link = &(*link)->next;
  if (*link) *link = monitor->next;
  pthread_mutex_unlock(&device->runtime->monitors_lock);
  offload_memory *memories[] = {&monitor->block, &monitor->host_record};
  for (size_t i = 0; i < OFFLOAD_LENGTH(memories); i++)
    if (memories[i]->size && device->hardware->condition != OFFLOAD_INHERITED)
      device->plugin->release_memory(device->handle, memories[i]);
  free(monitor);
}

/* ---- Faults ---- */

/* Takes the record, if there is one. */
static bool take_record(offload_monitor *monitor, offload_fault_record *fault) {
  if (monitor->record) {
    if (!__atomic_load_n(&monitor->record->launch, __ATOMIC_ACQUIRE)) return false;
    *fault = *monitor->record;
    monitor->record->launch = 0;
    return true;
  }
  offload_span record = {&monitor->block, offsetof(offload_status_block, record), sizeof *fault};
  if (transfer(monitor->queue->device, record, fault, NULL) || !fault->launch) return false;
  write_block(monitor, record.offset, &(uint64_t){0}, sizeof fault->launch);
  return true;
}

/* Until the queue gets to the clearing, no kernel writes another record. So one error stands for
 * all the faults of the work that had been submitted when it was found. */
static void keep_fault(offload_monitor *monitor, const offload_fault_record *fault) {
  offload_runtime *runtime = monitor->queue->device->runtime;
  char message[OFFLOAD_MESSAGE_BYTES];
  memcpy(message, offload_error_message(), strlen(offload_error_message()) + 1);
  if (!runtime->fault.pending) runtime->describe_fault(runtime, fault);
  runtime->fault.pending = true;
  offload_monitor_clear(monitor, offsetof(offload_status_block, failed_launch), sizeof(uint64_t));
  offload_monitor_clear(monitor, offsetof(offload_status_block, faulted), sizeof(uint32_t));
  offload_fail(OFFLOAD_OK, "%s", message);
}

void offload_monitors_look(offload_runtime *runtime) {
  for (offload_monitor *monitor = runtime->monitors; monitor; monitor = monitor->next) {
    const offload_queue *queue = monitor->queue;
    if (monitor->seen >= monitor->may_fault || queue->device->hardware->condition) continue;
    monitor->seen = queue->completed;
    offload_fault_record fault;
    if (take_record(monitor, &fault)) keep_fault(monitor, &fault);
  }
}

offload_status offload_take_fault(offload_runtime *runtime) {
  if (runtime->holds_faults) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_check_request(runtime));
  if (!runtime->fault.pending) return OFFLOAD_OK;
  runtime->fault.pending = false;
  return offload_fail(OFFLOAD_FAILED, "%s", runtime->fault.text);
}

void offload_log_fault(offload_runtime *runtime) {
  if (!runtime->fault.pending || !runtime->log.write) return;
  runtime->fault.pending = false;
  char line[sizeof runtime->fault.text + 16];
  int length = snprintf(line, sizeof line, "offload: %s\n", runtime->fault.text);
  runtime->log.write(runtime->log.context, line, (size_t)length);
}

bool offload_is_fault(const offload_runtime *runtime) {
  return runtime->fault.text[0] && strcmp(runtime->fault.text, offload_error_message()) == 0;
}

offload_status offload_await_faults(offload_runtime *runtime) {
  for (offload_monitor *monitor = runtime->monitors; monitor; monitor = monitor->next) {
    offload_uses uses = {.write = {monitor->queue, monitor->may_fault}};
    if (!monitor->queue->device->hardware->condition)
      OFFLOAD_TRY(offload_uses_wait(&uses, OFFLOAD_READ));
  }
  return offload_take_fault(runtime);
}
