#include "core/record/replay.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/label.h"
#include "core/device/event.h"
#include "core/device/selector.h"
#include "core/memory/staging.h"
#include "core/record/driver.h"
#include "core/record/stage.h"
#include "language/protocol.h"
#include "language/scan.h"
#include "language/text.h"

typedef struct loaded_program {
  uint32_t blob;
  bool edited;
  offload_program *program;
} loaded_program;

typedef struct replay {
  offload_runtime *runtime;
  const offload_replay_options *options;
  offload_replay_report *report;
  offload_recording recording;
  offload_recorded_launch launch; /* the one under way */
  size_t index;                   /* its place */
  offload_buffer source;          /* the edited file's text */
  OFFLOAD_LIST(loaded_program) programs;
  const char *resolved_id; /* the recorded device that `resolved` stands in for */
  offload_device *resolved;
  bool as_recorded; /* the launch has the device, driver and library that it was recorded with */
  bool used_source, used_group;
} replay;

/* ---- Devices and kernels ---- */

static offload_status choose_device(replay *job) {
  const char *id = job->launch.device, *chosen = getenv("OFFLOAD_DEVICE");
  if (job->options->device) job->resolved = job->options->device;
  if (job->options->device || (job->resolved_id && strcmp(job->resolved_id, id) == 0))
    return offload_device_ready(job->resolved);
  if ((chosen && *chosen) || offload_select_first(job->runtime, id, &job->resolved) != OFFLOAD_OK)
    OFFLOAD_TRY(offload_select_first(job->runtime, NULL, &job->resolved));
  job->resolved_id = id;
  return offload_device_ready(job->resolved);
}

static offload_status find_program(replay *job, bool edited, offload_program **program) {
  for (size_t i = 0; i < job->programs.count; i++) {
    const loaded_program *known = &job->programs.items[i];
    *program = known->program;
    if (known->blob == job->launch.program && known->edited == edited &&
        known->program->device == job->resolved)
      return OFFLOAD_OK;
  }
  OFFLOAD_TRY(OFFLOAD_RESERVE(&job->programs, 1));
  offload_blob bundle = job->recording.blobs.items[job->launch.program];
  OFFLOAD_TRY(offload_program_create(job->resolved, bundle.bytes, bundle.size, NULL, program));
  job->programs.items[job->programs.count++] =
      (loaded_program){job->launch.program, edited, *program};
  /* A reload keeps the recorded definitions and options. */
  offload_program_options file = {.path = job->options->source};
  return edited ? offload_program_reload(*program, NULL, 0, &file) : OFFLOAD_OK;
}

/* The edited file may not build with the definitions of programs that it has nothing to do with. */
static bool may_be_edited(const replay *job) {
  const char *name = job->launch.kernel;
  size_t length = strlen(name);
  for (size_t at = 0; at < job->source.size; at++) {
    size_t word = offload_identifier_length(job->source.bytes + at);
    if (word == length && memcmp(job->source.bytes + at, name, length) == 0) return true;
    at += word;
  }
  return false;
}

static offload_status find_kernel(replay *job, offload_kernel **kernel) {
  offload_program *program = NULL;
  bool edited = may_be_edited(job);
  if (edited) {
    OFFLOAD_TRY(find_program(job, true, &program));
    edited = offload_interface_kernel(&program->code->interface, job->launch.kernel);
  }
  job->used_source |= edited;
  if (!edited) OFFLOAD_TRY(find_program(job, false, &program));
  return offload_program_kernel(program, job->launch.kernel, kernel);
}

/* ---- Comparing ---- */

static double tolerance_for(const replay *job, offload_type type) {
  if (job->options->has_tolerance) return job->options->tolerance;
  return job->as_recorded ? 0 : offload_default_tolerance(type);
}

/* `place` names what is compared. Returns whether it differs. */
static bool compare(replay *job, const char *place, offload_type type, const char *expected,
                    const char *got, uint64_t size) {
  offload_replay_report *report = job->report;
  double tolerance = tolerance_for(job, type);
  offload_comparison result = offload_compare(type, expected, got, size, tolerance);
  if (tolerance > 0) report->exact = false;
  report->max_error = fmax(report->max_error, result.max_error);
  if (result.differs && !report->difference.differs) {
    report->difference = result;
    report->launch = job->index + 1;
    offload_label(job->launch.kernel, report->kernel, sizeof report->kernel);
    snprintf(report->place, sizeof report->place, "%s", place);
  }
  return result.differs;
}

