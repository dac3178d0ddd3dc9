#include "core/graph/graph.h"

/* Patterns remembered beyond those in use. */
enum { SPARE_PATTERNS = 4096 };

/* While at most one in this many of a territory's touches moves at a time, an index finds
 * their hazards without visiting the rest. */
enum { FEW = 8 };

static uint64_t hash_touch(const offload_touch *touch) {
  uint64_t hash = offload_mix(2 * (uint64_t)touch->position + touch->writes + 1);
  return offload_mix(offload_mix(hash + touch->begin) + touch->end);
}

static void disturb(offload_footprint *footprint, offload_territory *territory) {
  if (territory->disturbed) return;
  territory->disturbed = true;
  territory->next_disturbed = footprint->disturbed;
  footprint->disturbed = territory;
}

static offload_territory *get_territory(offload_footprint *footprint, offload_uses *uses) {
  offload_territory *territory = offload_table_get(&footprint->by_uses, (uintptr_t)uses);
  if (territory) return territory;
  territory = calloc(1, sizeof *territory);
  if (!territory || OFFLOAD_RESERVE(&footprint->territories, 1) != OFFLOAD_OK ||
      offload_table_put(&footprint->by_uses, (uintptr_t)uses, territory) != OFFLOAD_OK) {
    free(territory);
    return NULL;
  }
  territory->uses = uses;
  territory->index = footprint->territories.count;
  footprint->territories.items[footprint->territories.count++] = territory;
  return territory;
}

static void remove_territory(offload_footprint *footprint, offload_territory *territory) {
  offload_territory *last = footprint->territories.items[--footprint->territories.count];
  last->index = territory->index;
  footprint->territories.items[last->index] = last;
  offload_table_remove(&footprint->by_uses, (uintptr_t)territory->uses);
  free(territory);
}

static offload_status add_touch(offload_footprint *footprint, offload_node *node,
                                const offload_footstep *footstep) {
  offload_region region = offload_footstep_region(footstep);
  offload_territory *territory = get_territory(footprint, region.uses);
  if (!territory) return offload_out_of_memory();
  offload_touch *touch = &node->touches.items[node->touches.count++];
  *touch = (offload_touch){.territory = territory,
                           .block = footstep->is_block ? (offload_block *)footstep->resource : NULL,
                           .begin = region.begin,
                           .end = region.end,
                           .position = node->position,
                           .writes = region.writes};
  bool alias = region.uses != &footstep->resource->uses;
  offload_link_insert(alias ? &territory->aliases : &territory->touches, &touch->link);
  if (territory->indexed) offload_index_touch(touch);
  territory->arrivals++;
  territory->count++;
  territory->writers += touch->writes;
  territory->pattern += hash_touch(touch);
  disturb(footprint, territory);
  return OFFLOAD_OK;
}

offload_status offload_footprint_place(offload_footprint *footprint, offload_node *node) {
  for (; node->touches.count; node->touches.count--) {
    offload_touch *touch = &node->touches.items[node->touches.count - 1];
    offload_territory *territory = touch->territory;
    offload_link_remove(&touch->link);
    if (territory->indexed) offload_unindex_touch(touch);
    territory->count--;
    territory->writers -= touch->writes;
    territory->pattern -= hash_touch(touch);
    disturb(footprint, territory);
  }
  size_t count = 0;
  for (size_t i = 0; i < offload_node_alternatives(node); i++)
    count += offload_node_work(node, i)->footstep_count;
  OFFLOAD_TRY(OFFLOAD_RESERVE(&node->touches, count));
  for (size_t i = 0; i < offload_node_alternatives(node); i++) {
    const offload_work *work = offload_node_work(node, i);
    for (uint32_t j = 0; j < work->footstep_count; j++)
      OFFLOAD_TRY(add_touch(footprint, node, &work->footsteps[j]));
  }
  return OFFLOAD_OK;
}

static offload_touch *touch_at(offload_link *link) {
  return OFFLOAD_CONTAINER(link, offload_touch, link);
}

static void set_indexed(offload_territory *territory, bool indexed) {
  if (territory->indexed == indexed) return;
  territory->indexed = indexed;
  territory->trees[0] = territory->trees[1] = NULL;
  for (offload_link *link = territory->touches; indexed && link; link = link->next)
    offload_index_touch(touch_at(link));
}

static bool has_few_arrivals(const offload_territory *territory) {
  return territory->arrivals <= territory->count / FEW;
}

/* A new hazard involves a touch that has just arrived. Gives up if those have very many. */
static offload_status examine_arrivals(const offload_territory *territory, offload_hazards *hazards,
                                       bool *done) {
  size_t before = hazards->count;
  offload_link *link = territory->touches;
  for (size_t i = 0; i < territory->arrivals; i++, link = link->next) {
    OFFLOAD_TRY(offload_find_overlaps(touch_at(link), hazards));
    if (hazards->count - before <= territory->count) continue;
    hazards->count = before;
    return OFFLOAD_OK;
  }
  *done = true;
  return OFFLOAD_OK;
}

static offload_status examine(offload_footprint *footprint, offload_territory *territory,
                              offload_hazards *hazards) {
  uint64_t key = territory->pattern | 1;
  if (territory->aliases || !has_few_arrivals(territory)) set_indexed(territory, false);
  if (!territory->writers || territory->count == 1 || territory->pattern == territory->settled ||
      offload_table_get(&footprint->patterns, key))
    return OFFLOAD_OK;
  set_indexed(territory, !territory->aliases && territory->count >= FEW);
  size_t before = hazards->count;
  bool done = false;
  if (territory->indexed && has_few_arrivals(territory))
    OFFLOAD_TRY(examine_arrivals(territory, hazards, &done));
  /* Finding nothing in the index is as quick as remembering that. */
  if (done && hazards->count == before) return OFFLOAD_OK;
  if (footprint->patterns.count > 4 * footprint->territories.count + SPARE_PATTERNS)
    offload_table_free(&footprint->patterns);
  OFFLOAD_TRY(offload_table_put(&footprint->patterns, key, footprint));
  return done ? OFFLOAD_OK : offload_find_hazards(territory, hazards);
}

offload_status offload_footprint_settle(offload_footprint *footprint, offload_hazards *hazards) {
  while (footprint->disturbed) {
    offload_territory *territory = footprint->disturbed;
    footprint->disturbed = territory->next_disturbed;
    if (!territory->count) {
      remove_territory(footprint, territory);
      continue;
    }
    if (hazards)
      OFFLOAD_TRY(examine(footprint, territory, hazards));
    else
      set_indexed(territory, false);
    territory->disturbed = false;
    territory->settled = territory->pattern;
    territory->arrivals = 0;
  }
  return OFFLOAD_OK;
}

void offload_footprint_free(offload_footprint *footprint) {
  for (size_t i = 0; i < footprint->territories.count; i++) free(footprint->territories.items[i]);
  free(footprint->territories.items);
  offload_table_free(&footprint->by_uses);
  offload_table_free(&footprint->patterns);
  *footprint = (offload_footprint){0};
}
