/* Deciding which chains of a graph run as one kernel, and when.
 *
 * A graph looks for chains at its second run, and has their code built in the background. Until
 * that is ready, and again whenever a change breaks a chain, the nodes run one by one. */
#ifndef OFFLOAD_CORE_GRAPH_FUSION_H
#define OFFLOAD_CORE_GRAPH_FUSION_H

#include "core/graph/chain.h"

/* The chain whose kernel runs in the node's place, or NULL. */
static inline offload_chain *offload_fused_chain(const offload_node *node) {
  return node->chain && node->chain->plan.count ? node->chain : NULL;
}

/* Whether offload_fusion_catch_up has anything to do that no change has caused. */
static inline bool offload_fusion_is_due(const offload_graph *graph) {
  const offload_fusion *fusion = &graph->fusion;
  return fusion->building || (fusion->next_search && fusion->runs >= fusion->next_search);
}

/* Counts a run, before it catches up. */
void offload_fusion_count_run(offload_graph *graph);

/* Takes in the changed nodes of an analysed graph, and the builds that have ended. It sets
 * `reshaped` if other nodes are now fused than before. It never waits. If it fails, none are. */
offload_status offload_fusion_catch_up(offload_graph *graph);

/* Looks for chains now, and waits for their code. */
offload_status offload_fusion_finish(offload_graph *graph);

/* Drops the chains. Their code is kept, for the graph may have them again. */
void offload_fusion_forget(offload_graph *graph);
void offload_fusion_free(offload_graph *graph);

#endif
