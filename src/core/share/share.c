#include "core/share/share.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/system.h"
#include "core/share/owners.h"
#include "core/share/table.h"

/* A wait with nobody left to end it lasts this long, in case another process is starting. */
static const uint64_t GRACE_NANOSECONDS = 3000000000;
/* Checks further apart than this belong to different waits. */
static const uint64_t ONE_WAIT_NANOSECONDS = 1000000000;

/* ---- Waiting for records that may never come ---- */

static bool has_company(const offload_tie *tie, bool exporter_ended) {
  const offload_share *share = tie->share;
  if (share->hardware && !share->entry->imports) return true;
  if (!share->hardware && share->entry->held) return !exporter_ended;
  return !exporter_ended && offload_ledger_has_importers(share->ledger, share->address.entry);
}

static offload_status check_record(offload_event_link *link, uint64_t count, bool expired) {
  offload_tie *tie = (offload_tie *)link;
  const offload_share *share = tie->share;
  if (count <= ((const offload_event *)tie->holder)->count) return OFFLOAD_OK;
  bool exporter_ended = !share->hardware && !offload_ledger_has_exporter(share->ledger);
  uint64_t now = offload_nanoseconds();
  bool alone = !has_company(tie, exporter_ended);
  if (!alone) tie->deserted = false;
  if (!alone || now - tie->last_check > ONE_WAIT_NANOSECONDS) tie->alone_since = now;
  tie->last_check = now;
  bool hopeless = (exporter_ended && count > *link->submitted) || (tie->deserted && expired);
  if (!hopeless && now - tie->alone_since < GRACE_NANOSECONDS) return OFFLOAD_OK;
  /* The next wait has a grace of its own, and then fails too, however short its limit is. */
  tie->last_check = 0;
  tie->deserted = true;
  return offload_fail(OFFLOAD_FAILED, "record %" PRIu64 " of the event will never come: %s", count,
                      exporter_ended ? "its exporter has ended"
                                     : "every other process has closed it or ended");
}

/* If that wait fails, its record is lost, and the next try goes on without it. */
static offload_status make_room(offload_event_link *link) {
  offload_tie *tie = (offload_tie *)link;
  uint64_t due = offload_record_to_forget(tie->share->ledger, tie->share->entry);
  if (due <= tie->settled) return OFFLOAD_OK;
  bool done = false;
  offload_status status =
      offload_event_wait((offload_event *)tie->holder, due, OFFLOAD_FOREVER, &done);
  if (status == OFFLOAD_OK || status == OFFLOAD_FAILED) tie->settled = due;
  return status;
}

static void claim(offload_event_link *link, uint64_t count) {
  const offload_tie *tie = (offload_tie *)link;
  bool follows_own = count > 1 && ((const offload_event *)tie->holder)->count == count - 1;
  offload_claim_record(tie->share->ledger, tie->share->entry, count, follows_own);
}

/* ---- Holders. Where this process is the exporter, the share frees what the plugin made. ---- */

/* Both take over the caller's reference to the tie. */
static void tie_block(offload_block *block, offload_tie *tie) {
  tie->holder = &block->resource;
  block->owner = &tie->link.object;
  block->export_record = tie;
  block->external = true;
  block->borrowed = tie->share->hardware != NULL;
}

static void tie_event(offload_event *event, offload_tie *tie) {
  offload_ledger_entry *entry = tie->share->entry;
  tie->holder = &event->resource;
  tie->link.reserved = &entry->reserved;
  tie->link.submitted = &entry->submitted;
  tie->link.check = check_record;
  if (tie->device->plugin->share_event) {
    tie->link.make_room = make_room;
    tie->link.claim = claim;
  }
  event->link = &tie->link;
  event->borrowed = tie->share->hardware != NULL;
}

/* ---- Exporting ---- */

static offload_status check_device(offload_device *device, bool is_event) {
  const offload_plugin *plugin = device->plugin;
  bool able = is_event ? offload_device_has(device, OFFLOAD_FEATURE_IPC_EVENTS) &&
                             plugin->export_event && plugin->import_event
                       : offload_device_has(device, OFFLOAD_FEATURE_IPC_MEMORY) &&
                             plugin->export_memory && plugin->import_memory;
  if (!able)
    return offload_fail(OFFLOAD_UNSUPPORTED, "device %s cannot share %s: it has no IPC %s handles",
                        device->id, is_event ? "events" : "arrays", is_event ? "event" : "memory");
  OFFLOAD_TRY(offload_device_ready(device));
  offload_runtime_sweep(device->runtime);
  return OFFLOAD_OK;
}

static offload_status check_first_export(const offload_device *device, bool exportable,
                                         const char *what) {
  if (!exportable)
    return offload_fail(OFFLOAD_INVALID, "only an %s made with { ipc = true } can be exported",
                        what);
  if (device->hardware->adopted)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "an adopted device cannot export: its context may end before an importer");
  return OFFLOAD_OK;
}

static offload_share_handle name_share(const offload_tie *tie) {
  offload_share_handle handle = {.address = tie->share->address};
  snprintf(handle.backend, sizeof handle.backend, "%s", tie->device->plugin->name);
  return handle;
}

offload_status offload_export_array(const offload_array *array, char text[OFFLOAD_HANDLE_BYTES]) {
  offload_block *block = array->block;
  offload_device *device = block->resource.device;
  OFFLOAD_TRY(check_device(device, false));
  if (!block->export_record) {
    OFFLOAD_TRY(check_first_export(device, block->memory.origin == OFFLOAD_EXPORTABLE, "array"));
    offload_tie *tie = NULL;
    OFFLOAD_TRY(offload_share_table_export(device, &block->memory, NULL, &tie));
    tie_block(block, tie);
  }
  /* Whoever gets the handle is to see all that was written before it was made. */
  OFFLOAD_TRY(offload_uses_wait(block->uses, OFFLOAD_READ));
  offload_share_handle handle = name_share(block->export_record);
  handle.type = array->type;
  handle.offset = array->offset;
  handle.rank = array->rank;
  memcpy(handle.axes, array->axes, array->rank * sizeof *array->axes);
  return offload_write_handle(&handle, text);
}

