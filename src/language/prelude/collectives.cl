/* Work-group collectives in OpenCL C 1.2, each taking scratch memory as its first argument.
 * This is compiled by drivers too, after the user's macros: so every name is reserved.
 *
 * A group of any size passes through the scratch 256 items at a time. Each run of 16
 * is scanned by one item, and then the runs' totals are. The order of operations
 * depends only on the group's size, so a sum is the same on each run. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

/* 256 values, the total before each of their runs, and the total so far. */
#define __OFFLOAD_SCRATCH_WORDS 273
#define __OFFLOAD_INLINE                                                                           \
  static inline __attribute__((__overloadable__, __always_inline__, __unused__))

__OFFLOAD_INLINE uint __offload_item(size_t __x, size_t __y, size_t __z) {
  return (uint)(__x + get_local_size(0) * (__y + get_local_size(1) * __z));
}

__OFFLOAD_INLINE uint __offload_item(void) {
  return __offload_item(get_local_id(0), get_local_id(1), get_local_id(2));
}

__OFFLOAD_INLINE uint __offload_item_count(void) {
  return (uint)(get_local_size(0) * get_local_size(1) * get_local_size(2));
}

#define __OFFLOAD_ADD(a, b) ((a) + (b))

/* Gives the fold of all items before this one if `__shift` is 1, of those up to and
 * including it if 0, and of the whole group if -1. The identity is never combined with
 * an item, since it would change a NaN or a -0. */
#define __OFFLOAD_FOLDS(T, suffix, combine, identity)                                              \
  __OFFLOAD_INLINE T __offload_fold##suffix(__local ulong *__scratch, T __x, int __shift) {        \
    __local T *__values = (__local T *)__scratch, *__before = __values + 256;                      \
    uint __item = __offload_item(), __count = __offload_item_count(), __base = 0;                  \
    T __result = identity, __total = identity;                                                     \
    do {                                                                                           \
      uint __slot = __item - __base, __used = __count - __base < 256 ? __count - __base : 256;     \
      if (__slot < __used) __values[__slot] = __x;                                                 \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                \
      if (__item * 16 < __used) {                                                                  \
        uint __end = __item * 16 + 16 < __used ? __item * 16 + 16 : __used;                        \
        T __sum = __values[__item * 16];                                                           \
        for (uint __i = __item * 16 + 1; __i < __end; __i++)                                       \
          __values[__i] = __sum = combine(__sum, __values[__i]);                                   \
        __before[__item] = __sum;                                                                  \
      }                                                                                            \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                \
      if (__item == 0) {                                                                           \
        for (uint __i = 0; __i * 16 < __used; __i++) {                                             \
          T __run = __before[__i];                                                                 \
          __before[__i] = __total;                                                                 \
          __total = __base + __i ? combine(__total, __run) : __run;                                \
        }                                                                                          \
        __before[16] = __total;                                                                    \
      }                                                                                            \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                \
      __total = __before[16];                                                                      \
      if (__shift >= 0 && __slot < __used) {                                                       \
        __result = __before[__slot / 16];                                                          \
        if (__slot % 16 >= (uint)__shift) {                                                        \
          T __near = __values[__slot - (uint)__shift];                                             \
          __result = __item < 16 ? __near : combine(__result, __near);                             \
        }                                                                                          \
      }                                                                                            \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                \
      __base += 256;                                                                               \
    } while (__base < __count);                                                                    \
    return __shift < 0 ? __total : __result;                                                       \
  }                                                                                                \
  __OFFLOAD_INLINE T __offload_work_group_reduce##suffix(__local ulong *__scratch, T __x) {        \
    return __offload_fold##suffix(__scratch, __x, -1);                                             \
  }                                                                                                \
  __OFFLOAD_INLINE T __offload_work_group_scan_inclusive##suffix(__local ulong *__scratch,         \
                                                                 T __x) {                          \
    return __offload_fold##suffix(__scratch, __x, 0);                                              \
  }                                                                                                \
  __OFFLOAD_INLINE T __offload_work_group_scan_exclusive##suffix(__local ulong *__scratch,         \
                                                                 T __x) {                          \
    return __offload_fold##suffix(__scratch, __x, 1);                                              \
  }

#define __OFFLOAD_COLLECTIVES(T, least, most, lowest, highest)                                     \
  __OFFLOAD_FOLDS(T, _add, __OFFLOAD_ADD, 0)                                                       \
  __OFFLOAD_FOLDS(T, _min, least, highest)                                                         \
  __OFFLOAD_FOLDS(T, _max, most, lowest)                                                           \
  __OFFLOAD_INLINE T __offload_work_group_broadcast(__local ulong *__scratch, T __value,           \
                                                    size_t __x, size_t __y, size_t __z) {          \
    if (__offload_item() == __offload_item(__x, __y, __z)) *(__local T *)__scratch = __value;      \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    __value = *(__local T *)__scratch;                                                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    return __value;                                                                                \
  }                                                                                                \
  __OFFLOAD_INLINE T __offload_work_group_broadcast(__local ulong *__scratch, T __value,           \
                                                    size_t __x, size_t __y) {                      \
    return __offload_work_group_broadcast(__scratch, __value, __x, __y, 0);                        \
  }                                                                                                \
  __OFFLOAD_INLINE T __offload_work_group_broadcast(__local ulong *__scratch, T __value,           \
                                                    size_t __x) {                                  \
    return __offload_work_group_broadcast(__scratch, __value, __x, 0, 0);                          \
  }

__OFFLOAD_COLLECTIVES(int, min, max, INT_MIN, INT_MAX)
__OFFLOAD_COLLECTIVES(uint, min, max, 0, UINT_MAX)
__OFFLOAD_COLLECTIVES(long, min, max, LONG_MIN, LONG_MAX)
__OFFLOAD_COLLECTIVES(ulong, min, max, 0, ULONG_MAX)
__OFFLOAD_COLLECTIVES(float, fmin, fmax, -INFINITY, INFINITY)
#ifdef cl_khr_fp64
__OFFLOAD_COLLECTIVES(double, fmin, fmax, -(double)INFINITY, (double)INFINITY)
#endif

__OFFLOAD_INLINE int __offload_work_group_any(__local ulong *__scratch, int __predicate) {
  return __offload_work_group_reduce_max(__scratch, (int)(__predicate != 0));
}

__OFFLOAD_INLINE int __offload_work_group_all(__local ulong *__scratch, int __predicate) {
  return __offload_work_group_reduce_min(__scratch, (int)(__predicate != 0));
}
