/* The inverse trigonometric functions. */

/* atan(x) for |x| <= 1. */
HELPER real atan_near_zero(real x) {
  real z = x * x;
#if REAL_BITS == 32
  real p = POLYNOMIAL(z, -0.33333153f, 0.19993769f, -0.14211024f, 0.10665893f, -0.075519934f,
                      0.043209426f, -0.01636652f, 0.0029203598f);
#else
  real p = POLYNOMIAL(
      z, -0.3333333333333186, 0.19999999999754955, -0.14285714271333144, 0.11111110678734196,
      -0.09090901235494292, 0.07692212934246388, -0.06665860405495048, 0.05877308061485531,
      -0.05239234361541522, 0.04673954210067548, -0.040926497826968423, 0.03406802959203856,
      -0.02582710952483121, 0.016978372251759088, -0.009184826992694739, 0.003856127870866543,
      -0.001164131039918085, 0.0002230363557501936, -2.0260059481178564e-05);
#endif
  return mad(x * z, p, x);
}

/* The angle of (x, y), for x and y that are neither negative nor NaN. */
HELPER real first_quadrant_angle(real y, real x) {
  real ratio = min(x, y) / max(x, y);
  real angle = atan_near_zero(y == 0 ? 0 : x == y ? 1 : ratio);
  return y > x ? R(M_PI_2) - (angle - PI_LOW / 2) : angle;
}

BUILTIN real atan2(real y, real x) {
  real angle = first_quadrant_angle(fabs(y), fabs(x));
  angle = signbit(x) ? R(M_PI) - (angle - PI_LOW) : angle;
  return isunordered(x, y) ? R(NAN) : copysign(angle, y);
}

BUILTIN real atan(real x) {
  real a = fabs(x), inverse = quick_reciprocal(min(a, R(0x1p100)));
  real angle = atan_near_zero(a > 1 ? inverse : a);
  return copysign(a > 1 ? R(M_PI_2) - (angle - PI_LOW / 2) : angle, x);
}

/* asin(|x|) up to 0.5, and beyond that half of acos(|x|). */
HELPER real folded_asin(real x) {
  real a = fabs(x), z = a > R(0.5) ? mad(a, R(-0.5), R(0.5)) : a * a, root = sqrt(z);
  real s = a > R(0.5) ? root : a;
#if REAL_BITS == 32
  real p = POLYNOMIAL(z, 0.16666754f, 0.07495253f, 0.04547591f, 0.024152817f, 0.042210504f);
#else
  real p = POLYNOMIAL(z, 0.16666666666665386, 0.07500000000342301, 0.04464285682400184,
                      0.03038195931299595, 0.02237175390136058, 0.017359766118387077,
                      0.013884642030085225, 0.012173024692970614, 0.0065118381192361295,
                      0.01957148971289925, -0.016290669497766995, 0.03195687063634659);
#endif
  return mad(s * z, p, s);
}

BUILTIN real asin(real x) {
  real angle = folded_asin(x);
  return copysign(fabs(x) > R(0.5) ? R(M_PI_2) - mad(angle, R(2), -PI_LOW / 2) : angle, x);
}

BUILTIN real acos(real x) {
  real angle = folded_asin(x), middle = R(M_PI_2) - (copysign(angle, x) - PI_LOW / 2);
  return x > R(0.5) ? 2 * angle : x < R(-0.5) ? R(M_PI) - mad(angle, R(2), -PI_LOW) : middle;
}
