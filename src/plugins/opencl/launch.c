/* Launching kernels. A launch like the last one costs one call into the driver. */
#include <inttypes.h>
#include <string.h>

#include "plugins/opencl/memory.h"
#include "plugins/opencl/queue.h"
#include "plugins/opencl/twin.h"

/* What a kernel holds for a global or constant pointer. */
typedef struct held_span {
  uint64_t serial, offset, is_pointer;
} held_span;

_Static_assert(sizeof(held_span) <= sizeof(offload_span), "it is kept in a span's place");

static offload_span read_span(const offload_launch *launch, const offload_parameter *parameter) {
  offload_span span;
  memcpy(&span, launch->arguments + parameter->offset, sizeof span);
  return span;
}

static bool starts_inside_buffer(const offload_launch *launch) {
  const offload_signature *signature = launch->signature;
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    if (!offload_cl_takes_span(&signature->parameters[i])) continue;
    offload_span span = read_span(launch, &signature->parameters[i]);
    if (span.offset && span.memory && span.memory->handle) return true;
  }
  return false;
}

static bool replaces_pointer(const offload_cl_kernel *kernel, const offload_launch *launch) {
  const offload_signature *signature = launch->signature;
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (!offload_cl_takes_span(parameter)) continue;
    held_span held;
    memcpy(&held, kernel->held + parameter->offset, sizeof held);
    const offload_memory *memory = read_span(launch, parameter).memory;
    if (held.is_pointer && (!memory || memory->handle)) return true;
  }
  return false;
}

/* Whether the kernel must be given this value, which it is then taken to hold. */
static bool changes(offload_cl_kernel *kernel, const offload_parameter *parameter,
                    const void *value, size_t size) {
  unsigned char *held = kernel->held + parameter->offset;
  if (kernel->holds_arguments && memcmp(held, value, size) == 0) return false;
  memcpy(held, value, size);
  return true;
}

/* `offset_index` is where a twin takes the offset, and 0 for a plain kernel. */
static cl_int set_span(offload_cl_kernel *kernel, const offload_parameter *parameter, cl_uint index,
                       cl_uint offset_index, offload_span span) {
  const offload_memory *memory = span.memory;
  held_span now = {0};
  if (memory)
    now = (held_span){((const offload_cl_memory *)memory->state)->serial, span.offset,
                      !memory->handle};
  if (!changes(kernel, parameter, &now, sizeof now)) return CL_SUCCESS;
  if (offset_index) {
    cl_int code =
        offload_cl.SetKernelArg(kernel->handle, offset_index, sizeof now.offset, &now.offset);
    if (code != CL_SUCCESS) return code;
  }
  kernel->held_pointers |= now.is_pointer;
  if (memory && now.is_pointer)
    return offload_cl.SetKernelArgSVMPointer(
        kernel->handle, index, offload_cl_pointer(memory, offset_index ? 0 : span.offset));
  cl_mem buffer = memory ? memory->handle : NULL;
  return offload_cl.SetKernelArg(kernel->handle, index, sizeof(cl_mem), &buffer);
}

static cl_int set_other(offload_cl_kernel *kernel, const offload_parameter *parameter,
                        cl_uint index, const unsigned char *value) {
  if (parameter->space == OFFLOAD_BY_VALUE) {
    /* A constant size is compared and copied in place, with no call. */
    size_t size = parameter->size;
    bool changed = size == sizeof(uint32_t) ? changes(kernel, parameter, value, sizeof(uint32_t))
                                            : changes(kernel, parameter, value, size);
    return changed ? offload_cl.SetKernelArg(kernel->handle, index, size, value) : CL_SUCCESS;
  }
  uint64_t bytes;
  memcpy(&bytes, value, sizeof bytes);
  if (!changes(kernel, parameter, &bytes, sizeof bytes)) return CL_SUCCESS;
  /* OpenCL refuses local memory of no size. */
  return offload_cl.SetKernelArg(kernel->handle, index, bytes ? bytes : 1, NULL);
}

/* Tells a twin the range, if it is guarded. */
static offload_status set_range(const offload_launch *launch, cl_uint index) {
  offload_cl_function *function = launch->function;
  const uint64_t *global = launch->range.global;
  cl_ulong4 range = {{global[0], global[1], global[2]}};
  if (!offload_cl_twin_is_guarded(function->program->device, launch->signature) ||
      memcmp(function->twin_range, range.s, sizeof range.s) == 0)
    return OFFLOAD_OK;
  OFFLOAD_TRY(
      offload_cl_check(offload_cl.SetKernelArg(function->twin.handle, index, sizeof range, &range),
                       "take the range"));
  memcpy(function->twin_range, range.s, sizeof range.s);
  return OFFLOAD_OK;
}

