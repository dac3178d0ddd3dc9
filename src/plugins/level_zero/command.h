/* Appending commands to a list, immediate or not. Nothing here orders them. */
#ifndef OFFLOAD_LEVEL_ZERO_COMMAND_H
#define OFFLOAD_LEVEL_ZERO_COMMAND_H

#include "plugins/level_zero/program.h"

/* Level Zero has no partial groups, so a range that its group does not divide runs
 * as a body and a tail in each dimension. */
enum { OFFLOAD_ZE_MOST_PIECES = 8 };

typedef struct offload_ze_piece {
  uint32_t group[3], offset[3];
  ze_group_count_t count;
} offload_ze_piece;

offload_status offload_ze_split_range(const offload_range *range,
                                      offload_ze_piece pieces[OFFLOAD_ZE_MOST_PIECES],
                                      uint32_t *count);

/* An argument as the driver takes it. `value` may point into `storage`. */
typedef struct offload_ze_argument {
  size_t size;
  const void *value;
  uint64_t storage[4];
} offload_ze_argument;

/* `index` is below the function's `parameter_count`. */
offload_status offload_ze_read_argument(const offload_launch *launch, uint32_t index,
                                        offload_ze_argument *argument);

/* The arguments stay in the kernel, for each piece to be appended with. */
offload_status offload_ze_set_arguments(const offload_launch *launch);
offload_status offload_ze_append_piece(ze_command_list_handle_t list, offload_ze_function *function,
                                       const offload_ze_piece *piece, ze_event_handle_t signal);

/* Only an immediate list takes a kernel that may print. */
offload_status offload_ze_append_launch(const offload_ze_device *device,
                                        ze_command_list_handle_t list,
                                        const offload_launch *launch);

offload_status offload_ze_append_copy(ze_command_list_handle_t list, void *to, const void *from,
                                      uint64_t size);
offload_status offload_ze_append_command(offload_ze_device *device, ze_command_list_handle_t list,
                                         const offload_command *command);

static inline offload_status offload_ze_append_barrier(ze_command_list_handle_t list) {
  return OFFLOAD_ZE(zeCommandListAppendBarrier, list, NULL, 0, NULL);
}

#endif
