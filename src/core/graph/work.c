/* Checking an operation's operands, and turning them into commands and accesses. */
#include <math.h>

#include "core/graph/operation.h"
#include "core/launch/image.h"
#include "core/memory/area.h"

offload_byte_access offload_access_bytes(const offload_work_access *access) {
  offload_resource *resource = access->resource;
  /* Kernels that merely share their code do not conflict. */
  if (!access->is_block)
    return (offload_byte_access){&resource->uses, 0, access->writes ? UINT64_MAX : 0,
                                 access->writes};
  offload_block *block = (offload_block *)resource;
  offload_uses *uses = block->uses;
  if (uses != &resource->uses && offload_is_ordered_by_place(block)) {
    offload_place place =
        offload_place_of((offload_span){&block->memory, access->offset, access->size});
    return (offload_byte_access){uses, place.begin, place.end, access->writes};
  }
  /* Offsets under any other name for a memory cannot be compared with its owner's. */
  if (uses != &resource->uses && access->size)
    return (offload_byte_access){uses, 0, UINT64_MAX, access->writes};
  return (offload_byte_access){uses, access->offset, access->offset + access->size, access->writes};
}

static void destroy_work(void *object) {
  offload_work *work = object;
  if (work->borrows_plan)
    offload_release(work->plan.kernels[0]);
  else
    offload_plan_free(&work->plan);
  for (uint32_t i = 0; i < work->access_count; i++) offload_release(work->accesses[i].resource);
  free(work);
}

static void add_array(offload_work *work, const offload_array *array, uint32_t operand,
                      bool writes) {
  work->accesses[work->access_count++] = (offload_work_access){
      offload_retain(array->block), array->offset, array->extent, operand, true, writes};
}

/* Printing counts as writing, so that kernels print in the order of their nodes. */
static void add_code(offload_work *work, const offload_kernel *kernel) {
  work->accesses[work->access_count++] = (offload_work_access){
      .resource = offload_retain(kernel->code),
      .operand = OFFLOAD_NO_OPERAND,
      .writes = kernel->signature->uses & (OFFLOAD_USES_GLOBALS | OFFLOAD_USES_PRINTF)};
}

static offload_status prepare_range(const offload_operation *operation, offload_kernel *kernel,
                                    offload_work *work, unsigned char *arguments,
                                    offload_range *range) {
  offload_value value;
  OFFLOAD_TRY(offload_operation_value(operation, 0, &value));
  offload_set_offset(kernel, &value, arguments);
  work->provisional = !kernel->built && kernel->device->runtime->defers_builds;
  if (!work->provisional) return offload_set_range(kernel, &value, range);
  OFFLOAD_TRY(offload_kernel_start(kernel));
  return offload_check_range(kernel, &value, range);
}

static offload_status prepare_launch(const offload_operation *operation, offload_kernel *kernel,
                                     offload_work *work, unsigned char *arguments) {
  const offload_signature *signature = kernel->signature;
  if (signature->uses & OFFLOAD_USES_HOST_CALLS)
    return offload_fail(OFFLOAD_INVALID,
                        "kernel '%s' calls the host, so it cannot be captured in a graph",
                        signature->name);
  offload_value value;
  offload_range range;
  if (!kernel->has_images) OFFLOAD_TRY(prepare_range(operation, kernel, work, arguments, &range));
  OFFLOAD_TRY(offload_check_argument_count(kernel, operation->operand_count - 1));
  add_code(work, operation->kernel);
  if (kernel != operation->kernel) add_code(work, kernel);
  for (uint32_t i = 0; i < kernel->argument_count; i++) {
    OFFLOAD_TRY(offload_operation_value(operation, i + 1, &value));
    OFFLOAD_TRY(offload_set_argument(kernel, i, &value, arguments));
    if (value.kind == OFFLOAD_VALUE_ARRAY)
      add_array(work, value.array, i + 1, signature->parameters[i].access & OFFLOAD_WRITE);
  }
  if (kernel->has_images) {
    OFFLOAD_TRY(offload_kernel_for_images(kernel, arguments, &kernel));
    OFFLOAD_TRY(prepare_range(operation, kernel, work, arguments, &range));
  }
  OFFLOAD_TRY(offload_make_launch(kernel, &range, arguments, &work->plan.commands[0]));
  work->plan.kernels[0] = offload_retain(kernel);
  work->plan.count = 1;
  work->borrows_plan = true;
  return OFFLOAD_OK;
}

/* Adds the access of an operand that must be an array. `role` names it in errors. */
static offload_status take_array(const offload_operation *operation, uint32_t index,
                                 const char *role, bool writes, offload_work *work,
                                 const offload_array **array) {
  offload_value value;
  OFFLOAD_TRY(offload_operation_value(operation, index, &value));
  if (value.kind != OFFLOAD_VALUE_ARRAY) {
    offload_fail(OFFLOAD_INVALID, "the %s of a %s must be an array, got %s", role,
                 offload_operation_name(operation), offload_value_text(&value).text);
    return OFFLOAD_INVALID;
  }
  *array = value.array;
  const offload_device *device = operation->work ? offload_operation_device(operation) : NULL;
  if (device && value.array->device != device)
    return offload_fail(OFFLOAD_INVALID, "the %s of a %s on device %s cannot be %s, which is on %s",
                        role, offload_operation_name(operation), device->id,
                        offload_array_text(value.array).text, value.array->device->id);
  if (value.array->block->revoked) return offload_block_refuse_revoked();
  add_array(work, value.array, index, writes);
  return OFFLOAD_OK;
}

