/* Timing a choice's alternatives, with memory put back after each trial. */
#include <math.h>

#include "base/system.h"
#include "core/device/event.h"
#include "core/graph/operation.h"
#include "core/program/cache.h"

enum { FEWEST_ROUNDS = 3, MOST_ROUNDS = 20, BUDGET_NANOSECONDS = 250000000 };

/* ---- The problem, as the cache knows it ---- */

/* Sizes and whole numbers describe a problem. Other numbers and arrays' contents do not. */
static void describe_value(offload_buffer *text, const offload_value *value, bool whole) {
  offload_buffer_add_u32(text, value->kind);
  if (value->kind == OFFLOAD_VALUE_ARRAY) {
    offload_buffer_add_string(text, offload_array_text(value->array).text);
    offload_buffer_add_u32(text, value->array->block->memory.kind);
  } else if (value->kind == OFFLOAD_VALUE_SCRATCH) {
    offload_buffer_add_u64(text, value->scratch);
  } else if (value->kind == OFFLOAD_VALUE_NUMBER && whole) {
    int64_t integer = 0;
    offload_exact_integer(value->number, &integer);
    offload_buffer_add_u64(text, (uint64_t)integer);
  }
}

static offload_status describe_launch(offload_buffer *text, const offload_operation *operation) {
  const offload_signature *signature = operation->kernel->signature;
  const offload_range *range = &operation->work->plan.commands[0].launch.range;
  offload_buffer_add(text, &operation->kernel->code->identity, sizeof(offload_hash));
  offload_buffer_add_string(text, signature->name);
  for (int axis = 0; axis < 3; axis++) {
    offload_buffer_add_u64(text, range->global[axis]);
    offload_buffer_add_u32(text, range->group[axis]);
  }
  for (uint32_t i = 0; i < operation->kernel->argument_count; i++) {
    offload_value value;
    OFFLOAD_TRY(offload_operation_value(operation, i + 1, &value));
    describe_value(text, &value, signature->parameters[i].type <= OFFLOAD_U64);
  }
  return offload_buffer_status(text);
}

static offload_status make_key(const offload_choice *choice, offload_hash *key) {
  const offload_device *device = choice->device;
  offload_buffer text = {0};
  offload_buffer_add_string(&text, "tuned choice, version 1");
  offload_buffer_add_string(&text, device->plugin->name);
  offload_buffer_add_string(&text, device->info->name);
  offload_buffer_add_string(&text, device->info->driver);
  offload_buffer_add_u32(&text, device->info->compute_units);
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < choice->alternatives.count && status == OFFLOAD_OK; i++)
    status = describe_launch(&text, choice->alternatives.items[i].operation);
  if (status == OFFLOAD_OK) *key = offload_hash_bytes(text.bytes, text.size);
  offload_buffer_free(&text);
  return status;
}

static bool recall(const offload_choice *choice, offload_hash key, size_t *index) {
  offload_buffer stored = {0};
  bool found = offload_cache_get(choice->device->runtime, key, &stored);
  offload_reader reader = {stored.bytes, stored.size, false};
  *index = offload_read_u32(&reader);
  offload_buffer_free(&stored);
  return found && !reader.failed && *index < choice->alternatives.count;
}

static void remember(const offload_choice *choice, offload_hash key, size_t index) {
  offload_buffer stored = {0};
  offload_buffer_add_u32(&stored, (uint32_t)index);
  if (!stored.failed) offload_cache_put(choice->device->runtime, key, stored.bytes, stored.size);
  offload_buffer_free(&stored);
}

/* ---- Trials ---- */

typedef struct trials {
  offload_queue *queue;
  offload_event *start, *stop;
  OFFLOAD_LIST(offload_copy) restores; /* each retains both of its blocks */
} trials;

static offload_status submit_copy(offload_queue *queue, offload_span to, offload_span from) {
  return offload_submit(queue, &(offload_command){OFFLOAD_COPY, .copy = {to, from}}, NULL);
}

static offload_status save(trials *test, offload_span span) {
  if (span.size == 0) return OFFLOAD_OK;
  for (size_t i = 0; i < test->restores.count; i++)
    if (memcmp(&test->restores.items[i].to, &span, sizeof span) == 0) return OFFLOAD_OK;
  OFFLOAD_TRY(OFFLOAD_RESERVE(&test->restores, 1));
  offload_block *block = NULL;
  OFFLOAD_TRY(
      offload_block_allocate(test->queue->device, OFFLOAD_DEVICE_MEMORY, span.size, false, &block));
  offload_span saved = {&block->memory, 0, span.size};
  offload_retain(offload_block_of(span.memory));
  test->restores.items[test->restores.count++] = (offload_copy){span, saved};
  return submit_copy(test->queue, saved, span);
}