offload_status offload_export_event(offload_event *event, char text[OFFLOAD_HANDLE_BYTES]) {
  offload_device *device = event->resource.device;
  OFFLOAD_TRY(check_device(device, true));
  if (!event->link) {
    OFFLOAD_TRY(check_first_export(device, event->flags & OFFLOAD_EVENT_EXPORTABLE, "event"));
    offload_tie *tie = NULL;
    OFFLOAD_TRY(offload_share_table_export(device, NULL, event, &tie));
    tie_event(event, tie);
    *event->link->reserved = event->count;
    *event->link->submitted = event->count;
  }
  offload_share_handle handle = name_share((const offload_tie *)event->link);
  handle.is_event = true;
  return offload_write_handle(&handle, text);
}

/* ---- Importing ---- */

/* Each of these two makes a holder for the tie. `retired` is its predecessor, if any. */
static offload_status open_block(offload_tie *tie, const offload_resource *retired) {
  const offload_share *share = tie->share;
  offload_device *device = tie->device;
  offload_memory memory = {.origin = OFFLOAD_GLOBAL};
  if (!share->hardware) {
    const offload_ledger_entry *entry = share->entry;
    memory = (offload_memory){
        .kind = (offload_memory_kind)entry->kind, .origin = OFFLOAD_IMPORTED, .size = entry->size};
    OFFLOAD_TRY(offload_device_check(
        device, device->plugin->import_memory(device->handle, &share->native, &memory)));
  }
  offload_block *block = NULL;
  OFFLOAD_TRY(offload_block_adopt(device, &memory, NULL, NULL, &block));
  if (share->hardware) block->memory = share->memory;
  if (retired) block->resource.uses = retired->uses;
  tie_block(block, tie);
  return OFFLOAD_OK;
}

static offload_status open_event(offload_tie *tie, bool elsewhere) {
  const offload_share *share = tie->share;
  offload_device *device = tie->device;
  offload_event *event = NULL;
  if (share->hardware) {
    if (elsewhere)
      return offload_fail(OFFLOAD_UNSUPPORTED,
                          "in the process that exports it, an event serves one Lua state");
    OFFLOAD_TRY(offload_event_wrap(device, share->event, true, &event));
  } else {
    void *handle = NULL;
    OFFLOAD_TRY(offload_device_check(
        device, device->plugin->import_event(device->handle, &share->native, &handle)));
    offload_status status = offload_give_commons(tie->share, device, handle, NULL);
    if (status != OFFLOAD_OK) {
      device->plugin->destroy_event(device->handle, handle);
      return offload_device_check(device, status);
    }
    OFFLOAD_TRY(offload_event_wrap(device, handle, false, &event));
  }
  tie_event(event, tie);
  return OFFLOAD_OK;
}

static offload_status check_share(const offload_tie *tie, bool is_event) {
  const offload_share *share = tie->share;
  const offload_ledger_entry *entry = share->entry;
  if (is_event != (entry->size == 0) || entry->kind > OFFLOAD_SHARED_MEMORY ||
      share->native.size > sizeof share->native.bytes)
    return offload_fail(OFFLOAD_INVALID, "the handle does not match what was exported");
  if (share->hardware && share->hardware != tie->device->hardware)
    return offload_fail(OFFLOAD_INVALID, "this process exported it from %s, so import it there",
                        share->hardware->id);
  return OFFLOAD_OK;
}

/* Gives a reference to the block or the event. */
static offload_status import(offload_device *device, const offload_share_handle *handle,
                             offload_resource **holder) {
  OFFLOAD_TRY(check_device(device, handle->is_event));
  if (strcmp(handle->backend, device->plugin->name) != 0)
    return offload_fail(OFFLOAD_INVALID, "the handle is for a %s device, not for %s",
                        handle->backend, device->id);
  offload_tie *tie = NULL;
  OFFLOAD_TRY(offload_share_table_import(device, &handle->address, &tie));
  bool elsewhere = false;
  offload_resource *sibling = offload_share_table_sibling(tie, &elsewhere);
  offload_status status = check_share(tie, handle->is_event);
  if (status == OFFLOAD_OK && sibling && sibling->object.references) {
    *holder = offload_retain(sibling);
    offload_release(tie);
    return OFFLOAD_OK;
  }
  if (status == OFFLOAD_OK)
    status = handle->is_event ? open_event(tie, elsewhere) : open_block(tie, sibling);
  if (status == OFFLOAD_OK)
    *holder = tie->holder;
  else
    offload_release(tie);
  return status;
}

offload_status offload_import_array(offload_device *device, const offload_share_handle *handle,
                                    offload_array **array) {
  offload_resource *block = NULL;
  OFFLOAD_TRY(import(device, handle, &block));
  offload_status status = offload_array_strided((offload_block *)block, handle->offset,
                                                handle->type, handle->rank, handle->axes, array);
  offload_release(block);
  return status;
}

offload_status offload_import_event(offload_device *device, const offload_share_handle *handle,
                                    offload_event **event) {
  offload_resource *holder = NULL;
  OFFLOAD_TRY(import(device, handle, &holder));
  *event = (offload_event *)holder;
  return OFFLOAD_OK;
}
