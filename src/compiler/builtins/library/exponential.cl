/* Exponentials, logarithms and their kin. They have no table and make no call, so on the host a
 * loop over work-items vectorises through them. */

/* Each high part is short enough that its product with any exponent is exact. */
#define LN2_HIGH BY_TYPE(0x1.62e4p-1f, 0x1.62e42fefa4p-1)
#define LN2_LOW R(BY_TYPE(1.4286068203094173e-06, -1.7239444525614835e-13))
#define LOG10_2_HIGH BY_TYPE(0x1.344p-2f, 0x1.34413509f8p-2)
#define LOG10_2_LOW R(BY_TYPE(4.605038981195214e-06, -8.532344317057107e-14))

HELPER real round_product(real x, real factor, signed_bits *whole) {
  real shifted = mad(x, factor, ROUNDER);
  *whole = (signed_bits)(AS(bits, shifted) - AS(bits, ROUNDER));
  return shifted - ROUNDER;
}

/* e^r - 1 for |r| <= ln(2) / 2. */
HELPER real expm1_near_zero(real r) {
#if REAL_BITS == 32
  real tail = POLYNOMIAL(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.00836626f, 0.0013870656f);
#else
  real tail = POLYNOMIAL(r, 0.5, 0.16666666666666677, 0.04166666666666669, 0.008333333333321818,
                         0.0013888888888890058, 0.00019841269885259512, 2.4801587285760715e-05,
                         2.75572452501426e-06, 2.755732412120182e-07, 2.5108649648517012e-08,
                         2.0895484141544826e-09);
#endif
  return mad(r * r, tail, r);
}

/* Gives q and k such that e^x = (1 + q) 2^k. */
HELPER real split_exp(real x, signed_bits *k) {
  x = confine(x, BY_TYPE(105, 750));
  real n = round_product(x, R(M_LOG2E), k);
  return expm1_near_zero(mad(n, -LN2_LOW, mad(n, -LN2_HIGH, x)));
}

/* (1 + q) 2^k, where 2^k itself may be out of range. */
HELPER real join_exp(real q, signed_bits k) {
  real first = SUFFIXED(power_of_two)(k >> 1);
  return mad(q, first, first) * SUFFIXED(power_of_two)(k - (k >> 1));
}

/* (1 + q) 2^k - 1, where 2^k is in range. */
HELPER real join_expm1(real q, signed_bits k) {
  real scale = SUFFIXED(power_of_two)(k);
  return mad(q, scale, scale - 1);
}

/* Beyond this, e^x and 1 have no digit in common. */
#define FAR BY_TYPE(20, 40)

BUILTIN real expm1(real x) {
  signed_bits k;
  real q = split_exp(x < -FAR ? -FAR : x, &k);
  real near = join_expm1(q, k), far = join_exp(q, k);
  return copysign(x > FAR ? far : near, x);
}

/* A GPU has an instruction for the exponentials of float. */
#if defined HOST || REAL_BITS == 64

BUILTIN real exp(real x) {
  signed_bits k;
  real q = split_exp(x, &k);
  return join_exp(q, k);
}

BUILTIN real exp2(real x) {
  signed_bits k;
  x = confine(x, BY_TYPE(152, 1080));
  real r = x - round_product(x, R(1), &k);
  return join_exp(expm1_near_zero(r * R(M_LN2)), k);
}

BUILTIN real exp10(real x) {
  signed_bits k;
  x = confine(x, BY_TYPE(46, 325));
  real n = round_product(x, R(M_LN10 / M_LN2), &k);
  real r = mad(n, -LOG10_2_LOW, mad(n, -LOG10_2_HIGH, x));
  return join_exp(expm1_near_zero(r * R(M_LN10)), k);
}

BUILTIN real sinh(real x) {
  signed_bits k;
  real q = split_exp(fabs(x), &k), t = join_expm1(q, k);
  real near = R(0.5) * (t + quick_divide(t, t + 1)), far = join_exp(q, k - 1);
  return copysign(fabs(x) > FAR ? far : near, x);
}

BUILTIN real cosh(real x) {
  signed_bits k;
  real q = split_exp(fabs(x), &k), halved = join_exp(q, k - 1);
  return halved + quick_divide(R(0.25), min(halved, R(0x1p100)));
}

