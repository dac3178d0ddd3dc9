/* Functions of reals that need no approximation, the common ones, and the relations. */

BUILTIN real fabs(real x) { return SUFFIXED(__builtin_fabs)(x); }
BUILTIN real copysign(real x, real y) { return SUFFIXED(__builtin_copysign)(x, y); }
BUILTIN real floor(real x) { return SUFFIXED(__builtin_floor)(x); }
BUILTIN real ceil(real x) { return SUFFIXED(__builtin_ceil)(x); }
BUILTIN real trunc(real x) { return SUFFIXED(__builtin_trunc)(x); }
BUILTIN real rint(real x) { return SUFFIXED(__builtin_rint)(x); }
BUILTIN real sqrt(real x) { return SUFFIXED(__builtin_sqrt)(x); }
BUILTIN real fmin(real x, real y) { return SUFFIXED(__builtin_fmin)(x, y); }
BUILTIN real fmax(real x, real y) { return SUFFIXED(__builtin_fmax)(x, y); }
BUILTIN real fma(real x, real y, real z) { return SUFFIXED(__builtin_fma)(x, y, z); }

BUILTIN real mad(real x, real y, real z) {
#pragma OPENCL FP_CONTRACT ON
  return x * y + z;
}

BUILTIN int isequal(real x, real y) { return x == y; }
BUILTIN int isnotequal(real x, real y) { return x != y; }
BUILTIN int isgreater(real x, real y) { return x > y; }
BUILTIN int isgreaterequal(real x, real y) { return x >= y; }
BUILTIN int isless(real x, real y) { return x < y; }
BUILTIN int islessequal(real x, real y) { return x <= y; }
BUILTIN int islessgreater(real x, real y) { return __builtin_islessgreater(x, y); }
BUILTIN int isunordered(real x, real y) { return __builtin_isunordered(x, y); }
BUILTIN int isordered(real x, real y) { return !isunordered(x, y); }
BUILTIN int isnan(real x) { return x != x; }
BUILTIN int isinf(real x) { return fabs(x) == R(INFINITY); }
BUILTIN int isfinite(real x) { return fabs(x) < R(INFINITY); }
BUILTIN int isnormal(real x) { return isfinite(x) && fabs(x) >= SMALLEST_NORMAL; }
BUILTIN int signbit(real x) { return AS(signed_bits, x) < 0; }

BUILTIN real round(real x) {
  real whole = trunc(x);
  return fabs(x - whole) >= R(0.5) ? whole + copysign(R(1), x) : whole;
}

BUILTIN real fdim(real x, real y) { return x <= y ? R(0) : x - y; }

BUILTIN real maxmag(real x, real y) {
  return fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y);
}

BUILTIN real minmag(real x, real y) {
  return fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y);
}

BUILTIN real nan(bits code) {
  bits quiet = (bits)1 << (FRACTION_BITS - 1);
  return AS(real, AS(bits, R(INFINITY)) | quiet | (code & (quiet - 1)));
}

BUILTIN real modf(real x, real *whole) {
  *whole = trunc(x);
  return copysign(isinf(x) ? R(0) : x - trunc(x), x);
}

BUILTIN real fract(real x, real *whole) {
  real below_one = BY_TYPE(0x1.fffffep-1f, 0x1.fffffffffffffp-1);
  real fraction = x - floor(x);
  *whole = floor(x);
  return isinf(x) || x == 0 ? copysign(R(0), x) : fraction > below_one ? below_one : fraction;
}

BUILTIN real nextafter(real x, real y) {
  bits next = AS(bits, x) + ((x < y) == (x > 0) ? (bits)1 : (bits)-1);
  if (x == 0) next = (AS(bits, y) & SIGN_BIT) | 1;
  return isunordered(x, y) ? x + y : x == y ? y : AS(real, next);
}

/* `exponent` is that of a normal number. */
HELPER real SUFFIXED(power_of_two)(signed_bits exponent) {
  return AS(real, (bits)(exponent + BIAS) << FRACTION_BITS);
}

/* Scales a subnormal number into the normal range, and says by how many bits. */
HELPER real normalise(real x, signed_bits *shift) {
  bool subnormal = fabs(x) < SMALLEST_NORMAL;
  *shift = subnormal ? FRACTION_BITS : 0;
  return x * (subnormal ? SUFFIXED(power_of_two)(FRACTION_BITS) : R(1));
}

BUILTIN real frexp(real x, int *exponent) {
  signed_bits shift;
  bits normal = AS(bits, normalise(x, &shift)), field = AS(bits, R(INFINITY));
  bool ordinary = isfinite(x) && x != 0;
  *exponent =
      ordinary ? (int)((signed_bits)((normal & field) >> FRACTION_BITS) - shift) - BIAS + 1 : 0;
  return ordinary ? AS(real, (normal & ~field) | AS(bits, R(0.5))) : x;
}

BUILTIN int ilogb(real x) {
  int exponent;
  frexp(x, &exponent);
  return x == 0 ? FP_ILOGB0 : isnan(x) ? FP_ILOGBNAN : isinf(x) ? INT_MAX : exponent - 1;
}

BUILTIN real logb(real x) { return x == 0 ? -R(INFINITY) : isfinite(x) ? (real)ilogb(x) : fabs(x); }

/* Scales in two steps, of which only the second can round. */
BUILTIN real ldexp(real x, int count) {
  int exponent;
  real fraction = frexp(x, &exponent);
  exponent = clamp(exponent + clamp(count, -4 * BIAS, 4 * BIAS), -BIAS - 64, BIAS + 64);
  return fraction * SUFFIXED(power_of_two)(exponent / 2) *
         SUFFIXED(power_of_two)(exponent - exponent / 2);
}

/* For NaN these may give anything, so each is whatever takes one instruction. */
#ifdef CUDA
BUILTIN real min(real x, real y) { return fmin(x, y); }
BUILTIN real max(real x, real y) { return fmax(x, y); }
#else
BUILTIN real min(real x, real y) { return y < x ? y : x; }
BUILTIN real max(real x, real y) { return x < y ? y : x; }
#endif

BUILTIN real clamp(real x, real low, real high) { return fmin(fmax(x, low), high); }
BUILTIN real degrees(real x) { return x * R(180 / M_PI); }
BUILTIN real radians(real x) { return x * R(M_PI / 180); }
BUILTIN real mix(real x, real y, real share) { return mad(y - x, share, x); }
BUILTIN real step(real edge, real x) { return x < edge ? R(0) : R(1); }
BUILTIN real sign(real x) { return isnan(x) ? R(0) : x == 0 ? x : copysign(R(1), x); }

BUILTIN real smoothstep(real low, real high, real x) {
  real t = clamp((x - low) / (high - low), R(0), R(1));
  return t * t * mad(R(-2), t, R(3));
}
