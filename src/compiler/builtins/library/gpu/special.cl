/* The error functions and the gamma functions. */

/* These fit -ln(erfc(a)) / a, up to where erf(a) rounds to 1. */
BUILTIN real erf(real x) {
  real a = fabs(confine(x, BY_TYPE(3.92f, 5.93)));
#if REAL_BITS == 32
  real p = POLYNOMIAL(a, 1.1283792f, 0.63661647f, 0.10281441f, -0.019321727f, 0.00020573706f,
                      0.0012517251f, -0.00038099027f, 4.07061e-05f);
#else
  real p = POLYNOMIAL(
      a, 1.1283791670955123, 0.6366197723676525, 0.10277260329770026, -0.01912844690980246,
      -0.00020919585909522317, 0.0016962150206897208, -0.000590167981427764, 2.602494333420904e-05,
      6.412295974752294e-05, -2.9024211449386004e-05, 2.3864162354794036e-06,
      3.9984766751612904e-06, -2.7892185846784158e-06, 1.0879120156727903e-06,
      -2.9430101283317443e-07, 5.685575861142479e-08, -7.476137203706432e-09, 5.450674499567399e-10,
      5.51517547898297e-12, -5.656290372329023e-12, 5.285781618817267e-13, -1.77582837390636e-14);
#endif
  signed_bits k;
  real power = -a * p, n = round_product(power, R(M_LOG2E), &k);
  return copysign(join_expm1(expm1_near_zero(fma(n, -R(M_LN2), power)), k), x);
}

/* These fit (a + centre) e^(a^2) erfc(a), up to where erfc(a) rounds to 0. */
BUILTIN real erfc(real x) {
  real a = fabs(confine(x, BY_TYPE(10.1f, 27.3))), centre = BY_TYPE(2, 4), square = a * a;
  real inverse = quick_reciprocal(a + centre), t = fma(2 * a, inverse, R(-1));
#if REAL_BITS == 32
  real p = POLYNOMIAL(t, 1.0215827f, -0.68716097f, 0.2794696f, -0.036435224f, -0.021483496f,
                      0.0064375303f, 0.0029790043f, -0.00075506954f, -0.0004616904f);
#else
  real p = POLYNOMIAL(t, 1.0959956610004913, -0.9765487290808846, 0.7732087022652189,
                      -0.5408538313129592, 0.33085158787887703, -0.17401093724832212,
                      0.07638151489256892, -0.0263700532254716, 0.0061120558300805285,
                      -0.0002809597147286584, -0.0004550537877587515, 0.00017681651131276564,
                      -3.6307101286951143e-06, -1.8870635269648383e-05, 4.682817584213799e-06,
                      1.4396032998726798e-06, -8.273408673046968e-07, -8.902031359864553e-08,
                      1.0634828638278384e-07, 6.011229207108643e-09, -7.306460386754749e-09);
#endif
  real result = p * inverse * exp_plus(-square, fma(-a, a, square));
  return x < 0 ? 2 - result : result;
}

/* The gamma functions go by Stirling's series from this size, and by recurrence below it. */
#define STIRLING R(2.5)

/* For |x| < STIRLING, gamma(x) is e^result / divisor. The polynomials fit ln(gamma(2 + t)) / t. */
HELPER real split_small_gamma(real x, real *divisor) {
  real n = rint(x), t = x - n;
  *divisor = n < 2 ? x : 1;
#pragma nounroll
  while (++n < 2) *divisor *= t + n;
#if REAL_BITS == 32
  return t * POLYNOMIAL(t, 0.42278433f, 0.322467f, -0.06735328f, 0.020582024f, -0.007366285f,
                        0.0028756706f, -0.0013129258f, 0.00057757134f);
#else
  return t * POLYNOMIAL(t, 0.42278433509846713, 0.32246703342411326, -0.0673523010531956,
                        0.02058080842777741, -0.007385551028939124, 0.0028905103312030504,
                        -0.0011927539008812643, 0.0005096695111266679, -0.00022315497932162183,
                        9.94577310759068e-05, -4.492371164568459e-05, 2.0505153576657835e-05,
                        -9.456363752141568e-06, 4.3865946565157174e-06, -1.974125904953477e-06,
                        9.157195152055736e-07, -5.813119527090572e-07, 2.8282893936172506e-07);
#endif
}

/* ln(gamma(a)) - (a - 0.5)(ln(a) - 1), for a >= STIRLING. */
HELPER real stirling_rest(real a) {
  real u = quick_reciprocal(min(a, R(0x1p100))), z = u * u;
#if REAL_BITS == 32
  real p = POLYNOMIAL(z, 0.08333315f, -0.0027681827f, 0.00066277635f);
#else
  real p = POLYNOMIAL(z, 0.0833333333333327, -0.002777777777336327, 0.0007936507014465495,
                      -0.0005952290819637588, 0.0008412491878910899, -0.0018997850621953905,
                      0.00598131243638805, -0.022024562422195696, 0.07737353886157329,
                      -0.21477570071767751, 0.38975243926782943, -0.3346592641199019);
#endif
  return fma(u, p, R(0.41893853320467274178));
}

BUILTIN real sinpi(real x);

/* For a negative x, gamma(x) gamma(-x) = pi / (-x sin(pi x)). */
BUILTIN real lgamma(real x) {
  real a = fabs(x), divisor;
  if (a < STIRLING) {
    real power = split_small_gamma(x, &divisor);
    return power - log(fabs(divisor));
  }
  real result = fma(a - R(0.5), log(a) - 1, stirling_rest(a));
  if (RARELY(x < 0))
    result = x == floor(x) ? R(INFINITY) : -log(a * fabs(sinpi(x)) * R(M_1_PI)) - result;
  return result;
}

/* The exponential is taken as two equal factors, as a whole one could leave the range. */
BUILTIN real tgamma(real x) {
  if (RARELY(x < 0 && x == floor(x))) return R(NAN);
  real a = fabs(confine(x, BY_TYPE(50, 200))), divisor, low;
  if (a < STIRLING) {
    real power = split_small_gamma(x, &divisor);
    return exp(power) / divisor;
  }
  real high = split_exact_log(a, &low) - 1, weight = fma(a, R(0.5), R(-0.25));
  real product = weight * high, rest = R(0.5) * stirling_rest(a), power = product + rest;
  real small = fma(weight, low, fma(weight, high, -product)) + (product - power + rest);
  real root = exp_plus(x < 0 ? -power : power, x < 0 ? -small : small);
  return RARELY(x < 0) ? root * quick_divide(R(M_PI), a * sinpi(x)) * root : root * root;
}
