/* Which nodes of a graph access which memory, and the hazards between them.
 *
 * It holds no references: once a node has moved, its accesses may name memory that is
 * gone, and serve only to be taken out again. */
#ifndef OFFLOAD_CORE_GRAPH_FOOTPRINT_H
#define OFFLOAD_CORE_GRAPH_FOOTPRINT_H

#include "base/table.h"
#include "core/graph/operation.h"

/* An access of a node, as the footprint indexes it. */
typedef struct offload_node_access {
  offload_link link;
  struct offload_access_set *set;
  offload_block *block; /* NULL for code */
  uint64_t begin, end;
  uint32_t position;
  bool writes;
  struct offload_node_access *children[2]; /* in one of its set's trees */
  uint64_t furthest;                       /* the highest end in its subtree */
} offload_node_access;

/* All of a graph's accesses to one memory, which is known by its `uses`. */
typedef struct offload_access_set {
  offload_uses *uses;
  /* The first list is for the block or code that owns the `uses`, the second for its aliases. */
  offload_link *accesses, *aliases;
  size_t count, writers;
  /* The sum of the accesses' hashes. It leaves out which memory this is, so a buffer
   * that takes another's place gets a pattern that is already known. */
  uint64_t pattern;
  uint64_t clean_pattern; /* the pattern before the set became dirty */
  size_t arrivals;        /* accesses placed since then, which lead their lists */
  bool indexed;
  offload_node_access *trees[2]; /* its reads and its writes, while it is indexed */
  size_t index;
  bool dirty;
  struct offload_access_set *next_dirty;
} offload_access_set;

typedef struct offload_footprint {
  OFFLOAD_LIST(offload_access_set *) sets;
  offload_table by_uses;
  offload_access_set *dirty;
  offload_table patterns; /* whose hazards the graph's edges cover */
} offload_footprint;

/* Each is the position of a node that must wait, times 2^32, plus that of the one it waits for. */
typedef OFFLOAD_LIST(uint64_t) offload_hazards;

static inline offload_status offload_add_hazard(offload_hazards *hazards, uint32_t from,
                                                uint32_t to) {
  return OFFLOAD_APPEND(hazards, (uint64_t)to << 32 | from);
}

/* Replaces the node's accesses by those of all its alternatives, once between examinations. */
offload_status offload_footprint_place(offload_footprint *footprint, offload_node *node);

/* Adds the hazards of each new pattern, which the caller must cover. `hazards` may be NULL. */
offload_status offload_footprint_examine(offload_footprint *footprint, offload_hazards *hazards);

/* The nodes' accesses are left for the caller to empty. */
void offload_footprint_free(offload_footprint *footprint);

/* Adds hazards from which the order of every two conflicting accesses follows. */
offload_status offload_find_hazards(const offload_access_set *set, offload_hazards *hazards);

/* While its set is indexed, an access is put in as it is placed, and taken out as it leaves. */
void offload_index_access(offload_node_access *access);
void offload_unindex_access(offload_node_access *access);

/* Adds a hazard for each access of an indexed set that conflicts with this one. */
offload_status offload_find_overlaps(const offload_node_access *access, offload_hazards *hazards);

/* Sorts upwards, drops repeats, and returns how many are left. */
size_t offload_sort_words(uint64_t *words, size_t count);

#endif
