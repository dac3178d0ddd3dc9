#include "plugins/cuda/call.h"

#include <inttypes.h>
#include <string.h>

#include "plugins/cuda/function.h"
#include "plugins/cuda/memory.h"

enum {
  MAX_GRID_ROWS = 65535,
  RESIDENT_THREADS = 2048,
  QUAD_GROUP = 256,
  MOVE_GROUP = 256,
  MAX_MOVE_GROUPS = 1 << 22
};

static offload_status set_grid(offload_cuda_call *call, const offload_cuda_function *function,
                               const offload_range *range) {
  offload_cuda_hidden *hidden = &call->hidden;
  *hidden = (offload_cuda_hidden){.dimensions = range->dimensions, .plain_groups = UINT32_MAX};
  for (int axis = 0; axis < 3; axis++) {
    uint64_t items = range->global[axis], groups = items;
    if (range->group[axis] > 1) {
      groups = items / range->group[axis];
      if (items % range->group[axis]) {
        hidden->mode = OFFLOAD_CUDA_PADDED;
        hidden->plain_groups = axis == 0 ? (uint32_t)groups : 0;
        groups++;
      }
    }
    hidden->global[axis] = items;
    hidden->groups[axis] = (uint32_t)groups;
  }
  const uint32_t *groups = hidden->groups;
  call->kernel = (CUDA_KERNEL_NODE_PARAMS){.func = function->function,
                                           .gridDimX = groups[0],
                                           .gridDimY = groups[1],
                                           .gridDimZ = groups[2],
                                           .blockDimX = range->group[0],
                                           .blockDimY = range->group[1],
                                           .blockDimZ = range->group[2],
                                           .kernelParams = call->pointers};
  /* A cancelled launch still starts all its groups, at about a nanosecond each. */
  uint32_t total = 0;
  if (function->has_prologue &&
      (__builtin_mul_overflow((uint64_t)groups[0] * groups[1], groups[2], &total) ||
       total > INT32_MAX))
    return offload_fail(OFFLOAD_INVALID, "a range may have at most %d groups in all", INT32_MAX);
  if (groups[1] <= MAX_GRID_ROWS && groups[2] <= MAX_GRID_ROWS) return OFFLOAD_OK;

  if (!function->has_prologue)
    return offload_fail(OFFLOAD_INVALID,
                        "a CUDA C kernel has at most %d groups in its second and third "
                        "dimensions, but this range has %" PRIu32 " and %" PRIu32,
                        MAX_GRID_ROWS, groups[1], groups[2]);
  offload_cuda_add_mode(call, OFFLOAD_CUDA_FOLDED);
  call->kernel.gridDimX = total;
  call->kernel.gridDimY = call->kernel.gridDimZ = 1;
  return OFFLOAD_OK;
}

/* Gives the threads that run the range as quads, unless they would leave much of the GPU or of
 * their warps idle. A group spans several rows, so that a stencil finds most of its rows in L1. */
static bool find_quad_threads(const offload_cuda_device *device, const offload_range *range,
                              offload_range *threads) {
  enum { WARP = OFFLOAD_CUDA_WARP, SPAN = OFFLOAD_CUDA_QUAD * WARP, IDLE_SHARE = 3 };
  const uint64_t *items = range->global;
  uint64_t warps = (items[0] - 1) / SPAN + 1;
  if (items[0] * items[1] * items[2] <=
          device->processors * (uint64_t)RESIDENT_THREADS * OFFLOAD_CUDA_QUAD ||
      (items[0] | items[1] | items[2]) >=
          OFFLOAD_CUDA_MOST_QUAD_ITEMS - QUAD_GROUP * OFFLOAD_CUDA_QUAD ||
      warps * SPAN - items[0] > items[0] / IDLE_SHARE)
    return false;
  *threads = (offload_range){.global = {0, items[1], items[2]}, .dimensions = range->dimensions};
  uint64_t room = (items[1] > 1 ? QUAD_GROUP / 2 : QUAD_GROUP) / WARP;
  for (int axis = 1; axis < 3; axis++) {
    threads->group[axis] = (uint32_t)(items[axis] < room ? items[axis] : room);
    room /= threads->group[axis];
  }
  threads->group[0] = (uint32_t)(room < warps ? room : warps) * WARP;
  threads->global[0] = (warps + room - 1) / room * threads->group[0];
  return true;
}

static offload_status set_threads(offload_cuda_call *call, const offload_cuda_device *device,
                                  const offload_launch *launch) {
  const offload_cuda_function *function = launch->function;
  offload_range threads;
  if (!function->quads || !find_quad_threads(device, &launch->range, &threads))
    return set_grid(call, function, &launch->range);
  OFFLOAD_TRY(set_grid(call, function, &threads));
  call->kernel.func = function->quads;
  call->hidden.global[0] = launch->range.global[0];
  return OFFLOAD_OK;
}

