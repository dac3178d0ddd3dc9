#include "core/transfer/mapping.h"

#include <search.h>

#include "base/system.h"
#include "core/memory/leftovers.h"
#include "core/transfer/bound_global.h"
#include "core/transfer/transfer.h"

/* The maps of one range that are not undone yet. They form a stack, so that an unmap undoes the
 * same one whether or not the claims have been released. A map with no claim left is only counted.
 */
typedef struct offload_mapped_range {
  offload_place place;
  offload_mapping *mapping;
  LIST_HEAD(, offload_map_claim) claims; /* the latest first */
  uint64_t unclaimed;                    /* maps before the earliest claim */
  LIST_ENTRY(offload_mapped_range) link;
} mapped_range;

struct offload_map_claim {
  offload_object object;
  mapped_range *range; /* NULL once its map is undone */
  offload_array *host;
  offload_map_kind kind;
  uint32_t flags;
  uint64_t unclaimed; /* maps between this claim and the next */
  LIST_ENTRY(offload_map_claim) link;
};

offload_status offload_require(offload_runtime *runtime, offload_requirement requirement) {
  bool shared = requirement == OFFLOAD_REQUIRES_SHARED_MEMORY;
  if (runtime->requirement != OFFLOAD_UNDECLARED && runtime->requirement != requirement)
    return offload_fail(
        OFFLOAD_INVALID,
        "unified_shared_memory = %s conflicts with the earlier declaration in this Lua state",
        shared ? "true" : "false");
  for (size_t i = 0; shared && i < runtime->devices.count; i++) {
    const offload_device *device = runtime->devices.items[i];
    if (device->zero_copy && device->zero_copy != OFFLOAD_ZERO_COPY_USM)
      return offload_fail(OFFLOAD_INVALID,
                          "unified_shared_memory conflicts with the mode that %s has already "
                          "chosen; require it before mapping",
                          device->id);
  }
  runtime->requirement = requirement;
  return OFFLOAD_OK;
}

static offload_status check_reaches_host(offload_device *device) {
  if (offload_device_has(device, OFFLOAD_FEATURE_SUITS_ZERO_COPY)) return OFFLOAD_OK;
  /* Like a small host array, the probe does not start on a page. */
  const size_t page = 1 << 16, alignment = 128;
  offload_memory probe = {.kind = OFFLOAD_HOST_MEMORY, .origin = OFFLOAD_PINNED, .size = page / 2};
  char *bytes = aligned_alloc(page, page);
  if (!bytes) return offload_out_of_memory();
  probe.host = bytes + alignment;
  offload_status status = device->plugin->acquire_memory(device->handle, &probe);
  if (status == OFFLOAD_OK) device->plugin->release_memory(device->handle, &probe);
  free(bytes);
  if (status != OFFLOAD_UNSUPPORTED) return offload_device_check(device, status);
  return offload_fail(
      status, "unified_shared_memory is required, but %s cannot reach the host's memory: %s",
      device->id, offload_error_message());
}

offload_status offload_zero_copy_mode(offload_device *device, offload_zero_copy *mode) {
  OFFLOAD_TRY(offload_device_ready(device));
  if (!device->zero_copy) {
    const char *reason;
    offload_zero_copy chosen = OFFLOAD_COPYING;
    if (device->runtime->requirement == OFFLOAD_REQUIRES_SHARED_MEMORY) {
      OFFLOAD_TRY(check_reaches_host(device));
      chosen = OFFLOAD_ZERO_COPY_USM;
      reason = "is \"usm\", since unified_shared_memory is required";
    } else if (!offload_device_has(device, OFFLOAD_FEATURE_SUITS_ZERO_COPY)) {
      reason = "is off, since the device does not share the host's memory";
    } else if (offload_is_switched_off("OFFLOAD_ZERO_COPY")) {
      reason = "is off, since OFFLOAD_ZERO_COPY is 0";
    } else {
      chosen = OFFLOAD_ZERO_COPY_AUTO;
      reason = "is \"auto\", since the device shares the host's memory and nothing is required";
    }
    device->zero_copy = (int)chosen;
    offload_log(device->runtime, OFFLOAD_LOG_MAPPINGS, "%s: zero-copy %s", device->id, reason);
  }
  *mode = (offload_zero_copy)device->zero_copy;
  return OFFLOAD_OK;
}

static void log_mapping(offload_device *device, const offload_array *host, const char *what,
                        uint64_t count) {
  if (device->runtime->log_topics)
    offload_log(device->runtime, OFFLOAD_LOG_MAPPINGS, "%s: %s %s, count %llu", device->id, what,
                offload_array_text(host).text, (unsigned long long)count);
}

/* ---- The table ---- */

