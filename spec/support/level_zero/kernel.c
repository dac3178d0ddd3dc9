/* Kernels, and the state that a launch takes from them. */
#include "driver.h"
#include "plugins/host/step.h"

#define SHORT_REACH ((uint64_t)1 << 32)

/* ---- Dispatches ---- */

typedef struct argument_state {
  bool set;
  allocation *memory;
} argument_state;

static argument_state *states_of(const dispatch *of) {
  return (argument_state *)(of->arguments + of->kernel->argument_bytes);
}

static size_t state_bytes(const kernel *of) {
  return of->argument_bytes + of->parameter_count * sizeof(argument_state);
}

void offload_driver_visit_dispatch(const dispatch *visited, object_visitor *visit) {
  if (!visited->kernel) return;
  const argument_state *states = states_of(visited);
  for (uint32_t i = 0; i < visited->kernel->parameter_count; i++)
    if (states[i].memory) visit(&states[i].memory->base);
  visit(&visited->kernel->base);
}

void offload_driver_begin_dispatch(dispatch *begun, kernel *of) {
  *begun = (dispatch){.kernel = of, .arguments = offload_driver_allocate(state_bytes(of))};
  offload_driver_hold(&of->base);
}

void offload_driver_copy_dispatch(dispatch *to, const dispatch *from) {
  *to = *from;
  to->arguments = offload_driver_allocate(state_bytes(from->kernel));
  memcpy(to->arguments, from->arguments, state_bytes(from->kernel));
  offload_driver_visit_dispatch(to, offload_driver_hold);
}

void offload_driver_end_dispatch(dispatch *ended) {
  offload_driver_visit_dispatch(ended, offload_driver_release);
  free(ended->arguments);
  *ended = (dispatch){0};
}

static allocation *read_pointer(const kernel *of, const void *value, offload_span *span) {
  void *address = NULL;
  *span = (offload_span){0};
  if (!value) return NULL;
  memcpy(&address, value, sizeof address);
  allocation *found = offload_driver_allocation_at(address);
  if (!found && address && offload_driver_settings()->integrated) {
    static offload_memory all_of_host;
    *span = (offload_span){&all_of_host, (uintptr_t)address, 1};
    return NULL;
  }
  REQUIRE(found, "kernel '%s' is given %p, which is in no allocation", of->signature->name,
          address);
  offload_driver_require_access(found, address, 0, of->module->device, of->base.context);
  span->memory = &found->memory;
  span->offset = (uintptr_t)address - found->memory.address;
  span->size = found->memory.size - span->offset;
  REQUIRE(span->size <= SHORT_REACH || of->module->long_reach,
          "kernel '%s' was built to reach only 4 GiB", of->signature->name);
  offload_driver_hold(&found->base);
  return found;
}

ze_result_t offload_driver_set_argument(dispatch *changed, uint32_t index, size_t size,
                                        const void *value) {
  const kernel *of = offload_driver_get(changed->kernel, KERNEL);
  REQUIRE(index < of->parameter_count, "kernel '%s' has no argument %u", of->signature->name,
          index);
  const offload_parameter *parameter = &of->signature->parameters[index];
  unsigned char *bytes = changed->arguments + parameter->offset;
  argument_state *state = &states_of(changed)[index];
  if (parameter->space == OFFLOAD_LOCAL_POINTER) {
    REQUIRE(size && !value, "local memory is a size, with no value");
    memcpy(bytes, &(uint64_t){size}, sizeof(uint64_t));
  } else if (size != (parameter->space == OFFLOAD_BY_VALUE ? parameter->size : sizeof(void *))) {
    return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
  } else if (parameter->space == OFFLOAD_BY_VALUE) {
    REQUIRE(value, "argument %u has no value", index);
    memcpy(bytes, value, size);
  } else {
    offload_span span;
    if (state->memory) offload_driver_release(&state->memory->base);
    state->memory = read_pointer(of, value, &span);
    memcpy(bytes, &span, sizeof span);
  }
  state->set = true;
  return ZE_RESULT_SUCCESS;
}

void offload_driver_set_group(dispatch *changed, const uint32_t group[3]) {
  const kernel *of = offload_driver_get(changed->kernel, KERNEL);
  const uint32_t *required = of->signature->required_group;
  double items = (double)group[0] * group[1] * group[2];
  REQUIRE(items >= 1 && items <= of->info.max_group, "a group cannot be %u x %u x %u", group[0],
          group[1], group[2]);
  REQUIRE(!required[0] || memcmp(required, group, sizeof changed->group) == 0,
          "the kernel requires another group size");
  memcpy(changed->group, group, sizeof changed->group);
}

void offload_driver_check_dispatch(const dispatch *checked, const device *on) {
  const kernel *of = offload_driver_get(checked->kernel, KERNEL);
  const offload_signature *signature = of->signature;
  const ze_group_count_t *count = &checked->count;
  REQUIRE(of->module->device == on || of->module->device == on->root,
          "kernel '%s' was built for another device", signature->name);
  REQUIRE(checked->group[0], "kernel '%s' has no group size", signature->name);
  REQUIRE(count->groupCountX && count->groupCountY && count->groupCountZ,
          "kernel '%s' has no groups", signature->name);
  uint64_t local_bytes = of->info.local_bytes;
  for (uint32_t i = 0; i < of->parameter_count; i++) {
    const argument_state *state = &states_of(checked)[i];
    REQUIRE(state->set, "argument %u of kernel '%s' is not set", i, signature->name);
    REQUIRE(!state->memory || state->memory->base.alive, "argument %u of kernel '%s' was freed", i,
            signature->name);
    if (signature->parameters[i].space != OFFLOAD_LOCAL_POINTER) continue;
    uint64_t size;
    memcpy(&size, checked->arguments + signature->parameters[i].offset, sizeof size);
    local_bytes += size;
  }
  REQUIRE(local_bytes <= LOCAL_MEMORY, "kernel '%s' takes too much local memory", signature->name);
}