static offload_status prepare_launch(offload_cuda_call *call, const offload_cuda_device *device,
                                     const offload_launch *launch) {
  const offload_cuda_function *function = launch->function;
  const offload_signature *signature = launch->signature;
  OFFLOAD_TRY(set_threads(call, device, launch));
  uint64_t shared = 0;
  void **next = call->pointers;
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    const unsigned char *argument = launch->arguments + parameter->offset;
    if (parameter->space == OFFLOAD_BY_VALUE) {
      *next++ = (void *)argument;
    } else if (parameter->space == OFFLOAD_LOCAL_POINTER) {
      uint64_t size, alignment = parameter->alignment > OFFLOAD_CUDA_LOCAL_ALIGNMENT
                                     ? parameter->alignment
                                     : OFFLOAD_CUDA_LOCAL_ALIGNMENT;
      memcpy(&size, argument, sizeof size);
      call->words[i] = (shared + alignment - 1) & ~(alignment - 1);
      shared = call->words[i] + size;
      /* CUDA C finds its dynamic shared memory by name. */
      if (function->has_prologue) *next++ = &call->words[i];
    } else {
      offload_span span;
      memcpy(&span, argument, sizeof span);
      call->words[i] = offload_cuda_address(span);
      *next++ = &call->words[i];
    }
  }
  *next = &call->hidden;
  if (shared > function->free_shared_bytes)
    return offload_fail(OFFLOAD_INVALID,
                        "the scratch arguments take %" PRIu64
                        " bytes once aligned, but only %" PRIu32 " bytes of local memory are free",
                        shared, function->free_shared_bytes);
  call->kernel.sharedMemBytes = (unsigned)shared;
  return OFFLOAD_OK;
}

void offload_cuda_prepare_helper(offload_cuda_call *call, const offload_cuda_device *device,
                                 offload_cuda_helper helper, const uint64_t *words, size_t count) {
  call->kernel = (CUDA_KERNEL_NODE_PARAMS){.func = device->helpers.functions[helper],
                                           .gridDimX = 1,
                                           .gridDimY = 1,
                                           .gridDimZ = 1,
                                           .blockDimX = 1,
                                           .blockDimY = 1,
                                           .blockDimZ = 1,
                                           .kernelParams = call->pointers};
  call->hidden = (offload_cuda_hidden){0};
  for (size_t i = 0; i < count; i++) {
    call->words[i] = words[i];
    call->pointers[i] = &call->words[i];
  }
  call->pointers[count] = &call->hidden;
}

static void prepare_move(offload_cuda_call *call, const offload_cuda_device *device,
                         offload_cuda_helper helper, uint64_t width, offload_span to,
                         uint64_t source) {
  uint64_t address = offload_cuda_address(to), head = -address % width;
  if (head > to.size) head = to.size;
  uint64_t units = (to.size - head) / width, groups = (units + MOVE_GROUP - 1) / MOVE_GROUP;
  uint64_t words[] = {address, source, head, units, (to.size - head) % width};
  offload_cuda_prepare_helper(call, device, helper, words, OFFLOAD_LENGTH(words));
  call->kernel.blockDimX = MOVE_GROUP;
  if (groups) call->kernel.gridDimX = groups < MAX_MOVE_GROUPS ? (unsigned)groups : MAX_MOVE_GROUPS;
}

static void prepare_copy(offload_cuda_call *call, const offload_cuda_device *device,
                         const offload_copy *copy) {
  uint64_t from = offload_cuda_address(copy->from), skew = from ^ offload_cuda_address(copy->to);
  if (skew % 16 == 0)
    prepare_move(call, device, OFFLOAD_CUDA_COPY_16, 16, copy->to, from);
  else if (skew % 4 == 0)
    prepare_move(call, device, OFFLOAD_CUDA_COPY_4, 4, copy->to, from);
  else
    prepare_move(call, device, OFFLOAD_CUDA_COPY_1, 1, copy->to, from);
}

static void prepare_fill(offload_cuda_call *call, const offload_cuda_device *device,
                         const offload_fill *fill) {
  uint64_t word = 0, address = offload_cuda_address(fill->to);
  for (uint64_t i = 0; i < 8; i++)
    word |= (uint64_t)fill->pattern[(i - address) % fill->pattern_size] << (8 * i);
  prepare_move(call, device, OFFLOAD_CUDA_FILL_16, 16, fill->to, word);
}

offload_status offload_cuda_prepare(offload_cuda_call *call, const offload_cuda_device *device,
                                    const offload_command *command) {
  switch (command->kind) {
  case OFFLOAD_LAUNCH: return prepare_launch(call, device, &command->launch);
  case OFFLOAD_COPY: prepare_copy(call, device, &command->copy); break;
  case OFFLOAD_FILL: prepare_fill(call, device, &command->fill); break;
  default: offload_cuda_prepare_helper(call, device, OFFLOAD_CUDA_NOTHING, NULL, 0); break;
  }
  return OFFLOAD_OK;
}
