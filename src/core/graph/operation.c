/* Operations, their operands, and changing their work all at once or not at all. */
#include "core/graph/operation.h"

#include "base/label.h"

static void destroy_operation(void *object) {
  offload_operation *operation = object;
  for (uint32_t i = 0; i < operation->operand_count; i++) {
    offload_operand *operand = &operation->operands[i];
    if (operand->param)
      offload_link_remove(&operand->link);
    else
      offload_held_free(&operand->constant);
    offload_release(operand->param);
  }
  offload_link_remove(&operation->link);
  offload_release(operation->work);
  offload_release(operation->kernel);
  offload_release(operation->operations);
  free(operation->label);
  free(operation->line);
  free(operation);
}

static offload_operation *allocate(offload_operation_list *list, offload_operation_kind kind,
                                   offload_kernel *kernel, const void *task, uint32_t count) {
  offload_operation *operation =
      offload_new(sizeof *operation + count * sizeof *operation->operands, destroy_operation);
  if (!operation) return NULL;
  operation->operations = offload_retain(list);
  operation->kind = kind;
  operation->kernel = offload_retain(kernel);
  operation->task = task;
  operation->operand_count = count;
  if (kernel && task) operation->label = strdup(kernel->signature->name);
  if (operation->label) offload_show_labels(operation->label);
  return operation;
}

offload_status offload_operation_create(offload_runtime *runtime, offload_operation_kind kind,
                                        offload_kernel *kernel, const void *task,
                                        uint32_t operand_count, offload_operation **operation) {
  offload_operation_list *list = NULL;
  OFFLOAD_TRY(offload_operation_list_get(runtime, &list));
  offload_operation *made = allocate(list, kind, kernel, task, operand_count);
  offload_release(list);
  if (!made) return OFFLOAD_NO_MEMORY;
  *operation = made;
  return OFFLOAD_OK;
}

offload_status offload_operation_set(offload_operation *operation, uint32_t index,
                                     const offload_value *value) {
  return offload_hold(value, &operation->operands[index].constant);
}

void offload_operation_bind(offload_operation *operation, uint32_t index, offload_param *param,
                            offload_param_use use, uint32_t unit) {
  offload_operand *operand = &operation->operands[index];
  operand->param = offload_retain(param);
  operand->operation = operation;
  operand->use = use;
  operand->unit = unit;
  offload_link_insert(&param->operands, &operand->link);
}

offload_status offload_operation_inherit(offload_operation *operation, uint32_t index,
                                         const offload_operation *other, uint32_t from) {
  const offload_operand *operand = &other->operands[from];
  if (operand->param) {
    offload_operation_bind(operation, index, operand->param, operand->use, operand->unit);
    return OFFLOAD_OK;
  }
  offload_value value;
  offload_held_value(&operand->constant, &value);
  return offload_operation_set(operation, index, &value);
}

offload_status offload_operation_finish(offload_operation *operation) {
  OFFLOAD_TRY(offload_work_prepare(operation, &operation->work));
  offload_link_insert(&operation->operations->first, &operation->link);
  return OFFLOAD_OK;
}

offload_status offload_operation_clone(const offload_operation *other,
                                       offload_operation **operation) {
  offload_operation *made =
      allocate(other->operations, other->kind, other->kernel, other->task, other->operand_count);
  if (!made) return OFFLOAD_NO_MEMORY;
  if (other->line) made->line = strdup(other->line);
  offload_status status = OFFLOAD_OK;
  for (uint32_t i = 0; i < other->operand_count && status == OFFLOAD_OK; i++)
    status = offload_operation_inherit(made, i, other, i);
  if (status == OFFLOAD_OK) status = offload_operation_finish(made);
  if (status == OFFLOAD_OK)
    *operation = made;
  else
    offload_release(made);
  return status;
}

