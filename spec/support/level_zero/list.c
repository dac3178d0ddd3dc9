/* Command lists, and all that can be appended to them. */
#include "driver.h"

enum { MOST_PATTERNS = 64 };

/* What every append ends with. */
#define EVENTS ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *waits

static list *new_list(ze_context_handle_t context, ze_device_handle_t on, uint32_t ordinal,
                      ze_command_list_handle_t *handle) {
  list *created =
      offload_driver_create(sizeof *created, LIST, offload_driver_get(context, CONTEXT));
  created->device = offload_driver_get(on, DEVICE);
  created->ordinal = ordinal;
  created->engine.owner = &created->base;
  *handle = (ze_command_list_handle_t)created;
  return created;
}

static ze_result_t create_list(ze_context_handle_t context, ze_device_handle_t on,
                               const ze_command_list_desc_t *description,
                               ze_command_list_handle_t *handle) {
  CALL();
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
  REQUIRE(description->commandQueueGroupOrdinal < ORDINALS, "there is no such engine");
  uint32_t allowed[] = {offload_driver_settings()->mutability ? OFFLOAD_ZE_MUTABLE_LIST : 0, 0};
  new_list(context, on, description->commandQueueGroupOrdinal, handle)->is_mutable =
      offload_driver_find_link(description->pNext, OFFLOAD_ZE_MUTABLE_LIST, allowed);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t create_immediate(ze_context_handle_t context, ze_device_handle_t on,
                                    const ze_command_queue_desc_t *description,
                                    ze_command_list_handle_t *handle) {
  CALL();
  uint32_t in_order = offload_driver_settings()->minor_version >= 7 ? OFFLOAD_ZE_QUEUE_IN_ORDER : 0;
  offload_driver_check_queue(description, ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY | in_order);
  list *created = new_list(context, on, description->ordinal, handle);
  created->immediate = true;
  created->engine.in_order = description->flags & in_order;
  offload_driver_counts[IN_ORDER_LISTS] += created->engine.in_order;
  return ZE_RESULT_SUCCESS;
}

static void empty(list *emptied) {
  offload_driver_require_idle(&emptied->base);
  while (emptied->commands.count)
    offload_driver_free_command(emptied->commands.items[--emptied->commands.count]);
  if (emptied->announced) offload_driver_free_command(emptied->announced);
  emptied->announced = NULL;
  emptied->closed = emptied->changed = false;
}

static ze_result_t destroy_list(ze_command_list_handle_t handle) {
  CALL_ALONE_ON(handle);
  list *destroyed = offload_driver_get(handle, LIST);
  empty(destroyed);
  free(destroyed->commands.items);
  offload_driver_stop_engine(&destroyed->engine);
  offload_driver_destroy(&destroyed->base);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t reset_list(ze_command_list_handle_t handle) {
  CALL_ALONE_ON(handle);
  empty(offload_driver_get(handle, LIST));
  return ZE_RESULT_SUCCESS;
}

static ze_result_t close_list(ze_command_list_handle_t handle) {
  CALL_ALONE_ON(handle);
  list *closed = offload_driver_get(handle, LIST);
  REQUIRE(!closed->immediate, "an immediate list is never closed");
  REQUIRE(!closed->closed || closed->changed, "the list is closed already");
  REQUIRE(!closed->announced, "a command id was taken for no command");
  for (size_t i = 0; closed->changed && i < closed->commands.count; i++) {
    const command *each = closed->commands.items[i];
    if (each->mutable_parts) offload_driver_check_dispatch(&each->dispatch, closed->device);
  }
  offload_driver_counts[RECORDINGS] += !closed->closed;
  closed->closed = true;
  closed->changed = false;
  return ZE_RESULT_SUCCESS;
}

/* ---- Appending ---- */

static event *event_for(const list *user, ze_event_handle_t handle) {
  event *found = offload_driver_get(handle, EVENT);
  const device *only = found->pool->only_device;
  REQUIRE(found->base.context == user->base.context, "the event is of another context");
  REQUIRE(!only || only == user->device || only == user->device->root,
          "the event's pool is for another device");
  return found;
}

static command *begin(const list *to, command_kind kind, EVENTS) {
  REQUIRE(!to->closed, "the list is closed");
  REQUIRE(!to->announced || kind == LAUNCH, "only a launch can be mutable");
  REQUIRE(waits || !wait_count, "the events to wait for are null");
  command *begun = offload_driver_allocate(sizeof *begun + wait_count * sizeof(event *));
  begun->kind = kind;
  begun->signal = signal ? event_for(to, signal) : NULL;
  begun->wait_count = wait_count;
  for (uint32_t i = 0; i < wait_count; i++) {
    REQUIRE(waits[i] != signal, "the command waits for its own signal");
    begun->waits[i] = event_for(to, waits[i]);
  }
  return begun;
}

/* A dispatch holds what it refers to from the start, so it is given apart. */
static ze_result_t finish(list *to, command *finished, const dispatch *launch) {
  offload_driver_visit_command(finished, offload_driver_hold);
  if (launch) offload_driver_copy_dispatch(&finished->dispatch, launch);
  if (to->immediate && offload_driver_lost) {
    offload_driver_free_command(finished);
    return ZE_RESULT_ERROR_DEVICE_LOST;
  }
  if (to->immediate)
    offload_driver_submit(&to->engine, finished);
  else
    REQUIRE(!OFFLOAD_APPEND(&to->commands, finished), "out of host memory");
  return ZE_RESULT_SUCCESS;
}

/* Where the bytes at `address` really lie. An address that is not the driver's is the host's. */
static char *resolve(const list *user, const void *address, size_t size, object **operand) {
  REQUIRE(address && size, "the range is null or empty");
  allocation *found = offload_driver_allocation_at(address);
  if (!found) return (char *)address;
  offload_driver_require_access(found, address, size, user->device, user->base.context);
  *operand = &found->base;
  return (char *)found->memory.host + ((uintptr_t)address - found->memory.address);
}

static bool is_remote(const list *user, const object *operand) {
  const device *owner = operand ? ((const allocation *)operand)->owner : NULL;
  return owner && owner != user->device;
}

static ze_result_t append_copy(ze_command_list_handle_t handle, void *to, const void *from,
                               size_t size, EVENTS) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  command *copy = begin(home, COPY, signal, wait_count, waits);
  copy->size = size;
  copy->to = resolve(home, to, size, &copy->operands[0]);
  copy->from = resolve(home, from, size, &copy->operands[1]);
  REQUIRE(copy->to + size <= copy->from || copy->from + size <= copy->to, "the ranges overlap");
  offload_driver_counts[PEER_COPIES] +=
      is_remote(home, copy->operands[0]) || is_remote(home, copy->operands[1]);
  return finish(home, copy, NULL);
}

static ze_result_t append_fill(ze_command_list_handle_t handle, void *to, const void *pattern,
                               size_t pattern_size, size_t size, EVENTS) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  REQUIRE(pattern_size && pattern_size <= LONGEST_PATTERN && !(pattern_size & (pattern_size - 1)),
          "a pattern cannot have %zu bytes", pattern_size);
  REQUIRE(((uintptr_t)to | size) % pattern_size == 0, "the range is not of whole patterns");
  REQUIRE(pattern_size == 1 || ++home->patterns <= MOST_PATTERNS,
          "fills have left %d allocations with the list, which only its end frees", MOST_PATTERNS);
  command *fill = begin(home, FILL, signal, wait_count, waits);
  fill->size = size;
  fill->to = resolve(home, to, size, &fill->operands[0]);
  REQUIRE(fill->operands[0] || offload_driver_settings()->integrated,
          "the range is in no allocation");
  fill->pattern_size = pattern_size;
  memcpy(fill->pattern, pattern, pattern_size);
  return finish(home, fill, NULL);
}

