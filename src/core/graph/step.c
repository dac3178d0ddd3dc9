#include "core/graph/step.h"

#include "core/launch/fault.h"

static const offload_parameter copy_parameters[] = {
    {.name = "the target", .space = OFFLOAD_GLOBAL_POINTER, .access = OFFLOAD_WRITE},
    {.name = "the source",
     .space = OFFLOAD_GLOBAL_POINTER,
     .access = OFFLOAD_READ,
     .offset = offsetof(offload_copy, from)}};

static const offload_parameter fill_parameters[] = {
    {.name = "the target", .space = OFFLOAD_GLOBAL_POINTER, .access = OFFLOAD_WRITE},
    {.type = OFFLOAD_U64, .lanes = 1, .size = 8, .offset = offsetof(offload_fill, pattern)}};

bool offload_read_step(const offload_node *node, offload_step *step) {
  if (node->kind != OFFLOAD_WORK_NODE) return false;
  const offload_operation *operation = offload_choice_active(node->choice);
  const offload_plan *plan = &operation->work->plan;
  const offload_command *command = plan->commands;
  if (plan->count != 1 || command->kind == OFFLOAD_NOTHING || offload_is_refused(command))
    return false;
  offload_kernel *kernel = plan->kernels[0];
  if (kernel) {
    *step = (offload_step){OFFLOAD_LAUNCH,
                           kernel,
                           offload_variant_of(&command->launch, kernel),
                           .range = command->launch.range,
                           .parameters = kernel->signature->parameters,
                           .parameter_count = kernel->signature->parameter_count,
                           .arguments = command->launch.arguments};
    return step->variant;
  }
  offload_value target;
  if (offload_operation_value(operation, 0, &target) != OFFLOAD_OK) return false;
  bool copies = command->kind == OFFLOAD_COPY;
  *step = (offload_step){command->kind,
                         .width = offload_type_size(target.array->type),
                         .range = {{target.array->size, 1, 1}, {1, 1, 1}, 1},
                         .parameters = copies ? copy_parameters : fill_parameters,
                         .parameter_count = 2,
                         .arguments = copies ? (const void *)&command->copy : &command->fill};
  return true;
}

const char *offload_step_obstacle(const offload_step *step) {
  const offload_kernel *kernel = step->kernel;
  if (!kernel) return NULL;
  const offload_signature *signature = kernel->signature;
  if (step->variant->library) return "is a library call";
  if (!kernel->code->saved || kernel->code->saved->precompiled) return "comes as machine code";
  if (kernel->code->recipe->fast_math) return "has fast_math, so fusing could change its results";
  if (signature->uses & OFFLOAD_USES_PRINTF) return "prints";
  if (signature->uses & OFFLOAD_USES_GLOBALS) return "uses its program's variables";
  if (kernel->has_images) return "takes images, and is compiled for their formats";
  if (step->variant->may_fault && step->variant->signature->uses & OFFLOAD_USES_LONG_LOOPS)
    return "has checks and a long loop, and a fault must end it without the other nodes";
  if (signature->required_group[0]) return "requires a group size";
  if (signature->uses & OFFLOAD_USES_LANES && kernel->device->info->type == OFFLOAD_CPU)
    return "uses sub-groups or the C library's maths, whose results fusing could change";
  bool local = step->variant->info.local_bytes;
  for (uint32_t i = 0; i < step->parameter_count; i++)
    local |= step->parameters[i].space == OFFLOAD_LOCAL_POINTER;
  return local ? "uses local memory" : NULL;
}

uint64_t offload_step_digest(const offload_node *node) {
  offload_step step;
  if (!offload_read_step(node, &step)) return 0;
  uint64_t digest = (uintptr_t)step.variant + step.kind;
  for (int axis = 0; axis < 3; axis++)
    digest = offload_mix(digest + step.range.global[axis]) + step.range.group[axis];
  for (uint32_t i = 0; step.kernel && i < step.parameter_count; i++) {
    const offload_parameter *parameter = &step.parameters[i];
    bool real = parameter->type >= OFFLOAD_F16 && parameter->type <= OFFLOAD_F64;
    for (uint32_t at = 0; parameter->space == OFFLOAD_BY_VALUE && !real && at < parameter->size;
         at += 8)
      digest = offload_mix(digest + *(const uint64_t *)(step.arguments + parameter->offset + at));
  }
  return digest;
}
