#include "core/record/stage.h"

#include <inttypes.h>

#include "core/launch/image.h"
#include "core/memory/staging.h"

typedef struct offload_staged_call {
  offload_recorded_call call;
  size_t order;
  size_t answered; /* in the first of each run of equal questions: how many have been asked */
} staged_call;

/* ---- Memory ---- */

static offload_status open_region(offload_stage *stage, size_t index) {
  const offload_region *region = &stage->launch->regions.items[index];
  offload_staged_region *staged = &stage->regions[index];
  uint64_t size = stage->recording->blobs.items[region->before].size, lead = 0;
  if (*region->variable) {
    OFFLOAD_TRY(offload_program_global(stage->kernel->program, region->variable, &staged->array));
    if (staged->array->extent != size)
      return offload_fail(OFFLOAD_INVALID,
                          "variable '%s' has %" PRIu64 " bytes, but had %" PRIu64 " when recorded",
                          region->variable, staged->array->extent, size);
  } else {
    lead = region->lead;
    offload_shape shape = {1, {(int64_t)(lead + size)}};
    OFFLOAD_TRY(offload_array_create(stage->kernel->device, OFFLOAD_U8, &shape,
                                     OFFLOAD_DEVICE_MEMORY, false, &staged->array));
  }
  staged->span = (offload_span){&staged->array->block->memory, staged->array->offset + lead, size};
  return OFFLOAD_OK;
}

offload_status offload_stage_reset(offload_stage *stage) {
  for (size_t i = 0; i < stage->launch->regions.count; i++) {
    uint32_t before = stage->launch->regions.items[i].before;
    OFFLOAD_TRY(
        offload_upload(stage->regions[i].span, stage->recording->blobs.items[before].bytes));
  }
  for (size_t i = 0; i < stage->launch->calls.count; i++) stage->calls[i].answered = 0;
  return OFFLOAD_OK;
}

/* ---- Arguments and range ---- */

static bool suits(const offload_recorded_argument *argument, const offload_parameter *parameter,
                  bool takes_span) {
  if (takes_span)
    return (argument->space == OFFLOAD_GLOBAL_POINTER ||
            argument->space == OFFLOAD_CONSTANT_POINTER) &&
           (argument->type == parameter->type || argument->type == OFFLOAD_OPAQUE ||
            parameter->type == OFFLOAD_OPAQUE);
  return argument->space == parameter->space &&
         (argument->space == OFFLOAD_LOCAL_POINTER ||
          (argument->type == parameter->type && argument->size == parameter->size));
}

static offload_status set_argument(offload_stage *stage, uint32_t index) {
  const offload_recorded_argument *argument = &stage->launch->arguments.items[index];
  const offload_parameter *parameter = &stage->kernel->signature->parameters[index];
  unsigned char *to = stage->arguments + parameter->offset;
  if (!suits(argument, parameter, offload_argument_span(parameter, stage->arguments)))
    return offload_fail(OFFLOAD_INVALID, "parameter %u (%s %s) had another type when recorded",
                        index + 1, parameter->type_name, parameter->name);
  if (argument->space == OFFLOAD_BY_VALUE) {
    memcpy(to, argument->value, argument->size);
  } else if (argument->space == OFFLOAD_LOCAL_POINTER) {
    memcpy(to, &argument->size, sizeof argument->size);
  } else if (argument->region != OFFLOAD_NO_REGION) {
    offload_span span = stage->regions[argument->region].span;
    span.offset += argument->offset;
    span.size = argument->size;
    uint64_t address = span.memory ? span.memory->address + span.offset : 0;
    if (parameter->alignment > 1 && address % parameter->alignment)
      return offload_fail(OFFLOAD_INVALID, "argument %u is misaligned for %s", index + 1,
                          parameter->type_name);
    memcpy(to, &span, sizeof span);
  }
  return OFFLOAD_OK;
}

