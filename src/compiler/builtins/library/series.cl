/* What the functions that approximate share. Each polynomial in the library is a minimax fit on
 * the interval named beside it. */

#define COUNT(array) (int)(sizeof(array) / sizeof(array)[0])

/* Coefficients go from the constant term up. */
#define POLYNOMIAL(x, ...)                                                                         \
  ({                                                                                               \
    const __typeof__(x) coefficients[] = {__VA_ARGS__};                                            \
    __typeof__(x) sum = coefficients[COUNT(coefficients) - 1];                                     \
    _Pragma("unroll") for (int i = COUNT(coefficients) - 2; i >= 0; i--) sum =                     \
        mad(sum, x, coefficients[i]);                                                              \
    sum;                                                                                           \
  })

#define RARELY(condition) __builtin_expect(condition, 0)

/* Adding this rounds to an integer, and leaves it in the low bits. */
#define ROUNDER BY_TYPE(0x1.8p23f, 0x1.8p52)

/* What is lost in rounding pi, and then in rounding that. */
#define PI_LOW BY_TYPE(-0x1.777a5cp-24f, 0x1.1a62633145c07p-53)
#define PI_LOWEST BY_TYPE(-0x1.ee59dap-49f, -0x1.f1976b7ed8fbcp-109)

/* Unlike clamp, this keeps a NaN. */
HELPER real confine(real x, real limit) {
#ifdef CUDA
  return fabs(x) > limit ? copysign(limit, x) : x;
#else
  x = x > limit ? limit : x;
  return x < -limit ? -limit : x;
#endif
}

HELPER real flip_sign(real x, uint if_odd) {
  return AS(real, AS(bits, x) ^ (bits)if_odd << (REAL_BITS - 1));
}

/* A GPU divides and takes roots several times faster within an ulp or two. For these, `y` and its
 * reciprocal must be normal numbers. */
#ifdef HOST
HELPER real quick_reciprocal(real y) { return 1 / y; }
HELPER real quick_divide(real x, real y) { return x / y; }
#elif REAL_BITS == 32
HELPER real quick_reciprocal(real y) { return approximate_normal_reciprocalf(y); }
HELPER real quick_divide(real x, real y) { return x * quick_reciprocal(y); }
#else
HELPER real quick_reciprocal(real y) {
  real estimate = approximate_normal_reciprocal(y), error = fma(-y, estimate, 1.0);
  return fma(fma(error, error, error), estimate, estimate);
}
HELPER real quick_divide(real x, real y) { return x * quick_reciprocal(y); }
#endif

#if defined CUDA && REAL_BITS == 32
HELPER real quick_sqrt(real x) { return approximate_sqrt(x); }
#else
HELPER real quick_sqrt(real x) { return sqrt(x); }
#endif

/* sin(r) for |r| <= 0.57 pi in float, and 0.5004 pi in double. It never passes 1, which would make
 * acos of it NaN. */
HELPER real sin_near_zero(real r) {
  real z = r * r;
#if REAL_BITS == 32
  real p =
      POLYNOMIAL(z, -0.16666667f, 0.008333345f, -0.00019841974f, 2.7559518e-06f, -2.4234595e-08f);
#else
  real p = POLYNOMIAL(z, -0.16666666666666666, 0.008333333333333193, -0.00019841269841208684,
                      2.7557319211042276e-06, -2.5052106863833947e-08, 1.6058939242274983e-10,
                      -7.642979107915629e-13, 2.72104142635198e-15);
#endif
  return confine(mad(r * z, p, r), R(1));
}
