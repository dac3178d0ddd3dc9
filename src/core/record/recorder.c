#include "core/record/recorder.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "core/launch/launch.h"
#include "core/memory/area.h"
#include "core/memory/staging.h"
#include "core/record/driver.h"
#include "core/record/writer.h"
#include "core/transfer/bound_global.h"

/* Memory that a launch is given: a variable's or an argument's. */
typedef struct piece {
  offload_span span;
  bool written;
  uint32_t region;
  uint64_t offset; /* in the region */
} piece;

typedef struct saved_code {
  offload_hash identity;
  uint32_t blob;
} saved_code;

struct offload_recorder {
  offload_object object;
  offload_observer observer;
  offload_runtime *runtime;
  char *path;
  pid_t process;
  pthread_mutex_t lock; /* keeps an exit on another thread from ending the file inside an entry */
  offload_writer writer;
  bool opened, ended, stopped;
  bool ambient;                      /* OFFLOAD_RECORD asked for it */
  LIST_ENTRY(offload_recorder) link; /* among those */
  char failure[512];                 /* why it ended early */
  OFFLOAD_LIST(saved_code) codes;

  /* The launch under way. */
  offload_recorded_launch launch;
  offload_driver_text driver;
  OFFLOAD_LIST(piece) pieces;
  OFFLOAD_LIST(offload_place) extents; /* one for each region */
  OFFLOAD_LIST(offload_array *) variables;
  /* The program's own, while the recorder listens in. */
  __typeof__(((offload_program *)0)->answer) answer;
  void *answer_context;
};

/* ---- Finding the regions ---- */

static offload_status add_region(offload_recorder *self, const char *variable,
                                 offload_place place) {
  offload_region region = {.variable = variable, .lead = place.begin % OFFLOAD_REGION_ALIGNMENT};
  OFFLOAD_TRY(OFFLOAD_APPEND(&self->launch.regions, region));
  return OFFLOAD_APPEND(&self->extents, place);
}

/* Grows an argument's extent over every argument that overlaps it, directly or through others. */
static offload_place widen(offload_place place, const offload_launch *launch) {
  const offload_signature *signature = launch->signature;
  for (bool grew = true; grew;) {
    grew = false;
    for (uint32_t i = 0; i < signature->parameter_count; i++) {
      const offload_span *span =
          offload_argument_span(&signature->parameters[i], launch->arguments);
      if (!span || !span->memory) continue;
      offload_place other = offload_place_of(*span);
      if (other.space != place.space || other.end <= place.begin || place.end <= other.begin ||
          offload_place_contains(place, other))
        continue;
      if (other.begin < place.begin) place.begin = other.begin;
      if (other.end > place.end) place.end = other.end;
      grew = true;
    }
  }
  return place;
}

static offload_status add_piece(offload_recorder *self, const offload_launch *launch,
                                offload_span span, bool written) {
  offload_place place = offload_place_of(span);
  uint32_t region = 0;
  while (region < self->extents.count &&
         !offload_place_contains(self->extents.items[region], place))
    region++;
  if (region == self->extents.count) OFFLOAD_TRY(add_region(self, "", widen(place, launch)));
  piece added = {span, written, region, place.begin - self->extents.items[region].begin};
  return OFFLOAD_APPEND(&self->pieces, added);
}

static offload_status add_variables(offload_recorder *self, const offload_launch *launch,
                                    const offload_kernel *kernel) {
  static const char internal[] = "__offload_"; /* these hold addresses of this process */
  const offload_interface *interface = &kernel->code->interface;
  if (!(kernel->signature->uses & OFFLOAD_USES_GLOBALS) ||
      !offload_device_has(kernel->device, OFFLOAD_FEATURE_GLOBALS))
    return OFFLOAD_OK;
  for (uint32_t i = 0; i < interface->variable_count; i++) {
    const char *name = interface->variables[i].name;
    if (interface->variables[i].constant || strncmp(name, internal, sizeof internal - 1) == 0)
      continue;
    OFFLOAD_TRY(OFFLOAD_RESERVE(&self->variables, 1));
    offload_array *array = NULL;
    offload_status status = offload_global_storage(kernel->program, name, &array);
    if (status == OFFLOAD_NOT_FOUND) continue;
    OFFLOAD_TRY(status);
    self->variables.items[self->variables.count++] = array;
    OFFLOAD_TRY(add_region(self, name, offload_place_of(offload_array_span(array))));
    OFFLOAD_TRY(add_piece(self, launch, offload_array_span(array), true));
  }
  return OFFLOAD_OK;
}

