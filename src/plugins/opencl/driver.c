#include "plugins/opencl/driver.h"

#include <dlfcn.h>

#include "base/system.h"

offload_cl_driver offload_cl;

/* NVIDIA's code for a kernel's bad access, after which its context is of no use. */
enum { NVIDIA_ILLEGAL_ACCESS = -9999 };

offload_status offload_cl_load_driver(void) {
#define REQUIRED(name) {"cl" #name, offsetof(offload_cl_driver, name), false},
#define OPTIONAL(name) {"cl" #name, offsetof(offload_cl_driver, name), true},
  static const offload_symbol symbols[] = {OFFLOAD_CL_REQUIRED(REQUIRED)
                                               OFFLOAD_CL_OPTIONAL(OPTIONAL)};
  const char *names[] = {"libOpenCL.so.1", "libOpenCL.so", NULL};
  /* An OpenCL that is in the process already wins: the application's objects
   * belong to it, and tools such as Oclgrind put themselves there by preloading. */
  Dl_info present;
  void *symbol = dlsym(RTLD_DEFAULT, "clGetPlatformIDs");
  if (symbol && dladdr(symbol, &present) && present.dli_fname) {
    names[1] = names[0];
    names[0] = present.dli_fname;
  }
  return offload_load_library(names, symbols, OFFLOAD_LENGTH(symbols), &offload_cl, NULL);
}

static const char *code_name(cl_int code) {
#define NAMED(name)                                                                                \
  case name: return #name
  switch (code) {
    NAMED(CL_DEVICE_NOT_FOUND);
    NAMED(CL_DEVICE_NOT_AVAILABLE);
    NAMED(CL_COMPILER_NOT_AVAILABLE);
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    NAMED(CL_OUT_OF_RESOURCES);
    NAMED(CL_OUT_OF_HOST_MEMORY);
    NAMED(CL_PROFILING_INFO_NOT_AVAILABLE);
    NAMED(CL_MEM_COPY_OVERLAP);
    NAMED(CL_BUILD_PROGRAM_FAILURE);
    NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    NAMED(CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
    NAMED(CL_INVALID_VALUE);
    NAMED(CL_INVALID_PLATFORM);
    NAMED(CL_INVALID_DEVICE);
    NAMED(CL_INVALID_CONTEXT);
    NAMED(CL_INVALID_QUEUE_PROPERTIES);
    NAMED(CL_INVALID_COMMAND_QUEUE);
    NAMED(CL_INVALID_HOST_PTR);
    NAMED(CL_INVALID_MEM_OBJECT);
    NAMED(CL_INVALID_BINARY);
    NAMED(CL_INVALID_BUILD_OPTIONS);
    NAMED(CL_INVALID_PROGRAM);
    NAMED(CL_INVALID_PROGRAM_EXECUTABLE);
    NAMED(CL_INVALID_KERNEL_NAME);
    NAMED(CL_INVALID_KERNEL_DEFINITION);
    NAMED(CL_INVALID_KERNEL);
    NAMED(CL_INVALID_ARG_INDEX);
    NAMED(CL_INVALID_ARG_VALUE);
    NAMED(CL_INVALID_ARG_SIZE);
    NAMED(CL_INVALID_KERNEL_ARGS);
    NAMED(CL_INVALID_WORK_DIMENSION);
    NAMED(CL_INVALID_WORK_GROUP_SIZE);
    NAMED(CL_INVALID_WORK_ITEM_SIZE);
    NAMED(CL_INVALID_GLOBAL_OFFSET);
    NAMED(CL_INVALID_EVENT_WAIT_LIST);
    NAMED(CL_INVALID_EVENT);
    NAMED(CL_INVALID_OPERATION);
    NAMED(CL_INVALID_BUFFER_SIZE);
    NAMED(CL_INVALID_GLOBAL_WORK_SIZE);
    NAMED(CL_INVALID_PROPERTY);
  case NVIDIA_ILLEGAL_ACCESS: return "an illegal memory access by a kernel";
  default: return "an unknown error";
  }
}

static offload_status code_status(cl_int code) {
  switch (code) {
  case CL_MEM_OBJECT_ALLOCATION_FAILURE:
  case CL_OUT_OF_HOST_MEMORY: return OFFLOAD_NO_MEMORY;
  /* Every queue that the plugin names is alive, so an invalid one has been ruined. */
  case CL_INVALID_COMMAND_QUEUE:
  case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
  case NVIDIA_ILLEGAL_ACCESS: return OFFLOAD_DEVICE_LOST;
  case CL_INVALID_KERNEL_NAME: return OFFLOAD_NOT_FOUND;
  default: return OFFLOAD_FAILED;
  }
}

offload_status offload_cl_fail(cl_int code, const char *action) {
  return offload_fail(code_status(code), "OpenCL cannot %s: %s (%d)", action, code_name(code),
                      code);
}
