#include "core/profile/profiler.h"

#include <stdio.h>
#include <unistd.h>

#include "base/label.h"
#include "base/system.h"
#include "core/device/event.h"
#include "core/profile/trace.h"
#include "core/program/program.h"

/* With this many commands of a device yet to be read, the script waits for the oldest. */
enum { PENDING = 256 };

/* A long interval is coarse on some devices, and their clocks wrap and drift. So the origin moves
 * up to a later command after this many seconds, and is set anew after as many with no commands. */
enum { ORIGIN_SECONDS = 2 };

/* A device's first track shows the host's side of transfers, and each queue has the next ones. */
enum { TRANSFER_TRACK, FIRST_QUEUE_TRACK };

typedef struct timed_command {
  offload_event *start, *end; /* made on first use, and recorded again and again */
  offload_slice slice;
  offload_range range;
  bool is_generated;
  char name[256], line[OFFLOAD_LINE_BYTES];
} timed_command;

typedef struct timeline {
  offload_device *device;
  uint32_t process;
  offload_event *origin; /* ties the device's clock to the host's */
  /* Since the profile began: the origin, the latest submission, and the latest end yet read. */
  uint64_t origin_time, submit_time, end_time;
  OFFLOAD_LIST(uint32_t) named_tracks;
  uint64_t submitted, read;
  timed_command commands[PENDING];
} timeline;

struct offload_profiler {
  offload_object object;
  offload_observer observer;
  offload_runtime *runtime;
  offload_locate *locate;
  void *context;
  pid_t process;
  uint64_t began;
  offload_trace trace;
  offload_costs costs;
  OFFLOAD_LIST(timeline *) timelines;
  char failure[512]; /* the first, which ends the profile but not the script's work */
};

static offload_profiler *profiler_of(offload_observer *observer) {
  return OFFLOAD_CONTAINER(observer, offload_profiler, observer);
}

static offload_status find_timeline(offload_profiler *self, offload_device *device,
                                    timeline **found) {
  for (size_t i = 0; i < self->timelines.count; i++) {
    *found = self->timelines.items[i];
    if ((*found)->device == device) return OFFLOAD_OK;
  }
  *found = calloc(1, sizeof **found);
  if (!*found || OFFLOAD_APPEND(&self->timelines, *found) != OFFLOAD_OK) {
    free(*found);
    return offload_out_of_memory();
  }
  (*found)->device = device;
  (*found)->process = (uint32_t)self->timelines.count;
  return OFFLOAD_OK;
}

static offload_status name_track(offload_profiler *self, timeline *line, uint32_t thread) {
  for (size_t i = 0; i < line->named_tracks.count; i++)
    if (line->named_tracks.items[i] == thread) return OFFLOAD_OK;
  OFFLOAD_TRY(OFFLOAD_APPEND(&line->named_tracks, thread));
  char device[192], track[32] = "transfers";
  snprintf(device, sizeof device, "%s (%s)", line->device->id, line->device->info->name);
  if (thread != TRANSFER_TRACK)
    snprintf(track, sizeof track, "queue %u", thread - FIRST_QUEUE_TRACK);
  return offload_trace_name_track(&self->trace, (offload_track){line->process, thread}, device,
                                  track);
}

/* ---- Commands ---- */

static offload_status record_time(offload_event **event, offload_queue *queue) {
  if (!*event) OFFLOAD_TRY(offload_event_create(queue->device, OFFLOAD_EVENT_TIMED, event));
  return offload_event_record(*event, queue);
}

/* The second record finds the queue idle, so the host sees it end at once. */
static offload_status set_origin(offload_profiler *self, timeline *line, offload_queue *queue) {
  for (int round = 0; round < 2; round++) {
    bool done;
    OFFLOAD_TRY(record_time(&line->origin, queue));
    OFFLOAD_TRY(offload_event_wait(line->origin, 0, OFFLOAD_FOREVER, &done));
  }
  uint64_t now = offload_nanoseconds() - self->began;
  line->origin_time = now > line->end_time ? now : line->end_time;
  return OFFLOAD_OK;
}

static uint64_t to_nanoseconds(double seconds) {
  return seconds > 0 ? (uint64_t)(seconds * 1e9) : 0;
}

