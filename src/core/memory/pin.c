#include "core/memory/pin.h"

#include "core/memory/leftovers.h"

/* The owner of an alias. Drivers refuse to pin memory twice, so a host block has at
 * most one for each device. */
typedef struct offload_pin_record {
  offload_object object;
  offload_device *device;
  offload_block *host;
  offload_block *alias; /* it holds this record, not the reverse */
  struct offload_pin_record *next;
} pin_record;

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
  OFFLOAD_TRY(offload_erase_leftovers(host));
  offload_runtime_sweep(device->runtime);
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

offload_block *offload_pinned_block(offload_block *block) {
  return block->memory.origin == OFFLOAD_PINNED ? ((pin_record *)block->owner)->host : block;
}

void offload_update_pins(offload_block *host) {
  for (pin_record *pin = host->pins; pin; pin = pin->next) pin->alias->uses = host->uses;
}

void offload_revoke_pins(offload_block *host) {
  while (host->pins) {
    pin_record *pin = host->pins;
    host->pins = pin->next;
    offload_block_revoke(pin->alias);
  }
}