static void add_plan(offload_work *work) {
  if (work->plan.temporary) add_array(work, work->plan.temporary, OFFLOAD_NO_OPERAND, true);
  for (uint32_t i = 0; i < work->plan.count; i++)
    if (work->plan.kernels[i]) add_code(work, work->plan.kernels[i]);
}

static offload_status prepare_copy(const offload_operation *operation, offload_work *work) {
  const offload_array *to = NULL, *from = NULL;
  OFFLOAD_TRY(take_array(operation, 0, "target", true, work, &to));
  OFFLOAD_TRY(take_array(operation, 1, "source", false, work, &from));
  OFFLOAD_TRY(offload_plan_copy(to, from, &work->plan));
  add_plan(work);
  return OFFLOAD_OK;
}

static offload_status prepare_fill(const offload_operation *operation, offload_work *work) {
  const offload_array *to = NULL;
  OFFLOAD_TRY(take_array(operation, 0, "target", true, work, &to));
  offload_value value;
  OFFLOAD_TRY(offload_operation_value(operation, 1, &value));
  bool is_pair = offload_is_complex(to->type) && offload_value_is_pair(&value);
  if (value.kind != OFFLOAD_VALUE_NUMBER && !is_pair)
    return offload_fail(OFFLOAD_INVALID, "expected a number to fill %s with, got %s",
                        offload_array_text(to).text, offload_value_text(&value).text);
  unsigned char element[OFFLOAD_MAX_ELEMENT_BYTES];
  OFFLOAD_TRY(is_pair ? offload_store_complex(to->type, value.list.items, element)
                      : offload_store_number(to->type, value.number, element));
  OFFLOAD_TRY(offload_plan_fill(to, element, &work->plan));
  add_plan(work);
  return OFFLOAD_OK;
}

static offload_status read_most_trips(const offload_operation *operation, uint64_t *most) {
  offload_value value;
  OFFLOAD_TRY(offload_operation_value(operation, 1, &value));
  bool number = value.kind == OFFLOAD_VALUE_NUMBER && value.number.kind != OFFLOAD_TRUTH;
  int64_t count = -1;
  if (value.kind == OFFLOAD_VALUE_NULL ||
      (number && value.number.kind == OFFLOAD_REAL && value.number.real == INFINITY))
    *most = UINT64_MAX;
  else if (number && offload_exact_integer(value.number, &count) && count >= 0)
    *most = (uint64_t)count;
  else
    return offload_fail(OFFLOAD_INVALID, "a loop's max must be a whole number, 0 or more, got %s",
                        offload_value_text(&value).text);
  return OFFLOAD_OK;
}

static offload_status prepare_control(const offload_operation *operation, offload_work *work) {
  const offload_array *flag = NULL, *trips = NULL;
  OFFLOAD_TRY(take_array(operation, 0, "flag", false, work, &flag));
  if (flag->size != 1)
    return offload_fail(OFFLOAD_INVALID, "the flag of a %s must have one element, got %s",
                        offload_operation_name(operation), offload_array_text(flag).text);
  if (offload_is_complex(flag->type))
    return offload_fail(OFFLOAD_INVALID,
                        "the flag of a %s cannot be complex; compare it with :ne(0)",
                        offload_operation_name(operation));
  bool real = flag->type == OFFLOAD_F16 || flag->type == OFFLOAD_F32 || flag->type == OFFLOAD_F64;
  offload_command *command = &work->plan.commands[0];
  command->kind = operation->kind == OFFLOAD_LOOPS ? OFFLOAD_LOOP : OFFLOAD_BRANCH;
  command->control.flag = offload_array_span(flag);
  command->control.mask = UINT64_MAX >> (64 - 8 * offload_type_size(flag->type) + real);
  work->plan.count = 1;
  if (command->kind == OFFLOAD_BRANCH) return OFFLOAD_OK;
  OFFLOAD_TRY(read_most_trips(operation, &command->control.max_trips));
  OFFLOAD_TRY(take_array(operation, 2, "trips", true, work, &trips));
  command->control.trips = offload_array_span(trips);
  return OFFLOAD_OK;
}

static uint32_t most_accesses(const offload_operation *operation) {
  /* A copy's two arrays, its temporary one, and the code of two strided commands. */
  if (!operation->kernel) return operation->kind == OFFLOAD_CALLS ? 0 : 5;
  const offload_signature *signature = operation->kernel->signature;
  uint32_t count = 2; /* its code, and perhaps the shifted code */
  for (uint32_t i = 0; i < signature->parameter_count; i++)
    count += signature->parameters[i].space != OFFLOAD_BY_VALUE;
  return count;
}

offload_status offload_work_prepare(const offload_operation *operation, offload_work **work) {
  size_t size = sizeof **work + most_accesses(operation) * sizeof(offload_work_access);
  offload_kernel *kernel = operation->kernel;
  if (kernel) {
    offload_value range;
    OFFLOAD_TRY(offload_operation_value(operation, 0, &range));
    OFFLOAD_TRY(offload_kernel_for_offset(&range, &kernel));
  }
  size_t argument_bytes = kernel ? kernel->signature->argument_bytes : 0;
  offload_work *made = offload_new(size + argument_bytes, destroy_work);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_status status = OFFLOAD_OK;
  if (kernel)
    status = prepare_launch(operation, kernel, made, (unsigned char *)made + size);
  else if (operation->kind == OFFLOAD_COPIES)
    status = prepare_copy(operation, made);
  else if (operation->kind == OFFLOAD_FILLS)
    status = prepare_fill(operation, made);
  else if (operation->kind == OFFLOAD_CALLS)
    made->task = operation->task;
  else
    status = prepare_control(operation, made);
  if (status == OFFLOAD_OK)
    *work = made;
  else
    offload_release(made);
  return status;
}