void offload_driver_run_dispatch(const dispatch *run, offload_buffer *printed) {
  const uint32_t counts[] = {run->count.groupCountX, run->count.groupCountY,
                             run->count.groupCountZ};
  offload_command launch = {.kind = OFFLOAD_LAUNCH,
                            .launch = {.function = run->kernel->function,
                                       .signature = run->kernel->signature,
                                       .range.dimensions = 1,
                                       .arguments = run->arguments}};
  offload_range *range = &launch.launch.range;
  uint64_t offset[3];
  for (uint32_t i = 0; i < 3; i++) {
    range->group[i] = run->group[i];
    range->global[i] = (uint64_t)run->group[i] * counts[i];
    if (range->global[i] > 1) range->dimensions = i + 1; /* as Intel's driver guesses it */
    offset[i] = run->offset[i];
  }
  offload_host_step *step = offload_driver_allocate(offload_host_step_size(&launch));
  offload_host_prepare(step, &launch, 1);
  offload_host_set_offset(step, offset);
  char *scratch =
      aligned_alloc(OFFLOAD_HOST_ALIGNMENT,
                    offload_host_round_up(step->scratch_bytes + 1, OFFLOAD_HOST_ALIGNMENT));
  REQUIRE(scratch, "out of host memory");
  bool prints = run->kernel->signature->uses & OFFLOAD_USES_PRINTF;
  if (prints) offload_driver_begin_printing(run->kernel->module);
  offload_host_run_units(step, 0, step->units, scratch);
  if (prints) offload_driver_end_printing(printed);
  free(scratch);
  free(step);
}

/* ---- Kernels ---- */

/* Intel's driver refuses kernels with printf, stack calls or implicit arguments. Only its compiler
 * knows of the last two, so a setting stands for them. */
bool offload_driver_is_mutable(const kernel *asked) {
  const char *refused = offload_driver_settings()->immutable_kernel;
  return !(asked->signature->uses & OFFLOAD_USES_PRINTF) &&
         !(refused && strcmp(refused, asked->signature->name) == 0);
}

static ze_result_t create_kernel(ze_module_handle_t from, const ze_kernel_desc_t *description,
                                 ze_kernel_handle_t *handle) {
  CALL();
  module *home = offload_driver_get(from, MODULE);
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_KERNEL_DESC);
  const offload_signature *signature =
      offload_interface_kernel(&home->interface, description->pKernelName);
  if (!signature) return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
  kernel *created = offload_driver_create(sizeof *created, KERNEL, &home->base);
  created->module = home;
  created->signature = signature;
  created->parameter_count = signature->parameter_count;
  created->argument_bytes = (uint32_t)offload_host_round_up(signature->argument_bytes, 8);
  REQUIRE(!offload_host_find_function(NULL, home->program, signature, &created->function,
                                      &created->info),
          "%s", offload_error_message());
  if (created->info.max_group > MOST_GROUP) created->info.max_group = MOST_GROUP;
  offload_driver_begin_dispatch(&created->next, created);
  *handle = (ze_kernel_handle_t)created;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_kernel(ze_kernel_handle_t handle) {
  CALL_ALONE_ON(handle);
  kernel *destroyed = offload_driver_get(handle, KERNEL);
  offload_driver_destroy(&destroyed->base);
  offload_driver_end_dispatch(&destroyed->next);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_kernel_properties(ze_kernel_handle_t handle,
                                         ze_kernel_properties_t *properties) {
  CALL();
  const kernel *asked = offload_driver_get(handle, KERNEL);
  REQUIRE_TYPE(properties, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
  const uint32_t *required = asked->signature->required_group;
  *properties = (ze_kernel_properties_t){.stype = properties->stype,
                                         .pNext = properties->pNext,
                                         .numKernelArgs = asked->parameter_count,
                                         .requiredGroupSizeX = required[0],
                                         .requiredGroupSizeY = required[1],
                                         .requiredGroupSizeZ = required[2],
                                         .maxSubgroupSize = 1,
                                         .maxNumSubgroups = asked->info.max_group,
                                         .localMemSize = (uint32_t)asked->info.local_bytes};
  return ZE_RESULT_SUCCESS;
}

static dispatch *next_of(ze_kernel_handle_t handle) {
  return &((kernel *)offload_driver_get(handle, KERNEL))->next;
}

static ze_result_t set_argument(ze_kernel_handle_t handle, uint32_t index, size_t size,
                                const void *value) {
  CALL_ALONE_ON(handle);
  return offload_driver_set_argument(next_of(handle), index, size, value);
}

static ze_result_t set_group_size(ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z) {
  CALL_ALONE_ON(handle);
  offload_driver_set_group(next_of(handle), (uint32_t[]){x, y, z});
  return ZE_RESULT_SUCCESS;
}

static ze_result_t set_offset(ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z) {
  CALL_ALONE_ON(handle);
  memcpy(next_of(handle)->offset, (uint32_t[]){x, y, z}, sizeof(uint32_t[3]));
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetKernelProcAddrTable, ze_kernel_dditable_t) {
  pDdiTable->pfnCreate = create_kernel;
  pDdiTable->pfnDestroy = destroy_kernel;
  pDdiTable->pfnGetProperties = get_kernel_properties;
  pDdiTable->pfnSetArgumentValue = set_argument;
  pDdiTable->pfnSetGroupSize = set_group_size;
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetKernelExpProcAddrTable, ze_kernel_exp_dditable_t) {
  pDdiTable->pfnSetGlobalOffsetExp = set_offset;
  return ZE_RESULT_SUCCESS;
}