/* A kernel that cannot see its groups gets those that suit this device. */
static offload_status set_range(offload_stage *stage, const offload_number *group,
                                offload_range *range) {
  const offload_range *recorded = &stage->launch->range;
  bool keeps_group = stage->kernel->signature->uses & OFFLOAD_USES_GROUPS;
  offload_value value = {.kind = OFFLOAD_VALUE_LIST, .list.count = recorded->dimensions};
  for (uint32_t axis = 0; axis < recorded->dimensions; axis++) {
    value.list.items[axis] = (offload_number){.integer = (int64_t)recorded->global[axis]};
    value.list.group[axis] =
        group ? group[axis] : (offload_number){.integer = recorded->group[axis]};
    if (recorded->global[axis] % recorded->group[axis]) keeps_group = false;
  }
  if (group || keeps_group) value.list.group_count = recorded->dimensions;
  return offload_set_range(stage->kernel, &value, range);
}

/* ---- Calls to the host. Work-items ask in any order, so answers are found by question. ---- */

static int compare_questions(const offload_recorded_call *a, const offload_recorded_call *b) {
  if (a->id != b->id) return a->id < b->id ? -1 : 1;
  return (a->argument > b->argument) - (a->argument < b->argument);
}

static int compare_calls(const void *left, const void *right) {
  const staged_call *a = left, *b = right;
  int order = compare_questions(&a->call, &b->call);
  return order ? order : (a->order > b->order) - (a->order < b->order);
}

static offload_status answer(void *context, offload_program *program, int32_t id, int64_t argument,
                             int64_t *result) {
  (void)program;
  const offload_stage *stage = context;
  const offload_recorded_call question = {.id = id, .argument = argument};
  size_t count = stage->launch->calls.count, first = 0;
  for (size_t last = count; first < last;) {
    size_t middle = first + (last - first) / 2;
    if (compare_questions(&stage->calls[middle].call, &question) < 0)
      first = middle + 1;
    else
      last = middle;
  }
  size_t next = first < count ? first + stage->calls[first].answered++ : count;
  if (next >= count || compare_questions(&stage->calls[next].call, &question) != 0)
    return offload_fail(OFFLOAD_FAILED,
                        "the recording has no answer to offload_call(%d, %" PRId64 ")", id,
                        argument);
  *result = stage->calls[next].call.result;
  return OFFLOAD_OK;
}

/* ---- The whole ---- */

offload_status offload_stage_prepare(offload_stage *stage, const offload_number *group) {
  const offload_recorded_launch *launch = stage->launch;
  offload_kernel *kernel = stage->kernel;
  /* A recording has the implicit arguments too. */
  size_t implicit = kernel->signature->parameter_count - kernel->argument_count;
  if (launch->arguments.count < implicit)
    return offload_fail(OFFLOAD_INVALID, "it had fewer parameters when recorded");
  OFFLOAD_TRY(offload_check_argument_count(kernel, launch->arguments.count - implicit));
  stage->regions = calloc(launch->regions.count + 1, sizeof *stage->regions);
  stage->calls = calloc(launch->calls.count + 1, sizeof *stage->calls);
  if (!stage->regions || !stage->calls) return offload_out_of_memory();
  for (size_t i = 0; i < launch->calls.count; i++)
    stage->calls[i] = (staged_call){.call = launch->calls.items[i], .order = i};
  qsort(stage->calls, launch->calls.count, sizeof *stage->calls, compare_calls);
  for (size_t i = 0; i < launch->regions.count; i++) OFFLOAD_TRY(open_region(stage, i));
  for (uint32_t i = 0; i < launch->arguments.count; i++) OFFLOAD_TRY(set_argument(stage, i));
  OFFLOAD_TRY(offload_kernel_for_images(kernel, stage->arguments, &stage->kernel));
  offload_retain(stage->kernel);
  offload_release(kernel);
  offload_range range;
  OFFLOAD_TRY(set_range(stage, group, &range));
  return offload_make_launch(stage->kernel, &range, stage->arguments, &stage->command);
}

offload_status offload_stage_run(offload_stage *stage) {
  offload_program *program = stage->kernel->program;
  program->answer = answer;
  program->answer_context = stage;
  offload_status status =
      offload_submit(stage->kernel->device->queue, &stage->command, stage->kernel);
  program->answer = NULL;
  return status;
}

void offload_stage_free(offload_stage *stage) {
  for (size_t i = 0; stage->regions && i < stage->launch->regions.count; i++)
    offload_release(stage->regions[i].array);
  free(stage->regions);
  free(stage->calls);
}
