/* Launches that can change in place, by the mutable command list extension. */
#include <stdlib.h>
#include <string.h>

#include "plugins/level_zero/graph.h"

enum { CHANGES_AT_ONCE = 16 };

static ze_command_list_handle_t list_for(const offload_ze_entry *entry,
                                         const offload_ze_recording *recording) {
  return offload_ze_handle_for(entry, ZEL_HANDLE_COMMAND_LIST, recording->list);
}

static ze_kernel_handle_t kernel_for(const offload_ze_entry *entry,
                                     const offload_ze_function *function) {
  return offload_ze_handle_for(entry, ZEL_HANDLE_KERNEL, function->kernel);
}

static offload_status next_command(const offload_ze_driver *driver,
                                   const offload_ze_recording *recording,
                                   const offload_ze_node *node, uint64_t *command) {
  offload_ze_flags parts = {.stype = OFFLOAD_ZE_COMMAND_ID, .flags = OFFLOAD_ZE_MUTABLE_DISPATCH};
  if (node->candidate_count <= 1) {
    const offload_ze_entry *entry = &driver->next_id;
    return offload_ze_check(
        ((offload_ze_next_id_call *)entry->call)(list_for(entry, recording), &parts, command),
        "zeCommandListGetNextCommandIdExp");
  }
  const offload_ze_entry *entry = &driver->next_id_with_kernels;
  ze_kernel_handle_t *kernels = calloc(node->candidate_count, sizeof(ze_kernel_handle_t));
  if (!kernels) return offload_out_of_memory();
  for (uint32_t i = 0; i < node->candidate_count; i++)
    kernels[i] = kernel_for(entry, node->candidates[i]);
  parts.flags |= OFFLOAD_ZE_MUTABLE_KERNEL;
  ze_result_t result = ((offload_ze_next_id_with_kernels_call *)entry->call)(
      list_for(entry, recording), &parts, node->candidate_count, kernels, command);
  free(kernels);
  return offload_ze_check(result, "zeCommandListGetNextCommandIdWithKernelsExp");
}

offload_status offload_ze_append_mutable(const offload_ze_graph *graph,
                                         offload_ze_recording *recording, uint32_t index) {
  const offload_ze_node *node = &graph->nodes[index];
  const offload_launch *launch = &node->command.launch;
  offload_ze_slot *slot = &recording->slots[index];
  offload_ze_piece pieces[OFFLOAD_ZE_MOST_PIECES];
  uint32_t count = 0;
  OFFLOAD_TRY(offload_ze_split_range(&launch->range, pieces, &count));
  OFFLOAD_TRY(offload_ze_set_arguments(launch));
  slot->function = launch->function;
  for (uint32_t i = 0; i < count; i++) {
    OFFLOAD_TRY(next_command(graph->device->driver, recording, node, &slot->commands[i]));
    OFFLOAD_TRY(offload_ze_append_piece(recording->list, launch->function, &pieces[i], NULL));
  }
  return OFFLOAD_OK;
}

/* ---- Changes ---- */

static offload_status send_changes(const offload_ze_driver *driver,
                                   const offload_ze_recording *recording, uint64_t command,
                                   offload_ze_change *changes, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    changes[i].command = command;
    changes[i].next = i + 1 < count ? &changes[i + 1] : NULL;
  }
  const offload_ze_entry *entry = &driver->change_commands;
  offload_ze_flags chain = {.stype = OFFLOAD_ZE_CHANGES, .next = changes};
  return offload_ze_check(
      ((offload_ze_change_commands_call *)entry->call)(list_for(entry, recording), &chain),
      "zeCommandListUpdateMutableCommandsExp");
}

static offload_status change_arguments(const offload_ze_driver *driver,
                                       const offload_ze_recording *recording, uint64_t command,
                                       const offload_launch *launch) {
  const offload_ze_function *function = launch->function;
  offload_ze_argument arguments[CHANGES_AT_ONCE];
  offload_ze_change changes[CHANGES_AT_ONCE];
  uint32_t count = 0;
  for (uint32_t i = 0; i < function->parameter_count; i++) {
    offload_ze_argument *argument = &arguments[count];
    OFFLOAD_TRY(offload_ze_read_argument(launch, i, argument));
    changes[count++] = (offload_ze_change){.stype = OFFLOAD_ZE_NEW_ARGUMENT,
                                           .argument = {i, argument->size, argument->value}};
    if (count < CHANGES_AT_ONCE && i + 1 < function->parameter_count) continue;
    OFFLOAD_TRY(send_changes(driver, recording, command, changes, count));
    count = 0;
  }
  return OFFLOAD_OK;
}

static offload_status change_piece(const offload_ze_driver *driver,
                                   const offload_ze_recording *recording, uint64_t command,
                                   const offload_ze_piece *piece) {
  offload_ze_change changes[] = {
      {.stype = OFFLOAD_ZE_NEW_GROUP_SIZE},
      {.stype = OFFLOAD_ZE_NEW_GROUP_COUNT, .group_count = &piece->count},
      {.stype = OFFLOAD_ZE_NEW_OFFSET}};
  memcpy(changes[0].group_size, piece->group, sizeof piece->group);
  memcpy(changes[2].offset, piece->offset, sizeof piece->offset);
  return send_changes(driver, recording, command, changes, OFFLOAD_LENGTH(changes));
}

static offload_status change_kernel(const offload_ze_driver *driver,
                                    const offload_ze_recording *recording, uint64_t command,
                                    const offload_ze_function *function) {
  const offload_ze_entry *entry = &driver->change_kernels;
  ze_kernel_handle_t kernel = kernel_for(entry, function);
  return offload_ze_check(((offload_ze_change_kernels_call *)entry->call)(
                              list_for(entry, recording), 1, &command, &kernel),
                          "zeCommandListUpdateMutableCommandKernelsExp");
}

/* Sends every argument: one that looks unchanged may be a new allocation at an old address. */
offload_status offload_ze_mutate(const offload_ze_graph *graph, offload_ze_recording *recording,
                                 uint32_t index) {
  const offload_ze_driver *driver = graph->device->driver;
  const offload_launch *launch = &graph->nodes[index].command.launch;
  offload_ze_slot *slot = &recording->slots[index];
  offload_ze_piece pieces[OFFLOAD_ZE_MOST_PIECES];
  uint32_t count = 0;
  OFFLOAD_TRY(offload_ze_split_range(&launch->range, pieces, &count));
  for (uint32_t i = 0; i < count; i++) {
    uint64_t command = slot->commands[i];
    if (slot->function != launch->function)
      OFFLOAD_TRY(change_kernel(driver, recording, command, launch->function));
    OFFLOAD_TRY(change_arguments(driver, recording, command, launch));
    OFFLOAD_TRY(change_piece(driver, recording, command, &pieces[i]));
  }
  slot->function = launch->function;
  return OFFLOAD_OK;
}