static ze_result_t append_timestamp(ze_command_list_handle_t handle, uint64_t *to, EVENTS) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  command *stamp = begin(home, TIMESTAMP, signal, wait_count, waits);
  stamp->to = resolve(home, to, sizeof *to, &stamp->operands[0]);
  REQUIRE(stamp->operands[0] && (uintptr_t)to % sizeof *to == 0,
          "a timestamp needs 8 aligned bytes of an allocation");
  return finish(home, stamp, NULL);
}

static void take_announcement(list *home, command *launch, const kernel *launched) {
  command *announced = home->announced;
  bool listed = !announced->candidate_count;
  for (uint32_t i = 0; i < announced->candidate_count; i++)
    listed |= announced->candidates[i] == launched;
  REQUIRE(listed, "the kernel is not among those of its command id");
  launch->mutable_parts = announced->mutable_parts;
  launch->candidates = announced->candidates;
  launch->candidate_count = announced->candidate_count;
  free(announced);
  home->announced = NULL;
}

static ze_result_t append_launch(ze_command_list_handle_t handle, ze_kernel_handle_t kernel_handle,
                                 const ze_group_count_t *count, EVENTS) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  kernel *launched = offload_driver_get(kernel_handle, KERNEL);
  REQUIRE(home->ordinal == COMPUTE_ORDINAL, "a copy engine runs no kernels");
  REQUIRE(launched->base.context == home->base.context, "the kernel is of another context");
  if (home->is_mutable && !offload_driver_is_mutable(launched))
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  launched->next.count = *count;
  offload_driver_check_dispatch(&launched->next, home->device);
  command *launch = begin(home, LAUNCH, signal, wait_count, waits);
  if (home->announced) take_announcement(home, launch, launched);
  return finish(home, launch, &launched->next);
}

