/* More functions for the host in the manner of exponential.cl, for float alone. Where
 * float's digits would not do, they work in double. */

HELPER float flip_sign(float x, uint if_odd) { return AS(float, AS(uint, x) ^ if_odd << 31); }

/* sin(r) for |r| <= 0.57 pi. It never passes 1, which would make acos of it NaN. */
HELPER float sin_near_zero(float r) {
  float z = r * r;
  float p =
      POLYNOMIAL(z, -0.16666667f, 0.008333345f, -0.00019841974f, 2.7559518e-06f, -2.4234595e-08f);
  return confine(mad(r * z, p, r), 1.0f);
}

/* What is lost in rounding pi to float, and then in rounding that. */
#define PI_LOW (-0x1.777a5cp-24f)
#define PI_LOWEST (-0x1.ee59dap-49f)

/* Each of these two gives r, and the low bits of k, such that size + phase pi = k pi + r.
 * The phase is 0 or 0.5. This one is accurate below 2^20. */
HELPER float reduce_small(float size, float phase, uint *k) {
  float shifted =
      phase == 0 ? mad(size, M_1_PI_F, 0x1.8p23f) : mad(size, M_1_PI_F, phase) + 0x1.8p23f;
  float turns = shifted - 0x1.8p23f - phase;
  *k = AS(uint, shifted);
  return fma(turns, -PI_LOWEST, fma(turns, -PI_LOW, fma(turns, -M_PI_F, size)));
}

/* Only size / pi modulo 2 matters. A large float is a multiple of a power of two, so the
 * leading bits of 1 / pi add only even numbers and can be left out. Four windows of 106
 * bits thus serve every float. */
HELPER float reduce_large(float size, double phase, uint *k) {
  double high = 0x1.45f306dc9c883p-2, low = -0x1.6b01ec5417056p-56;
  if (size >= 0x1p49f) high = 0x1.b9391054a7f0ap-27, low = -0x1.505c1596447e5p-82;
  if (size >= 0x1p75f) high = 0x1.529fc2757d1f5p-53, low = 0x1.a6ee06db14acdp-108;
  if (size >= 0x1p101f) high = 0x1.d5f47d4d37703p-79, low = 0x1.b6295993c4390p-133;
  double wide = size, shifted = fma(wide, high, phase) + 0x1.8p52;
  *k = (uint)AS(ulong, shifted);
  return (float)(fma(wide, low, fma(wide, high, 0x1.8p52 - shifted + phase)) * M_PI);
}

/* sin(|x| + phase pi). A vector of work-items skips the branch unless one of them takes it. */
HELPER float sin_with_phase(float x, float phase) {
  uint k;
  float r = reduce_small(fabs(x), phase, &k);
  if (__builtin_expect(fabs(x) >= 0x1p20f, 0)) r = reduce_large(fabs(x), phase, &k);
  return flip_sign(sin_near_zero(r), k);
}

BUILTIN float sin(float x) { return flip_sign(sin_with_phase(x, 0), AS(uint, x) >> 31); }
BUILTIN float cos(float x) { return sin_with_phase(x, 0.5f); }
BUILTIN float tan(float x) { return sin(x) / cos(x); }

/* The angle of (x, y), for x and y that are neither negative nor NaN. */
HELPER float first_quadrant_angle(float y, float x) {
  float ratio = min(x, y) / max(x, y);
  ratio = y == 0 ? 0 : x == y ? 1 : ratio;
  float z = ratio * ratio;
  float p = POLYNOMIAL(z, -0.33333153f, 0.19993769f, -0.14211024f, 0.10665893f, -0.075519934f,
                       0.043209426f, -0.01636652f, 0.0029203598f);
  float angle = mad(ratio * z, p, ratio);
  return y > x ? M_PI_2_F - (angle - PI_LOW / 2) : angle;
}

BUILTIN float atan2(float y, float x) {
  float angle = first_quadrant_angle(fabs(y), fabs(x));
  angle = signbit(x) ? M_PI_F - (angle - PI_LOW) : angle;
  return isunordered(x, y) ? NAN : copysign(angle, y);
}

BUILTIN float atan(float x) { return atan2(x, 1.0f); }

/* asin(|x|) up to 0.5, and beyond that half of acos(|x|). */
HELPER float folded_asin(float x) {
  float a = fabs(x), z = a > 0.5f ? mad(a, -0.5f, 0.5f) : a * a, root = sqrt(z);
  float s = a > 0.5f ? root : a;
  return mad(s * z,
             POLYNOMIAL(z, 0.16666754f, 0.07495253f, 0.04547591f, 0.024152817f, 0.042210504f), s);
}

BUILTIN float asin(float x) {
  float angle = folded_asin(x);
  return copysign(fabs(x) > 0.5f ? M_PI_2_F - mad(angle, 2.0f, -PI_LOW / 2) : angle, x);
}

BUILTIN float acos(float x) {
  float angle = folded_asin(x), middle = M_PI_2_F - (copysign(angle, x) - PI_LOW / 2);
  return x > 0.5f ? 2 * angle : x < -0.5f ? M_PI_F - mad(angle, 2.0f, -PI_LOW) : middle;
}

/* Below 1 this fits erf itself, and from 1 to 4 the logarithm of erfc. */
BUILTIN float erf(float x) {
  float a = fabs(x), z = a * a, t = (a > 4 ? 4 : a) - 1;
  float near = mad(a,
                   POLYNOMIAL(z, 0.12837917f, -0.3761263f, 0.11283618f, -0.026855126f, 0.005190734f,
                              -0.00080307614f, 7.920369e-05f),
                   a);
  float far = 1 - exp(POLYNOMIAL(t, -1.8496056f, -2.638963f, -0.8431687f, -0.041279294f,
                                 0.0094845295f, -0.0015061275f, 9.6969874e-05f));
  return copysign(a < 1 ? near : far, x);
}

BUILTIN float hypot(float x, float y) {
  float length = (float)sqrt(mad((double)x, (double)x, (double)y * (double)y));
  return isinf(x) || isinf(y) ? INFINITY : length;
}

/* |x|^y, but NaN for 0^0, inf^0 and 1^inf. */
HELPER float pow_of_magnitude(float x, double y) {
  float a = fabs(x), exponent;
  double m = split_log(a, &exponent);
  double s = (m - 1) / (m + 1), z = s * s;
  double p = POLYNOMIAL(z, 2.8853900817901645, 0.9617966732494335, 0.5770836016287009,
                        0.41167176203491423, 0.34074722188831863);
  double power = y * mad(s, p, (double)finish_log(a, exponent));
  power = power > 200 ? 200 : power;
  power = power < -200 ? -200 : power;
  double shifted = power + 0x1.8p52, r = power - (shifted - 0x1.8p52);
  double q = POLYNOMIAL(r, 1, 0.6931471807045367, 0.24022651066589268, 0.05550410366003676,
                        0.009618038127705716, 0.0013333935023229788, 0.00015466757783274735,
                        1.5196169146786468e-05);
  return (float)(q * AS(double, (AS(ulong, shifted) + 1023) << 52));
}

BUILTIN float pow(float x, float y) {
  float result = pow_of_magnitude(x, y);
  bool whole = trunc(y) == y, odd = whole && trunc(y / 2) != y / 2;
  result = y == 0 || x == 1 || (x == -1 && whole) ? 1 : result;
  result = odd ? copysign(result, x) : result;
  result = x < 0 && isfinite(x) && !whole ? NAN : result;
  /* A constant exponent of two is common, and folds. */
  return y == 2 ? x * x : result;
}
