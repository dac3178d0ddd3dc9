/* Host arrays on other devices: counted mappings, and zero-copy. */
#ifndef OFFLOAD_CORE_TRANSFER_MAPPING_H
#define OFFLOAD_CORE_TRANSFER_MAPPING_H

#include "core/memory/area.h"
#include "core/memory/pin.h"

typedef enum offload_zero_copy {
  OFFLOAD_COPYING = 1,
  OFFLOAD_ZERO_COPY_AUTO,
  OFFLOAD_ZERO_COPY_USM
} offload_zero_copy;

/* The first two bits are the directions of the copies. */
typedef enum offload_map_kind {
  OFFLOAD_MAP_ALLOC,
  OFFLOAD_MAP_TO,
  OFFLOAD_MAP_FROM,
  OFFLOAD_MAP_TOFROM,
  OFFLOAD_MAP_RELEASE,
  OFFLOAD_MAP_DELETE = 8
} offload_map_kind;

enum { OFFLOAD_MAP_ALWAYS = 1 << 0, OFFLOAD_MAP_PRESENT = 1 << 1, OFFLOAD_MAP_CLOSE = 1 << 2 };

/* The right to undo one map. Releasing it leaves the mapping's count as it is. */
typedef struct offload_map_claim offload_map_claim;

/* An entry of a device's table. No two overlap. It lasts until its count is zero, or until no array
 * is left over the host's memory. */
typedef struct offload_mapping {
  offload_place place;
  offload_device *device;
  offload_attachment host; /* as first mapped */
  offload_block *copy;     /* the device's side, unless it is a global */
  struct offload_bound_global *global;
  offload_block *pinned;
  uint64_t count;
  /* The ranges that hold those counts: in a tsearch tree, and the latest mapped first. */
  void *range_tree;
  LIST_HEAD(, offload_mapped_range) ranges;
  LIST_ENTRY(offload_mapping) link;
} offload_mapping;

/* Records the runtime's requirement, or fails if it conflicts with what holds already. */
offload_status offload_require(offload_runtime *runtime, offload_requirement requirement);

/* Decided on first use, for good. Fails if the device cannot meet the requirement. */
offload_status offload_zero_copy_mode(offload_device *device, offload_zero_copy *mode);

/* `claim` is left alone when nothing is counted. */
offload_status offload_map(offload_device *device, offload_array *host, offload_map_kind kind,
                           uint32_t flags, offload_array **mapped, offload_map_claim **claim);
offload_status offload_unmap(offload_device *device, const offload_array *host,
                             offload_map_kind kind, uint32_t flags);
const offload_array *offload_claimed_array(const offload_map_claim *claim);
/* Unmaps with the kind that made the claim, if it still counts. */
offload_status offload_unmap_claim(offload_map_claim *claim);
offload_status offload_map_update(offload_device *device, const offload_array *host,
                                  offload_map_kind direction, uint32_t flags);

/* The entry that holds all of `host`, or NULL. Fails if one holds a part of it. */
offload_status offload_find_mapping(offload_device *device, const offload_array *host,
                                    offload_mapping **mapping);
/* Whether any device has a mapping of any of the array's bytes. */
bool offload_is_mapped(const offload_array *array);
/* An entry with no count and no device side yet. */
offload_status offload_add_mapping(offload_device *device, const offload_array *host,
                                   offload_mapping **mapping);
void offload_remove_mapping(offload_mapping *mapping);

/* `host` as the device sees it in place. */
offload_status offload_map_in_place(offload_device *device, const offload_array *host,
                                    offload_array **mapped);

#endif
