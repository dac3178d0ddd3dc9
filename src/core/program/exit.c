#include "core/program/exit.h"

#include "base/system.h"
#include "base/table.h"
#include "core/device/drivers.h"
#include "core/device/monitor.h"
#include "core/program/channel.h"

/* An exit must end even a process whose work never will. It waits longer for text than for a fault,
 * which is unlikely. */
static const uint64_t PATIENCE_NANOSECONDS = 30000000000, FAULT_NANOSECONDS = 1000000000;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static offload_table threads; /* for each awaited code, the mark of the thread that built it */
static const offload_plugin *plugins[OFFLOAD_MAX_DRIVERS]; /* that an exit handler precedes */
static size_t plugin_count;
static _Thread_local char thread_mark;

static void finish_code(offload_code *code, uint64_t began, uint64_t nanoseconds) {
  offload_device *device = code->resource.device;
  if (device->hardware->condition == OFFLOAD_INHERITED) return;
  offload_channel_cancel_calls(device->runtime);
  if (!code->prints && nanoseconds > FAULT_NANOSECONDS) nanoseconds = FAULT_NANOSECONDS;
  /* A time limit holds here too, and what has outlasted a cancel gets no more time. */
  if (device->runtime->stopping.time_limit < nanoseconds)
    nanoseconds = device->runtime->stopping.time_limit;
  for (size_t i = 0; i < device->queues.count; i++)
    if (device->queues.items[i]->given_up > device->queues.items[i]->completed) nanoseconds = 0;
  bool idle;
  while (!(idle = offload_uses_idle(&code->resource.uses, OFFLOAD_WRITE)) &&
         offload_nanoseconds() - began < nanoseconds)
    offload_back_off(began);
  offload_log_fault(device->runtime);
  /* A driver may hold its text back until a wait. */
  if (idle) offload_uses_wait(&code->resource.uses, OFFLOAD_WRITE);
  if (device->runtime->drain_output) device->runtime->drain_output(device->runtime);
}

void offload_finish_printing(uint64_t nanoseconds) {
  OFFLOAD_LIST(offload_code *) own = {0};
  pthread_mutex_lock(&lock);
  for (size_t i = 0; i < threads.capacity; i++)
    if (threads.entries[i].key && threads.entries[i].value == &thread_mark)
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the key is the code's address
      (void)OFFLOAD_APPEND(&own, (offload_code *)(uintptr_t)threads.entries[i].key);
  pthread_mutex_unlock(&lock);
  uint64_t began = offload_nanoseconds();
  for (size_t i = 0; i < own.count; i++) {
    finish_code(own.items[i], began, nanoseconds);
    offload_forget_at_exit(own.items[i]);
  }
  free(own.items);
}

static void finish_at_exit(void) { offload_finish_printing(PATIENCE_NANOSECONDS); }

/* Handlers run newest first, and ours must run before those that a driver added as it started. */
static offload_status precede_driver(const offload_plugin *plugin) {
  for (size_t i = 0; i < plugin_count; i++)
    if (plugins[i] == plugin) return OFFLOAD_OK;
  if (atexit(finish_at_exit) != 0) return offload_out_of_memory();
  plugins[plugin_count++] = plugin;
  return OFFLOAD_OK;
}

offload_status offload_await_at_exit(offload_code *code, bool prints) {
  code->prints |= prints;
  pthread_mutex_lock(&lock);
  offload_status status = precede_driver(code->resource.device->plugin);
  if (status == OFFLOAD_OK) status = offload_table_put(&threads, (uintptr_t)code, &thread_mark);
  pthread_mutex_unlock(&lock);
  return status;
}

void offload_forget_at_exit(const offload_code *code) {
  pthread_mutex_lock(&lock);
  offload_table_remove(&threads, (uintptr_t)code);
  if (!threads.count) offload_table_free(&threads);
  pthread_mutex_unlock(&lock);
}
