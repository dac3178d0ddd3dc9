/* Functions that come from libdevice on CUDA where it is installed, and from the C library on the
 * host. */

#ifdef CUDA
#define SYSTEM_SYMBOL(name) __asm("__nv_" #name SUFFIX)
#else
#define SYSTEM_SYMBOL(name) __asm(#name SUFFIX)
#endif

#define UNARY(name)                                                                                \
  __attribute__((const)) real SUFFIXED(system_##name)(real) SYSTEM_SYMBOL(name);                   \
  BUILTIN real name(real x) { return SUFFIXED(system_##name)(x); }
#define BINARY(name)                                                                               \
  __attribute__((const)) real SUFFIXED(system_##name)(real, real) SYSTEM_SYMBOL(name);             \
  BUILTIN real name(real x, real y) { return SUFFIXED(system_##name)(x, y); }

UNARY(erfc)
UNARY(tgamma)
BINARY(fmod)
BINARY(remainder)

#if defined CUDA || REAL_BITS == 64
UNARY(sin)
UNARY(cos)
UNARY(tan)
UNARY(asin)
UNARY(acos)
UNARY(atan)
UNARY(erf)
BINARY(atan2)
BINARY(hypot)

/* A constant exponent of two is common, and folds. */
__attribute__((const)) real SUFFIXED(system_pow)(real, real) SYSTEM_SYMBOL(pow);
BUILTIN real pow(real x, real y) {
  real general = SUFFIXED(system_pow)(x, y);
  return y == 2 ? x * x : general;
}
#endif

#ifdef CUDA
UNARY(exp)
UNARY(exp2)
UNARY(exp10)
UNARY(expm1)
UNARY(log)
UNARY(log2)
UNARY(log10)
UNARY(log1p)
UNARY(sinh)
UNARY(cosh)
UNARY(tanh)
UNARY(asinh)
UNARY(acosh)
UNARY(atanh)
UNARY(cbrt)
UNARY(rsqrt)
UNARY(lgamma)
#else
BUILTIN real rsqrt(real x) { return 1 / sqrt(x); }

/* Plain lgamma writes a global variable. */
real SUFFIXED(system_lgamma)(real, int *) __asm("lgamma" SUFFIX "_r");
BUILTIN real lgamma(real x) {
  int sign;
  return SUFFIXED(system_lgamma)(x, &sign);
}
#endif