offload_status offload_find_mapping(offload_device *device, const offload_array *host,
                                    offload_mapping **mapping) {
  offload_place place = offload_array_place(host);
  *mapping = offload_find_place(&device->mapped, place);
  if (!*mapping || offload_place_contains((*mapping)->place, place)) return OFFLOAD_OK;
  const offload_array *other = (*mapping)->host.array;
  return offload_fail(
      OFFLOAD_INVALID, "%s at byte %llu partly overlaps %s at byte %llu, which is mapped on %s",
      offload_array_text(host).text, (unsigned long long)host->offset,
      offload_array_text(other).text, (unsigned long long)other->offset, device->id);
}

bool offload_is_mapped(const offload_array *array) {
  const offload_runtime *runtime = array->device->runtime;
  offload_place place = offload_array_place(array);
  for (size_t i = 0; i < runtime->devices.count; i++)
    if (offload_find_place(&runtime->devices.items[i]->mapped, place)) return true;
  return false;
}

static void end_mapping(offload_attachment *attachment) {
  offload_remove_mapping(OFFLOAD_CONTAINER(attachment, offload_mapping, host));
}

offload_status offload_add_mapping(offload_device *device, const offload_array *host,
                                   offload_mapping **mapping) {
  offload_mapping *made = malloc(sizeof *made);
  if (!made) return offload_out_of_memory();
  *made = (offload_mapping){.place = offload_array_place(host), .device = device};
  offload_status status = offload_attach(&made->host, host, end_mapping);
  if (status == OFFLOAD_OK && !tsearch(made, &device->mapped, offload_compare_places)) {
    offload_detach(&made->host);
    status = offload_out_of_memory();
  }
  if (status != OFFLOAD_OK) {
    free(made);
    return status;
  }
  LIST_INSERT_HEAD(&device->mappings, made, link);
  *mapping = made;
  return OFFLOAD_OK;
}

static void free_range(void *object) {
  mapped_range *range = object;
  offload_map_claim *claim;
  LIST_FOREACH(claim, &range->claims, link) claim->range = NULL;
  free(range);
}

void offload_remove_mapping(offload_mapping *mapping) {
  tdestroy(mapping->range_tree, free_range);
  tdelete(mapping, &mapping->device->mapped, offload_compare_places);
  LIST_REMOVE(mapping, link);
  offload_release(mapping->copy);
  offload_release(mapping->pinned);
  offload_detach(&mapping->host);
  free(mapping);
}

/* ---- Counts ---- */

static int compare_ranges(const void *first, const void *second) {
  const offload_place *a = first, *b = second;
  return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                              : (a->end > b->end) - (a->end < b->end);
}

static mapped_range *find_range(const offload_mapping *mapping, const offload_array *host) {
  offload_place place = offload_array_place(host);
  mapped_range **node = tfind(&place, &mapping->range_tree, compare_ranges);
  return node ? *node : NULL;
}

static offload_status add_count(offload_mapping *mapping, offload_map_claim *claim) {
  mapped_range *range = find_range(mapping, claim->host);
  if (range) {
    LIST_REMOVE(range, link);
  } else {
    range = malloc(sizeof *range);
    if (range) *range = (mapped_range){offload_array_place(claim->host), .mapping = mapping};
    if (!range || !tsearch(range, &mapping->range_tree, compare_ranges)) {
      free(range);
      return offload_out_of_memory();
    }
  }
  LIST_INSERT_HEAD(&mapping->ranges, range, link);
  LIST_INSERT_HEAD(&range->claims, claim, link);
  claim->range = range;
  mapping->count++;
  return OFFLOAD_OK;
}

/* Takes a claim out of its stack. With `stays`, its map is still counted. */
static void unlink_claim(offload_map_claim *claim, bool stays) {
  offload_map_claim *earlier = LIST_NEXT(claim, link);
  *(earlier ? &earlier->unclaimed : &claim->range->unclaimed) += claim->unclaimed + stays;
  LIST_REMOVE(claim, link);
  claim->range = NULL;
}

/* Undoes the claim's map, or with NULL the range's latest. */
static void take_count(mapped_range *range, offload_map_claim *claim) {
  offload_mapping *mapping = range->mapping;
  offload_map_claim *latest = LIST_FIRST(&range->claims);
  uint64_t *unclaimed = latest ? &latest->unclaimed : &range->unclaimed;
  if (!claim && *unclaimed)
    --*unclaimed;
  else
    unlink_claim(claim ? claim : latest, false);
  if (LIST_EMPTY(&range->claims) && !range->unclaimed) {
    tdelete(range, &mapping->range_tree, compare_ranges);
    LIST_REMOVE(range, link);
    free(range);
  }
  if (--mapping->count == 0 && !mapping->global) offload_remove_mapping(mapping);
}

