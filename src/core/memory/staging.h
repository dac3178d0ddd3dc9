/* Moving bytes between ordinary host memory and a device's blocks, in order with
 * other work, through a ring of pinned buffers where the host cannot reach a block. */
#ifndef OFFLOAD_CORE_MEMORY_STAGING_H
#define OFFLOAD_CORE_MEMORY_STAGING_H

#include "core/memory/memory.h"

/* `from` may be reused as soon as this returns. */
offload_status offload_upload(offload_span to, const void *from);

/* Returns when the bytes have arrived. */
offload_status offload_download(void *to, offload_span from);

/* Between a device and a span of `host`, which that device has pinned. Neither waits. */
offload_status offload_upload_pinned(offload_span to, offload_span host);
offload_status offload_download_pinned(offload_span host, offload_span from);

void offload_staging_release(offload_device *device);

#endif