static offload_status add_argument(offload_recorder *self, const offload_launch *launch,
                                   const offload_parameter *parameter) {
  offload_recorded_argument argument = {
      .space = parameter->space, .type = parameter->type, .region = OFFLOAD_NO_REGION};
  const offload_span *span = offload_argument_span(parameter, launch->arguments);
  if (parameter->space == OFFLOAD_BY_VALUE) {
    argument.value = launch->arguments + parameter->offset;
    argument.size = parameter->size;
  } else if (!span) {
    memcpy(&argument.size, launch->arguments + parameter->offset, sizeof argument.size);
  } else if (span->memory) {
    OFFLOAD_TRY(add_piece(self, launch, *span, parameter->access & OFFLOAD_WRITE));
    const piece *added = &self->pieces.items[self->pieces.count - 1];
    argument.region = added->region;
    argument.offset = added->offset;
    argument.size = span->size;
  }
  return OFFLOAD_APPEND(&self->launch.arguments, argument);
}

/* ---- Saving code and memory ---- */

static offload_status save_code(offload_recorder *self, const offload_code *code) {
  for (size_t i = 0; i < self->codes.count; i++) {
    if (memcmp(&self->codes.items[i].identity, &code->identity, sizeof code->identity) != 0)
      continue;
    self->launch.program = self->codes.items[i].blob;
    return OFFLOAD_OK;
  }
  offload_buffer bundle = {0};
  offload_status status = offload_code_save(code, &bundle);
  if (status == OFFLOAD_OK)
    status =
        offload_writer_add_blob(&self->writer, bundle.bytes, bundle.size, &self->launch.program);
  offload_buffer_free(&bundle);
  OFFLOAD_TRY(status);
  return OFFLOAD_APPEND(&self->codes, ((saved_code){code->identity, self->launch.program}));
}

static offload_status save_region(offload_recorder *self, uint32_t region, uint32_t *blob) {
  uint64_t size = self->extents.items[region].end - self->extents.items[region].begin;
  char *bytes = calloc(1, size + 1);
  if (!bytes) return offload_out_of_memory();
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < self->pieces.count && status == OFFLOAD_OK; i++) {
    const piece *part = &self->pieces.items[i];
    if (part->region == region) status = offload_download(bytes + part->offset, part->span);
  }
  if (status == OFFLOAD_OK) status = offload_writer_add_blob(&self->writer, bytes, size, blob);
  free(bytes);
  return status;
}

static bool is_written(const offload_recorder *self, uint32_t region) {
  for (size_t i = 0; i < self->pieces.count; i++)
    if (self->pieces.items[i].region == region && self->pieces.items[i].written) return true;
  return false;
}

/* The first Lua state that launches anything gets OFFLOAD_RECORD's path, and later ones PATH.2 on.
 */
static offload_status number_path(offload_recorder *self) {
  static atomic_uint files;
  unsigned number = atomic_fetch_add(&files, 1) + 1;
  char *path;
  if (number == 1) return OFFLOAD_OK;
  if (asprintf(&path, "%s.%u", self->path, number) < 0) return offload_out_of_memory();
  free(self->path);
  self->path = path;
  return OFFLOAD_OK;
}

static offload_status open_file(offload_recorder *self) {
  if (self->opened) return OFFLOAD_OK;
  if (self->ambient) OFFLOAD_TRY(number_path(self));
  OFFLOAD_TRY(offload_writer_open(&self->writer, self->path));
  self->opened = true;
  return OFFLOAD_OK;
}

