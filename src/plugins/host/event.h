/* The host device's events. */
#ifndef OFFLOAD_HOST_EVENT_H
#define OFFLOAD_HOST_EVENT_H

#include "base/error.h"

offload_status offload_host_create_event(void *device, uint32_t flags, void **event);
offload_status offload_host_destroy_event(void *device, void *event);
offload_status offload_host_record_event(void *queue, void *event, uint64_t count);
offload_status offload_host_queue_wait(void *queue, void *event, uint64_t count);
offload_status offload_host_wait_event(void *event, uint64_t count, uint64_t nanoseconds,
                                       bool *done);
offload_status offload_host_event_interval(void *earlier, void *later, double *seconds);
offload_status offload_host_export_event(void *device, void *event, offload_ipc_handle *handle);
offload_status offload_host_import_event(void *device, const offload_ipc_handle *handle,
                                         void **event);
offload_status offload_host_share_event(void *event, const offload_event_commons *commons,
                                        void *queue);

#endif