static void destroy_claim(void *object) {
  offload_map_claim *claim = object;
  if (claim->range) unlink_claim(claim, true);
  offload_release(claim->host);
  free(claim);
}

/* ---- Mapping and unmapping ---- */

/* A copy starts this far into its block, so that it is aligned as the host's range is. */
static uint64_t lead_of(offload_place place) { return place.begin % 128; }

static offload_status device_side(const offload_mapping *mapping, const offload_array *host,
                                  offload_array **view) {
  uint64_t inside = offload_array_place(host).begin - mapping->place.begin;
  if (!mapping->global)
    return offload_array_like(host, mapping->copy, lead_of(mapping->place) + inside, view);
  offload_array *global;
  OFFLOAD_TRY(offload_bound_global_storage(mapping->global, &global));
  offload_status status = offload_array_like(host, global->block, global->offset + inside, view);
  offload_release(global);
  return status;
}

static offload_status transfer(const offload_mapping *mapping, const offload_array *host,
                               offload_map_kind direction) {
  offload_array *mapped = NULL;
  OFFLOAD_TRY(device_side(mapping, host, &mapped));
  offload_status status = OFFLOAD_OK;
  if (!offload_arrays_overlap(mapped, host)) /* else it is a global with one copy */
    status = direction == OFFLOAD_MAP_TO ? offload_array_copy(mapped, host)
                                         : offload_array_copy(host, mapped);
  offload_release(mapped);
  return status;
}

offload_status offload_map_in_place(offload_device *device, const offload_array *host,
                                    offload_array **mapped) {
  offload_block *alias = NULL;
  OFFLOAD_TRY(offload_pin(device, host->block, &alias));
  offload_status status = offload_array_like(host, alias, host->offset, mapped);
  offload_release(alias);
  return status;
}

static offload_status map_without_copy(offload_device *device, const offload_array *host,
                                       offload_array **mapped) {
  offload_array *view = NULL;
  OFFLOAD_TRY(offload_map_in_place(device, host, &view));
  offload_status status = OFFLOAD_OK;
  if (device->runtime->prefault && device->plugin->prefault && view->size) {
    offload_span span = offload_array_span(view);
    status = offload_queue_begin(device->queue);
    if (status == OFFLOAD_OK) status = offload_queue_use_span(device->queue, span, OFFLOAD_READ);
    if (status == OFFLOAD_OK)
      status = offload_device_check(device, device->plugin->prefault(device->queue->handle, span));
    if (status == OFFLOAD_OK) log_mapping(device, host, "prefault", 0);
  }
  if (status != OFFLOAD_OK) {
    offload_release(view);
    return status;
  }
  log_mapping(device, host, "map in place", 0);
  *mapped = view;
  return OFFLOAD_OK;
}

static offload_status create_mapping(offload_device *device, offload_array *host,
                                     offload_mapping **mapping) {
  offload_block *copy = NULL;
  uint64_t lead = lead_of(offload_array_place(host));
  OFFLOAD_TRY(
      offload_block_allocate(device, OFFLOAD_DEVICE_MEMORY, lead + host->extent, false, &copy));
  /* It is filled at once, but for the lead, which no array reaches. */
  offload_will_overwrite((offload_span){&copy->memory, 0, lead + host->extent});
  offload_status status = offload_add_mapping(device, host, mapping);
  if (status != OFFLOAD_OK) {
    offload_release(copy);
    return status;
  }
  (*mapping)->copy = copy;
  /* Pinning only makes transfers faster, so a refusal is no failure. */
  if (device->runtime->lock_mapped) offload_pin(device, host->block, &(*mapping)->pinned);
  return OFFLOAD_OK;
}

static offload_status refuse_absent(const offload_device *device, const offload_array *host) {
  return offload_fail(OFFLOAD_NOT_FOUND, "%s is not present: it is not mapped on %s",
                      offload_array_text(host).text, device->id);
}

