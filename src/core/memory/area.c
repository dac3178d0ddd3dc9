#include "core/memory/area.h"

#include <search.h>

#include "core/memory/leftovers.h"
#include "core/memory/pin.h"
#include "plugins/plugins.h"

/* The areas of a runtime do not overlap. An area never shrinks, which can only order more work. */
struct offload_area {
  offload_place place;
  offload_runtime *runtime;
  LIST_HEAD(, offload_block) blocks;
  LIST_HEAD(, offload_attachment) attachments;
  size_t arrays, attachment_count;
  bool ending;            /* its attachments are being ended, so it must stay */
  offload_uses uses;      /* unless it has had only one block, which keeps its own */
  offload_uses *borrowed; /* a program's, while a variable is bound here */
};

offload_place offload_place_of(offload_span span) {
  const offload_memory *memory = span.memory;
  const void *space = NULL;
  uint64_t begin = memory->host ? (uintptr_t)memory->host : memory->address;
  if (!begin) {
    space = memory->handle;
    const offload_block *block = offload_block_of(span.memory);
    const offload_backend *backend = block->resource.device->backend;
    if (backend->locate && memory->handle && !block->revoked)
      backend->locate(memory, &space, &begin);
  }
  return (offload_place){space, begin + span.offset, begin + span.offset + span.size};
}

int offload_compare_places(const void *first, const void *second) {
  const offload_place *a = first, *b = second;
  if (a->space != b->space) return (uintptr_t)a->space < (uintptr_t)b->space ? -1 : 1;
  return a->end <= b->begin ? -1 : b->end <= a->begin;
}

void *offload_find_place(void *const *tree, offload_place place) {
  void **node = place.begin < place.end ? tfind(&place, tree, offload_compare_places) : NULL;
  return node ? *node : NULL;
}

/* ---- Sharing uses ---- */

static offload_uses *uses_of(const offload_area *area) { return LIST_FIRST(&area->blocks)->uses; }

static void order_block_by(offload_block *block, offload_uses *uses) {
  if (block->uses == uses) return;
  block->uses = uses;
  offload_update_pins(block);
  block->resource.device->runtime->block_changes++;
}

static void order_area_by(offload_area *area, offload_uses *uses) {
  if (uses_of(area) == uses) return;
  if (uses == &area->uses) area->uses = *uses_of(area);
  offload_block *block;
  LIST_FOREACH(block, &area->blocks, neighbours) order_block_by(block, uses);
}

void offload_area_borrow_uses(offload_area *area, offload_uses *uses) {
  area->borrowed = uses;
  order_area_by(area, uses ? uses : &area->uses);
}

const offload_uses *offload_area_borrowed_uses(const offload_area *area) { return area->borrowed; }

bool offload_is_ordered_by_place(offload_block *block) {
  const offload_area *area = offload_pinned_block(block)->area;
  return area && block->uses == &area->uses;
}

/* ---- Joining and leaving ---- */

static void add_block(offload_area *area, offload_block *block) {
  LIST_INSERT_HEAD(&area->blocks, block, neighbours);
  block->area = area;
  area->arrays += block->arrays;
}

static offload_area *lowest_area(offload_runtime *runtime, offload_place place) {
  offload_area *lowest = NULL;
  for (offload_area *found; (found = offload_find_place(&runtime->areas, place));) {
    lowest = found;
    place.end = found->place.begin;
  }
  return lowest;
}

/* Merges the next area above into this one. */
static offload_status absorb(offload_area *area, offload_area *next) {
  if (area->borrowed && next->borrowed && area->borrowed != next->borrowed)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the memory holds variables of two programs");
  OFFLOAD_TRY(offload_uses_wait(uses_of(area), OFFLOAD_WRITE));
  OFFLOAD_TRY(offload_uses_wait(uses_of(next), OFFLOAD_WRITE));
  offload_area_borrow_uses(area, area->borrowed ? area->borrowed : next->borrowed);
  order_area_by(next, uses_of(area));
  for (offload_block *block; (block = LIST_FIRST(&next->blocks));) {
    LIST_REMOVE(block, neighbours);
    add_block(area, block);
  }
  for (offload_attachment *attachment; (attachment = LIST_FIRST(&next->attachments));) {
    LIST_REMOVE(attachment, link);
    LIST_INSERT_HEAD(&area->attachments, attachment, link);
  }
  area->attachment_count += next->attachment_count;
  tdelete(next, &area->runtime->areas, offload_compare_places);
  area->place.end = next->place.end;
  free(next);
  return OFFLOAD_OK;
}

