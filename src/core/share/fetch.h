/* Getting an export's descriptors from another process: by asking over its socket, or,
 * where that cannot be reached or gives no answer, by pidfd_getfd. */
#ifndef OFFLOAD_CORE_SHARE_FETCH_H
#define OFFLOAD_CORE_SHARE_FETCH_H

#include "core/share/ledger.h"

/* A descriptor of the exporter's ledger, which this process must not have open yet. */
offload_status offload_fetch_ledger(offload_runtime *runtime, const offload_export_address *address,
                                    int *descriptor);

/* A copy of the plugin's descriptor, whose `number` is the exporter's. This process has joined the
 * export, so that number cannot come to mean something else. */
offload_status offload_fetch_native(offload_runtime *runtime, const offload_export_address *address,
                                    int number, int *descriptor);

#endif
