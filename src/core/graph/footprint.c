#include "core/graph/graph.h"

/* Patterns remembered beyond those in use. */
enum { SPARE_PATTERNS = 4096 };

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

static offload_status examine(offload_footprint *footprint, const offload_territory *territory,
                              offload_hazards *hazards) {
  uint64_t key = territory->pattern | 1;
  if (!territory->writers || territory->count == 1 || offload_table_get(&footprint->patterns, key))
    return OFFLOAD_OK;
  if (footprint->patterns.count > 4 * footprint->territories.count + SPARE_PATTERNS)
    offload_table_free(&footprint->patterns);
  OFFLOAD_TRY(offload_table_put(&footprint->patterns, key, footprint));
  return offload_find_hazards(territory, hazards);
}

offload_status offload_footprint_settle(offload_footprint *footprint, offload_hazards *hazards) {
  while (footprint->disturbed) {
    offload_territory *territory = footprint->disturbed;
    footprint->disturbed = territory->next_disturbed;
    territory->disturbed = false;
    if (!territory->count)
      remove_territory(footprint, territory);
    else if (hazards)
      OFFLOAD_TRY(examine(footprint, territory, hazards));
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
