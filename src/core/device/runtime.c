#include "core/device/runtime.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/system.h"
#include "core/device/loan.h"
#include "core/device/queue.h"

static void write_to_file(void *file, const char *text, size_t size) {
  fwrite(text, 1, size, file);
  fflush(file);
}

offload_text_hook offload_standard_output(void) {
  return (offload_text_hook){write_to_file, stdout};
}

uint32_t offload_parse_log_topics(const char *text) {
  static const char *const names[] = {"launches", "transfers", "mappings", "compiles", "fusion"};
  if (!text || !*text || strcmp(text, "0") == 0) return 0;
  uint32_t topics = 0;
  for (size_t i = 0; i < OFFLOAD_LENGTH(names); i++)
    if (strstr(text, names[i])) topics |= 1U << i;
  return topics ? topics : OFFLOAD_LOG_ALL;
}

offload_status offload_runtime_open(offload_runtime **runtime) {
  offload_runtime *made = calloc(1, sizeof *made);
  if (!made) return offload_out_of_memory();
  made->memory_limit = UINT64_MAX;
  made->stopping.time_limit = made->stopping.time_ceiling = OFFLOAD_FOREVER;
  pthread_mutex_init(&made->monitors_lock, NULL);
  made->log_topics = offload_parse_log_topics(getenv("OFFLOAD_INFO"));
  const char *fusion = getenv("OFFLOAD_FUSION");
  made->fuses = !fusion || strcmp(fusion, "0") != 0;
  made->log = (offload_text_hook){write_to_file, stderr};
  made->output = offload_standard_output();
  *runtime = made;
  return OFFLOAD_OK;
}

static void insert_at(offload_resource **link, offload_resource *resource) {
  resource->next = *link;
  resource->previous = link;
  if (*link) (*link)->previous = &resource->next;
  *link = resource;
}

void offload_retire(void *resource) {
  insert_at(&((offload_resource *)resource)->device->runtime->retired, resource);
}

void offload_unretire(void *resource) {
  offload_resource *retired = resource;
  *retired->previous = retired->next;
  if (retired->next) retired->next->previous = retired->previous;
}

/* Disposing of one resource may retire others, which then come next. */
static void dispose_of_ended(offload_runtime *runtime) {
  offload_resource *busy = NULL;
  while (runtime->retired) {
    offload_resource *resource = runtime->retired;
    offload_unretire(resource);
    if (resource->device->hardware->condition == OFFLOAD_INHERITED) continue;
    if (offload_uses_idle(&resource->uses, OFFLOAD_WRITE))
      resource->dispose(resource);
    else
      insert_at(&busy, resource);
  }
  while (busy) {
    offload_resource *resource = busy;
    offload_unretire(resource);
    offload_retire(resource);
  }
}

void offload_runtime_sweep(offload_runtime *runtime) {
  if (runtime->loan_count) offload_collect_loans(runtime);
  if (!runtime->retired || runtime->sweeping) return;
  char message[OFFLOAD_MESSAGE_BYTES];
  memcpy(message, offload_error_message(), strlen(offload_error_message()) + 1);
  runtime->sweeping = true;
  dispose_of_ended(runtime);
  runtime->sweeping = false;
  offload_fail(OFFLOAD_OK, "%s", message);
}

offload_status offload_runtime_settle(offload_runtime *runtime) {
  offload_runtime_sweep(runtime);
  while (runtime->retired) {
    offload_uses uses = runtime->retired->uses;
    offload_status status = offload_uses_wait(&uses, OFFLOAD_WRITE);
    if (status != OFFLOAD_DEVICE_LOST) OFFLOAD_TRY(status);
    const offload_resource *first = runtime->retired;
    offload_runtime_sweep(runtime);
    if (runtime->retired == first) break;
  }
  return OFFLOAD_OK;
}

offload_status offload_runtime_check_interrupt(offload_runtime *runtime) {
  if (runtime->interrupted && runtime->interrupted(runtime->interrupt_context))
    return offload_fail(OFFLOAD_INTERRUPTED, "interrupted");
  return OFFLOAD_OK;
}

void offload_observe(offload_runtime *runtime, offload_observer *observer) {
  observer->next = runtime->observers;
  runtime->observers = observer;
}

void offload_stop_observing(offload_runtime *runtime, offload_observer *observer) {
  offload_observer **link = &runtime->observers;
  while (*link && *link != observer) link = &(*link)->next;
  if (*link) *link = observer->next;
}

void offload_log(offload_runtime *runtime, uint32_t topic, const char *format, ...) {
  if (!(runtime->log_topics & topic)) return;
  char line[1024] = "offload: ";
  size_t length = strlen(line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + length, sizeof line - length - 1, format, arguments);
  va_end(arguments);
  length = strlen(line);
  memcpy(line + length, "\n", 2);
  runtime->log.write(runtime->log.context, line, length + 1);
}
