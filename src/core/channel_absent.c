#include "core/channel.h"
#define WEAK __attribute__((weak))
WEAK offload_status offload_channel_open(offload_code *code, uint32_t uses) { (void)code; return uses & (OFFLOAD_USES_PRINTF | OFFLOAD_USES_HOST_CALLS) && code->resource.device->info->target[0] ? offload_fail(OFFLOAD_UNSUPPORTED, "no channel") : OFFLOAD_OK; }
WEAK void offload_channel_close(offload_code *code) { (void)code; }
WEAK void offload_channel_drain(offload_runtime *runtime) { (void)runtime; }
WEAK offload_status offload_channel_serve(offload_queue *queue, offload_kernel *kernel) { (void)queue; (void)kernel; return OFFLOAD_UNSUPPORTED; }