offload_status offload_operation_value(const offload_operation *operation, uint32_t index,
                                       offload_value *value) {
  const offload_operand *operand = &operation->operands[index];
  offload_held_value(operand->param ? &operand->param->value : &operand->constant, value);
  if (!operand->param || operand->use != OFFLOAD_AS_SCRATCH) return OFFLOAD_OK;
  uint64_t bytes = 0;
  offload_status status =
      value->kind == OFFLOAD_VALUE_NUMBER
          ? offload_scratch_bytes(value->number, operand->unit, &bytes)
          : offload_fail(OFFLOAD_INVALID, "a scratch size must be a number, got %s",
                         offload_value_text(value).text);
  if (status != OFFLOAD_OK)
    return offload_fail(status, "kernel '%s', argument %u: %s", offload_operation_name(operation),
                        index, offload_error_message());
  value->kind = OFFLOAD_VALUE_SCRATCH;
  value->scratch = bytes;
  return OFFLOAD_OK;
}

offload_device *offload_operation_device(const offload_operation *operation) {
  const offload_work *work = operation->work;
  return work->access_count ? work->accesses[0].resource->device : NULL;
}

const char *offload_operation_name(const offload_operation *operation) {
  static const char *const names[] = {"launch", "copy", "fill", "host task", "loop", "branch"};
  if (operation->label) return operation->label;
  return operation->kernel ? operation->kernel->signature->name : names[operation->kind];
}

/* ---- Changes ---- */

offload_status offload_change_stage(offload_operation **change, offload_operation *operation) {
  if (operation->staged) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_work_prepare(operation, &operation->staged));
  operation->next_staged = *change;
  *change = operation;
  return OFFLOAD_OK;
}

static bool same_accesses(const offload_work *a, const offload_work *b) {
  if (a->access_count != b->access_count) return false;
  for (uint32_t i = 0; i < a->access_count; i++) {
    const offload_work_access *x = &a->accesses[i], *y = &b->accesses[i];
    if (x->resource != y->resource || x->offset != y->offset || x->size != y->size ||
        x->writes != y->writes)
      return false;
  }
  return true;
}

void offload_change_commit(offload_operation **change, bool memory_moved) {
  for (offload_operation *operation = *change; operation; operation = operation->next_staged) {
    offload_choice *choice = operation->choice;
    if (choice)
      offload_choice_changed(choice,
                             memory_moved || !same_accesses(operation->work, operation->staged),
                             offload_choice_active(choice) == operation);
    offload_release(operation->work);
    operation->work = operation->staged;
    operation->staged = NULL;
  }
  *change = NULL;
}

void offload_change_abandon(offload_operation **change) {
  for (offload_operation *operation = *change; operation; operation = operation->next_staged) {
    offload_release(operation->staged);
    operation->staged = NULL;
  }
  *change = NULL;
}

static void exchange_alternative(offload_choice *choice, size_t index,
                                 offload_operation *operation) {
  offload_operation *old = choice->alternatives.items[index].operation;
  offload_choice_changed(choice, !same_accesses(old->work, operation->work),
                         index == choice->active);
  choice->alternatives.items[index].operation = offload_retain(operation);
  operation->choice = choice;
  old->choice = NULL;
  offload_release(old);
}

offload_status offload_choice_replace(offload_choice *choice, offload_operation *operation) {
  offload_device *device = offload_operation_device(operation);
  if (device && device != choice->device)
    return offload_fail(OFFLOAD_INVALID, "the node is on device %s, but '%s' would run on %s",
                        choice->device->id, offload_operation_name(operation), device->id);
  OFFLOAD_TRY(offload_operation_await_kernel(operation));
  exchange_alternative(choice, choice->active, operation);
  return OFFLOAD_OK;
}

offload_status offload_replace_launches(offload_param_change *changes, size_t count,
                                        const offload_replacement *replacements, size_t replaced) {
  /* An old operation seems staged already, so it has no say. The change stages the new ones. */
  for (size_t i = 0; i < replaced; i++) replacements[i].old->staged = replacements[i].old->work;
  offload_status status = offload_params_change(changes, count);
  for (size_t i = 0; i < replaced; i++) replacements[i].old->staged = NULL;
  for (size_t i = 0; i < replaced && status == OFFLOAD_OK; i++) {
    offload_operation *old = replacements[i].old, *made = replacements[i].made;
    offload_choice *choice = old->choice;
    offload_link_insert(&made->operations->first, &made->link);
    for (size_t j = 0; choice && j < choice->alternatives.count; j++)
      if (choice->alternatives.items[j].operation == old) exchange_alternative(choice, j, made);
  }
  return status;
}
