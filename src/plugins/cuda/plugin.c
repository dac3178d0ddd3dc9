/* NVIDIA GPUs, through the CUDA driver API. */
#include "plugins/cuda/function.h"
#include "plugins/cuda/graph.h"
#include "plugins/cuda/image.h"
#include "plugins/cuda/memory.h"
#include "plugins/cuda/program.h"
#include "plugins/cuda/queue.h"

const offload_plugin offload_cuda_plugin = {
    .version = OFFLOAD_PLUGIN_VERSION,
    .name = "cuda",
    .start = offload_cuda_start,
    .describe_device = offload_cuda_describe_device,
    .open_device = offload_cuda_open_device,
    .acquire_memory = offload_cuda_acquire_memory,
    .release_memory = offload_cuda_release_memory,
    .load_program = offload_cuda_load_program,
    .unload_program = offload_cuda_unload_program,
    .find_function = offload_cuda_find_function,
    .create_queue = offload_cuda_create_queue,
    .destroy_queue = offload_cuda_destroy_queue,
    .submit = offload_cuda_submit,
    .upload = offload_cuda_upload,
    .download = offload_cuda_download,
    .create_event = offload_cuda_create_event,
    .destroy_event = offload_cuda_destroy_event,
    .record_event = offload_cuda_record_event,
    .queue_wait = offload_cuda_queue_wait,
    .wait_event = offload_cuda_wait_event,
    .event_interval = offload_cuda_event_interval,
    .recognise = offload_cuda_recognise,
    .save_program = offload_cuda_save_program,
    .list_kernels = offload_cuda_list_kernels,
    .find_global = offload_cuda_find_global,
    .create_graph = offload_cuda_create_graph,
    .patch_graph = offload_cuda_patch_graph,
    .run_graph = offload_cuda_run_graph,
    .destroy_graph = offload_cuda_destroy_graph,
    .export_memory = offload_cuda_export_memory,
    .import_memory = offload_cuda_import_memory,
    .export_event = offload_cuda_export_event,
    .import_event = offload_cuda_import_event,
    .share_event = offload_cuda_share_event,
    .enable_peer = offload_cuda_enable_peer,
    .prefault = offload_cuda_prefault,
    .adopt_device = offload_cuda_adopt_device,
    .close_device = offload_cuda_close_device,
    .adopt_queue = offload_cuda_adopt_queue,
    .get_native = offload_cuda_get_native,
};
