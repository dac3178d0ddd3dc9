/* Read before each program: what offload adds to OpenCL C. No parameter has a name,
 * as the user's macros are already defined. */
long offload_call(int, long);

#define __OFFLOAD_OVERLOAD __attribute__((__overloadable__))
#define __OFFLOAD_ATOMIC(T)                                                                        \
  T __OFFLOAD_OVERLOAD offload_atomic_add(volatile __global T *, T);                               \
  T __OFFLOAD_OVERLOAD offload_atomic_add(volatile __local T *, T);
#define __OFFLOAD_FOLDS(T, suffix)                                                                 \
  T __OFFLOAD_OVERLOAD work_group_reduce##suffix(T);                                               \
  T __OFFLOAD_OVERLOAD work_group_scan_inclusive##suffix(T);                                       \
  T __OFFLOAD_OVERLOAD work_group_scan_exclusive##suffix(T);
#define __OFFLOAD_COLLECTIVES(T)                                                                   \
  __OFFLOAD_FOLDS(T, _add)                                                                         \
  __OFFLOAD_FOLDS(T, _min)                                                                         \
  __OFFLOAD_FOLDS(T, _max)                                                                         \
  T __OFFLOAD_OVERLOAD work_group_broadcast(T, size_t);                                            \
  T __OFFLOAD_OVERLOAD work_group_broadcast(T, size_t, size_t);                                    \
  T __OFFLOAD_OVERLOAD work_group_broadcast(T, size_t, size_t, size_t);

__OFFLOAD_ATOMIC(float)
__OFFLOAD_COLLECTIVES(int)
__OFFLOAD_COLLECTIVES(uint)
__OFFLOAD_COLLECTIVES(long)
__OFFLOAD_COLLECTIVES(ulong)
__OFFLOAD_COLLECTIVES(float)
int __OFFLOAD_OVERLOAD work_group_all(int);
int __OFFLOAD_OVERLOAD work_group_any(int);

#ifdef cl_khr_fp64
#if __OPENCL_C_VERSION__ < 120
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
__OFFLOAD_ATOMIC(double)
__OFFLOAD_COLLECTIVES(double)
#endif
