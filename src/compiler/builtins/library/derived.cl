/* Functions that OpenCL C has and C lacks, in terms of the others. */

BUILTIN real asinpi(real x) { return asin(x) / R(M_PI); }
BUILTIN real acospi(real x) { return acos(x) / R(M_PI); }
BUILTIN real atanpi(real x) { return atan(x) / R(M_PI); }
BUILTIN real atan2pi(real y, real x) { return atan2(y, x) / R(M_PI); }

BUILTIN real sincos(real x, real *cosine) {
  *cosine = cos(x);
  return sin(x);
}

HELPER bool is_odd(real whole) { return trunc(whole / 2) != whole / 2; }

/* sin(pi r) for |r| <= 0.5. */
HELPER real sinpi_near_zero(real r) { return sin_near_zero(r * R(M_PI)); }

BUILTIN real sinpi(real x) {
  real whole = rint(x), result = sinpi_near_zero(x - whole);
  return x - whole == 0 ? copysign(R(0), x) : is_odd(whole) ? -result : result;
}

BUILTIN real cospi(real x) {
  real whole = rint(x), result = sinpi_near_zero(R(0.5) - fabs(x - whole));
  return is_odd(whole) ? 0 - result : result;
}

BUILTIN real tanpi(real x) { return sinpi(x) / cospi(x); }

BUILTIN real powr(real x, real y) {
  bool undefined =
      x < 0 || isunordered(x, y) || (y == 0 && (x == 0 || isinf(x))) || (x == 1 && isinf(y));
  real result = pow(fabs(x), y);
  return undefined ? R(NAN) : result;
}

BUILTIN real pown(real x, int n) {
#if REAL_BITS == 64
  return pow(x, (double)n);
#elif defined HOST
  float result = pow_of_magnitude(x, n);
  return n == 0 ? 1 : n == 2 ? x * x : n & 1 ? copysign(result, x) : result;
#else
  /* Not every int is a float. Squaring in double loses less than two of float's bits. */
  double result = 1, square = x;
  for (uint rest = abs(n); rest; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return (float)(n < 0 ? 1 / result : result);
#endif
}

BUILTIN real rootn(real x, int n) {
  real a = fabs(x), power = 1 / (real)n, root = pow(a, power);
  /* The power was rounded, by an amount that the logarithm magnifies. */
  real lost = fma(-power, (real)n, R(1)) * power, mended = mad(root, lost * log(a), root);
  root = isnormal(root) ? mended : root;
  return n == 0 || (x < 0 && !(n & 1)) ? R(NAN) : n & 1 ? copysign(root, x) : root;
}

/* The C library gives three bits of the quotient, and OpenCL C asks for seven. */
BUILTIN real remquo(real x, real y, int *quotient) {
  real result = remainder(x, y), divisor = fabs(y);
  real low = fmod(fabs(x), 128 * divisor) / divisor - (signbit(x) ? -result : result) / divisor;
  int count = isnan(result) ? 0 : (int)rint(low) & 127;
  *quotient = signbit(x) == signbit(y) ? count : -count;
  return result;
}

BUILTIN real lgamma_r(real x, int *sign) {
  bool pole = x <= 0 && x == floor(x);
  *sign = pole || isnan(x) ? 0 : x < 0 && is_odd(floor(x)) ? -1 : 1;
  return lgamma(x);
}
