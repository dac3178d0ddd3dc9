#include "core/memory/pin.h"

/* The owner of an alias. Drivers refuse to pin memory twice, so a host block has at
 * most one for each device. */
typedef struct offload_pin_record {
  offload_object object;
  offload_device *device;
  offload_block *host;
  offload_block *alias; /* it holds this record, not the reverse */
  struct offload_pin_record *next;
} pin_record;

typedef struct offload_lock_record {
  offload_array *host;
  offload_block *alias;
  uint64_t count;
  struct offload_lock_record *next;
} lock_record;

offload_status offload_check_host_array(const offload_array *array, const char *action) {
  if (!offload_is_host_array(array))
    return offload_fail(OFFLOAD_INVALID, "%s takes an array of the host device, but %s is on %s",
                        action, offload_array_text(array).text, array->device->id);
  if (!array->contiguous)
    return offload_fail(OFFLOAD_INVALID,
                        "%s takes a contiguous array, but this view %s is strided; clone it first",
                        action, offload_array_text(array).text);
  return array->block->revoked ? offload_block_refuse_revoked() : OFFLOAD_OK;
}

offload_overlap offload_compare_ranges(const offload_array *array, const offload_array *other) {
  if (array->block != other->block) return OFFLOAD_APART;
  uint64_t end = array->offset + array->extent, other_end = other->offset + other->extent;
  if (array->offset >= other->offset && end <= other_end) return OFFLOAD_INSIDE;
  return array->offset < other_end && other->offset < end ? OFFLOAD_ACROSS : OFFLOAD_APART;
}

static pin_record *find_pin(const offload_device *device, const offload_block *host) {
  pin_record *pin = host->pins;
  while (pin && pin->device != device) pin = pin->next;
  return pin;
}

bool offload_is_pinned(const offload_device *device, const offload_block *host) {
  const pin_record *pin = find_pin(device, host);
  return pin && pin->alias->resource.object.references;
}

static void destroy_pin(void *object) {
  pin_record *pin = object, **link = &pin->host->pins;
  while (*link && *link != pin) link = &(*link)->next;
  if (*link) *link = pin->next;
  offload_release(pin->host);
  free(pin);
}

offload_status offload_pin(offload_device *device, offload_block *host, offload_block **alias) {
  pin_record *pin = find_pin(device, host);
  if (host->resource.device == device || pin) {
    offload_block *existing = pin ? pin->alias : host;
    if (!existing->resource.object.references) offload_unretire(existing);
    *alias = offload_retain(existing);
    return OFFLOAD_OK;
  }
  pin = offload_new(sizeof *pin, destroy_pin);
  if (!pin) return OFFLOAD_NO_MEMORY;
  pin->device = device;
  pin->host = offload_retain(host);
  offload_memory request = {.kind = OFFLOAD_HOST_MEMORY,
                            .origin = OFFLOAD_PINNED,
                            .size = host->memory.size,
                            .host = host->memory.host};
  offload_status status = offload_block_acquire(device, request, pin, host->uses, &pin->alias);
  if (status == OFFLOAD_OK) {
    pin->alias->external = host->external;
    pin->next = host->pins;
    host->pins = pin;
    *alias = pin->alias;
  }
  offload_release(pin);
  return status;
}

void offload_share_uses(offload_block *host, offload_uses *uses) {
  if (!uses) {
    host->resource.uses = *host->uses;
    uses = &host->resource.uses;
  }
  host->uses = uses;
  for (pin_record *pin = host->pins; pin; pin = pin->next) pin->alias->uses = uses;
  host->resource.device->runtime->block_changes++;
}

void offload_revoke_pins(offload_block *host) {
  while (host->pins) {
    pin_record *pin = host->pins;
    host->pins = pin->next;
    offload_block_revoke(pin->alias);
  }
}

static offload_status find_lock(offload_device *device, const offload_array *host,
                                lock_record ***found) {
  for (*found = &device->locks; **found; *found = &(**found)->next) {
    offload_overlap overlap = offload_compare_ranges(host, (**found)->host);
    if (overlap == OFFLOAD_INSIDE) break;
    if (overlap == OFFLOAD_ACROSS)
      return offload_fail(OFFLOAD_INVALID, "%s partly overlaps %s, which is locked on %s",
                          offload_array_text(host).text, offload_array_text((**found)->host).text,
                          device->id);
  }
  return OFFLOAD_OK;
}

offload_status offload_lock(offload_device *device, offload_array *host) {
  OFFLOAD_TRY(offload_check_host_array(host, "lock"));
  if (host->size == 0) return OFFLOAD_OK;
  lock_record **link;
  OFFLOAD_TRY(find_lock(device, host, &link));
  if (!*link) {
    offload_block *alias = NULL;
    /* Where a driver cannot pin, transfers are staged as before, and the lock only counts. */
    offload_status status = offload_pin(device, host->block, &alias);
    if (status != OFFLOAD_OK && status != OFFLOAD_UNSUPPORTED) return status;
    *link = malloc(sizeof **link);
    if (!*link) {
      offload_release(alias);
      return offload_out_of_memory();
    }
    **link = (lock_record){.host = offload_retain(host), .alias = alias};
  }
  (*link)->count++;
  return OFFLOAD_OK;
}

static void remove_lock(lock_record **link) {
  lock_record *lock = *link;
  *link = lock->next;
  offload_release(lock->alias);
  offload_release(lock->host);
  free(lock);
}

offload_status offload_unlock(offload_device *device, const offload_array *host) {
  if (host->size == 0) return OFFLOAD_OK;
  lock_record **link;
  OFFLOAD_TRY(find_lock(device, host, &link));
  if (!*link)
    return offload_fail(OFFLOAD_INVALID, "%s is not locked on %s", offload_array_text(host).text,
                        device->id);
  if (--(*link)->count == 0) remove_lock(link);
  offload_runtime_sweep(device->runtime);
  return OFFLOAD_OK;
}

void offload_locks_release(offload_device *device) {
  while (device->locks) remove_lock(&device->locks);
}
