/* The parts of a graph that its plugin runs. */
#ifndef OFFLOAD_CORE_GRAPH_NATIVE_H
#define OFFLOAD_CORE_GRAPH_NATIVE_H

#include "core/graph/graph.h"

/* Neighbouring nodes of one scope, with all that is inside them, as one graph of the plugin's. */
typedef struct offload_segment {
  offload_resource resource;
  void *handle;
  uint32_t begin, end; /* positions */
  /* A driver may look at a function that it was given, even once a patch has replaced it. */
  OFFLOAD_LIST(offload_code *) first_codes;
  offload_code **patched_codes; /* by slot */
  uint32_t slot_count;
  uint32_t launches; /* the sum of its nodes' */
  bool has_loop;
  char title[56]; /* "graph of put, add": the kernels that a failure of its run may be due to */
} offload_segment;

/* Builds the segments of an analysed graph, or patches those that it has. */
offload_status offload_native_prepare(offload_graph *graph);

/* The next run builds the graph again. */
void offload_native_drop(offload_graph *graph);

#endif
