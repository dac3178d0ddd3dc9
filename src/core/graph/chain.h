/* A chain is a list of nodes that one kernel can stand for, in the place of the first.
 *
 * They are neighbours, or have only nodes between them that none of them waits for. Their ranges
 * are equal, and whatever memory one of them writes and another touches is divided among the
 * work-items, so that no work-item depends on another. language/fusion.h has the words step, part
 * and slot. */
#ifndef OFFLOAD_CORE_GRAPH_CHAIN_H
#define OFFLOAD_CORE_GRAPH_CHAIN_H

#include "core/graph/step.h"
#include "core/launch/pattern.h"
#include "core/program/fused.h"

/* What the chain has assumed of a step. Once the node has changed, the rest may be gone. */
typedef struct offload_chain_member {
  uint32_t position;
  offload_step step;
  offload_code *code; /* retained, so that no other variant can get the same address */
  uint32_t part, first_use;
} offload_chain_member;

/* One parameter of one step. */
typedef struct offload_slot_use {
  uint32_t slot, from, to, size; /* `from` is in the step's arguments, and `to` in the chain's */
  bool is_first, is_pointer;
  bool steers, is_known; /* as for a slot, but of this step alone */
  offload_pattern pattern;
} offload_slot_use;

typedef struct offload_slot {
  offload_parameter parameter; /* with its offset in the chain's arguments, and no names */
  const void *source;          /* values with the same one are shared; NULL for none */
  bool steers;                 /* a step's summary depends on it */
  /* The rest are for pointers. */
  uint32_t first, last; /* the steps that use it */
  bool writes, is_known;
  offload_pattern pattern; /* of all of them, if that is known */
} offload_slot;

typedef struct offload_chain {
  uint32_t begin; /* the position of its first node */
  offload_range range;
  bool keeps_group; /* a step asks about its group */
  OFFLOAD_LIST(offload_chain_member) members;
  OFFLOAD_LIST(offload_slot_use) uses;
  OFFLOAD_LIST(offload_slot) slots;
  OFFLOAD_LIST(uint64_t) arguments; /* of the fused kernel, with room for the hidden ones */
  uint32_t part_count, pointer_count;
  offload_hash key; /* chains with the same one have the same code */

  /* For fusion.c. */
  offload_fused *fused;
  offload_plan plan; /* it borrows all, and has no command while the nodes run one by one */
  bool changed;      /* a node has, since the chain was checked */
  bool stale;        /* the plugin's graph lacks the latest arguments */
} offload_chain;

static inline offload_node *offload_chain_node(const offload_graph *graph,
                                               const offload_chain *chain, size_t index) {
  return graph->nodes.items[chain->members.items[index].position];
}

/* Why a chain ends. */
typedef struct offload_chain_end {
  const offload_node *next; /* the node that is kept out; NULL if none came into question */
  offload_text why;
} offload_chain_end;

/* Makes an empty chain as long as it can be, from position `begin`, with at most `most` members. It
 * may get fewer than two. It passes over the nodes that are marked as `taken`. */
offload_status offload_chain_find(const offload_graph *graph, uint32_t begin, uint32_t most,
                                  const bool *taken, offload_chain *chain, offload_chain_end *end);

/* The same, from the nodes of another chain as they are now. */
offload_status offload_chain_find_again(const offload_graph *graph, const offload_chain *old,
                                        offload_chain *chain);

/* Copies the nodes' present arguments. Returns false if more has changed than a glance can clear,
 * and the chain must then be found again. Only with `moved` can arrays have become aliases. */
bool offload_chain_refresh(const offload_graph *graph, offload_chain *chain, bool moved);

/* Whether a step still runs the same code over the same range. */
bool offload_chain_keeps_step(const offload_graph *graph, const offload_chain *chain,
                              uint32_t index);

/* Starts to build the code for a chain that has just been found. */
offload_status offload_chain_build(const offload_chain *chain, offload_device *device,
                                   offload_fused **fused);

/* Leaves it empty. */
void offload_chain_free(offload_chain *chain);

/* ---- For chain.c, from slots.c ---- */

/* The words of the arguments that the status block's span and the launch's number take. */
enum { OFFLOAD_HIDDEN_WORDS = 4 };

/* Adds the uses of the step that is about to become a member. */
offload_status offload_chain_add_uses(offload_chain *chain, const offload_node *node,
                                      const offload_step *step);

/* Whether a work-item might depend on another through two slots, which may be the same. */
bool offload_slots_clash(const offload_chain *chain, const offload_slot *a, const offload_slot *b);

/* Whether another slot shares memory with this one, and either is written. */
bool offload_slot_has_alias(const offload_chain *chain, const offload_slot *slot);

bool offload_slot_may_restrict(const offload_chain *chain, const offload_slot *slot);

#endif
