/* fmod and remainder, which are exact. */

/* One digit of a long division. It leaves three bits of a fraction spare, so that the approximate
 * division of fast_math serves too. */
HELPER real divide_once(real a, real b, real *digit) {
  real whole = rint(a / b), rest = fma(-whole, b, a);
  *digit = rest < 0 ? whole - 1 : whole;
  return rest < 0 ? rest + b : rest;
}

/* a modulo b, for sizes. `digit` is odd if the quotient is. */
HELPER real modulo(real a, real b, real *digit) {
  *digit = 0;
  if (RARELY(!(isfinite(a) && b > 0))) return R(NAN);
#pragma nounroll
  while (RARELY(a > b * SUFFIXED(power_of_two)(FRACTION_BITS - 3)))
    a = divide_once(a, ldexp(b, ilogb(a) - ilogb(b) - (FRACTION_BITS - 5)), digit);
  real rest = divide_once(a, b, digit);
  return a < b ? a : rest;
}

BUILTIN real fmod(real x, real y) {
  real digit;
  return copysign(modulo(fabs(x), fabs(y), &digit), x);
}

BUILTIN real remainder(real x, real y) {
  real digit, rest = modulo(fabs(x), fabs(y), &digit), other = fabs(y) - rest;
  bool odd = AS(bits, digit + ROUNDER) & 1;
  return flip_sign(rest > other || (rest == other && odd) ? -other : rest, (uint)signbit(x));
}