static offload_status save_globals(trials *test, offload_program *program) {
  for (uint32_t i = 0; i < program->code->interface.variable_count; i++) {
    const offload_variable *variable = &program->code->interface.variables[i];
    if (variable->constant) continue;
    offload_array *array = NULL;
    offload_status status = offload_program_global(program, variable->name, &array);
    if (status == OFFLOAD_OK) status = save(test, offload_array_span(array));
    offload_release(array);
    if (status != OFFLOAD_OK)
      return offload_fail(status, "cannot tune, as '%s' could not be put back: %s", variable->name,
                          offload_error_message());
  }
  return OFFLOAD_OK;
}

static offload_status save_written(trials *test, const offload_operation *operation) {
  const offload_work *work = operation->work;
  for (uint32_t i = 0; i < work->access_count; i++) {
    const offload_work_access *step = &work->accesses[i];
    if (!step->is_block || !step->writes) continue;
    offload_block *block = (offload_block *)step->resource;
    OFFLOAD_TRY(save(test, (offload_span){&block->memory, step->offset, step->size}));
  }
  if (!(operation->kernel->signature->uses & OFFLOAD_USES_GLOBALS)) return OFFLOAD_OK;
  return save_globals(test, operation->kernel->program);
}

/* Memory is put back before the wait, which the user may interrupt. */
static offload_status try_once(trials *test, const offload_operation *operation, double *seconds) {
  OFFLOAD_TRY(offload_event_record(test->start, test->queue));
  OFFLOAD_TRY(offload_submit(test->queue, &operation->work->plan.commands[0],
                             operation->work->plan.kernels[0]));
  offload_status status = offload_event_record(test->stop, test->queue);
  for (size_t i = 0; i < test->restores.count; i++)
    OFFLOAD_TRY(submit_copy(test->queue, test->restores.items[i].to, test->restores.items[i].from));
  OFFLOAD_TRY(status);
  return offload_event_interval(test->start, test->stop, seconds);
}

/* Alternatives take turns, so that a busy spell hurts them alike; each keeps its best time. */
static offload_status time_all(trials *test, const offload_choice *choice, double *seconds) {
  OFFLOAD_TRY(offload_event_create(choice->device, OFFLOAD_EVENT_TIMED, &test->start));
  OFFLOAD_TRY(offload_event_create(choice->device, OFFLOAD_EVENT_TIMED, &test->stop));
  for (size_t i = 0; i < choice->alternatives.count; i++) {
    OFFLOAD_TRY(save_written(test, choice->alternatives.items[i].operation));
    seconds[i] = INFINITY;
  }
  uint64_t began = offload_nanoseconds();
  for (int round = 0; round < MOST_ROUNDS; round++) {
    if (round >= FEWEST_ROUNDS && offload_nanoseconds() - began > BUDGET_NANOSECONDS) break;
    for (size_t i = 0; i < choice->alternatives.count; i++) {
      double taken = 0;
      OFFLOAD_TRY(try_once(test, choice->alternatives.items[i].operation, &taken));
      if (taken < seconds[i]) seconds[i] = taken;
    }
    /* The first round may have waited for a driver's compiler. */
    if (round == 0) began = offload_nanoseconds();
  }
  return OFFLOAD_OK;
}

static offload_status measure(const offload_choice *choice, double *seconds) {
  trials test = {.queue = choice->device->queue};
  offload_status status = time_all(&test, choice, seconds);
  for (size_t i = 0; i < test.restores.count; i++) {
    offload_release(offload_block_of(test.restores.items[i].to.memory));
    offload_release(offload_block_of(test.restores.items[i].from.memory));
  }
  free(test.restores.items);
  offload_release(test.start);
  offload_release(test.stop);
  return status;
}

offload_status offload_choice_tune(offload_choice *choice, bool may_recall, double *seconds,
                                   bool *recalled) {
  if (choice->has_task)
    return offload_fail(OFFLOAD_INVALID, "a choice with a host task cannot be tuned, since what "
                                         "the task does cannot be undone");
  OFFLOAD_TRY(offload_device_ready(choice->device));
  OFFLOAD_TRY(offload_choice_await_kernels(choice));
  offload_hash key;
  OFFLOAD_TRY(make_key(choice, &key));
  size_t fastest = 0;
  *recalled = may_recall && recall(choice, key, &fastest);
  if (!*recalled) {
    OFFLOAD_TRY(measure(choice, seconds));
    fastest = 0;
    for (size_t i = 1; i < choice->alternatives.count; i++)
      if (seconds[i] < seconds[fastest]) fastest = i;
    remember(choice, key, fastest);
  }
  offload_choice_select(choice, fastest);
  return OFFLOAD_OK;
}
