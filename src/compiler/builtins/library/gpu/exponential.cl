/* Exponentials by the hardware's, and the powers. */

#if REAL_BITS == 32

/* Gives r and 2^n such that x times the factor is r + n. The factor's `low` part is positive, so
 * an infinite x gives an infinite r. */
HELPER float split_product(float x, float high, float low, float *scale) {
  float shifted = clamp(fma(x, high, ROUNDER), ROUNDER - 126, ROUNDER + 127);
  *scale = power_of_twof(AS(int, shifted) - AS(int, ROUNDER));
  return fma(x, low, fma(x, high, ROUNDER - shifted));
}

#define LOG2_E 0x1.715476p0f, 0x1.4ae0cp-26f
#define LOG2_10 0x1.a934fp1f, 0x1.2f346ep-24f

/* e^(x + small) */
HELPER float exp_plus(float x, float small) {
  float scale, r = split_product(x, LOG2_E, &scale);
  return approximate_normal_exp2(fma(small, M_LOG2E_F, r)) * scale;
}

BUILTIN float exp(float x) { return exp_plus(x, -0.0f); }
BUILTIN float exp2(float x) { return approximate_exp2(x); }

BUILTIN float exp10(float x) {
  float scale, r = split_product(x, LOG2_10, &scale);
  return approximate_normal_exp2(r) * scale;
}

/* (e^|x| + sign e^-|x|) / 2 */
HELPER float hyperbolic(float x, float sign) {
  float scale, r = split_product(fabs(x), LOG2_E, &scale);
  float halved = approximate_normal_exp2(r) * (0.5f * scale);
  return fma(0.25f * sign, quick_reciprocal(halved), halved);
}

BUILTIN float cosh(float x) { return hyperbolic(x, 1); }

/* The polynomial serves up to 1. */
BUILTIN float sinh(float x) {
  float a = fabs(x), z = x * x, far = hyperbolic(x, -1);
  float near =
      fma(a * z, POLYNOMIAL(z, 0.16666667f, 0.0083333505f, 0.00019836066f, 2.817437e-06f), a);
  return copysign(a < 1 ? near : far, x);
}

/* The polynomial serves up to 0.63. */
BUILTIN float tanh(float x) {
  float a = fabs(x), z = x * x;
  float far = fma(-2.0f, quick_reciprocal(approximate_normal_exp2(a * (2 * M_LOG2E_F)) + 1), 1.0f);
  float p = POLYNOMIAL(z, -0.33333278f, 0.13331331f, -0.053729355f, 0.020602299f, -0.005661011f);
  return copysign(a < 0.63f ? fma(a * z, p, a) : far, x);
}

/* A step of Newton's method mends an estimate. */
BUILTIN float cbrt(float x) {
  float a = fabs(x), root = approximate_normal_exp2(approximate_log2(a) * (1.0f / 3));
  root = fma(fma(a, quick_reciprocal(root * root), -root), 1.0f / 3, root);
  return x + x == x ? x : copysign(root, x);
}

#else

/* e^(x + small) */
HELPER double exp_plus(double x, double small) {
  long k;
  x = confine(x, 750.0);
  double n = round_product(x, M_LOG2E, &k);
  return join_exp(expm1_near_zero(fma(n, -LN2_HIGH, x) + fma(n, -LN2_LOW, small)), k);
}

/* A step of Halley's method mends an estimate in float, whose square is exact. */
BUILTIN double cbrt(double x) {
  long shift;
  ulong normal = AS(ulong, normalise(fabs(x), &shift));
  int third = (int)((uint)(normal >> 52) + 54 - (uint)shift) / 3 - (1023 + 54) / 3;
  double a = AS(double, normal - ((ulong)(3 * third + (int)shift) << 52));
  double root = approximate_normal_exp2(approximate_log2((float)a) * (1.0f / 3));
  double excess = fma(root * root, root, -a);
  root = fma(-root, quick_divide(excess, fma(3.0, a, 2 * excess)), root);
  return islessgreater(x + x, x) ? copysign(root * power_of_two(third), x) : x;
}

#endif

BUILTIN real rsqrt(real x) { return SUFFIXED(approximate_rsqrt)(x); }

/* The scale keeps the sum of the squares in range. */
BUILTIN real hypot(real x, real y) {
  real greater = fmax(fabs(x), fabs(y));
  signed_bits shift = greater > BY_TYPE(0x1p50f, 0x1p500)     ? BY_TYPE(-70, -600)
                      : greater < BY_TYPE(0x1p-50f, 0x1p-480) ? BY_TYPE(100, 600)
                                                              : 0;
  x *= SUFFIXED(power_of_two)(shift);
  y *= SUFFIXED(power_of_two)(shift);
  real length = quick_sqrt(fma(x, x, y * y)) * SUFFIXED(power_of_two)(-shift);
  return isinf(greater) ? greater : length;
}

/* ln(x) for a finite, positive x, as the result plus `low`, which adds about ten correct bits.
 * With s = f / (2 + f), ln(1 + f) = 2s + 2s^3 / 3 + s^5 P(s^2), for |s| <= 0.1716. */
HELPER real split_exact_log(real x, real *low) {
  real exponent, f = split_log(x, &exponent) - 1;
  real inverse = quick_reciprocal(2 + f), s = f * inverse;
  real s_low = fma(-s, f, fma(R(-2), s, f)) * inverse;
  real z = s * s, cube = s * z, cube_low = fma(s, fma(s, s, -z), fma(s, z, -cube));
#if REAL_BITS == 32
  real p = POLYNOMIAL(z, -0x1.555556p-26f, 0.40000153f, 0.28547135f, 0.23418628f);
#else
  real p = POLYNOMIAL(z, 0x1.5555555555555p-55, 0.40000000000002256, 0.2857142857010066,
                      0.22222222519773152, 0.18181784376793622, 0.15386757018211747,
                      0.13256822515257977, 0.1319630340966383);
#endif
  real head = fma(cube, R(2.0 / 3), 2 * s), tail = fma(cube, R(2.0 / 3), 2 * s - head);
  tail = fma(cube, p, fma(cube_low, R(2.0 / 3), fma(s_low, fma(R(2), z, R(2)), tail)));
  real sum = fma(exponent, LN2_HIGH, head);
  tail = fma(exponent, LN2_LOW, tail + (fma(exponent, LN2_HIGH, -sum) + head));
  real high = sum + tail;
  *low = sum - high + tail;
  return high;
}

HELPER bool is_ordinary_power(real x, real y) { return x > 0 && isfinite(x) && isfinite(y); }

/* The cases of pow that are not ordinary, given |x|^y where x and y are finite. */
HELPER real special_power(real x, real y, real size) {
  real a = fabs(x);
  if (!is_ordinary_power(a, y)) size = a == 1 ? 1 : (a > 1) == (y > 0) ? R(INFINITY) : 0;
  bool whole = trunc(y) == y, odd = whole && trunc(y * R(0.5)) != y * R(0.5);
  if (y == 0 || x == 1) return 1;
  if (isunordered(x, y) || (x < 0 && isfinite(x) && !whole)) return R(NAN);
  return odd ? copysign(size, x) : size;
}

BUILTIN real pow(real x, real y) {
  real low, high = split_exact_log(fabs(x), &low), power = y * high;
  real small = fma(y, low, fma(y, high, -power));
  real result = exp_plus(power, fabs(power) < 1000 ? small : 0);
  if (RARELY(!is_ordinary_power(x, y))) result = special_power(x, y, result);
  /* A constant exponent of two is common, and folds. */
  return y == 2 ? x * x : result;
}
