/* Which nodes of a graph touch which memory, and the hazards between them.
 *
 * It holds no references: once a node has moved, its touches may name memory that is
 * gone, and serve only to be taken out again. */
#ifndef OFFLOAD_CORE_GRAPH_FOOTPRINT_H
#define OFFLOAD_CORE_GRAPH_FOOTPRINT_H

#include "base/table.h"
#include "core/graph/operation.h"

/* One footstep of one node. */
typedef struct offload_touch {
  offload_link link;
  struct offload_territory *territory;
  offload_block *block; /* NULL for code */
  uint64_t begin, end;
  uint32_t position;
  bool writes;
  struct offload_touch *children[2]; /* in a tree of its territory's */
  uint64_t furthest;                 /* the highest end there, from this touch down */
} offload_touch;

/* All the touches that share one `uses`. */
typedef struct offload_territory {
  offload_uses *uses;
  /* Those of the block or code that has the `uses`, and those of other names for it. */
  offload_link *touches, *aliases;
  size_t count, writers;
  /* The sum of the touches' hashes. It leaves out which memory this is, so a buffer
   * that takes another's place gets a pattern that is already known. */
  uint64_t pattern;
  uint64_t settled; /* the pattern before it was disturbed */
  size_t arrivals;  /* touches placed since then; they stand first in their lists */
  bool indexed;
  offload_touch *trees[2]; /* if so, its readers and its writers */
  size_t index;
  bool disturbed;
  struct offload_territory *next_disturbed;
} offload_territory;

typedef struct offload_footprint {
  OFFLOAD_LIST(offload_territory *) territories;
  offload_table by_uses;
  offload_territory *disturbed;
  offload_table patterns; /* whose hazards the graph's edges cover */
} offload_footprint;

/* Each is the position of a node that must wait, times 2^32, plus that of the one it waits for. */
typedef OFFLOAD_LIST(uint64_t) offload_hazards;

static inline offload_status offload_add_hazard(offload_hazards *hazards, uint32_t from,
                                                uint32_t to) {
  return OFFLOAD_APPEND(hazards, (uint64_t)to << 32 | from);
}

/* Replaces the node's touches by those of all its alternatives, at most once before settling. */
offload_status offload_footprint_place(offload_footprint *footprint, offload_node *node);

/* Adds the hazards of each new pattern, which the caller must cover. With NULL, looks for none. */
offload_status offload_footprint_settle(offload_footprint *footprint, offload_hazards *hazards);

/* The nodes' touches are left for the caller to empty. */
void offload_footprint_free(offload_footprint *footprint);

/* Adds hazards from which the order of every two conflicting touches follows. */
offload_status offload_find_hazards(const offload_territory *territory, offload_hazards *hazards);

/* While its territory is indexed, a touch is put in as it is placed, and taken out as it leaves. */
void offload_index_touch(offload_touch *touch);
void offload_unindex_touch(offload_touch *touch);

/* Adds a hazard for each touch of an indexed territory that conflicts with this one. */
offload_status offload_find_overlaps(const offload_touch *touch, offload_hazards *hazards);

/* Sorts upwards, drops repeats, and returns how many are left. */
size_t offload_sort_words(uint64_t *words, size_t count);

#endif
