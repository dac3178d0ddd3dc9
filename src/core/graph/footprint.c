#include "core/graph/graph.h"

/* The footprint remembers this many patterns beyond those that are in use. */
enum { SPARE_PATTERNS = 4096 };

/* If at most one in this many of a set's accesses moves, an index finds their hazards. */
enum { FEW = 8 };

static uint64_t hash_access(const offload_node_access *access) {
  uint64_t hash = offload_mix(2 * (uint64_t)access->position + access->writes + 1);
  return offload_mix(offload_mix(hash + access->begin) + access->end);
}

static void make_dirty(offload_footprint *footprint, offload_access_set *set) {
  if (set->dirty) return;
  set->dirty = true;
  set->next_dirty = footprint->dirty;
  footprint->dirty = set;
}

static offload_access_set *get_set(offload_footprint *footprint, offload_uses *uses) {
  offload_access_set *set = offload_table_get(&footprint->by_uses, (uintptr_t)uses);
  if (set) return set;
  set = calloc(1, sizeof *set);
  if (!set || OFFLOAD_RESERVE(&footprint->sets, 1) != OFFLOAD_OK ||
      offload_table_put(&footprint->by_uses, (uintptr_t)uses, set) != OFFLOAD_OK) {
    free(set);
    return NULL;
  }
  set->uses = uses;
  set->index = footprint->sets.count;
  footprint->sets.items[footprint->sets.count++] = set;
  return set;
}

static void remove_set(offload_footprint *footprint, offload_access_set *set) {
  offload_access_set *last = footprint->sets.items[--footprint->sets.count];
  last->index = set->index;
  footprint->sets.items[last->index] = last;
  offload_table_remove(&footprint->by_uses, (uintptr_t)set->uses);
  free(set);
}

static offload_status add_access(offload_footprint *footprint, offload_node *node,
                                 const offload_work_access *own) {
  offload_byte_access bytes = offload_access_bytes(own);
  offload_access_set *set = get_set(footprint, bytes.uses);
  if (!set) return offload_out_of_memory();
  offload_node_access *access = &node->accesses.items[node->accesses.count++];
  *access = (offload_node_access){.set = set,
                                  .block = own->is_block ? (offload_block *)own->resource : NULL,
                                  .begin = bytes.begin,
                                  .end = bytes.end,
                                  .position = node->position,
                                  .writes = bytes.writes};
  bool alias = bytes.uses != &own->resource->uses;
  offload_link_insert(alias ? &set->aliases : &set->accesses, &access->link);
  if (set->indexed) offload_index_access(access);
  set->arrivals++;
  set->count++;
  set->writers += access->writes;
  set->pattern += hash_access(access);
  make_dirty(footprint, set);
  return OFFLOAD_OK;
}

offload_status offload_footprint_place(offload_footprint *footprint, offload_node *node) {
  for (; node->accesses.count; node->accesses.count--) {
    offload_node_access *access = &node->accesses.items[node->accesses.count - 1];
    offload_access_set *set = access->set;
    offload_link_remove(&access->link);
    if (set->indexed) offload_unindex_access(access);
    set->count--;
    set->writers -= access->writes;
    set->pattern -= hash_access(access);
    make_dirty(footprint, set);
  }
  size_t count = 0;
  for (size_t i = 0; i < offload_node_alternatives(node); i++)
    count += offload_node_work(node, i)->access_count;
  OFFLOAD_TRY(OFFLOAD_RESERVE(&node->accesses, count));
  for (size_t i = 0; i < offload_node_alternatives(node); i++) {
    const offload_work *work = offload_node_work(node, i);
    for (uint32_t j = 0; j < work->access_count; j++)
      OFFLOAD_TRY(add_access(footprint, node, &work->accesses[j]));
  }
  return OFFLOAD_OK;
}

static offload_node_access *access_at(offload_link *link) {
  return OFFLOAD_CONTAINER(link, offload_node_access, link);
}

static void set_indexed(offload_access_set *set, bool indexed) {
  if (set->indexed == indexed) return;
  set->indexed = indexed;
  set->trees[0] = set->trees[1] = NULL;
  for (offload_link *link = set->accesses; indexed && link; link = link->next)
    offload_index_access(access_at(link));
}

static bool has_few_arrivals(const offload_access_set *set) {
  return set->arrivals <= set->count / FEW;
}

/* A new hazard involves an access that has just arrived. This gives up if there are very many. */
static offload_status examine_arrivals(const offload_access_set *set, offload_hazards *hazards,
                                       bool *done) {
  size_t before = hazards->count;
  offload_link *link = set->accesses;
  for (size_t i = 0; i < set->arrivals; i++, link = link->next) {
    OFFLOAD_TRY(offload_find_overlaps(access_at(link), hazards));
    if (hazards->count - before <= set->count) continue;
    hazards->count = before;
    return OFFLOAD_OK;
  }
  *done = true;
  return OFFLOAD_OK;
}

static offload_status examine(offload_footprint *footprint, offload_access_set *set,
                              offload_hazards *hazards) {
  uint64_t key = set->pattern | 1;
  if (set->aliases || !has_few_arrivals(set)) set_indexed(set, false);
  if (!set->writers || set->count == 1 || set->pattern == set->clean_pattern ||
      offload_table_get(&footprint->patterns, key))
    return OFFLOAD_OK;
  set_indexed(set, !set->aliases && set->count >= FEW);
  size_t before = hazards->count;
  bool done = false;
  if (set->indexed && has_few_arrivals(set)) OFFLOAD_TRY(examine_arrivals(set, hazards, &done));
  /* Finding nothing in the index is as quick as remembering that. */
  if (done && hazards->count == before) return OFFLOAD_OK;
  if (footprint->patterns.count > 4 * footprint->sets.count + SPARE_PATTERNS)
    offload_table_free(&footprint->patterns);
  OFFLOAD_TRY(offload_table_put(&footprint->patterns, key, footprint));
  return done ? OFFLOAD_OK : offload_find_hazards(set, hazards);
}

offload_status offload_footprint_examine(offload_footprint *footprint, offload_hazards *hazards) {
  while (footprint->dirty) {
    offload_access_set *set = footprint->dirty;
    footprint->dirty = set->next_dirty;
    if (!set->count) {
      remove_set(footprint, set);
      continue;
    }
    if (hazards)
      OFFLOAD_TRY(examine(footprint, set, hazards));
    else
      set_indexed(set, false);
    set->dirty = false;
    set->clean_pattern = set->pattern;
    set->arrivals = 0;
  }
  return OFFLOAD_OK;
}

void offload_footprint_free(offload_footprint *footprint) {
  for (size_t i = 0; i < footprint->sets.count; i++) free(footprint->sets.items[i]);
  free(footprint->sets.items);
  offload_table_free(&footprint->by_uses);
  offload_table_free(&footprint->patterns);
  *footprint = (offload_footprint){0};
}
