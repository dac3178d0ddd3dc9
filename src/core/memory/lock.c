#include "core/memory/lock.h"

#include <search.h>

#include "core/memory/area.h"
#include "core/memory/pin.h"

/* An entry of a device's `locks`. No two overlap. */
typedef struct lock_record {
  offload_place place;
  offload_attachment host;
  offload_device *device;
  offload_block *alias;
  uint64_t count;
} lock_record;

static offload_status find_lock(offload_device *device, const offload_array *host,
                                lock_record **found) {
  offload_place place = offload_array_place(host);
  *found = offload_find_place(&device->locks, place);
  if (!*found || offload_place_contains((*found)->place, place)) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "%s partly overlaps %s, which is locked on %s",
                      offload_array_text(host).text, offload_array_text((*found)->host.array).text,
                      device->id);
}

static void end_lock(offload_attachment *attachment) {
  lock_record *lock = OFFLOAD_CONTAINER(attachment, lock_record, host);
  tdelete(lock, &lock->device->locks, offload_compare_places);
  offload_release(lock->alias);
  offload_detach(attachment);
  free(lock);
}

static offload_status create_lock(offload_device *device, const offload_array *host) {
  lock_record *lock = malloc(sizeof *lock);
  if (!lock) return offload_out_of_memory();
  *lock = (lock_record){.place = offload_array_place(host), .device = device, .count = 1};
  offload_status status = offload_attach(&lock->host, host, end_lock);
  if (status != OFFLOAD_OK) {
    free(lock);
    return status;
  }
  status = tsearch(lock, &device->locks, offload_compare_places)
               ? offload_pin(device, host->block, &lock->alias)
               : offload_out_of_memory();
  /* Where a driver cannot pin, transfers are staged as before, and the lock only counts. */
  if (status == OFFLOAD_OK || status == OFFLOAD_UNSUPPORTED) return OFFLOAD_OK;
  end_lock(&lock->host);
  return status;
}

offload_status offload_lock(offload_device *device, const offload_array *host) {
  OFFLOAD_TRY(offload_check_host_array(host, "lock"));
  if (host->size == 0) return OFFLOAD_OK;
  lock_record *lock;
  OFFLOAD_TRY(find_lock(device, host, &lock));
  if (!lock) return create_lock(device, host);
  lock->count++;
  return OFFLOAD_OK;
}

offload_status offload_unlock(offload_device *device, const offload_array *host) {
  if (host->size == 0) return OFFLOAD_OK;
  lock_record *lock = NULL;
  if (offload_is_host_array(host)) OFFLOAD_TRY(find_lock(device, host, &lock));
  if (!lock)
    return offload_fail(OFFLOAD_INVALID, "%s is not locked on %s", offload_array_text(host).text,
                        device->id);
  if (--lock->count == 0) end_lock(&lock->host);
  offload_runtime_sweep(device->runtime);
  return OFFLOAD_OK;
}
