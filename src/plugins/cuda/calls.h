/* The driver's and NVRTC's entry points, each as X(name, suffix, optional, parameters). The suffix
 * selects the ABI: a plain name is the oldest. Optional ones are newer than CUDA 12.0. */
#ifndef OFFLOAD_CUDA_CALLS_H
#define OFFLOAD_CUDA_CALLS_H

// clang-format off
#define OFFLOAD_CUDA_CALLS(X) \
  X(cuInit, , 0, (unsigned)) \
  X(cuDriverGetVersion, , 0, (int *)) \
  X(cuGetErrorName, , 0, (CUresult, const char **)) \
  X(cuGetErrorString, , 0, (CUresult, const char **)) \
  X(cuDeviceGetCount, , 0, (int *)) \
  X(cuDeviceGet, , 0, (CUdevice *, int)) \
  X(cuDeviceGetName, , 0, (char *, int, CUdevice)) \
  X(cuDeviceTotalMem, _v2, 0, (size_t *, CUdevice)) \
  X(cuDeviceGetAttribute, , 0, (int *, CUdevice_attribute, CUdevice)) \
  X(cuDeviceCanAccessPeer, , 0, (int *, CUdevice, CUdevice)) \
  X(cuDevicePrimaryCtxRetain, , 0, (CUcontext *, CUdevice)) \
  X(cuDevicePrimaryCtxRelease, _v2, 0, (CUdevice)) \
  X(cuCtxGetCurrent, , 0, (CUcontext *)) \
  X(cuCtxPushCurrent, _v2, 0, (CUcontext)) \
  X(cuCtxPopCurrent, _v2, 0, (CUcontext *)) \
  X(cuCtxGetDevice, , 0, (CUdevice *)) \
  X(cuCtxEnablePeerAccess, , 0, (CUcontext, unsigned)) \
  X(cuMemAlloc, _v2, 0, (CUdeviceptr *, size_t)) \
  X(cuMemAllocManaged, , 0, (CUdeviceptr *, size_t, unsigned)) \
  X(cuMemFree, _v2, 0, (CUdeviceptr)) \
  X(cuMemHostAlloc, , 0, (void **, size_t, unsigned)) \
  X(cuMemFreeHost, , 0, (void *)) \
  X(cuMemHostRegister, _v2, 0, (void *, size_t, unsigned)) \
  X(cuMemHostUnregister, , 0, (void *)) \
  X(cuMemHostGetDevicePointer, _v2, 0, (CUdeviceptr *, void *, unsigned)) \
  X(cuMemGetAddressRange, _v2, 0, (CUdeviceptr *, size_t *, CUdeviceptr)) \
  X(cuMemPrefetchAsync, , 0, (CUdeviceptr, size_t, CUdevice, CUstream)) \
  X(cuPointerGetAttributes, , 0, (unsigned, CUpointer_attribute *, void **, CUdeviceptr)) \
  X(cuMemcpyAsync, , 0, (CUdeviceptr, CUdeviceptr, size_t, CUstream)) \
  X(cuMemsetD8Async, , 0, (CUdeviceptr, unsigned char, size_t, CUstream)) \
  X(cuIpcGetMemHandle, , 0, (CUipcMemHandle *, CUdeviceptr)) \
  X(cuIpcOpenMemHandle, _v2, 0, (CUdeviceptr *, CUipcMemHandle, unsigned)) \
  X(cuIpcCloseMemHandle, , 0, (CUdeviceptr)) \
  X(cuLinkCreate, _v2, 0, (unsigned, CUjit_option *, void **, CUlinkState *)) \
  X(cuLinkAddData, _v2, 0, (CUlinkState, CUjitInputType, void *, size_t, const char *, unsigned, \
                            CUjit_option *, void **)) \
  X(cuLinkComplete, , 0, (CUlinkState, void **, size_t *)) \
  X(cuLinkDestroy, , 0, (CUlinkState)) \
  X(cuModuleLoadDataEx, , 0, (CUmodule *, const void *, unsigned, CUjit_option *, void **)) \
  X(cuModuleUnload, , 0, (CUmodule)) \
  X(cuModuleGetFunction, , 0, (CUfunction *, CUmodule, const char *)) \
  X(cuModuleGetGlobal, _v2, 0, (CUdeviceptr *, size_t *, CUmodule, const char *)) \
  X(cuModuleGetFunctionCount, , 1, (unsigned *, CUmodule)) \
  X(cuModuleEnumerateFunctions, , 1, (CUfunction *, unsigned, CUmodule)) \
  X(cuFuncGetName, , 1, (const char **, CUfunction)) \
  X(cuFuncGetParamInfo, , 1, (CUfunction, size_t, size_t *, size_t *)) \
  X(cuFuncGetAttribute, , 0, (int *, CUfunction_attribute, CUfunction)) \
  X(cuFuncSetAttribute, , 0, (CUfunction, CUfunction_attribute, int)) \
  X(cuLaunchKernelEx, , 0, (const CUlaunchConfig *, CUfunction, void **, void **)) \
  X(cuStreamCreate, , 0, (CUstream *, unsigned)) \
  X(cuStreamDestroy, _v2, 0, (CUstream)) \
  X(cuStreamGetCtx, , 0, (CUstream, CUcontext *)) \
  X(cuStreamIsCapturing, , 0, (CUstream, CUstreamCaptureStatus *)) \
  X(cuThreadExchangeStreamCaptureMode, , 0, (CUstreamCaptureMode *)) \
  X(cuStreamBeginCapture, _v2, 0, (CUstream, CUstreamCaptureMode)) \
  X(cuStreamEndCapture, , 0, (CUstream, CUgraph *)) \
  X(cuStreamQuery, , 0, (CUstream)) \
  X(cuStreamSynchronize, , 0, (CUstream)) \
  X(cuStreamWaitEvent, , 0, (CUstream, CUevent, unsigned)) \
  X(cuStreamWaitValue64, _v2, 0, (CUstream, CUdeviceptr, uint64_t, unsigned)) \
  X(cuStreamWriteValue64, _v2, 0, (CUstream, CUdeviceptr, uint64_t, unsigned)) \
  X(cuEventCreate, , 0, (CUevent *, unsigned)) \
  X(cuEventDestroy, _v2, 0, (CUevent)) \
  X(cuEventRecord, , 0, (CUevent, CUstream)) \
  X(cuEventQuery, , 0, (CUevent)) \
  X(cuEventElapsedTime, , 0, (float *, CUevent, CUevent)) \
  X(cuGraphCreate, , 0, (CUgraph *, unsigned)) \
  X(cuGraphDestroy, , 0, (CUgraph)) \
  X(cuGraphAddKernelNode, _v2, 0, (CUgraphNode *, CUgraph, const CUgraphNode *, size_t, \
                                   const CUDA_KERNEL_NODE_PARAMS *)) \
  X(cuGraphAddChildGraphNode, , 0, (CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUgraph)) \
  X(cuGraphAddNode, _v2, 1, (CUgraphNode *, CUgraph, const CUgraphNode *, const CUgraphEdgeData *, \
                             size_t, CUgraphNodeParams *)) \
  X(cuGraphAddDependencies, _v2, 1, (CUgraph, const CUgraphNode *, const CUgraphNode *, \
                                     const CUgraphEdgeData *, size_t)) \
  X(cuGraphConditionalHandleCreate, , 1, (CUgraphConditionalHandle *, CUgraph, CUcontext, \
                                          unsigned, unsigned)) \
  X(cuGraphInstantiateWithFlags, , 0, (CUgraphExec *, CUgraph, unsigned long long)) \
  X(cuGraphExecKernelNodeSetParams, _v2, 0, (CUgraphExec, CUgraphNode, \
                                             const CUDA_KERNEL_NODE_PARAMS *)) \
  X(cuGraphExecChildGraphNodeSetParams, , 0, (CUgraphExec, CUgraphNode, CUgraph)) \
  X(cuGraphLaunch, , 0, (CUgraphExec, CUstream)) \
  X(cuGraphExecDestroy, , 0, (CUgraphExec))

#define OFFLOAD_NVRTC_CALLS(X) \
  X(nvrtcVersion, , 0, (int *, int *)) \
  X(nvrtcGetNumSupportedArchs, , 0, (int *)) \
  X(nvrtcGetSupportedArchs, , 0, (int *)) \
  X(nvrtcCreateProgram, , 0, (nvrtcProgram *, const char *, const char *, int, \
                              const char *const *, const char *const *)) \
  X(nvrtcDestroyProgram, , 0, (nvrtcProgram *)) \
  X(nvrtcCompileProgram, , 0, (nvrtcProgram, int, const char *const *)) \
  X(nvrtcGetProgramLogSize, , 0, (nvrtcProgram, size_t *)) \
  X(nvrtcGetProgramLog, , 0, (nvrtcProgram, char *)) \
  X(nvrtcGetCUBINSize, , 0, (nvrtcProgram, size_t *)) \
  X(nvrtcGetCUBIN, , 0, (nvrtcProgram, char *)) \
  X(nvrtcGetPTXSize, , 0, (nvrtcProgram, size_t *)) \
  X(nvrtcGetPTX, , 0, (nvrtcProgram, char *))
// clang-format on

#endif
