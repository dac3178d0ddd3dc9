/* Getting an export's descriptors from another process: by asking over its socket, or,
 * where that cannot be reached or gives no answer, by pidfd_getfd. */
#ifndef OFFLOAD_CORE_SHARE_FETCH_H
#define OFFLOAD_CORE_SHARE_FETCH_H

#include "core/share/ledger.h"

/* Joins the ledger, and gives this process's copy of the plugin's descriptor, or -1. */
offload_status offload_fetch_export(offload_runtime *runtime, const offload_export_address *address,
                                    offload_ledger *ledger, int *native);

#endif