static offload_status create_area(offload_block *block, offload_place place) {
  offload_area *area = calloc(1, sizeof *area);
  if (!area) return offload_out_of_memory();
  area->place = place;
  area->runtime = block->resource.device->runtime;
  if (!tsearch(area, &area->runtime->areas, offload_compare_places)) {
    free(area);
    return offload_out_of_memory();
  }
  add_block(area, block);
  return OFFLOAD_OK;
}

offload_status offload_area_join(offload_block *block, uint64_t offset) {
  if (block->area) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_erase_leftovers(block));
  offload_runtime *runtime = block->resource.device->runtime;
  offload_place place =
      offload_place_of((offload_span){&block->memory, offset, block->memory.size - offset});
  /* A program's variable is ordered with its code, and moves when that is reloaded. */
  if (block->memory.origin == OFFLOAD_GLOBAL) place = (offload_place){block, 0, 1};
  offload_area *area = lowest_area(runtime, place), *next;
  if (!area) return create_area(block, place);
  OFFLOAD_TRY(offload_uses_wait(block->uses, OFFLOAD_WRITE));
  while ((next = lowest_area(runtime, (offload_place){place.space, area->place.end, place.end})))
    OFFLOAD_TRY(absorb(area, next));
  if (place.begin < area->place.begin) area->place.begin = place.begin;
  if (place.end > area->place.end) area->place.end = place.end;
  offload_area_borrow_uses(area, area->borrowed);
  order_block_by(block, uses_of(area));
  add_block(area, block);
  return OFFLOAD_OK;
}

/* Call after any change of the counts. It may free the area. */
static void review(offload_area *area) {
  if (area->ending) return;
  area->ending = true;
  while (area->attachment_count && area->arrays == area->attachment_count)
    LIST_FIRST(&area->attachments)->end(LIST_FIRST(&area->attachments));
  area->ending = false;
  if (!LIST_EMPTY(&area->blocks)) return;
  tdelete(area, &area->runtime->areas, offload_compare_places);
  free(area);
}

void offload_area_leave(offload_block *block) {
  offload_area *area = block->area;
  if (!area) return;
  bool ending = area->ending;
  area->ending = true;
  offload_attachment *attachment = block->arrays ? LIST_FIRST(&area->attachments) : NULL;
  for (offload_attachment *next; attachment; attachment = next) {
    next = LIST_NEXT(attachment, link);
    if (attachment->array->block == block) attachment->end(attachment);
  }
  area->ending = ending;
  block->resource.uses = *block->uses;
  order_block_by(block, &block->resource.uses);
  LIST_REMOVE(block, neighbours);
  block->area = NULL;
  area->arrays -= block->arrays;
  review(area);
}

/* ---- Attachments ---- */

void offload_area_add_array(offload_area *area) { area->arrays++; }

void offload_area_remove_array(offload_area *area) {
  area->arrays--;
  review(area);
}

offload_status offload_attach(offload_attachment *attachment, const offload_array *array,
                              void (*end)(offload_attachment *attachment)) {
  OFFLOAD_TRY(offload_area_join(array->block, 0));
  OFFLOAD_TRY(offload_array_like(array, array->block, array->offset, &attachment->array));
  offload_area *area = array->block->area;
  attachment->end = end;
  LIST_INSERT_HEAD(&area->attachments, attachment, link);
  area->attachment_count++;
  return OFFLOAD_OK;
}

void offload_detach(offload_attachment *attachment) {
  LIST_REMOVE(attachment, link);
  attachment->array->block->area->attachment_count--;
  offload_release(attachment->array);
}
