/* Sub-groups of one work-item, for a driver that lacks something that the source uses. This is
 * compiled after the user's macros, so every name is reserved. */
#if !defined(cl_khr_subgroups) && !defined(__opencl_c_subgroups) && !defined(__OFFLOAD_CC__)
#define __OFFLOAD_SINGLE_LANES
#elif defined(__OFFLOAD_SHUFFLES) &&                                                               \
    (defined(__OFFLOAD_CC__) || !defined(cl_khr_subgroup_shuffle) ||                               \
     !defined(cl_khr_subgroup_shuffle_relative))
#define __OFFLOAD_SINGLE_LANES
#endif

#ifdef __OFFLOAD_SINGLE_LANES
/* An undeclared name is the one error that every driver reports. */
#define intel_reqd_sub_group_size(n) aligned(this_device_cannot_promise_a_sub_group_size)

#define __OFFLOAD_LANE_FUNCTION                                                                    \
  static inline __attribute__((__overloadable__, __always_inline__, __unused__))
#define __OFFLOAD_LIMITS(T, lowest, highest)                                                       \
  __OFFLOAD_LANE_FUNCTION T __offload_zero(T __x) { return 0; }                                    \
  __OFFLOAD_LANE_FUNCTION T __offload_lowest(T __x) { return lowest; }                             \
  __OFFLOAD_LANE_FUNCTION T __offload_highest(T __x) { return highest; }

__OFFLOAD_LIMITS(char, CHAR_MIN, CHAR_MAX)
__OFFLOAD_LIMITS(uchar, 0, UCHAR_MAX)
__OFFLOAD_LIMITS(short, SHRT_MIN, SHRT_MAX)
__OFFLOAD_LIMITS(ushort, 0, USHRT_MAX)
__OFFLOAD_LIMITS(int, INT_MIN, INT_MAX)
__OFFLOAD_LIMITS(uint, 0, UINT_MAX)
__OFFLOAD_LIMITS(long, LONG_MIN, LONG_MAX)
__OFFLOAD_LIMITS(ulong, 0, ULONG_MAX)
__OFFLOAD_LIMITS(float, -INFINITY, INFINITY)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__OFFLOAD_LIMITS(double, -INFINITY, INFINITY)
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__OFFLOAD_LIMITS(half, -INFINITY, INFINITY)
#endif

__OFFLOAD_LANE_FUNCTION uint __offload_lane_group(void) {
  return (uint)(get_local_id(0) +
                get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2)));
}

__OFFLOAD_LANE_FUNCTION uint __offload_lane_groups(void) {
  return (uint)(get_local_size(0) * get_local_size(1) * get_local_size(2));
}

__OFFLOAD_LANE_FUNCTION void __offload_lane_barrier(cl_mem_fence_flags __flags) {}
__OFFLOAD_LANE_FUNCTION void __offload_lane_barrier(cl_mem_fence_flags __flags, int __scope) {
  mem_fence(__flags);
}
#endif