static offload_status save_before(offload_recorder *self, const offload_launch *submitted,
                                  const offload_kernel *kernel) {
  /* Hidden arguments are not recorded. */
  const offload_launch *launch =
      &(offload_launch){NULL, kernel->signature, submitted->range, submitted->arguments};
  offload_recorded_launch *saved = &self->launch;
  saved->kernel = launch->signature->name;
  saved->device = kernel->device->id;
  saved->device_name = kernel->device->info->name;
  self->driver = offload_driver_text_of(kernel);
  saved->driver = self->driver.text;
  saved->range = launch->range;
  OFFLOAD_TRY(open_file(self));
  OFFLOAD_TRY(save_code(self, kernel->code));
  OFFLOAD_TRY(add_variables(self, launch, kernel));
  for (uint32_t i = 0; i < launch->signature->parameter_count; i++)
    OFFLOAD_TRY(add_argument(self, launch, &launch->signature->parameters[i]));
  for (uint32_t i = 0; i < saved->regions.count; i++)
    OFFLOAD_TRY(save_region(self, i, &saved->regions.items[i].before));
  return OFFLOAD_OK;
}

static offload_status save_after(offload_recorder *self) {
  for (uint32_t i = 0; i < self->launch.regions.count; i++) {
    offload_region *region = &self->launch.regions.items[i];
    region->after = region->before;
    if (is_written(self, i)) OFFLOAD_TRY(save_region(self, i, &region->after));
  }
  return offload_writer_add_launch(&self->writer, &self->launch);
}

/* ---- Observing ---- */

static offload_status answer_and_save(void *context, offload_program *program, int32_t id,
                                      int64_t argument, int64_t *result) {
  offload_recorder *self = context;
  OFFLOAD_TRY(self->answer(self->answer_context, program, id, argument, result));
  return OFFLOAD_APPEND(&self->launch.calls, ((offload_recorded_call){id, argument, *result}));
}

static void forget_launch(offload_recorder *self) {
  while (self->variables.count) offload_release(self->variables.items[--self->variables.count]);
  self->launch.regions.count = self->launch.arguments.count = self->launch.calls.count = 0;
  self->pieces.count = self->extents.count = 0;
}

/* A recording with a launch missing would mislead, so one failure ends it. */
static offload_status check_step(offload_recorder *self, offload_status status) {
  if (status == OFFLOAD_OK) return status;
  offload_fail(status, "cannot record to %s: %s", self->path, offload_error_message());
  snprintf(self->failure, sizeof self->failure, "%s", offload_error_message());
  self->ended = true;
  offload_writer_free(&self->writer);
  forget_launch(self);
  return status;
}

static offload_status before(offload_observer *observer, offload_queue *queue,
                             const offload_command *command, offload_kernel *kernel) {
  (void)queue;
  offload_recorder *self = OFFLOAD_CONTAINER(observer, offload_recorder, observer);
  if (!kernel || self->process != getpid()) return OFFLOAD_OK;
  pthread_mutex_lock(&self->lock);
  offload_status status =
      self->ended ? OFFLOAD_OK : check_step(self, save_before(self, &command->launch, kernel));
  pthread_mutex_unlock(&self->lock);
  offload_program *program = kernel->program;
  self->answer = status == OFFLOAD_OK ? program->answer : NULL;
  if (self->answer) {
    self->answer_context = program->answer_context;
    program->answer = answer_and_save;
    program->answer_context = self;
  }
  return status;
}

static offload_status after(offload_observer *observer, offload_queue *queue,
                            const offload_command *command, offload_kernel *kernel,
                            offload_status submitted) {
  (void)queue;
  (void)command;
  offload_recorder *self = OFFLOAD_CONTAINER(observer, offload_recorder, observer);
  if (!kernel || self->process != getpid()) return OFFLOAD_OK;
  if (self->answer) {
    kernel->program->answer = self->answer;
    kernel->program->answer_context = self->answer_context;
  }
  pthread_mutex_lock(&self->lock);
  bool wanted = submitted == OFFLOAD_OK && !self->ended;
  offload_status status = wanted ? check_step(self, save_after(self)) : OFFLOAD_OK;
  pthread_mutex_unlock(&self->lock);
  forget_launch(self);
  return status;
}

/* ---- Starting and finishing ---- */

static offload_status commit(offload_recorder *self) {
  if (self->ended) return offload_fail(OFFLOAD_FAILED, "%s", self->failure);
  self->ended = true;
  return offload_writer_commit(&self->writer);
}

static void stop(offload_recorder *self) {
  if (self->stopped) return;
  self->stopped = true;
  offload_stop_observing(self->runtime, &self->observer);
  self->runtime->always_erases--;
}

