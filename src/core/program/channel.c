/* The host's side of language/channel_layout.h. All of a device's programs share one
 * channel, so their output keeps the order of their launches. */
#include "core/program/channel.h"

#include "base/system.h"
#include "core/device/queue.h"
#include "core/program/exit.h"
#include "core/program/printer.h"

/* A server that is kept busy looks for an interrupt after this many calls. */
enum { CALLS_BETWEEN_CHECKS = 256 };

/* How long a user who interrupts waits for the kernel to notice. */
static const uint64_t INTERRUPTED_NANOSECONDS = 200000000;

/* A module that is connected. */
typedef struct member {
  offload_code *code;
  offload_memory variable;
  struct member *next;
} member;

typedef struct offload_channel {
  offload_device *device;
  const char *variable; /* through which its kernels reach it */
  offload_printer *printer;
  offload_memory memory;
  offload_channel_memory *shared;
  member *members;
  offload_uses callers; /* the launches that may still call */
  offload_word calls_answered;
  struct offload_channel *next;
} offload_channel;

static offload_word load(const offload_word *word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* ---- Printing ---- */

static void reopen_ports(offload_channel *channel) {
  offload_channel_memory *shared = channel->shared;
  if (!shared->cancelled || !offload_uses_idle(&channel->callers, OFFLOAD_WRITE)) return;
  memset(shared->ports, 0, sizeof shared->ports);
  shared->cancelled = channel->calls_answered = 0;
  __atomic_store_n(&shared->calls, 0, __ATOMIC_RELEASE);
}

static bool is_idle(const offload_channel *channel) {
  for (const member *user = channel->members; user; user = user->next)
    if (!offload_uses_idle(&user->code->resource.uses, OFFLOAD_WRITE)) return false;
  return true;
}

static void drain(offload_channel *channel) {
  if (channel->device->hardware->condition == OFFLOAD_INHERITED) return;
  reopen_ports(channel);
  if (load(&channel->shared->reserved_words) || load(&channel->shared->lost_records))
    offload_printer_flush(channel->printer, is_idle(channel));
}

/* Writes what kernels have printed to the runtime's output. */
static void drain_channels(offload_runtime *runtime) {
  for (offload_channel *channel = runtime->channels; channel; channel = channel->next)
    drain(channel);
}

/* ---- Opening and closing ---- */

static offload_status find_channel(offload_device *device, const char *variable,
                                   offload_channel **found) {
  for (*found = device->runtime->channels; *found; *found = (*found)->next)
    if ((*found)->device == device && strcmp((*found)->variable, variable) == 0) return OFFLOAD_OK;
  offload_channel *channel = calloc(1, sizeof *channel);
  if (!channel) return offload_out_of_memory();
  channel->memory = (offload_memory){.kind = OFFLOAD_HOST_MEMORY, .size = sizeof *channel->shared};
  offload_status status = device->plugin->acquire_memory(device->handle, &channel->memory);
  if (status != OFFLOAD_OK) {
    free(channel);
    return offload_device_check(device, status);
  }
  channel->device = device;
  channel->shared = memset(channel->memory.host, 0, sizeof *channel->shared);
  channel->variable = variable;
  status = offload_printer_start(device, channel->shared, &channel->printer);
  if (status != OFFLOAD_OK) {
    device->plugin->release_memory(device->handle, &channel->memory);
    free(channel);
    return status;
  }
  channel->next = device->runtime->channels;
  *found = device->runtime->channels = channel;
  device->runtime->drain_output = drain_channels;
  return OFFLOAD_OK;
}

/* Launches on any queue follow this, as they do any write of the code's variables. */
static offload_status send_address(offload_channel *channel, member *user) {
  offload_device *device = channel->device;
  OFFLOAD_TRY(offload_queue_begin(device->queue));
  OFFLOAD_TRY(offload_queue_use(device->queue, &user->code->resource.uses, OFFLOAD_WRITE));
  offload_span variable = {&user->variable, 0, sizeof channel->memory.address};
  return offload_device_check(
      device, device->plugin->upload(device->queue->handle, variable, &channel->memory.address));
}

offload_status offload_channel_open(offload_code *code, void *module, uint32_t uses) {
  offload_device *device = code->resource.device;
  if (uses & OFFLOAD_USES_PRINTF) OFFLOAD_TRY(offload_await_at_exit(code, true));
  if (!(uses & (OFFLOAD_USES_PRINTF | OFFLOAD_USES_HOST_CALLS)) ||
      !offload_device_has(device, OFFLOAD_FEATURE_HOST_CALLS) || !device->plugin->find_global)
    return OFFLOAD_OK;
  member *user = calloc(1, sizeof *user);
  if (!user) return offload_out_of_memory();
  static const char *const names[] = {OFFLOAD_CHANNEL_VARIABLE, OFFLOAD_DROPPING_CHANNEL_VARIABLE};
  offload_channel *channel = NULL;
  offload_status status = OFFLOAD_NOT_FOUND;
  for (size_t i = 0; status == OFFLOAD_NOT_FOUND && i < OFFLOAD_LENGTH(names); i++) {
    status = offload_device_check(
        device, device->plugin->find_global(device->handle, module, names[i], &user->variable));
    if (status == OFFLOAD_OK) status = find_channel(device, names[i], &channel);
  }
  if (status != OFFLOAD_OK) {
    free(user);
    /* Code from another compiler prints by its driver's means. */
    return status == OFFLOAD_NOT_FOUND ? OFFLOAD_OK : status;
  }
  user->code = code;
  user->next = channel->members;
  channel->members = user;
  code->channel = channel;
  return send_address(channel, user);
}

static void leave_channel(offload_channel *channel, const offload_code *code) {
  for (member **link = &channel->members, *user; (user = *link);) {
    if (user->code != code) {
      link = &user->next;
      continue;
    }
    *link = user->next;
    free(user);
  }
  drain(channel);
  if (channel->members) return;

  offload_device *device = channel->device;
  offload_channel **place = &device->runtime->channels;
  while (*place != channel) place = &(*place)->next;
  *place = channel->next;
  offload_printer_stop(channel->printer);
  device->plugin->release_memory(device->handle, &channel->memory);
  free(channel);
}

void offload_channel_close(offload_code *code) {
  offload_forget_at_exit(code);
  if (!code->channel) return;
  code->channel = NULL;
  offload_device *device = code->resource.device;
  for (offload_channel *channel = device->runtime->channels, *next; channel; channel = next) {
    next = channel->next;
    if (channel->device == device) leave_channel(channel, code);
  }
}

/* ---- Serving ---- */

/* Calls are answered in the order of their numbers, so there is one port to watch. */
static offload_status answer_next(offload_channel *channel, offload_program *program,
                                  bool *answered) {
  offload_word call = channel->calls_answered + 1;
  offload_port *port = &channel->shared->ports[(call - 1) % OFFLOAD_PORTS];
  *answered = load(&port->asked) == call;
  if (!*answered) return OFFLOAD_OK;
  offload_printer_flush(channel->printer, false);
  int32_t id = (int32_t)port->id;
  int64_t result = 0;
  offload_status status = program->answer ? program->answer(program->answer_context, program, id,
                                                            (int64_t)port->argument, &result)
                                          : OFFLOAD_NOT_FOUND;
  if (status == OFFLOAD_NOT_FOUND)
    return offload_fail(status, "nothing answers offload_call(%d, ...); use prog:serve(%d, fn)", id,
                        id);
  OFFLOAD_TRY(status);
  port->result = (offload_word)result;
  __atomic_store_n(&port->answered, call, __ATOMIC_RELEASE);
  channel->calls_answered = call;
  return OFFLOAD_OK;
}

static void cancel(offload_channel *channel) {
  __atomic_store_n(&channel->shared->cancelled, 1, __ATOMIC_RELEASE);
}

/* Work-items that wait for an answer do not poll, so their calls are cancelled first. */
static offload_status check_wait(offload_channel *channel, uint64_t *began) {
  offload_runtime *runtime = channel->device->runtime;
  if (!offload_wait_must_end(runtime, began)) return OFFLOAD_OK;
  cancel(channel);
  return offload_check_wait(runtime, began);
}

static offload_status answer_all(offload_channel *channel, offload_program *program,
                                 offload_stamp launch) {
  if (channel->shared->cancelled)
    return offload_fail(OFFLOAD_FAILED, "its calls were cancelled with those of an earlier launch, "
                                        "which was interrupted and had not yet ended");
  uint64_t began = offload_nanoseconds(), quiet_since = began;
  for (bool done = false; !done;) {
    bool answered = false;
    OFFLOAD_TRY(answer_next(channel, program, &answered));
    if (!answered || channel->calls_answered % CALLS_BETWEEN_CHECKS == 0)
      OFFLOAD_TRY(check_wait(channel, &began));
    if (answered) {
      quiet_since = offload_nanoseconds();
    } else {
      OFFLOAD_TRY(offload_stamp_wait(launch, 0, &done));
      if (!done) offload_back_off(quiet_since);
    }
  }
  return OFFLOAD_OK;
}

void offload_channel_cancel_calls(offload_runtime *runtime) {
  for (offload_channel *channel = runtime->channels; channel; channel = channel->next)
    if (channel->device->hardware->condition != OFFLOAD_INHERITED) cancel(channel);
}

offload_status offload_channel_serve(offload_queue *queue, offload_kernel *kernel) {
  offload_channel *channel = kernel->code->channel;
  if (!channel)
    return offload_fail(OFFLOAD_UNSUPPORTED, "kernels on %s cannot call the host",
                        queue->device->id);
  offload_stamp launch = {queue, queue->submitted};
  offload_status status = offload_queue_use(queue, &channel->callers, OFFLOAD_READ);
  if (status == OFFLOAD_OK) status = answer_all(channel, kernel->program, launch);
  if (status != OFFLOAD_OK) {
    cancel(channel);
    bool done;
    uint64_t patience = status == OFFLOAD_INTERRUPTED ? INTERRUPTED_NANOSECONDS : OFFLOAD_FOREVER;
    OFFLOAD_TRY(offload_stamp_wait(launch, patience, &done));
  }
  offload_work_ended(queue->device->runtime);
  return status;
}
