/* sin, cos and tan. */

#if REAL_BITS == 64

/* The bits of 1 / pi, after 64 zeros. */
static constant ulong INVERSE_PI[] = {0,
                                      0x517cc1b727220a94,
                                      0xfe13abe8fa9a6ee0,
                                      0x6db14acc9e21c820,
                                      0xff28b1d5ef5de2b0,
                                      0xdb92371d2126e970,
                                      0x0324977504e8c90e,
                                      0x7f0ef58e5894d39f,
                                      0x74411afa975da242,
                                      0x74ce38135a2fbf20,
                                      0x9cc8eb1cc1a99cfa,
                                      0x4e422fc5defc941d,
                                      0x8ffc4bffef02cc07,
                                      0xf79788c5ad05368f,
                                      0xb69b3f6793e584db,
                                      0xa7a31fb34f2ff516,
                                      0xba93dd63f5f2f8bd,
                                      0x9e839cfbc5294975,
                                      0x35fdafd88fc6ae84,
                                      0x2b0198237e3db5d5};

HELPER ulong inverse_pi_from(uint bit) {
  return INVERSE_PI[bit / 64] << bit % 64 | INVERSE_PI[bit / 64 + 1] >> 1 >> (63 - bit % 64);
}

/* As `reduce`, for a finite size of at least 2^17. Only size / step modulo 2 matters, and the
 * size is a multiple of a power of two, so the leading bits of 1 / pi can be left out. */
HELPER double reduce_large(double size, uint steps_in_pi, bool half_phase, uint *k) {
  ulong digits = (AS(ulong, size) & 0xfffffffffffff) | 1UL << 52;
  uint first = (uint)(AS(ulong, size) >> 52) - 1075 + 62 + steps_in_pi;
  ulong middle = inverse_pi_from(first + 64),
        carried = mul_hi(digits, inverse_pi_from(first + 128));
  ulong low = digits * middle + carried;
  ulong high = digits * inverse_pi_from(first) + mul_hi(digits, middle) + (low < carried);
  high += (ulong)half_phase << 62;
  *k = (uint)((high + (1UL << 62)) >> 63);
  double upper = (double)(long)(high << 1 & ~0x7ffUL), lower = (double)(high << 54 | low >> 10);
  double step = 0x1p-64 / steps_in_pi;
  return fma(upper, M_PI * step, fma(upper, PI_LOW * step, lower * (M_PI * 0x1p-53 * step)));
}

#endif

/* Gives r, and the low bit of k, such that size + phase step = k step + r. The step is pi or half
 * of it, and the phase is 0 or 0.5. */
HELPER real reduce(real size, uint steps_in_pi, real phase, uint *k) {
  real inverse = R(M_1_PI) * (real)steps_in_pi, step = -1 / (real)steps_in_pi;
  real shifted = phase == 0 ? fma(size, inverse, ROUNDER) : fma(size, inverse, phase) + ROUNDER;
  real turns = shifted - ROUNDER - phase;
  real r =
      fma(turns, step * PI_LOWEST, fma(turns, step * PI_LOW, fma(turns, step * R(M_PI), size)));
  *k = (uint)AS(bits, shifted);
  if (RARELY(size >= BY_TYPE(0x1p17f, 0x1p36)) && isfinite(size))
    r = (real)reduce_large(size, steps_in_pi, phase != 0, k);
  return r;
}

BUILTIN real sin(real x) {
  uint k;
  real r = reduce(fabs(x), 1, R(0), &k);
  return flip_sign(sin_near_zero(r), k ^ (uint)signbit(x));
}

BUILTIN real cos(real x) {
  uint k;
  real r = reduce(fabs(x), 1, R(0.5), &k);
  return flip_sign(sin_near_zero(r), k);
}

/* The polynomial serves up to 0.8 in float, and 0.786 in double. */
BUILTIN real tan(real x) {
  uint k;
  real r = reduce(fabs(x), 2, R(0), &k), z = r * r;
#if REAL_BITS == 32
  real p = POLYNOMIAL(z, 0.33333355f, 0.1333246f, 0.054083426f, 0.021158831f, 0.011159989f,
                      -0.0003262599f, 0.004583419f);
#else
  real p = POLYNOMIAL(z, 0.3333333333333277, 0.1333333333341577, 0.05396825392611143,
                      0.021869489622607194, 0.008863218968531442, 0.003592290882204732,
                      0.0014547467805676975, 0.0005951127758413006, 0.00022223540413994448,
                      0.00013682852534451184, -2.6820692325945878e-05, 8.985824690178984e-05,
                      -4.509906617584964e-05, 2.091754646719545e-05);
#endif
  real near = fma(r * z, p, r), far = quick_reciprocal(-near);
  return flip_sign(k & 1 ? far : near, (uint)signbit(x));
}
