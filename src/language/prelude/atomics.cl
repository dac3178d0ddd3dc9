/* offload_atomic_add for drivers that compile the source themselves. */
#define __OFFLOAD_ATOMIC(T)                                                                        \
  static inline T __attribute__((__overloadable__, __unused__)) offload_atomic_add

/* Bits are compared, not values, so a NaN cannot keep the loop going. An addition that changes
 * nothing is only a load. */
#define __OFFLOAD_EXCHANGE_SUM(space, T, U, exchange)                                              \
  volatile space U *__bits = (volatile space U *)__target;                                         \
  U __expected, __sum, __found = *__bits;                                                          \
  do {                                                                                             \
    __expected = __found;                                                                          \
    __sum = as_##U(as_##T(__expected) + __value);                                                  \
    if (__sum != __expected) __found = exchange(__bits, __expected, __sum);                        \
  } while (__found != __expected);                                                                 \
  return as_##T(__found);

#define __OFFLOAD_ADD_BY_EXCHANGE(space, T, U, exchange)                                           \
  __OFFLOAD_ATOMIC(T)(volatile space T * __target, T __value) {                                    \
    __OFFLOAD_EXCHANGE_SUM(space, T, U, exchange)                                                  \
  }

__OFFLOAD_ADD_BY_EXCHANGE(__local, float, uint, atomic_cmpxchg)

__OFFLOAD_ATOMIC(float)(volatile __global float *__target, float __value) {
/* Only NVIDIA's compiler defines this, and it takes PTX. The instruction takes subnormal numbers
 * for zero, which makes no difference to an addend of this size. */
#ifdef cl_nv_pragma_unroll
  if (fabs(__value) >= 0x1p-100f) {
    float __old;
    asm volatile("atom.global.add.f32 %0, [%1], %2;"
                 : "=f"(__old)
                 : "l"(__target), "f"(__value)
                 : "memory");
    return __old;
  }
#endif
  __OFFLOAD_EXCHANGE_SUM(__global, float, uint, atomic_cmpxchg)
}

#if defined(cl_khr_fp64) && defined(cl_khr_int64_base_atomics)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
__OFFLOAD_ADD_BY_EXCHANGE(__local, double, ulong, atom_cmpxchg)
__OFFLOAD_ADD_BY_EXCHANGE(__global, double, ulong, atom_cmpxchg)
#endif
