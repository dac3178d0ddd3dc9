/* What the CUDA baselines share: the driver API from plain C, with the kernels of baseline.cu. */
#ifndef OFFLOAD_BENCH_CUDA_H
#define OFFLOAD_BENCH_CUDA_H

#include <cuda.h>
#include <nvrtc.h>

#include "baseline.h"

#define CHECK(call) check((int)(call), #call)

enum { ITEMS = 1024, GROUP = 256 };

static CUcontext context;
static CUstream stream;
static CUmodule module;

static inline void check(int status, const char *what) {
  if (status == 0) return;
  printf("error %d from %s\n", status, what);
  exit(EXIT_FAILURE);
}

static inline void compile(CUdevice device) {
  int major, minor;
  CHECK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  CHECK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  char target[32];
  snprintf(target, sizeof target, "-arch=sm_%d%d", major, minor);
  nvrtcProgram program;
  CHECK(nvrtcCreateProgram(&program, "#include \"baseline.cu\"", NULL, 0, NULL, NULL));
  CHECK(nvrtcCompileProgram(program, 2, (const char *[]){target, "-Ispec/bench"}));
  size_t size;
  CHECK(nvrtcGetCUBINSize(program, &size));
  char *cubin = malloc(size);
  CHECK(nvrtcGetCUBIN(program, cubin));
  CHECK(cuModuleLoadData(&module, cubin));
  free(cubin);
}

/* `bytes` may be NULL, for zeros. */
static inline CUdeviceptr array(const void *bytes, size_t size) {
  CUdeviceptr address;
  CHECK(cuMemAlloc(&address, size));
  CHECK(bytes ? cuMemcpyHtoD(address, bytes, size) : cuMemsetD8(address, 0, size));
  CHECK(cuStreamSynchronize(NULL));
  return address;
}

static inline CUDA_KERNEL_NODE_PARAMS kernel(const char *name, unsigned items, void **arguments) {
  CUDA_KERNEL_NODE_PARAMS made = {.gridDimX = items / GROUP,
                                  .gridDimY = 1,
                                  .gridDimZ = 1,
                                  .blockDimX = GROUP,
                                  .blockDimY = 1,
                                  .blockDimZ = 1,
                                  .kernelParams = arguments};
  CHECK(cuModuleGetFunction(&made.func, module, name));
  return made;
}

static inline void launch(const CUDA_KERNEL_NODE_PARAMS *what) {
  CHECK(cuLaunchKernel(what->func, what->gridDimX, 1, 1, GROUP, 1, 1, 0, stream, what->kernelParams,
                       NULL));
}

/* Leaves the context current. */
static inline void start_cuda(void) {
  CUdevice device;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  compile(device);
}

#endif