/* A barrier with events to wait for does not wait for earlier commands. */
static ze_result_t append_barrier(ze_command_list_handle_t handle, EVENTS) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  return finish(home, begin(home, wait_count ? WAIT : BARRIER, signal, wait_count, waits), NULL);
}

static ze_result_t append_wait(ze_command_list_handle_t handle, uint32_t count,
                               ze_event_handle_t *events) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  return finish(home, begin(home, WAIT, NULL, count, events), NULL);
}

static ze_result_t append_signal(ze_command_list_handle_t handle, ze_event_handle_t signal) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  return finish(home, begin(home, SIGNAL, signal, 0, NULL), NULL);
}

static ze_result_t append_reset(ze_command_list_handle_t handle, ze_event_handle_t reset) {
  CALL_ALONE_ON(handle);
  list *home = offload_driver_get(handle, LIST);
  command *resetting = begin(home, RESET, NULL, 0, NULL);
  resetting->operands[0] = &event_for(home, reset)->base;
  return finish(home, resetting, NULL);
}

ze_result_t offload_driver_append_lists(ze_command_list_handle_t immediate, uint32_t count,
                                        ze_command_list_handle_t *lists, EVENTS) {
  CALL_ALONE_ON(immediate);
  list *home = offload_driver_get(immediate, LIST);
  REQUIRE(home->immediate, "only an immediate list runs other lists");
  REQUIRE(offload_driver_settings()->minor_version >= 13,
          "before version 1.13, an immediate list cannot be trusted to run another");
  if (offload_driver_lost) return ZE_RESULT_ERROR_DEVICE_LOST;
  if (wait_count) finish(home, begin(home, WAIT, NULL, wait_count, waits), NULL);
  for (uint32_t i = 0; i < count; i++) {
    list *each = offload_driver_get(lists[i], LIST);
    REQUIRE(each->device == home->device && each->ordinal == home->ordinal,
            "the list is for another engine");
    offload_driver_submit_list(&home->engine, each, NULL);
  }
  return signal ? finish(home, begin(home, SIGNAL, signal, 0, NULL), NULL) : ZE_RESULT_SUCCESS;
}

TABLE(zeGetCommandListProcAddrTable, ze_command_list_dditable_t) {
  pDdiTable->pfnCreate = create_list;
  pDdiTable->pfnCreateImmediate = create_immediate;
  pDdiTable->pfnDestroy = destroy_list;
  pDdiTable->pfnClose = close_list;
  pDdiTable->pfnReset = reset_list;
  pDdiTable->pfnAppendMemoryCopy = append_copy;
  pDdiTable->pfnAppendMemoryFill = append_fill;
  pDdiTable->pfnAppendWriteGlobalTimestamp = append_timestamp;
  pDdiTable->pfnAppendLaunchKernel = append_launch;
  pDdiTable->pfnAppendBarrier = append_barrier;
  pDdiTable->pfnAppendWaitOnEvents = append_wait;
  pDdiTable->pfnAppendSignalEvent = append_signal;
  pDdiTable->pfnAppendEventReset = append_reset;
  return ZE_RESULT_SUCCESS;
}
