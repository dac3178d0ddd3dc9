/* The OpenCL loader's functions, and its error codes as failures. */
#ifndef OFFLOAD_PLUGINS_OPENCL_DRIVER_H
#define OFFLOAD_PLUGINS_OPENCL_DRIVER_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "base/error.h"

/* OpenCL 1.2. */
#define OFFLOAD_CL_REQUIRED(X)                                                                     \
  X(GetPlatformIDs)                                                                                \
  X(GetPlatformInfo)                                                                               \
  X(GetDeviceIDs)                                                                                  \
  X(GetDeviceInfo)                                                                                 \
  X(GetExtensionFunctionAddressForPlatform)                                                        \
  X(CreateContext)                                                                                 \
  X(GetContextInfo)                                                                                \
  X(RetainContext)                                                                                 \
  X(ReleaseContext)                                                                                \
  X(CreateCommandQueue)                                                                            \
  X(GetCommandQueueInfo)                                                                           \
  X(RetainCommandQueue)                                                                            \
  X(ReleaseCommandQueue)                                                                           \
  X(CreateBuffer)                                                                                  \
  X(GetMemObjectInfo)                                                                              \
  X(RetainMemObject)                                                                               \
  X(ReleaseMemObject)                                                                              \
  X(CreateProgramWithSource)                                                                       \
  X(CreateProgramWithBinary)                                                                       \
  X(BuildProgram)                                                                                  \
  X(GetProgramInfo)                                                                                \
  X(GetProgramBuildInfo)                                                                           \
  X(ReleaseProgram)                                                                                \
  X(CreateKernel)                                                                                  \
  X(GetKernelInfo)                                                                                 \
  X(GetKernelArgInfo)                                                                              \
  X(GetKernelWorkGroupInfo)                                                                        \
  X(SetKernelArg)                                                                                  \
  X(ReleaseKernel)                                                                                 \
  X(EnqueueNDRangeKernel)                                                                          \
  X(EnqueueReadBuffer)                                                                             \
  X(EnqueueWriteBuffer)                                                                            \
  X(EnqueueCopyBuffer)                                                                             \
  X(EnqueueFillBuffer)                                                                             \
  X(EnqueueMigrateMemObjects)                                                                      \
  X(EnqueueMarkerWithWaitList)                                                                     \
  X(EnqueueBarrierWithWaitList)                                                                    \
  X(Flush)                                                                                         \
  X(Finish)                                                                                        \
  X(WaitForEvents)                                                                                 \
  X(GetEventInfo)                                                                                  \
  X(GetEventProfilingInfo)                                                                         \
  X(RetainEvent)                                                                                   \
  X(ReleaseEvent)

/* Later versions; NULL under an old loader. */
#define OFFLOAD_CL_OPTIONAL(X)                                                                     \
  X(SVMAlloc)                                                                                      \
  X(SVMFree)                                                                                       \
  X(SetKernelArgSVMPointer)                                                                        \
  X(EnqueueSVMMemcpy)                                                                              \
  X(EnqueueSVMMemFill)                                                                             \
  X(CreateProgramWithIL)

typedef struct offload_cl_driver {
#define OFFLOAD_CL_MEMBER(name) __typeof__(cl##name) *(name);
  OFFLOAD_CL_REQUIRED(OFFLOAD_CL_MEMBER)
  OFFLOAD_CL_OPTIONAL(OFFLOAD_CL_MEMBER)
#undef OFFLOAD_CL_MEMBER
} offload_cl_driver;

extern offload_cl_driver offload_cl;

offload_status offload_cl_load_driver(void);

/* Fails with "OpenCL cannot <action>: <the code's name>". */
offload_status offload_cl_fail(cl_int code, const char *action);

static inline offload_status offload_cl_check(cl_int code, const char *action) {
  if (__builtin_expect(code == CL_SUCCESS, 1)) return OFFLOAD_OK;
  return offload_cl_fail(code, action);
}

#endif