static offload_status set_arguments(offload_cl_kernel *kernel, const offload_launch *launch,
                                    bool twin) {
  const offload_signature *signature = launch->signature;
  cl_uint offset_index = signature->parameter_count;
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    cl_int code = offload_cl_takes_span(parameter)
                      ? set_span(kernel, parameter, i, twin ? offset_index++ : 0,
                                 read_span(launch, parameter))
                      : set_other(kernel, parameter, i, launch->arguments + parameter->offset);
    if (code == CL_SUCCESS) continue;
    kernel->holds_arguments = false;
    offload_status status = offload_cl_fail(code, "take it");
    return offload_fail(status, "kernel '%s', argument %u: %s", signature->name, i + 1,
                        offload_error_message());
  }
  kernel->holds_arguments = true;
  return twin ? set_range(launch, offset_index) : OFFLOAD_OK;
}

static offload_status refuse_launch(const offload_launch *launch, const offload_cl_piece *piece,
                                    cl_int code) {
  const offload_signature *signature = launch->signature;
  uint64_t limit = ((offload_cl_function *)launch->function)->program->device->max_constant_bytes;
  for (uint32_t i = 0; code == CL_OUT_OF_RESOURCES && i < signature->parameter_count; i++) {
    if (signature->parameters[i].space != OFFLOAD_CONSTANT_POINTER) continue;
    const offload_memory *memory = read_span(launch, &signature->parameters[i]).memory;
    if (memory && memory->size > limit)
      return offload_fail(OFFLOAD_UNSUPPORTED,
                          "kernel '%s', argument %u: constant memory is limited to %" PRIu64
                          " bytes, and a view counts as its whole array; pass a clone of the "
                          "view, or declare the pointer global",
                          signature->name, i + 1, limit);
  }
  offload_status status = offload_cl_fail(code, "launch it");
  return offload_fail(status, "kernel '%s', in groups of %zu: %s", launch->signature->name,
                      piece->group[0] * piece->group[1] * piece->group[2], offload_error_message());
}

static offload_status launch_kernel(const offload_cl_queue *queue, const offload_launch *launch) {
  offload_cl_function *function = launch->function;
  offload_cl_plan *plan = &function->plan;
  if (memcmp(&plan->range, &launch->range, sizeof plan->range) != 0)
    offload_cl_plan_range(queue->device, function->cutting, function->can_pad, &launch->range,
                          plan);
  bool twin = plan->padded || starts_inside_buffer(launch);
  offload_cl_kernel *kernel = twin ? &function->twin : &function->plain;
  if (!kernel->handle) OFFLOAD_TRY(offload_cl_make_twin(function));
  if (queue->device->habits.remembers_pointers && kernel->held_pointers &&
      replaces_pointer(kernel, launch))
    OFFLOAD_TRY(offload_cl_renew_kernel(kernel));
  OFFLOAD_TRY(set_arguments(kernel, launch, twin));
  for (const offload_cl_piece *piece = plan->pieces; piece < plan->pieces + plan->count; piece++) {
    cl_int code =
        offload_cl.EnqueueNDRangeKernel(queue->handle, kernel->handle, launch->range.dimensions,
                                        plan->count > 1 || plan->padded ? piece->offset : NULL,
                                        piece->global, piece->group, 0, NULL, NULL);
    if (code == CL_SUCCESS) continue;
    /* The core will not keep memory alive for pieces of a launch that failed. */
    if (piece != plan->pieces) offload_cl.Finish(queue->handle);
    return refuse_launch(launch, piece, code);
  }
  return queue->device->habits.starts_unflushed ? OFFLOAD_OK : offload_cl_flush(queue);
}

offload_status offload_cl_submit(void *queue, const offload_command *command) {
  switch (command->kind) {
  case OFFLOAD_LAUNCH: return launch_kernel(queue, &command->launch);
  case OFFLOAD_COPY: return offload_cl_copy(queue, &command->copy);
  case OFFLOAD_FILL: return offload_cl_fill(queue, &command->fill);
  default: return offload_fail(OFFLOAD_INVALID, "this command belongs in a graph");
  }
}