offload_status offload_map(offload_device *device, offload_array *host, offload_map_kind kind,
                           uint32_t flags, offload_array **mapped, offload_map_claim **claim) {
  OFFLOAD_TRY(offload_check_host_array(host, "map"));
  offload_zero_copy mode = OFFLOAD_COPYING;
  OFFLOAD_TRY(offload_zero_copy_mode(device, &mode));
  if (host->size == 0) {
    offload_shape shape = offload_array_shape(host);
    return offload_array_create(device, host->type, &shape, OFFLOAD_DEVICE_MEMORY, false, mapped);
  }
  offload_mapping *mapping;
  OFFLOAD_TRY(offload_find_mapping(device, host, &mapping));
  bool fresh = !mapping, copies = mode == OFFLOAD_COPYING ||
                                  (mode == OFFLOAD_ZERO_COPY_USM && flags & OFFLOAD_MAP_CLOSE);
  if (fresh && !copies) return map_without_copy(device, host, mapped);
  if (fresh && flags & OFFLOAD_MAP_PRESENT) return refuse_absent(device, host);
  offload_map_claim *made = offload_new(sizeof *made, destroy_claim);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->host = offload_retain(host);
  made->kind = kind;
  made->flags = flags;
  offload_status status = fresh ? create_mapping(device, host, &mapping) : OFFLOAD_OK;
  if (status == OFFLOAD_OK) status = add_count(mapping, made);
  if (status == OFFLOAD_OK) log_mapping(device, host, fresh ? "map" : "map again", mapping->count);
  /* A new copy is filled whatever the kind. Any element that no kernel writes, by design or because
   * of an error, then keeps its value when it is copied back, as it does with zero-copy. */
  if (status == OFFLOAD_OK && (fresh || (kind & OFFLOAD_MAP_TO && flags & OFFLOAD_MAP_ALWAYS)))
    status = transfer(mapping, host, OFFLOAD_MAP_TO);
  if (status == OFFLOAD_OK) status = device_side(mapping, host, mapped);
  if (status == OFFLOAD_OK) {
    *claim = made;
    return OFFLOAD_OK;
  }
  if (made->range)
    take_count(made->range, made);
  else if (fresh && mapping)
    offload_remove_mapping(mapping);
  offload_release(made);
  return status;
}

/* A failed copy keeps the count, so nothing is lost. `range` is NULL for a global with no count. */
static offload_status leave(offload_mapping *mapping, mapped_range *range, offload_map_claim *claim,
                            const offload_array *host, offload_map_kind kind, uint32_t flags) {
  bool last = mapping->count == 1 && !mapping->global;
  if (kind & OFFLOAD_MAP_FROM && (last || flags & OFFLOAD_MAP_ALWAYS))
    OFFLOAD_TRY(transfer(mapping, host, OFFLOAD_MAP_FROM));
  bool deletes = kind == OFFLOAD_MAP_DELETE && !mapping->global;
  log_mapping(mapping->device, host, "unmap", deletes || !range ? 0 : mapping->count - 1);
  if (deletes)
    offload_remove_mapping(mapping);
  else if (range)
    take_count(range, claim);
  return OFFLOAD_OK;
}

/* With zero-copy all of the host's memory is present, though it has no entry. */
static offload_status find_present(offload_device *device, const offload_array *host,
                                   const char *action, uint32_t flags, offload_mapping **mapping) {
  OFFLOAD_TRY(offload_check_host_array(host, action));
  offload_zero_copy mode = OFFLOAD_COPYING;
  OFFLOAD_TRY(offload_zero_copy_mode(device, &mode));
  *mapping = NULL;
  if (host->size == 0) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_find_mapping(device, host, mapping));
  return !*mapping && flags & OFFLOAD_MAP_PRESENT && mode == OFFLOAD_COPYING
             ? refuse_absent(device, host)
             : OFFLOAD_OK;
}

offload_status offload_unmap(offload_device *device, const offload_array *host,
                             offload_map_kind kind, uint32_t flags) {
  offload_mapping *mapping = NULL;
  OFFLOAD_TRY(find_present(device, host, "unmap", flags, &mapping));
  if (!mapping) return OFFLOAD_OK;
  /* The latest map of this very range is undone, or else one of the range that was mapped last. */
  mapped_range *range = find_range(mapping, host);
  return leave(mapping, range ? range : LIST_FIRST(&mapping->ranges), NULL, host, kind, flags);
}

const offload_array *offload_claimed_array(const offload_map_claim *claim) { return claim->host; }

static offload_status leave_claim(offload_map_claim *claim) {
  if (!claim->range) return OFFLOAD_OK;
  return leave(claim->range->mapping, claim->range, claim, claim->host, claim->kind, claim->flags);
}

/* The copy's wait may raise a kernel's fault or a time limit, which it does only once. No script
 * can close the array again, and a count that stayed would keep later maps from copying back. */
offload_status offload_unmap_claim(offload_map_claim *claim) {
  offload_status status = leave_claim(claim);
  char *cause = status == OFFLOAD_OK ? NULL : strdup(offload_error_message());
  if (!cause) return status;
  leave_claim(claim);
  offload_fail(status, "%s", cause);
  free(cause);
  return status;
}

offload_status offload_map_update(offload_device *device, const offload_array *host,
                                  offload_map_kind direction, uint32_t flags) {
  offload_mapping *mapping = NULL;
  OFFLOAD_TRY(find_present(device, host, "update", flags, &mapping));
  if (!mapping) return OFFLOAD_OK;
  log_mapping(device, host,
              direction == OFFLOAD_MAP_TO ? "update to the device" : "update from the device",
              mapping->count);
  return transfer(mapping, host, direction);
}