offload_status offload_recorder_finish(offload_recorder *recorder) {
  stop(recorder);
  return recorder->process == getpid() ? commit(recorder) : OFFLOAD_OK;
}

static void destroy(void *object) {
  offload_recorder *self = object;
  stop(self);
  forget_launch(self);
  /* In a forked child, the unfinished file is the parent's. */
  if (self->process == getpid()) offload_writer_free(&self->writer);
  offload_free_launch(&self->launch);
  pthread_mutex_destroy(&self->lock);
  free(self->codes.items);
  free(self->pieces.items);
  free(self->extents.items);
  free(self->variables.items);
  free(self->path);
  free(self);
}

/* Takes over the path, which may be NULL for a lack of memory. */
static offload_recorder *create(offload_runtime *runtime, char *path) {
  offload_recorder *self = path ? offload_new(sizeof *self, destroy) : NULL;
  if (!self) {
    free(path);
    return NULL;
  }
  self->runtime = runtime;
  self->path = path;
  self->process = getpid();
  self->observer = (offload_observer){.before = before, .after = after};
  pthread_mutex_init(&self->lock, NULL);
  offload_observe(runtime, &self->observer);
  runtime->always_erases++;
  return self;
}

offload_status offload_recorder_start(offload_runtime *runtime, const char *path,
                                      offload_recorder **recorder) {
  offload_recorder *self = create(runtime, strdup(path));
  if (!self) return offload_out_of_memory();
  offload_status status = open_file(self);
  if (status == OFFLOAD_OK)
    *recorder = self;
  else
    offload_release(self);
  return status;
}

/* ---- OFFLOAD_RECORD ---- */

static pthread_mutex_t ambient_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, offload_recorder) ambient_recorders;

/* There is no caller to tell of a failure, so it goes to the log. The path is then as it was. */
static void commit_ambient(offload_recorder *self) {
  if (self->process != getpid()) return;
  pthread_mutex_lock(&self->lock);
  const offload_text_hook *log = &self->runtime->log;
  if (self->opened && !self->ended && commit(self) != OFFLOAD_OK && log->write) {
    offload_fail(OFFLOAD_FAILED, "offload: cannot record to %s: %s\n", self->path,
                 offload_error_message());
    log->write(log->context, offload_error_message(), strlen(offload_error_message()));
  }
  pthread_mutex_unlock(&self->lock);
}

static void commit_all_ambient(void) {
  pthread_mutex_lock(&ambient_lock);
  offload_recorder *self;
  LIST_FOREACH(self, &ambient_recorders, link) commit_ambient(self);
  pthread_mutex_unlock(&ambient_lock);
}

static void destroy_ambient(void *object) {
  offload_recorder *self = object;
  pthread_mutex_lock(&ambient_lock);
  commit_ambient(self);
  LIST_REMOVE(self, link);
  pthread_mutex_unlock(&ambient_lock);
  destroy(self);
}

/* "%p" stands for the process id, since child processes inherit the setting. */
static char *expand_path(const char *setting) {
  const char *mark = strstr(setting, "%p");
  char *path = NULL;
  if (!mark) return strdup(setting);
  return asprintf(&path, "%.*s%d%s", (int)(mark - setting), setting, (int)getpid(), mark + 2) < 0
             ? NULL
             : path;
}

offload_status offload_recorder_from_environment(offload_runtime *runtime,
                                                 offload_recorder **recorder) {
  static bool registered;
  const char *setting = getenv("OFFLOAD_RECORD");
  *recorder = NULL;
  if (!setting || !*setting) return OFFLOAD_OK;
  OFFLOAD_TRY(
      offload_check_output(setting, NULL, (const char *[]){".recording", "OFFLDREC", NULL}));
  offload_recorder *self = *recorder = create(runtime, expand_path(setting));
  if (!self) return offload_out_of_memory();
  self->ambient = true;
  self->object.destroy = destroy_ambient;
  pthread_mutex_lock(&ambient_lock);
  LIST_INSERT_HEAD(&ambient_recorders, self, link);
  if (!registered) registered = atexit(commit_all_ambient) == 0;
  pthread_mutex_unlock(&ambient_lock);
  return OFFLOAD_OK;
}
