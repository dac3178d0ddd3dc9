/* Finding how the steps of a graph depend on each other, layer by layer.
 *
 * A step's layers are the slices of its units along their outermost axis: the rows of a range of
 * two dimensions, say. In a chain, all steps' layers have positions on one scale, such that layers
 * which touch the same bytes lie close together. */
#ifndef OFFLOAD_HOST_CHAIN_H
#define OFFLOAD_HOST_CHAIN_H

#include "plugins/host/step.h"
#include "plugins/plugins.h"

/* Only stages that are fewer than this apart are compared, so a tile has no more. */
enum { OFFLOAD_HOST_DEEPEST_TILE = 32 };

/* Layer i touches only the addresses from begin + i * pitch to before end + i * pitch. */
typedef struct offload_host_band {
  int64_t begin, end, pitch;
  int64_t writes;
} offload_host_band;

/* What a step touches. It has no padding, so two can be compared as bytes. */
typedef struct offload_host_layers {
  int64_t count, band_count;
  offload_host_band bands[];
} offload_host_layers;

/* Gives one block of memory, or NULL if the step cannot be tiled or memory ran out. */
offload_host_layers *offload_host_find_layers(const offload_host_step *step,
                                              const offload_window *windows, uint32_t count);
bool offload_host_same_layers(const offload_host_layers *a, const offload_host_layers *b);

/* How some stages are cut into tiles; see tiles.c. It starts zeroed. */
typedef struct offload_host_tiling {
  uint32_t threads; /* that it was chosen for */
  uint32_t stages;
  int64_t span, slabs;
  int64_t stride; /* by which the stages advance in turn */
} offload_host_tiling;

/* A step at its place in the order of a run. */
typedef struct offload_host_stage {
  const offload_host_step *step;
  const offload_host_layers *layers; /* may be NULL */

  /* offload_host_link_stages sets the rest. */
  bool follows;      /* it is in one chain with the stage before it */
  int64_t thickness; /* layer i has the position i * thickness */
  /* If a layer conflicts with one of an earlier stage, their positions differ by no more than the
   * stages' skews. The skew never falls along a chain. */
  int64_t skew;
  /* The bytes of a layer: in all arrays, and in those that the stages before it do not touch. */
  int64_t all_bytes, new_bytes;
  offload_host_tiling tiling; /* that starts here */
} offload_host_stage;

/* For stages that run one after another. */
void offload_host_link_stages(offload_host_stage *stages, uint32_t count);

#endif