static offload_status read_oldest(offload_profiler *self, timeline *line) {
  timed_command *oldest = &line->commands[line->read % PENDING];
  double start = 0, duration = 0;
  OFFLOAD_TRY(offload_event_interval(oldest->start, oldest->end, &duration));
  OFFLOAD_TRY(offload_event_interval(line->origin, oldest->start, &start));
  line->read++;
  /* A command of another queue may have begun before the origin. */
  uint64_t after = line->origin_time + to_nanoseconds(start), before = to_nanoseconds(-start);
  oldest->slice.start = after > before ? after - before : 0;
  oldest->slice.duration = to_nanoseconds(duration);
  uint64_t end = oldest->slice.start + oldest->slice.duration;
  if (end > line->end_time) line->end_time = end;
  if (start > ORIGIN_SECONDS) {
    offload_event *spare = line->origin;
    line->origin = oldest->start;
    line->origin_time = oldest->slice.start;
    oldest->start = spare;
  }
  if (oldest->slice.range)
    OFFLOAD_TRY(offload_add_cost(&self->costs, oldest->name,
                                 oldest->is_generated ? oldest->line : "", line->device, duration));
  return offload_trace_add(&self->trace, &oldest->slice);
}

/* Ties the clocks again after a pause, unless earlier commands are still running. */
static offload_status renew_origin(offload_profiler *self, timeline *line, offload_queue *queue) {
  while (line->read < line->submitted) {
    bool done = false;
    OFFLOAD_TRY(offload_event_wait(line->commands[line->read % PENDING].end, 0, 0, &done));
    if (!done) return OFFLOAD_OK;
    OFFLOAD_TRY(read_oldest(self, line));
  }
  return set_origin(self, line, queue);
}

static void describe(timed_command *timed, const offload_command *command) {
  offload_slice *slice = &timed->slice;
  *slice = (offload_slice){.name = timed->name, .line = timed->line, .category = "memory"};
  if (command->kind == OFFLOAD_LAUNCH) {
    offload_label(command->launch.signature->name, timed->name, sizeof timed->name);
    timed->range = command->launch.range;
    slice->range = &timed->range;
    slice->category = "kernel";
  } else {
    bool copies = command->kind == OFFLOAD_COPY;
    slice->name = copies ? "copy" : "fill";
    slice->bytes = copies ? command->copy.to.size : command->fill.to.size;
  }
}

static offload_status begin_command(offload_profiler *self, offload_queue *queue,
                                    const offload_command *command, const offload_kernel *kernel) {
  timeline *line = NULL;
  OFFLOAD_TRY(find_timeline(self, queue->device, &line));
  uint64_t now = offload_nanoseconds() - self->began;
  if (!line->origin_time || now - line->submit_time > to_nanoseconds(ORIGIN_SECONDS))
    OFFLOAD_TRY(renew_origin(self, line, queue));
  line->submit_time = now;
  if (line->submitted - line->read == PENDING) OFFLOAD_TRY(read_oldest(self, line));
  timed_command *timed = &line->commands[line->submitted % PENDING];
  describe(timed, command);
  timed->is_generated = kernel && kernel->program->is_generated;
  timed->slice.track = (offload_track){line->process, FIRST_QUEUE_TRACK + queue->number};
  OFFLOAD_TRY(name_track(self, line, timed->slice.track.thread));
  timed->line[0] = 0;
  if (self->runtime->captured_line)
    snprintf(timed->line, sizeof timed->line, "%s", self->runtime->captured_line);
  else
    self->locate(self->context, timed->line, sizeof timed->line);
  return record_time(&timed->start, queue);
}

static offload_status end_command(offload_profiler *self, offload_queue *queue) {
  timeline *line = NULL;
  OFFLOAD_TRY(find_timeline(self, queue->device, &line));
  OFFLOAD_TRY(record_time(&line->commands[line->submitted % PENDING].end, queue));
  line->submitted++;
  return OFFLOAD_OK;
}

/* ---- Observing ---- */

static bool is_active(const offload_profiler *self) { return !self->failure[0]; }