static bool compare_region(replay *job, const offload_stage *stage, uint32_t index,
                           const char *got) {
  const offload_region *region = &job->launch.regions.items[index];
  offload_blob expected = job->recording.blobs.items[region->after];
  char place[sizeof job->report->place];
  if (*region->variable) {
    snprintf(place, sizeof place, "variable '%s'", region->variable);
    return compare(job, place, stage->regions[index].array->type, expected.bytes, got,
                   expected.size);
  }
  bool differs = false;
  for (size_t i = 0; i < job->launch.arguments.count; i++) {
    const offload_recorded_argument *argument = &job->launch.arguments.items[i];
    if (argument->region != index) continue;
    snprintf(place, sizeof place, "argument %zu (%s)", i + 1,
             stage->kernel->signature->parameters[i].name);
    differs |= compare(job, place, argument->type, expected.bytes + argument->offset,
                       got + argument->offset, argument->size);
  }
  return differs;
}

static offload_status verify(replay *job, const offload_stage *stage) {
  bool differs = false;
  for (uint32_t i = 0; i < job->launch.regions.count; i++) {
    char *got = malloc(stage->regions[i].span.size + 1);
    if (!got) return offload_out_of_memory();
    offload_status status = offload_download(got, stage->regions[i].span);
    if (status == OFFLOAD_OK) differs |= compare_region(job, stage, i, got);
    free(got);
    OFFLOAD_TRY(status);
  }
  job->report->differing += differs;
  return offload_queue_sync(job->resolved->queue);
}

/* ---- Running ---- */

static offload_status time_runs(replay *job, offload_stage *stage, offload_event *marks[2]) {
  offload_device *device = job->resolved;
  OFFLOAD_TRY(offload_event_create(device, OFFLOAD_EVENT_TIMED, &marks[0]));
  OFFLOAD_TRY(offload_event_create(device, OFFLOAD_EVENT_TIMED, &marks[1]));
  double best = INFINITY;
  for (uint64_t run = 0; run < job->options->times; run++) {
    double seconds = 0;
    OFFLOAD_TRY(offload_runtime_check_interrupt(job->runtime));
    OFFLOAD_TRY(offload_stage_reset(stage));
    OFFLOAD_TRY(offload_event_record(marks[0], device->queue));
    OFFLOAD_TRY(offload_stage_run(stage));
    OFFLOAD_TRY(offload_event_record(marks[1], device->queue));
    OFFLOAD_TRY(offload_event_interval(marks[0], marks[1], &seconds));
    best = fmin(best, seconds);
  }
  char label[256];
  return offload_add_cost(&job->report->costs,
                          offload_label(job->launch.kernel, label, sizeof label), "", device, best);
}

static offload_status run_stage(replay *job, offload_stage *stage) {
  bool regrouped = job->options->group_count == job->launch.range.dimensions;
  job->used_group |= regrouped;
  OFFLOAD_TRY(offload_stage_prepare(stage, regrouped ? job->options->group : NULL));
  OFFLOAD_TRY(offload_stage_reset(stage));
  OFFLOAD_TRY(offload_stage_run(stage));
  OFFLOAD_TRY(verify(job, stage));
  offload_event *marks[2] = {0};
  offload_status status = job->options->times ? time_runs(job, stage, marks) : OFFLOAD_OK;
  offload_release(marks[0]);
  offload_release(marks[1]);
  return status;
}

static offload_status run_launch(replay *job) {
  OFFLOAD_TRY(offload_runtime_check_interrupt(job->runtime));
  OFFLOAD_TRY(choose_device(job));
  offload_stage stage = {.recording = &job->recording, .launch = &job->launch};
  OFFLOAD_TRY(find_kernel(job, &stage.kernel));
  job->as_recorded = strcmp(job->resolved->info->name, job->launch.device_name) == 0 &&
                     strcmp(offload_driver_text_of(stage.kernel).text, job->launch.driver) == 0;
  offload_status status = run_stage(job, &stage);
  offload_stage_free(&stage);
  offload_release(stage.kernel);
  job->report->launches++;
  job->report->device = job->resolved;
  return status;
}

