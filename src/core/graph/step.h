/* A node's command, as fusion sees it. A copy or a fill is a launch over its elements. */
#ifndef OFFLOAD_CORE_GRAPH_STEP_H
#define OFFLOAD_CORE_GRAPH_STEP_H

#include "core/graph/graph.h"

/* It borrows all from the node's work. */
typedef struct offload_step {
  offload_command_kind kind;
  offload_kernel *kernel;                /* NULL unless it is a launch */
  const struct offload_variant *variant; /* likewise */
  uint32_t width;                        /* of an element, unless it is a launch */
  offload_range range;
  const offload_parameter *parameters;
  uint32_t parameter_count;
  const unsigned char *arguments;
} offload_step;

/* Returns false unless the node has one command, and that can run. */
bool offload_read_step(const offload_node *node, offload_step *step);

/* Changes with all that decides whether the node can be fused, apart from its arrays. */
uint64_t offload_step_digest(const offload_node *node);

/* Returns why the step's kernel is never fused, to follow its name, or else NULL. */
const char *offload_step_obstacle(const offload_step *step);

static inline bool offload_is_one_row(const offload_range *range) {
  return offload_count_items(range) == range->global[0];
}

static inline bool offload_same_sizes(const offload_range *a, const offload_range *b) {
  return memcmp(a->global, b->global, sizeof a->global) == 0;
}

static inline bool offload_step_uses_groups(const offload_step *step) {
  return step->kernel && step->kernel->signature->uses & OFFLOAD_USES_GROUPS;
}

#endif