BUILTIN real tanh(real x) {
  signed_bits k;
  real q = split_exp(2 * (fabs(x) > FAR ? FAR : fabs(x)), &k), t = join_expm1(q, k);
  return copysign(t / (t + 2), x);
}

#endif

/* Gives m and the exponent such that a positive x is m 2^exponent, with m within a
 * factor of sqrt(2) of 1. */
HELPER real split_log(real x, real *exponent) {
  signed_bits shift;
  bits normal = AS(bits, normalise(x, &shift));
  signed_bits whole = (signed_bits)(normal - AS(bits, R(M_SQRT1_2))) >> FRACTION_BITS;
  *exponent = (real)(int)(whole - shift);
  return AS(real, normal - ((bits)whole << FRACTION_BITS));
}

/* ln(1 + f) - f, where 1 + f came from split_log. */
HELPER real log_tail(real f) {
#if REAL_BITS == 32
  return f * f *
         POLYNOMIAL(f, -0.49999988f, 0.33333325f, -0.25001603f, 0.20002007f, -0.16608667f,
                    0.14180936f, -0.13245289f, 0.12910962f, -0.076245636f);
#else
  /* ln(1 + f) = 2 atanh(s) = 2s + s z P(z), and 2s = f - s f. */
  real s = quick_divide(f, 2 + f), z = s * s, half_square = 0.5 * f * f;
  real p =
      POLYNOMIAL(z, 0.6666666666666735, 0.39999999999410357, 0.2857142874330125, 0.2222219848189005,
                 0.18183569010971073, 0.1531393117402993, 0.14797146100448239);
  return mad(s, mad(z, p, half_square), -half_square);
#endif
}

HELPER real finish_log(real x, real result) {
#if defined CUDA && REAL_BITS == 32
  real special = approximate_log2(x);
  return AS(uint, x) - 1 < AS(uint, FLT_MAX) ? result : special;
#else
  result = x < R(INFINITY) ? result : x;
  result = x == 0 ? -R(INFINITY) : result;
  return x < 0 ? R(NAN) : result;
#endif
}

/* ln(x) + small */
HELPER real log_plus(real x, real small) {
  real exponent, f = split_log(x, &exponent) - 1;
  return finish_log(x, mad(exponent, LN2_HIGH, f + mad(exponent, LN2_LOW, log_tail(f) + small)));
}

BUILTIN real log(real x) { return log_plus(x, -R(0)); }

BUILTIN real log2(real x) {
  real exponent, f = split_log(x, &exponent) - 1;
  return finish_log(x, exponent + mad(f, R(M_LOG2E), log_tail(f) * R(M_LOG2E)));
}

BUILTIN real log10(real x) {
  real exponent, f = split_log(x, &exponent) - 1;
  real small = mad(exponent, LOG10_2_LOW, log_tail(f) * R(M_LOG10E));
  return finish_log(x, mad(exponent, LOG10_2_HIGH, mad(f, R(M_LOG10E), small)));
}

BUILTIN real log1p(real x) {
  real sum = 1 + x;
  return copysign(log_plus(sum, quick_divide(x - (sum - 1), sum)), x);
}

/* Beyond this, x^2 and 1 have no digit in common. */
#define LARGE BY_TYPE(0x1p13f, 0x1p28)

BUILTIN real asinh(real x) {
  real a = fabs(x), near = a + quick_divide(a * a, 1 + quick_sqrt(mad(a, a, R(1))));
  return copysign(log1p(a > LARGE ? a - 1 : near) + (a > LARGE ? R(M_LN2) : R(0)), x);
}

BUILTIN real acosh(real x) {
  real t = x - 1, near = t + quick_sqrt(mad(t, t, 2 * t));
  real result = log1p(x > LARGE ? t : near) + (x > LARGE ? R(M_LN2) : R(0));
  return x < 1 ? R(NAN) : result;
}

BUILTIN real atanh(real x) {
  real a = fabs(x);
  return copysign(R(0.5) * log1p(2 * a / (1 - a)), x);
}

#ifdef HOST
/* A step of Newton's method mends an estimate. It is arranged so that nothing overflows. */
BUILTIN real cbrt(real x) {
  real a = fabs(x), root = exp2(log2(a) * R(1.0 / 3));
  root = mad(a / (root * root) - root, R(1.0 / 3), root);
  return isfinite(x) && x != 0 ? copysign(root, x) : x;
}
#endif
