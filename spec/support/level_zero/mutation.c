/* The mutable command list extension. A command's id is its place in the list, from 1. */
#include <inttypes.h>

#include "driver.h"

static list *mutable_list(ze_command_list_handle_t handle) {
  list *found = offload_driver_get(handle, LIST);
  REQUIRE(found->is_mutable, "the list is not mutable");
  return found;
}

static command *announce(ze_command_list_handle_t handle, const offload_ze_flags *parts,
                         uint32_t allowed, uint64_t *id) {
  list *home = mutable_list(handle);
  REQUIRE_TYPE(parts, OFFLOAD_ZE_COMMAND_ID);
  REQUIRE(!home->closed, "the list is closed");
  REQUIRE(!home->announced, "a command id was taken for no command");
  REQUIRE(!(parts->flags & ~allowed), "the flags are 0x%x", parts->flags);
  home->announced = offload_driver_allocate(sizeof(command));
  home->announced->mutable_parts = parts->flags ? parts->flags : OFFLOAD_ZE_MUTABLE_DISPATCH;
  *id = home->commands.count + 1;
  return home->announced;
}

ze_result_t offload_driver_next_id(ze_command_list_handle_t handle, const offload_ze_flags *parts,
                                   uint64_t *id) {
  CALL();
  announce(handle, parts, OFFLOAD_ZE_MUTABLE_DISPATCH, id);
  return ZE_RESULT_SUCCESS;
}

ze_result_t offload_driver_next_id_with_kernels(ze_command_list_handle_t handle,
                                                const offload_ze_flags *parts, uint32_t count,
                                                ze_kernel_handle_t *kernels, uint64_t *id) {
  CALL();
  REQUIRE(offload_driver_settings()->mutability > 1, "the driver cannot replace kernels");
  for (uint32_t i = 0; i < count; i++)
    if (!offload_driver_is_mutable(offload_driver_get(kernels[i], KERNEL)))
      return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  command *announced =
      announce(handle, parts, OFFLOAD_ZE_MUTABLE_DISPATCH | OFFLOAD_ZE_MUTABLE_KERNEL, id);
  announced->candidates = offload_driver_allocate(count * sizeof(kernel *));
  announced->candidate_count = count;
  for (uint32_t i = 0; i < count; i++) {
    announced->candidates[i] = offload_driver_get(kernels[i], KERNEL);
    offload_driver_hold(&announced->candidates[i]->base);
  }
  return ZE_RESULT_SUCCESS;
}

static command *begin_change(ze_command_list_handle_t handle, uint64_t id, uint32_t part) {
  list *home = mutable_list(handle);
  offload_driver_require_idle(&home->base);
  REQUIRE(home->closed, "the list was never closed");
  REQUIRE(id && id <= home->commands.count, "no command has id %" PRIu64, id);
  command *changed = home->commands.items[id - 1];
  REQUIRE(changed->mutable_parts & part, "the command was not declared mutable in that way");
  for (uint32_t i = 0; i < changed->candidate_count; i++)
    offload_driver_get(changed->candidates[i], KERNEL);
  home->changed = true;
  return changed;
}

static ze_result_t apply(ze_command_list_handle_t handle, const offload_ze_change *change) {
  uint64_t id = change->command;
  switch (change->stype) {
  case OFFLOAD_ZE_NEW_ARGUMENT:
    return offload_driver_set_argument(
        &begin_change(handle, id, OFFLOAD_ZE_MUTABLE_ARGUMENTS)->dispatch, change->argument.index,
        change->argument.size, change->argument.value);
  case OFFLOAD_ZE_NEW_GROUP_COUNT:
    begin_change(handle, id, OFFLOAD_ZE_MUTABLE_GROUP_COUNT)->dispatch.count = *change->group_count;
    return ZE_RESULT_SUCCESS;
  case OFFLOAD_ZE_NEW_GROUP_SIZE:
    offload_driver_set_group(&begin_change(handle, id, OFFLOAD_ZE_MUTABLE_GROUP_SIZE)->dispatch,
                             change->group_size);
    return ZE_RESULT_SUCCESS;
  case OFFLOAD_ZE_NEW_OFFSET:
    memcpy(begin_change(handle, id, OFFLOAD_ZE_MUTABLE_OFFSET)->dispatch.offset, change->offset,
           sizeof change->offset);
    return ZE_RESULT_SUCCESS;
  default: offload_driver_refuse("a structure of stype 0x%x is no change", change->stype);
  }
}

ze_result_t offload_driver_change_commands(ze_command_list_handle_t handle,
                                           const offload_ze_flags *changes) {
  CALL_ALONE_ON(handle);
  REQUIRE_TYPE(changes, OFFLOAD_ZE_CHANGES);
  REQUIRE(!changes->flags, "the flags are reserved");
  offload_driver_counts[CHANGES]++;
  for (const offload_ze_change *change = changes->next; change; change = change->next) {
    ze_result_t result = apply(handle, change);
    if (result) return result;
  }
  return ZE_RESULT_SUCCESS;
}

/* A new kernel has no arguments or sizes, until they are sent again. */
ze_result_t offload_driver_change_kernels(ze_command_list_handle_t handle, uint32_t count,
                                          uint64_t *ids, ze_kernel_handle_t *kernels) {
  CALL_ALONE_ON(handle);
  for (uint32_t i = 0; i < count; i++) {
    command *changed = begin_change(handle, ids[i], OFFLOAD_ZE_MUTABLE_KERNEL);
    kernel *replacement = offload_driver_get(kernels[i], KERNEL);
    uint32_t place = 0;
    while (place < changed->candidate_count && changed->candidates[place] != replacement) place++;
    REQUIRE(place < changed->candidate_count, "the kernel is not among those of its command id");
    offload_driver_end_dispatch(&changed->dispatch);
    offload_driver_begin_dispatch(&changed->dispatch, replacement);
    offload_driver_counts[KERNEL_CHANGES]++;
  }
  return ZE_RESULT_SUCCESS;
}

/* Headers from version 1.9 declare this with a type of their own. */
#ifdef ZE_MUTABLE_COMMAND_LIST_EXP_NAME
TABLE(zeGetCommandListExpProcAddrTable, ze_command_list_exp_dditable_t) {
#else
TABLE(zeGetCommandListExpProcAddrTable, void) {
#endif
  SET_NEWER_ENTRY(1, 9, offload_driver_append_lists);
  SET_NEWER_ENTRY(2, 9, offload_driver_next_id);
  SET_NEWER_ENTRY(3, 9, offload_driver_change_commands);
  SET_NEWER_ENTRY(6, 10, offload_driver_next_id_with_kernels);
  SET_NEWER_ENTRY(7, 10, offload_driver_change_kernels);
  return ZE_RESULT_SUCCESS;
}
