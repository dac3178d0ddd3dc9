/* Values that the core keeps, and params, which share one among many operands. */
#include "core/graph/operation.h"

static offload_status hold_copy(const void *bytes, size_t size, offload_held *held) {
  held->copy.data = malloc(size + 1);
  if (!held->copy.data) return offload_out_of_memory();
  memcpy(held->copy.data, bytes, size);
  held->copy.size = size;
  return OFFLOAD_OK;
}

offload_status offload_hold(const offload_value *value, offload_held *held) {
  switch (value->kind) {
  case OFFLOAD_VALUE_NUMBER: held->number = value->number; break;
  case OFFLOAD_VALUE_ARRAY: held->array = offload_retain(value->array); break;
  case OFFLOAD_VALUE_SCRATCH: held->scratch = value->scratch; break;
  case OFFLOAD_VALUE_OTHER: held->description = value->description; break;
  case OFFLOAD_VALUE_NULL: break;
  case OFFLOAD_VALUE_LIST: OFFLOAD_TRY(hold_copy(&value->list, sizeof value->list, held)); break;
  case OFFLOAD_VALUE_BYTES:
    OFFLOAD_TRY(hold_copy(value->bytes.data, value->bytes.size, held));
    break;
  }
  held->kind = value->kind;
  return OFFLOAD_OK;
}

void offload_held_value(const offload_held *held, offload_value *value) {
  value->kind = held->kind;
  switch (held->kind) {
  case OFFLOAD_VALUE_NUMBER: value->number = held->number; break;
  case OFFLOAD_VALUE_ARRAY: value->array = held->array; break;
  case OFFLOAD_VALUE_SCRATCH: value->scratch = held->scratch; break;
  case OFFLOAD_VALUE_OTHER: value->description = held->description; break;
  case OFFLOAD_VALUE_NULL: break;
  case OFFLOAD_VALUE_LIST: memcpy(&value->list, held->copy.data, sizeof value->list); break;
  case OFFLOAD_VALUE_BYTES:
    value->bytes.data = held->copy.data;
    value->bytes.size = held->copy.size;
    break;
  }
}

void offload_held_free(offload_held *held) {
  if (held->kind == OFFLOAD_VALUE_ARRAY) offload_release(held->array);
  if (held->kind == OFFLOAD_VALUE_LIST || held->kind == OFFLOAD_VALUE_BYTES) free(held->copy.data);
}

static void destroy_param(void *object) {
  offload_held_free(&((offload_param *)object)->value);
  free(object);
}

static offload_status hold_for_param(const offload_value *value, offload_held *held) {
  if (value->kind != OFFLOAD_VALUE_OTHER) return offload_hold(value, held);
  return offload_fail(OFFLOAD_INVALID, "a param holds an argument or a range, got %s",
                      value->description);
}

offload_status offload_param_create(const offload_value *value, offload_param **param) {
  offload_param *made = offload_new(sizeof *made, destroy_param);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_status status = hold_for_param(value, &made->value);
  if (status == OFFLOAD_OK)
    *param = made;
  else
    offload_release(made);
  return status;
}

static offload_status stage_uses(offload_operation **change, const offload_param *param) {
  for (offload_link *link = param->operands; link; link = link->next)
    OFFLOAD_TRY(
        offload_change_stage(change, OFFLOAD_CONTAINER(link, offload_operand, link)->operation));
  return OFFLOAD_OK;
}

static void exchange(offload_param *first, offload_param *second) {
  offload_held value = first->value;
  first->value = second->value;
  second->value = value;
}

offload_status offload_param_swap(offload_param *first, offload_param *second) {
  offload_operation *change = NULL;
  exchange(first, second);
  offload_status status = stage_uses(&change, first);
  if (status == OFFLOAD_OK) status = stage_uses(&change, second);
  if (status == OFFLOAD_OK) {
    offload_change_commit(&change, false);
  } else {
    offload_change_abandon(&change);
    exchange(first, second);
  }
  return status;
}

offload_status offload_param_set(offload_param *param, const offload_value *value) {
  offload_param spare = {0};
  OFFLOAD_TRY(hold_for_param(value, &spare.value));
  offload_status status = offload_param_swap(param, &spare);
  offload_held_free(&spare.value);
  return status;
}
