/* The tests and gates of loops and branches. */
#include <string.h>

#include "plugins/cuda/graph.h"
#include "plugins/cuda/memory.h"

offload_status offload_cuda_set_test(offload_cuda_control *control,
                                     const offload_command *command) {
  const offload_control *test = &command->control;
  uint64_t flag = offload_cuda_address(test->flag), skew = flag % 8, size = test->flag.size;
  bool loop = command->kind == OFFLOAD_LOOP;
  control->trips = loop ? offload_cuda_address(test->trips) : 0;
  if (skew + size > 8 || control->trips % 8)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the flag or the count of trips is misaligned");
  control->kind = command->kind;
  control->flag = flag - skew;
  control->mask = (test->mask & (UINT64_MAX >> (64 - 8 * size))) << (8 * skew);
  control->limit = loop && test->max_trips <= UINT64_MAX / 2 ? 2 * test->max_trips : UINT64_MAX;
  return OFFLOAD_OK;
}

static uint64_t gate(const offload_cuda_control *loop, uint32_t copy) {
  return loop->gates + (uint64_t)copy * OFFLOAD_CUDA_GATE_STRIDE;
}

static void pass_test(offload_cuda_hidden *hidden, const offload_cuda_control *control) {
  hidden->flag = control->flag;
  hidden->mask = control->mask;
  hidden->limit = control->limit;
}

void offload_cuda_prepare_decision(offload_cuda_call *call, const offload_cuda_device *device,
                                   const offload_cuda_control *control, bool ends_body) {
  uint64_t words[] = {control->condition, control->gates, control->trips, control->status};
  offload_cuda_prepare_helper(call, device, OFFLOAD_CUDA_DECIDE, words, OFFLOAD_LENGTH(words));
  pass_test(&call->hidden, control);
  if (ends_body) call->hidden.gate = gate(control, control->copies - 1);
}

void offload_cuda_set_gate(offload_cuda_call *call, const offload_cuda_control *loop, uint32_t copy,
                           uint32_t gate_mode) {
  offload_cuda_hidden *hidden = &call->hidden;
  hidden->mode &= ~(uint32_t)(OFFLOAD_CUDA_GATED | OFFLOAD_CUDA_GATED_EARLY | OFFLOAD_CUDA_TESTS);
  if (copy == 0) return;
  offload_cuda_add_mode(call, gate_mode);
  hidden->gate = gate(loop, gate_mode & OFFLOAD_CUDA_TESTS ? copy - 1 : copy);
  pass_test(hidden, loop);
}

static void note_write(offload_cuda_head *head, offload_span span) {
  uint64_t start = offload_cuda_address(span);
  head->written[head->written_count].start = start;
  head->written[head->written_count++].end = start + span.size;
}

static void note_launch(offload_cuda_head *head, const offload_launch *launch) {
  const offload_signature *signature = launch->signature;
  if (signature->uses & OFFLOAD_USES_GLOBALS) {
    note_write(head, (offload_span){.size = UINT64_MAX});
    return;
  }
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (parameter->space != OFFLOAD_GLOBAL_POINTER || !(parameter->access & OFFLOAD_WRITE))
      continue;
    offload_span span;
    memcpy(&span, launch->arguments + parameter->offset, sizeof span);
    note_write(head, span);
  }
}

offload_status offload_cuda_set_head(offload_cuda_control *loop, const offload_cuda_device *device,
                                     const offload_command *command) {
  offload_cuda_head *head = loop->head;
  offload_command kept = *command;
  head->written_count = 0;
  if (command->kind == OFFLOAD_COPY) note_write(head, command->copy.to);
  if (command->kind == OFFLOAD_FILL) note_write(head, command->fill.to);
  if (command->kind == OFFLOAD_LAUNCH) {
    size_t size = command->launch.signature->argument_bytes;
    if (size > sizeof head->arguments)
      return offload_fail(OFFLOAD_UNSUPPORTED, "the kernel has too many arguments to keep");
    note_launch(head, &command->launch);
    if (size) memcpy(head->arguments, command->launch.arguments, size);
    kept.launch.arguments = head->arguments;
  }
  OFFLOAD_TRY(offload_cuda_check_head(loop));
  return offload_cuda_prepare(&head->call, device, &kept);
}

offload_status offload_cuda_check_head(const offload_cuda_control *loop) {
  if (!loop->mask) return OFFLOAD_OK;
  const offload_cuda_head *head = loop->head;
  uint64_t start = loop->flag + (uint64_t)__builtin_ctzll(loop->mask) / 8;
  uint64_t end = loop->flag + 8 - (uint64_t)__builtin_clzll(loop->mask) / 8;
  for (uint32_t i = 0; i < head->written_count; i++)
    if (head->written[i].start < end && start < head->written[i].end)
      return offload_fail(OFFLOAD_UNSUPPORTED, "the first node of a loop now writes its flag");
  return OFFLOAD_OK;
}
