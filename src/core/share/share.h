/* Arrays and events that other processes of the same user can open. */
#ifndef OFFLOAD_CORE_SHARE_SHARE_H
#define OFFLOAD_CORE_SHARE_SHARE_H

#include "core/device/event.h"
#include "core/share/handle.h"

/* Exporting again, or exporting an import, gives the same handle. OFFLOAD_NO_MEMORY from
 * any of these may be a lack of descriptors, which releasing other objects cures. */
offload_status offload_export_array(const offload_array *array, char text[OFFLOAD_HANDLE_BYTES]);
offload_status offload_export_event(offload_event *event, char text[OFFLOAD_HANDLE_BYTES]);

/* Imports of one export on one device are one block or event, and so are ordered as one. */
offload_status offload_import_array(offload_device *device, const offload_share_handle *handle,
                                    offload_array **array);
offload_status offload_import_event(offload_device *device, const offload_share_handle *handle,
                                    offload_event **event);

#endif
