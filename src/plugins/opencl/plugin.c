/* The OpenCL back end: any device that the ICD loader lists. */
#include "plugins/opencl/memory.h"
#include "plugins/opencl/program.h"
#include "plugins/opencl/queue.h"

const offload_plugin offload_opencl_plugin = {
    .version = OFFLOAD_PLUGIN_VERSION,
    .name = "opencl",
    .start = offload_cl_start,
    .describe_device = offload_cl_describe_device,
    .open_device = offload_cl_open_device,
    .acquire_memory = offload_cl_acquire_memory,
    .release_memory = offload_cl_release_memory,
    .load_program = offload_cl_load_program,
    .unload_program = offload_cl_unload_program,
    .find_function = offload_cl_find_function,
    .create_queue = offload_cl_create_queue,
    .destroy_queue = offload_cl_destroy_queue,
    .submit = offload_cl_submit,
    .upload = offload_cl_upload,
    .download = offload_cl_download,
    .create_event = offload_cl_create_event,
    .destroy_event = offload_cl_destroy_event,
    .record_event = offload_cl_record_event,
    .queue_wait = offload_cl_queue_wait,
    .wait_event = offload_cl_wait_event,
    .event_interval = offload_cl_event_interval,
    .save_program = offload_cl_save_program,
    .list_kernels = offload_cl_list_kernels,
    .find_global = offload_cl_find_global,
    .adopt_device = offload_cl_adopt_device,
    .close_device = offload_cl_close_device,
    .adopt_queue = offload_cl_adopt_queue,
    .get_native = offload_cl_get_native,
};
