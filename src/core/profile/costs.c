#include "core/profile/costs.h"

#include <stdio.h>

offload_status offload_add_cost(offload_costs *costs, const char *kernel, const char *line,
                                const offload_device *device, double seconds) {
  size_t at = 0;
  while (at < costs->count &&
         (costs->items[at].device != device || strcmp(costs->items[at].kernel, kernel) != 0 ||
          strcmp(costs->items[at].line, line) != 0))
    at++;
  if (at == costs->count) {
    OFFLOAD_TRY(OFFLOAD_RESERVE(costs, 1));
    costs->items[at] = (offload_cost){.kernel = strdup(kernel), .device = device};
    snprintf(costs->items[at].line, sizeof costs->items[at].line, "%s", line);
    if (!costs->items[at].kernel) return offload_out_of_memory();
    costs->count++;
  }
  costs->items[at].launches++;
  costs->items[at].seconds += seconds;
  return OFFLOAD_OK;
}

static int costlier_first(const void *left, const void *right) {
  double a = ((const offload_cost *)left)->seconds, b = ((const offload_cost *)right)->seconds;
  return (a < b) - (a > b);
}

void offload_sort_costs(offload_costs *costs) {
  if (costs->count) qsort(costs->items, costs->count, sizeof *costs->items, costlier_first);
}

void offload_free_costs(offload_costs *costs) {
  while (costs->count) free(costs->items[--costs->count].kernel);
  free(costs->items);
  *costs = (offload_costs){0};
}
