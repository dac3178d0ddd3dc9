/* Values that the core keeps, and params, which share one among many operands. */
#include "core/graph/operation.h"
#include "core/launch/pattern.h"
#include "core/launch/struct.h"
#include "core/program/variant.h"

static offload_status hold_copy(const void *bytes, size_t size, offload_held *held) {
  held->copy.data = malloc(size + 1);
  if (!held->copy.data) return offload_out_of_memory();
  memcpy(held->copy.data, bytes, size);
  held->copy.size = size;
  return OFFLOAD_OK;
}

_Static_assert(sizeof(offload_number) == sizeof((offload_held){0}.other),
               "a number is the largest value that needs no copy");

static bool has_bytes(offload_value_kind kind) {
  return kind == OFFLOAD_VALUE_BYTES || kind == OFFLOAD_VALUE_STRUCT;
}

offload_status offload_hold(const offload_value *value, offload_held *held) {
  if (value->kind == OFFLOAD_VALUE_LIST)
    OFFLOAD_TRY(hold_copy(&value->list, sizeof value->list, held));
  else if (has_bytes(value->kind))
    OFFLOAD_TRY(hold_copy(value->bytes.data, value->bytes.size, held));
  else
    memcpy(held->other, &value->number, sizeof held->other);
  held->kind = value->kind;
  if (held->kind == OFFLOAD_VALUE_ARRAY) offload_retain(held->array);
  return OFFLOAD_OK;
}

void offload_held_value(const offload_held *held, offload_value *value) {
  value->kind = held->kind;
  if (held->kind == OFFLOAD_VALUE_LIST) {
    memcpy(&value->list, held->copy.data, sizeof value->list);
  } else if (has_bytes(held->kind)) {
    value->bytes.data = held->copy.data;
    value->bytes.size = held->copy.size;
  } else {
    memcpy(&value->number, held->other, sizeof held->other);
  }
}

void offload_held_free(offload_held *held) {
  if (held->kind == OFFLOAD_VALUE_ARRAY) offload_release(held->array);
  if (held->kind == OFFLOAD_VALUE_LIST || has_bytes(held->kind)) free(held->copy.data);
}

static void destroy_param(void *object) {
  offload_held_free(&((offload_param *)object)->value);
  free(object);
}

offload_status offload_hold_for_param(const offload_value *value, offload_held *held) {
  if (value->kind == OFFLOAD_VALUE_STRUCT) OFFLOAD_TRY(offload_check_entries(value->bytes.data));
  if (value->kind != OFFLOAD_VALUE_OTHER) return offload_hold(value, held);
  return offload_fail(OFFLOAD_INVALID, "a param holds an argument or a range, got %s",
                      value->description);
}

offload_status offload_param_create(const offload_value *value, offload_param **param) {
  offload_param *made = offload_new(sizeof *made, destroy_param);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_status status = offload_hold_for_param(value, &made->value);
  if (status == OFFLOAD_OK)
    *param = made;
  else
    offload_release(made);
  return status;
}

static offload_status check_number(const offload_held *held) {
  if (held->kind == OFFLOAD_VALUE_NUMBER && held->number.kind != OFFLOAD_TRUTH) return OFFLOAD_OK;
  offload_value value;
  offload_held_value(held, &value);
  return offload_fail(
      OFFLOAD_INVALID,
      "this param is a number in a captured expression, so it must stay one; got %s",
      offload_value_text(&value).text);
}

static offload_status check_layout(const offload_array *old, const offload_held *held) {
  const offload_array *array = held->kind == OFFLOAD_VALUE_ARRAY ? held->array : NULL;
  if (array && array->contiguous && offload_arrays_alike(old, array)) return OFFLOAD_OK;
  if (array && array->device != old->device)
    return offload_fail(
        OFFLOAD_INVALID,
        "this param is an operand of a captured expression on %s; got an array on %s",
        old->device->id, array->device->id);
  offload_value value;
  offload_held_value(held, &value);
  return offload_fail(OFFLOAD_INVALID,
                      "this param is an operand of a captured expression, so it must keep its type "
                      "and shape, a contiguous %s; got %s%s",
                      offload_array_text(old).text, offload_value_text(&value).text,
                      array && !array->contiguous ? ", which is strided" : "");
}

/* A generated kernel may write what it reads only element for element. Any other overlap
 * goes through a temporary array, which is decided when the kernel is captured. */
static offload_status check_overlaps(const offload_operand *operand) {
  const offload_operation *operation = operand->operation;
  const offload_work *work = operation->staged;
  const offload_array *array = operand->param->value.array;
  const offload_parameter *parameters = operation->kernel->signature->parameters;
  bool writes = parameters[operand - operation->operands - 1].access & OFFLOAD_WRITE;
  for (uint32_t i = 0; i < work->access_count; i++) {
    const offload_work_access *access = &work->accesses[i];
    if (!access->is_block || !(writes || access->writes)) continue;
    offload_value other;
    OFFLOAD_TRY(offload_operation_value(operation, access->operand, &other));
    if (offload_arrays_overlap_unevenly(array, other.array))
      return offload_fail(OFFLOAD_INVALID,
                          "this param is an operand of a captured expression, whose target would "
                          "then overlap an input; capture it again with these arrays");
  }
  return OFFLOAD_OK;
}

