/* Moving a captured graph from the arrays that it was captured with to others like them.
 *
 * Each of those arrays is an anchor. Every operand in an anchor's block becomes a param, which
 * keeps its distance from the anchor, so the views that the capture took of it move with it. */
#ifndef OFFLOAD_CORE_GRAPH_RELOCATION_H
#define OFFLOAD_CORE_GRAPH_RELOCATION_H

#include "core/graph/graph.h"

typedef struct offload_anchor {
  offload_array *array;
  offload_array *next; /* borrowed; the caller sets it before each move */
  size_t leader;       /* the first anchor of the same block */
} offload_anchor;

typedef struct offload_follower {
  offload_param *param;
  size_t anchor;
} offload_follower;

typedef struct offload_relocation {
  offload_object object;
  OFFLOAD_LIST(offload_anchor) anchors;
  offload_table leaders; /* until the first move: each leader's index plus one, by its block */
  OFFLOAD_LIST(offload_follower) followers;
  OFFLOAD_LIST(offload_param *) others; /* the arrays that stay, which no anchor may overlap */
  OFFLOAD_LIST(offload_param_change) changes;
} offload_relocation;

/* Making one takes three steps: create it, add the anchors, and attach the graph. */
offload_status offload_relocation_create(offload_relocation **relocation);
offload_status offload_relocation_anchor(offload_relocation *relocation, offload_array *array);

/* Adds a follower that no node uses. The array must be in an anchor's block. */
offload_status offload_relocation_follow(offload_relocation *relocation, offload_array *array);

/* `is_private` says of a block that no later anchor can be in it. */
offload_status offload_relocation_attach(offload_relocation *relocation, offload_graph *graph,
                                         bool (*is_private)(void *context, const offload_block *),
                                         void *context);

/* Moves each anchor to its `next`. Those do not `fit`, and nothing changes, if one has another
 * layout, if a node refuses it, or if they overlap each other or other arrays differently. */
offload_status offload_relocation_move(offload_relocation *relocation, bool *fit);

#endif
