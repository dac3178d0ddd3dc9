/* Memory that more than one block may name, and the mappings and locks on it.
 *
 * A block gets an area when its address leaves or enters the runtime, and when it is mapped or
 * locked. Blocks whose bytes overlap share an area, and their work is ordered as on one block. */
#ifndef OFFLOAD_CORE_MEMORY_AREA_H
#define OFFLOAD_CORE_MEMORY_AREA_H

#include "core/memory/array.h"

/* A run of bytes. The `space` of addresses is NULL, and that of a buffer's offsets is its handle.
 */
typedef struct offload_place {
  const void *space;
  uint64_t begin, end;
} offload_place;

offload_place offload_place_of(offload_span span);

static inline offload_place offload_array_place(const offload_array *array) {
  return offload_place_of(offload_array_span(array));
}

/* For a tsearch tree of structures that begin with a place. Places that overlap compare equal. */
int offload_compare_places(const void *first, const void *second);

/* An entry of such a tree that overlaps the place, or NULL. */
void *offload_find_place(void *const *tree, offload_place place);

static inline bool offload_place_contains(offload_place outer, offload_place inner) {
  return outer.space == inner.space && outer.begin <= inner.begin && inner.end <= outer.end;
}

/* Gives the block an area, from byte `offset` on. It may wait for the work on other blocks there.
 */
offload_status offload_area_join(offload_block *block, uint64_t offset);

/* Ends the block's attachments, and gives it its own uses again. The caller holds a reference
 * to the block, if it has arrays. */
void offload_area_leave(offload_block *block);

/* Orders work on an idle area by `uses`. NULL gives the area its own again. */
void offload_area_borrow_uses(offload_area *area, offload_uses *uses);
const offload_uses *offload_area_borrowed_uses(const offload_area *area);

/* Whether the block shares its uses with others, and only with those whose places it can be
 * compared to. */
bool offload_is_ordered_by_place(offload_block *block);

void offload_area_add_array(offload_area *area);
void offload_area_remove_array(offload_area *area);

/* Count the arrays over a block, as they are made and destroyed. */
static inline void offload_count_array(offload_block *block) {
  block->arrays++;
  if (block->area) offload_area_add_array(block->area);
}

static inline void offload_uncount_array(offload_block *block) {
  block->arrays--;
  if (block->area) offload_area_remove_array(block->area);
}

/* A mapping or a lock. It does not keep the memory alive: once no other array is left over the
 * area, nothing can name it again, and `end` is called, which must detach it. */
typedef struct offload_attachment {
  offload_array *array; /* never handed out */
  void (*end)(struct offload_attachment *attachment);
  LIST_ENTRY(offload_attachment) link;
} offload_attachment;

offload_status offload_attach(offload_attachment *attachment, const offload_array *array,
                              void (*end)(offload_attachment *attachment));
void offload_detach(offload_attachment *attachment);

#endif
