#include "plugins/level_zero/command.h"

#include <inttypes.h>
#include <string.h>

#include "plugins/level_zero/fill.h"
#include "plugins/level_zero/memory.h"

/* Drivers copy and fill with kernels of their own, some with 32-bit offsets. */
#define LONGEST_TRANSFER ((uint64_t)1 << 31)

/* ---- Ranges ---- */

typedef struct stretch {
  uint32_t group, count, offset;
} stretch;

/* Returns the number of stretches, or 0 when there are too many groups. */
static uint32_t split_dimension(uint64_t size, uint32_t group, stretch stretches[2]) {
  uint64_t whole = size / group, body = whole * group;
  uint32_t rest = (uint32_t)(size - body), count = 0;
  if (whole > UINT32_MAX) return 0;
  /* An offset has 32 bits, so the tail of a longer range comes first. */
  bool tail_first = body > UINT32_MAX;
  if (whole) stretches[count++] = (stretch){group, (uint32_t)whole, tail_first ? rest : 0};
  if (rest) stretches[count++] = (stretch){rest, 1, tail_first ? 0 : (uint32_t)body};
  return count;
}

offload_status offload_ze_split_range(const offload_range *range,
                                      offload_ze_piece pieces[OFFLOAD_ZE_MOST_PIECES],
                                      uint32_t *count) {
  stretch stretches[3][2];
  uint32_t counts[3];
  for (int i = 0; i < 3; i++) {
    counts[i] = split_dimension(range->global[i], range->group[i], stretches[i]);
    if (!counts[i])
      return offload_fail(OFFLOAD_UNSUPPORTED,
                          "%" PRIu64 " work-items in groups of %u are more than 2^32 - 1 groups",
                          range->global[i], range->group[i]);
  }
  *count = 0;
  for (const stretch *z = stretches[2]; z < stretches[2] + counts[2]; z++)
    for (const stretch *y = stretches[1]; y < stretches[1] + counts[1]; y++)
      for (const stretch *x = stretches[0]; x < stretches[0] + counts[0]; x++)
        pieces[(*count)++] = (offload_ze_piece){.group = {x->group, y->group, z->group},
                                                .offset = {x->offset, y->offset, z->offset},
                                                .count = {x->count, y->count, z->count}};
  return OFFLOAD_OK;
}

/* ---- Launches ---- */

static void read_range_argument(const offload_range *range, bool wants_sizes,
                                offload_ze_argument *argument) {
  memset(argument->storage, 0, sizeof argument->storage);
  if (wants_sizes)
    memcpy(argument->storage, range->global, sizeof range->global);
  else
    memcpy(argument->storage, &range->dimensions, sizeof range->dimensions);
  argument->size = wants_sizes ? sizeof argument->storage : sizeof range->dimensions;
}

offload_status offload_ze_read_argument(const offload_launch *launch, uint32_t index,
                                        offload_ze_argument *argument) {
  const offload_signature *signature = launch->signature;
  argument->size = 0;
  argument->value = argument->storage;
  if (index >= signature->parameter_count) {
    read_range_argument(&launch->range, index == signature->parameter_count, argument);
    return OFFLOAD_OK;
  }
  const offload_parameter *parameter = &signature->parameters[index];
  const unsigned char *bytes = launch->arguments + parameter->offset;
  if (parameter->space == OFFLOAD_BY_VALUE) {
    argument->size = parameter->size;
    argument->value = bytes;
  } else if (parameter->space == OFFLOAD_LOCAL_POINTER) {
    uint64_t size;
    memcpy(&size, bytes, sizeof size);
    argument->size = size ? size : 1;
    argument->value = NULL;
  } else {
    offload_span span;
    memcpy(&span, bytes, sizeof span);
    const offload_ze_function *function = launch->function;
    if (span.size > OFFLOAD_ZE_SHORT_REACH && !function->program->long_reach)
      return offload_fail(OFFLOAD_UNSUPPORTED,
                          "kernel '%s', argument %u: its code is not known to reach more than "
                          "4 GiB of an array",
                          signature->name, index + 1);
    void *address = offload_ze_address(span);
    memcpy(argument->storage, &address, sizeof address);
    argument->size = sizeof address;
    /* Intel's driver refuses any address that is in no allocation: zero, or one past an end. */
    if (!span.memory || span.offset == span.memory->size) argument->value = NULL;
  }
  return OFFLOAD_OK;
}

offload_status offload_ze_set_arguments(const offload_launch *launch) {
  const offload_ze_function *function = launch->function;
  for (uint32_t i = 0; i < function->parameter_count; i++) {
    offload_ze_argument argument;
    OFFLOAD_TRY(offload_ze_read_argument(launch, i, &argument));
    OFFLOAD_TRY(
        OFFLOAD_ZE(zeKernelSetArgumentValue, function->kernel, i, argument.size, argument.value));
  }
  return OFFLOAD_OK;
}

