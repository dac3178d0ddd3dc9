/* Submitting one command: ordering it, logging it, and showing it to observers. */
#include <inttypes.h>

#include "base/label.h"
#include "core/launch/fault.h"
#include "core/launch/launch.h"
#include "core/launch/pattern.h"
#include "core/memory/leftovers.h"
#include "core/program/channel.h"

/* A launch that faults may end early, and one that calls the host may be shown its array. */
static bool overwrites(const offload_launch *launch, offload_kernel *kernel, uint32_t parameter) {
  return !(kernel->signature->uses & OFFLOAD_USES_HOST_CALLS) &&
         !offload_may_fault(launch, kernel) &&
         offload_overwrites(kernel, &launch->range, launch->arguments, parameter);
}

static offload_status use_launch(offload_queue *queue, const offload_launch *launch,
                                 offload_kernel *kernel) {
  const offload_signature *signature = kernel->signature;
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    const offload_span *span = offload_argument_span(parameter, launch->arguments);
    if (!span || !span->memory) continue;
    const offload_block *block = offload_block_of(span->memory);
    if (offload_has_leftovers(block) && offload_needs_erasing(block) &&
        overwrites(launch, kernel, i))
      offload_kernel_will_overwrite(*span);
    OFFLOAD_TRY(offload_queue_use_span(queue, *span, parameter->access));
  }
  offload_queue_note(queue, signature->name);
  queue->device->traffic.launches++;
  if (signature->uses & OFFLOAD_USES_GLOBALS && kernel->code->origin)
    OFFLOAD_TRY(offload_queue_use(queue, &kernel->code->origin->resource.uses, OFFLOAD_WRITE));
  return offload_queue_use(queue, &kernel->code->resource.uses,
                           signature->uses & OFFLOAD_USES_GLOBALS ? OFFLOAD_WRITE : OFFLOAD_READ);
}

static inline offload_status submit(offload_queue *queue, const offload_command *command,
                                    offload_kernel *kernel) {
  if (command->kind != OFFLOAD_LAUNCH) return offload_submit_transfer(queue, command);
  OFFLOAD_TRY(offload_queue_begin(queue));
  OFFLOAD_TRY(use_launch(queue, &command->launch, kernel));
  if (offload_takes_status(&command->launch, kernel)) {
    OFFLOAD_TRY(offload_attach_status(queue, &command->launch, kernel));
    if (offload_may_fault(&command->launch, kernel)) queue->monitor->may_fault = queue->submitted;
  }
  if (queue->monitor && offload_may_last(&command->launch, kernel))
    queue->monitor->may_last = queue->submitted;
  offload_device *device = queue->device;
  OFFLOAD_TRY(offload_device_check(device, device->plugin->submit(queue->handle, command)));
  OFFLOAD_TRY(offload_follow_spared(queue));
  if (kernel->signature->uses & OFFLOAD_USES_HOST_CALLS)
    return offload_channel_serve(queue, kernel);
  return OFFLOAD_OK;
}

static void log_command(offload_queue *queue, const offload_command *command) {
  offload_device *device = queue->device;
  if (command->kind == OFFLOAD_LAUNCH) {
    const offload_range *range = &command->launch.range;
    char name[256];
    offload_log(device->runtime, OFFLOAD_LOG_LAUNCHES,
                "%s queue %u: launch '%s' over %" PRIu64 " x %" PRIu64 " x %" PRIu64
                " in groups of %u x %u x %u",
                device->id, queue->number,
                offload_label(command->launch.signature->name, name, sizeof name), range->global[0],
                range->global[1], range->global[2], range->group[0], range->group[1],
                range->group[2]);
  } else {
    bool copies = command->kind == OFFLOAD_COPY;
    offload_log(device->runtime, OFFLOAD_LOG_TRANSFERS, "%s queue %u: %s %" PRIu64 " bytes",
                device->id, queue->number, copies ? "copy" : "fill",
                copies ? command->copy.to.size : command->fill.to.size);
  }
}

/* Wraps the submission in each observer's hooks, the first outermost. */
static offload_status submit_observed(offload_observer *observer, offload_queue *queue,
                                      const offload_command *command, offload_kernel *kernel) {
  if (!observer) return submit(queue, command, kernel);
  offload_runtime *runtime = queue->device->runtime;
  runtime->holds_faults++;
  offload_status status =
      observer->before ? observer->before(observer, queue, command, kernel) : OFFLOAD_OK;
  runtime->holds_faults--;
  OFFLOAD_TRY(status);
  offload_status submitted = submit_observed(observer->next, queue, command, kernel);
  runtime->holds_faults++;
  if (observer->after) status = observer->after(observer, queue, command, kernel, submitted);
  runtime->holds_faults--;
  return submitted != OFFLOAD_OK ? submitted : status;
}

offload_status offload_submit(offload_queue *queue, const offload_command *command,
                              offload_kernel *kernel) {
  if (command->kind == OFFLOAD_NOTHING) return OFFLOAD_OK;
  if (offload_is_refused(command)) return offload_refuse_launch(&command->launch, kernel);
  offload_runtime *runtime = queue->device->runtime;
  if (runtime->log_topics) log_command(queue, command);
  offload_observer *observers = runtime->observers;
  offload_status status;
  if (!observers) {
    status = submit(queue, command, kernel);
  } else {
    runtime->observers = NULL;
    status = submit_observed(observers, queue, command, kernel);
    runtime->observers = observers;
  }
  if (status == OFFLOAD_OK || !kernel || offload_is_fault(runtime)) return status;
  char name[256];
  if (!strstr(offload_error_message(), offload_label(kernel->signature->name, name, sizeof name)))
    offload_fail(status, "kernel '%s': %s", name, offload_error_message());
  return status;
}
