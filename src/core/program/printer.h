/* The reader of a channel's printf records.
 *
 * A kernel that finds the ring of records full waits for room. So a thread watches the ring, and
 * moves the text of a crowded one to a temporary file, where it stays until the next flush. */
#ifndef OFFLOAD_CORE_PROGRAM_PRINTER_H
#define OFFLOAD_CORE_PROGRAM_PRINTER_H

#include "core/device/device.h"
#include "language/channel_layout.h"

typedef struct offload_printer offload_printer;

offload_status offload_printer_start(offload_device *device, offload_channel_memory *shared,
                                     offload_printer **printer);

/* Writes what kernels have printed to the runtime's output. `idle` says that none is running. */
void offload_printer_flush(offload_printer *printer, bool idle);

void offload_printer_stop(offload_printer *printer);

#endif