offload_status offload_ze_append_piece(ze_command_list_handle_t list, offload_ze_function *function,
                                       const offload_ze_piece *piece, ze_event_handle_t signal) {
  const uint32_t *group = piece->group, *offset = piece->offset;
  if (memcmp(function->group, group, sizeof function->group) != 0) {
    function->group[0] = 0;
    OFFLOAD_TRY(OFFLOAD_ZE(zeKernelSetGroupSize, function->kernel, group[0], group[1], group[2]));
    memcpy(function->group, group, sizeof function->group);
  }
  if (memcmp(function->offset, offset, sizeof function->offset) != 0) {
    OFFLOAD_TRY(
        OFFLOAD_ZE(zeKernelSetGlobalOffsetExp, function->kernel, offset[0], offset[1], offset[2]));
    memcpy(function->offset, offset, sizeof function->offset);
  }
  return OFFLOAD_ZE(zeCommandListAppendLaunchKernel, list, function->kernel, &piece->count, signal,
                    0, NULL);
}

static offload_status append_printing(offload_ze_context *context, ze_command_list_handle_t list,
                                      offload_ze_function *function,
                                      const offload_ze_piece *piece) {
  offload_ze_signal *signal = NULL;
  OFFLOAD_TRY(offload_ze_take_signal(context, &signal));
  offload_status status = offload_ze_append_piece(list, function, piece, signal->handle);
  signal->armed = !status;
  if (!status) status = offload_ze_expect_output(signal);
  offload_ze_drop_signal(signal);
  return status;
}

offload_status offload_ze_append_launch(const offload_ze_device *device,
                                        ze_command_list_handle_t list,
                                        const offload_launch *launch) {
  offload_ze_function *function = launch->function;
  offload_ze_piece pieces[OFFLOAD_ZE_MOST_PIECES];
  uint32_t count = 0;
  OFFLOAD_TRY(offload_ze_split_range(&launch->range, pieces, &count));
  OFFLOAD_TRY(offload_ze_set_arguments(launch));
  for (uint32_t i = 0; i < count; i++)
    OFFLOAD_TRY(function->may_print ? append_printing(device->context, list, function, &pieces[i])
                                    : offload_ze_append_piece(list, function, &pieces[i], NULL));
  return OFFLOAD_OK;
}

/* ---- Transfers ---- */

static size_t next_transfer(uint64_t left) {
  return left < LONGEST_TRANSFER ? left : LONGEST_TRANSFER;
}

offload_status offload_ze_append_copy(ze_command_list_handle_t list, void *to, const void *from,
                                      uint64_t size) {
  for (uint64_t done = 0; done < size; done += LONGEST_TRANSFER)
    OFFLOAD_TRY(OFFLOAD_ZE(zeCommandListAppendMemoryCopy, list, (char *)to + done,
                           (const char *)from + done, next_transfer(size - done), NULL, 0, NULL));
  return OFFLOAD_OK;
}

static offload_status append_fill(offload_ze_device *device, ze_command_list_handle_t list,
                                  const offload_fill *fill) {
  size_t length = fill->pattern_size;
  while (length > 1 && memcmp(fill->pattern, fill->pattern + length / 2, length / 2) == 0)
    length /= 2;
  for (uint64_t done = 0; done < fill->to.size; done += LONGEST_TRANSFER) {
    offload_span to = {fill->to.memory, fill->to.offset + done,
                       next_transfer(fill->to.size - done)};
    OFFLOAD_TRY(length > 1 ? offload_ze_append_fill(device, list, to, fill->pattern, length)
                           : OFFLOAD_ZE(zeCommandListAppendMemoryFill, list, offload_ze_address(to),
                                        fill->pattern, 1, to.size, NULL, 0, NULL));
  }
  return OFFLOAD_OK;
}

offload_status offload_ze_append_command(offload_ze_device *device, ze_command_list_handle_t list,
                                         const offload_command *command) {
  switch (command->kind) {
  case OFFLOAD_NOTHING: return OFFLOAD_OK;
  case OFFLOAD_LAUNCH: return offload_ze_append_launch(device, list, &command->launch);
  case OFFLOAD_FILL: return append_fill(device, list, &command->fill);
  case OFFLOAD_COPY:
    return offload_ze_append_copy(list, offload_ze_address(command->copy.to),
                                  offload_ze_address(command->copy.from), command->copy.to.size);
  default: return offload_fail(OFFLOAD_UNSUPPORTED, "a command list has no loops or branches");
  }
}