/* Gives back only what the script must hear of at once. */
static offload_status note(offload_profiler *self, offload_status status) {
  if (status == OFFLOAD_OK || status == OFFLOAD_INTERRUPTED) return status;
  snprintf(self->failure, sizeof self->failure, "cannot profile: %s", offload_error_message());
  return status == OFFLOAD_DEVICE_LOST ? status : OFFLOAD_OK;
}

static offload_status before(offload_observer *observer, offload_queue *queue,
                             const offload_command *command, offload_kernel *kernel) {
  offload_profiler *self = profiler_of(observer);
  return is_active(self) ? note(self, begin_command(self, queue, command, kernel)) : OFFLOAD_OK;
}

static offload_status after(offload_observer *observer, offload_queue *queue,
                            const offload_command *command, offload_kernel *kernel,
                            offload_status submitted) {
  (void)command;
  (void)kernel;
  offload_profiler *self = profiler_of(observer);
  return is_active(self) && submitted == OFFLOAD_OK ? note(self, end_command(self, queue))
                                                    : OFFLOAD_OK;
}

static offload_status add_transfer(offload_profiler *self, offload_device *device, bool upload,
                                   uint64_t bytes, uint64_t began) {
  uint64_t ended = offload_nanoseconds();
  timeline *line = NULL;
  OFFLOAD_TRY(find_timeline(self, device, &line));
  OFFLOAD_TRY(name_track(self, line, TRANSFER_TRACK));
  char place[OFFLOAD_LINE_BYTES] = "";
  self->locate(self->context, place, sizeof place);
  return offload_trace_add(&self->trace, &(offload_slice){.track = {line->process, TRANSFER_TRACK},
                                                          .name = upload ? "upload" : "download",
                                                          .category = "transfer",
                                                          .start = began - self->began,
                                                          .duration = ended - began,
                                                          .line = place,
                                                          .bytes = bytes});
}

static void transferred(offload_observer *observer, offload_device *device, bool upload,
                        uint64_t bytes, uint64_t began) {
  offload_profiler *self = profiler_of(observer);
  if (is_active(self)) note(self, add_transfer(self, device, upload, bytes, began));
}

/* ---- Starting and finishing ---- */

static void free_timeline(timeline *line) {
  for (timed_command *timed = line->commands; timed < line->commands + PENDING; timed++) {
    offload_release(timed->start);
    offload_release(timed->end);
  }
  offload_release(line->origin);
  free(line->named_tracks.items);
  free(line);
}

static void destroy(void *object) {
  offload_profiler *self = object;
  offload_stop_observing(self->runtime, &self->observer);
  for (size_t i = 0; i < self->timelines.count; i++) free_timeline(self->timelines.items[i]);
  free(self->timelines.items);
  offload_free_costs(&self->costs);
  /* In a forked child, the unfinished file is the parent's. */
  if (self->process == getpid()) offload_trace_free(&self->trace);
  free(self);
}

offload_status offload_profiler_start(offload_runtime *runtime, const char *path,
                                      offload_locate *locate, void *context,
                                      offload_profiler **profiler) {
  offload_profiler *self = offload_new(sizeof *self, destroy);
  if (!self) return OFFLOAD_NO_MEMORY;
  self->observer = (offload_observer){before, after, transferred, NULL};
  self->runtime = runtime;
  self->locate = locate;
  self->context = context;
  self->process = getpid();
  self->began = offload_nanoseconds();
  offload_status status = offload_trace_open(&self->trace, path);
  if (status != OFFLOAD_OK) {
    offload_release(self);
    return status;
  }
  offload_observe(runtime, &self->observer);
  *profiler = self;
  return OFFLOAD_OK;
}

offload_status offload_profiler_finish(offload_profiler *profiler, const offload_costs **costs) {
  offload_stop_observing(profiler->runtime, &profiler->observer);
  if (!is_active(profiler)) return offload_fail(OFFLOAD_FAILED, "%s", profiler->failure);
  if (profiler->process != getpid())
    return offload_fail(OFFLOAD_INVALID, "a profile belongs to the process that began it");
  for (size_t i = 0; i < profiler->timelines.count; i++)
    for (timeline *line = profiler->timelines.items[i]; line->read < line->submitted;)
      OFFLOAD_TRY(read_oldest(profiler, line));
  offload_sort_costs(&profiler->costs);
  *costs = &profiler->costs;
  return offload_trace_commit(&profiler->trace);
}