/* An option that changed nothing would make a match look like proof of something. */
static offload_status check_options_used(const replay *job, const char *path) {
  const offload_replay_options *options = job->options;
  if (options->kernel && !job->report->launches)
    return offload_fail(OFFLOAD_NOT_FOUND, "%s has no launch of kernel '%s'", path,
                        options->kernel);
  if (options->source && !job->used_source)
    return offload_fail(OFFLOAD_NOT_FOUND, "%s defines no kernel that was replayed from %s",
                        options->source, path);
  if (options->group_count && !job->used_group)
    return offload_fail(OFFLOAD_INVALID, "no launch replayed from %s has the group's %u dimensions",
                        path, options->group_count);
  return OFFLOAD_OK;
}

static offload_status read_source(replay *job) {
  const char *path = job->options->source;
  offload_buffer raw = {0};
  offload_status status = offload_read_file(path, OFFLOAD_MAX_SOURCE_BYTES, &raw);
  if (status == OFFLOAD_OK) status = offload_add_source(&job->source, path, raw.bytes, raw.size);
  offload_buffer_free(&raw);
  return status;
}

static offload_status run_all(replay *job, const char *path, offload_blob file) {
  OFFLOAD_TRY(offload_read_recording(path, file.bytes, file.size, &job->recording));
  if (job->options->source) OFFLOAD_TRY(read_source(job));
  for (; job->index < job->recording.launches.count; job->index++) {
    OFFLOAD_TRY(offload_read_launch(&job->recording, job->index, &job->launch));
    char label[256];
    offload_label(job->launch.kernel, label, sizeof label);
    if (job->options->kernel && strcmp(job->options->kernel, label) != 0) continue;
    offload_status status = run_launch(job);
    if (status != OFFLOAD_OK)
      return offload_fail(status, "%s, launch %zu of '%s': %s", path, job->index + 1,
                          job->launch.kernel, offload_error_message());
  }
  offload_sort_costs(&job->report->costs);
  return check_options_used(job, path);
}

/* A recording may be larger than memory. An empty file has no mapping. */
static offload_status map_file(const char *path, offload_blob *file) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return offload_fail_errno("cannot read %s", path);
  struct stat about;
  offload_status status = OFFLOAD_OK;
  if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode)) {
    status = offload_fail(OFFLOAD_INVALID, "%s is not a regular file", path);
  } else if (about.st_size) {
    void *bytes = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
      status = offload_fail_errno("cannot read %s", path);
    else
      *file = (offload_blob){bytes, (size_t)about.st_size};
  }
  close(descriptor);
  return status;
}

static void destroy_report(void *object) {
  offload_free_costs(&((offload_replay_report *)object)->costs);
  free(object);
}

offload_status offload_replay(offload_runtime *runtime, const char *path,
                              const offload_replay_options *options,
                              offload_replay_report **report) {
  replay job = {.runtime = runtime, .options = options};
  job.report = offload_new(sizeof *job.report, destroy_report);
  if (!job.report) return OFFLOAD_NO_MEMORY;
  job.report->exact = true;
  /* Under OFFLOAD_RECORD, a replay would otherwise replace its own recording. */
  offload_observer *observers = runtime->observers;
  runtime->observers = NULL;
  offload_blob file = {"", 0};
  offload_status status = map_file(path, &file);
  if (status == OFFLOAD_OK) status = run_all(&job, path, file);
  runtime->observers = observers;
  if (file.size) munmap((void *)file.bytes, file.size);
  for (size_t i = 0; i < job.programs.count; i++) offload_release(job.programs.items[i].program);
  free(job.programs.items);
  offload_buffer_free(&job.source);
  offload_free_launch(&job.launch);
  offload_free_recording(&job.recording);
  if (status == OFFLOAD_OK)
    *report = job.report;
  else
    offload_release(job.report);
  return status;
}
