/* Queues, as immediate command lists. */
#ifndef OFFLOAD_LEVEL_ZERO_QUEUE_H
#define OFFLOAD_LEVEL_ZERO_QUEUE_H

#include "plugins/level_zero/device.h"

typedef struct offload_ze_queue {
  offload_ze_device *device;
  ze_command_list_handle_t list;
  bool in_order; /* by the driver; else we end each command with a barrier */
  bool adopted;
  bool exposed; /* the application may append commands too */
} offload_ze_queue;

/* This comes before all that is appended to the list, barriers aside. */
offload_status offload_ze_begin_work(offload_ze_queue *queue);

/* Appends a barrier that fires `signal` once all earlier work has ended. */
offload_status offload_ze_append_signal(offload_ze_queue *queue, offload_ze_signal *signal);

/* Holds back later work until `awaited` fires, and keeps it from being
 * used again until then. `passed`, unless NULL, gets a signal that tells when. */
offload_status offload_ze_await_signal(offload_ze_queue *queue, offload_ze_signal *awaited,
                                       offload_ze_signal **passed);

/* Describes an asynchronous queue of the device's compute engine. */
ze_command_queue_desc_t offload_ze_describe_queue(const offload_ze_device *device);

/* Entries of the plugin's table. */
offload_status offload_ze_create_queue(void *opened, void **created);
offload_status offload_ze_adopt_queue(void *opened, void *native_queue, void **created);
offload_status offload_ze_destroy_queue(void *opened, void *created);
offload_status offload_ze_get_native(void *opened, void *created, offload_native *native);
offload_status offload_ze_submit(void *created, const offload_command *command);
offload_status offload_ze_upload(void *created, offload_span to, const void *from);
offload_status offload_ze_download(void *created, void *to, offload_span from);

#endif
