/* More functions for the host in the manner of exponential.cl, for float alone. Where
 * float's digits would not do, they work in double. */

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
  if (RARELY(fabs(x) >= 0x1p20f)) r = reduce_large(fabs(x), phase, &k);
  return flip_sign(sin_near_zero(r), k);
}

BUILTIN float sin(float x) { return flip_sign(sin_with_phase(x, 0), AS(uint, x) >> 31); }
BUILTIN float cos(float x) { return sin_with_phase(x, 0.5f); }
BUILTIN float tan(float x) { return sin(x) / cos(x); }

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
