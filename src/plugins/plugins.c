#include "plugins/plugins.h"

#include "plugins/cuda/queue.h"
#include "plugins/host/graph.h"
#include "plugins/host/library.h"
#include "plugins/host/queue.h"
#include "plugins/opencl/memory.h"

extern const offload_plugin offload_cuda_plugin, offload_level_zero_plugin, offload_opencl_plugin,
    offload_host_plugin;

static const offload_library *const cuda_libraries[] = {&offload_cublas, &offload_cufft, NULL};
static const offload_library *const host_libraries[] = {&offload_openblas, NULL};

_Thread_local offload_thread_patience offload_patience;

const offload_backend offload_backends[] = {
    {.plugin = &offload_cuda_plugin,
     .gpus = true,
     .dlpack_device = 2,
     .null_queue = CU_STREAM_LEGACY,
     .libraries = cuda_libraries,
     .watch = offload_cuda_watch,
     .erase_if_cancelled = offload_cuda_erase_if_cancelled},
    {.plugin = &offload_level_zero_plugin, .gpus = true, .dlpack_device = 14},
    {.plugin = &offload_opencl_plugin,
     .gpus = true,
     .cpus = true,
     .dlpack_device = 4,
     .locate = offload_cl_locate},
    {.plugin = &offload_host_plugin,
     .cpus = true,
     .own = true,
     .dlpack_device = 1,
     .libraries = host_libraries,
     .watch = offload_host_watch,
     .erase_if_cancelled = offload_host_erase_if_cancelled,
     .tile = offload_host_tile},
    {0},
};
