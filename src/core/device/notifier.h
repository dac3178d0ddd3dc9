/* A descriptor that becomes readable when an event's record has completed. */
#ifndef OFFLOAD_CORE_DEVICE_NOTIFIER_H
#define OFFLOAD_CORE_DEVICE_NOTIFIER_H

#include "core/device/queue.h"

typedef struct offload_notifier offload_notifier;

offload_status offload_notifier_create(const offload_plugin *plugin, void *event,
                                       offload_notifier **notifier);
int offload_notifier_descriptor(const offload_notifier *notifier);

/* Clears the descriptor, and watches record `count`. A failure of the work also makes
 * it readable, and so does a count of 0. A plugin may tell of a failure only once, so that is kept
 * in `queue`, which made the record or is NULL. */
offload_status offload_notifier_watch(offload_notifier *notifier, uint64_t count,
                                      offload_queue *queue);

/* Both take NULL. The event must not be recorded again while it is watched. */
void offload_notifier_stop(offload_notifier *notifier);
void offload_notifier_free(offload_notifier *notifier);

#endif