/* A param's number, converted for a parameter. Most of a param's uses are of the same one. */
typedef struct conversion {
  const offload_parameter *parameter;
  bool fits;
  uint64_t bits;
} conversion;

/* Whether the use is a launch's number on which nothing else about the launch depends. Such a
 * number is written into the work as it is, which takes a tenth of the time of new work. */
static bool fits_in_place(const offload_operand *operand, conversion *last) {
  const offload_operation *operation = operand->operation;
  const offload_held *held = &operand->param->value;
  offload_kernel *kernel = operation->kernel;
  if (!kernel || operand == operation->operands || operand->use == OFFLOAD_AS_SCRATCH ||
      !operation->work || operation->staged || operation->work->plan.kernels[0] != kernel ||
      held->kind != OFFLOAD_VALUE_NUMBER || held->number.kind == OFFLOAD_TRUTH)
    return false;
  const offload_parameter *parameter =
      &kernel->signature->parameters[operand - operation->operands - 1];
  if (parameter == last->parameter) return last->fits;
  last->parameter = parameter;
  last->fits = kernel->built && !kernel->built->library && !kernel->has_images &&
               parameter->space == OFFLOAD_BY_VALUE && parameter->lanes == 1 &&
               parameter->type < OFFLOAD_BOOL && parameter->size <= sizeof last->bits &&
               !offload_steers_patterns(kernel, parameter->offset, parameter->size) &&
               offload_store_number(parameter->type, held->number, &last->bits) == OFFLOAD_OK;
  return last->fits;
}

static void write_in_place(const offload_param *param) {
  conversion last = {0};
  for (offload_link *link = param->operands; link; link = link->next) {
    const offload_operand *operand = OFFLOAD_CONTAINER(link, offload_operand, link);
    if (!fits_in_place(operand, &last)) continue;
    const offload_operation *operation = operand->operation;
    const unsigned char *arguments = operation->work->plan.commands[0].launch.arguments;
    memcpy((unsigned char *)arguments + last.parameter->offset, &last.bits, last.parameter->size);
    if (operation->choice)
      offload_choice_changed(operation->choice, false,
                             offload_choice_active(operation->choice) == operation);
  }
}

static offload_status stage_uses(offload_operation **change, const offload_param *param,
                                 const offload_held *old) {
  conversion last = {0};
  for (offload_link *link = param->operands; link; link = link->next) {
    const offload_operand *operand = OFFLOAD_CONTAINER(link, offload_operand, link);
    if (old->kind == OFFLOAD_VALUE_NUMBER && fits_in_place(operand, &last)) continue;
    bool laid_out = operand->use == OFFLOAD_AS_LAYOUT && old->kind == OFFLOAD_VALUE_ARRAY;
    if (operand->use == OFFLOAD_AS_LAYOUT)
      OFFLOAD_TRY(laid_out ? check_layout(old->array, &param->value) : check_number(&param->value));
    OFFLOAD_TRY(offload_change_stage(change, operand->operation));
    if (laid_out && operand->operation->kernel) OFFLOAD_TRY(check_overlaps(operand));
  }
  return OFFLOAD_OK;
}

/* Doing this again undoes it, in reverse order where two params share an operation. An operation's
 * work holds its old kernel in the meantime. */
static void exchange(offload_param_change *change) {
  offload_held value = change->param->value;
  change->param->value = change->value;
  change->value = value;
  offload_kernel *kernel = change->kernel;
  for (offload_link *link = change->param->operands; kernel && link; link = link->next) {
    offload_operation *operation = OFFLOAD_CONTAINER(link, offload_operand, link)->operation;
    if (!operation->kernel || operation->kernel == kernel) continue;
    change->kernel = operation->kernel;
    operation->kernel = offload_retain(kernel);
    offload_release(change->kernel);
  }
}

offload_status offload_params_change(offload_param_change *changes, size_t count) {
  offload_operation *staged = NULL;
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < count; i++) exchange(&changes[i]);
  for (size_t i = 0; i < count && status == OFFLOAD_OK; i++)
    status = stage_uses(&staged, changes[i].param, &changes[i].value);
  if (status == OFFLOAD_OK) {
    offload_change_commit(&staged, false);
    for (size_t i = 0; i < count; i++)
      if (changes[i].param->value.kind == OFFLOAD_VALUE_NUMBER) write_in_place(changes[i].param);
  } else {
    offload_change_abandon(&staged);
    while (count) exchange(&changes[--count]);
  }
  return status;
}

offload_status offload_param_set(offload_param *param, const offload_value *value) {
  offload_param_change change = {.param = param};
  OFFLOAD_TRY(offload_hold_for_param(value, &change.value));
  offload_status status = offload_params_change(&change, 1);
  offload_held_free(&change.value);
  return status;
}
