/* Events that can be recorded again and again: entries of the plugin's table. */
#ifndef OFFLOAD_LEVEL_ZERO_EVENT_H
#define OFFLOAD_LEVEL_ZERO_EVENT_H

#include <offload_plugin.h>

offload_status offload_ze_create_event(void *opened, uint32_t flags, void **created);
offload_status offload_ze_destroy_event(void *opened, void *created);
offload_status offload_ze_record_event(void *recorder, void *created, uint64_t count);
offload_status offload_ze_queue_wait(void *queue, void *created, uint64_t count);
offload_status offload_ze_wait_event(void *created, uint64_t count, uint64_t nanoseconds,
                                     bool *done);
offload_status offload_ze_event_interval(void *earlier, void *later, double *seconds);
offload_status offload_ze_export_event(void *opened, void *created, offload_ipc_handle *handle);
offload_status offload_ze_import_event(void *opened, const offload_ipc_handle *handle,
                                       void **created);

offload_status offload_ze_share_event(void *created, const offload_event_commons *commons,
                                      void *queue);

#endif
