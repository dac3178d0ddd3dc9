#include "core/graph/windows.h"

#include "core/launch/fault.h"
#include "core/launch/pattern.h"
#include "core/launch/proof.h"
#include "plugins/plugins.h"

enum {
  /* Smaller nodes have too little to gain to pay for reading their summaries at each patch. */
  FEWEST_ITEMS = 4096,
  MOST_WINDOWS = 32
};

typedef struct window_list {
  offload_window items[MOST_WINDOWS];
  uint32_t count;
} window_list;

/* The order of faults, of printing and of uses of a program's variables shows. */
static bool may_interleave(const offload_launch *launch, offload_kernel *kernel) {
  uint32_t harmless =
      OFFLOAD_USES_GROUPS | OFFLOAD_USES_GLOBAL_SIZE | OFFLOAD_USES_LANES | OFFLOAD_USES_LONG_LOOPS;
  return !(kernel->signature->uses & ~harmless) && !offload_variant_of(launch, kernel)->library &&
         !offload_may_fault(launch, kernel) && offload_summary_values(kernel) &&
         kernel->summary.complete;
}

static bool list_launch(const offload_launch *launch, offload_kernel *kernel, window_list *list) {
  if (offload_count_items(&launch->range) < FEWEST_ITEMS || !may_interleave(launch, kernel))
    return false;
  for (uint32_t i = 0; i < kernel->signature->parameter_count; i++) {
    const offload_parameter *parameter = &kernel->signature->parameters[i];
    if (parameter->space == OFFLOAD_BY_VALUE || parameter->space == OFFLOAD_LOCAL_POINTER) continue;
    const offload_span *span = offload_argument_span(parameter, launch->arguments);
    offload_pattern found;
    if (!span || list->count == MOST_WINDOWS ||
        !offload_find_pattern(kernel, &launch->range, launch->arguments, i, &found))
      return false;
    if (found.access && span->memory)
      list->items[list->count++] = (offload_window){*span,
                                                    {found.step[0], found.step[1], found.step[2]},
                                                    found.begin,
                                                    found.end,
                                                    found.access & OFFLOAD_WRITE};
  }
  return true;
}

static void list_bytes(offload_span span, bool writes, window_list *list) {
  list->items[list->count++] = (offload_window){span, {1}, 0, 1, writes};
}

void offload_show_windows(const offload_device *device, void *graph, uint32_t slot,
                          const offload_command *command, offload_kernel *kernel) {
  if (!device->backend->tile || !device->runtime->fuses) return;
  window_list list;
  list.count = 0;
  if (command->kind == OFFLOAD_FILL) {
    list_bytes(command->fill.to, true, &list);
  } else if (command->kind == OFFLOAD_COPY) {
    list_bytes(command->copy.to, true, &list);
    list_bytes(command->copy.from, false, &list);
  } else if (command->kind != OFFLOAD_LAUNCH || !list_launch(&command->launch, kernel, &list)) {
    return;
  }
  device->backend->tile(graph, slot, list.items, list.count);
}
