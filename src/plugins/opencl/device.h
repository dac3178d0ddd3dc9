/* OpenCL devices: what each can do, and how its driver must be handled. */
#ifndef OFFLOAD_PLUGINS_OPENCL_DEVICE_H
#define OFFLOAD_PLUGINS_OPENCL_DEVICE_H

#include <pthread.h>

#include "plugins/opencl/driver.h"

/* Behaviour that OpenCL has no query for. */
typedef struct offload_cl_habits {
  bool starts_unflushed; /* a command starts when it is enqueued */
  /* Each group size costs a compilation, and a program's binary one for each kernel. */
  bool compiles_lazily;
  /* It writes preprocessed source to a file, and ends the process if that fails. */
  bool saves_source;
  bool understates_group;  /* CL_KERNEL_WORK_GROUP_SIZE is a hint, not the limit */
  bool remembers_pointers; /* an argument that was SVM once takes no buffer afterwards */
  bool miscompiles_calls;  /* to a kernel with local variables, unless they are inlined */
  /* A kernel's local variables are found by the start of their names. */
  bool finds_locals_by_name;
  bool reports_work_items; /* it names them to the user, so they must have their true ids */
  bool refuses_version_2;  /* takes OpenCL C 2.0's features only as -cl-std=CL3.0 */
} offload_cl_habits;

typedef struct offload_cl_device {
  cl_platform_id platform;
  cl_device_id id;
  offload_device_info info;
  offload_cl_habits habits;
  int version; /* OpenCL's major version */
  cl_device_svm_capabilities svm;
  bool device_memory_is_svm;
  bool uses_host_memory;   /* kernels work in place on CL_MEM_USE_HOST_PTR memory */
  uint32_t host_alignment; /* that such memory needs, in bytes */
  uint64_t max_constant_bytes;
  bool divides_exactly;
  bool has_variables; /* of program scope, whether or not the host can reach them */
  cl_context context;
  cl_command_queue service; /* for the plugin's own short, blocking work */
  pthread_mutex_t lock;     /* guards what memory creates on first use */
} offload_cl_device;

offload_status offload_cl_start(uint32_t *count);
offload_status offload_cl_describe_device(uint32_t index, offload_device_info *info);
offload_status offload_cl_open_device(uint32_t index, void **device);
offload_status offload_cl_adopt_device(const offload_native *native, void **device,
                                       offload_device_info *info);
offload_status offload_cl_close_device(void *device);

#endif
