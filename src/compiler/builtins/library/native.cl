/* Functions that trade accuracy for speed. A native_ or half_ function that is not here
 * is the accurate one, and with fast_math each native_ one here replaces that. */

BUILTIN float half_divide(float x, float y) { return x / y; }
BUILTIN float half_recip(float x) { return 1 / x; }

#ifdef CUDA

BUILTIN float native_divide(float x, float y) { return approximate_divide(x, y); }
BUILTIN float native_recip(float x) { return approximate_divide(1, x); }
BUILTIN float native_sqrt(float x) { return approximate_sqrt(x); }
BUILTIN float native_sin(float x) { return approximate_sin(x); }
BUILTIN float native_cos(float x) { return approximate_cos(x); }
BUILTIN float native_tan(float x) { return approximate_divide(native_sin(x), native_cos(x)); }
BUILTIN float native_exp(float x) { return approximate_exp2(x * M_LOG2E_F); }
BUILTIN float native_exp10(float x) { return approximate_exp2(x * (float)(M_LN10 / M_LN2)); }
BUILTIN float native_log2(float x) { return approximate_log2(x); }
BUILTIN float native_log(float x) { return approximate_log2(x) * M_LN2_F; }
BUILTIN float native_log10(float x) { return approximate_log2(x) * (float)(M_LN2 / M_LN10); }
BUILTIN float native_powr(float x, float y) { return exp2(y * native_log2(x)); }

#else

BUILTIN float native_divide(float x, float y) { return x / y; }
BUILTIN float native_recip(float x) { return 1 / x; }
BUILTIN float native_powr(float x, float y) { return exp2(y * log2(x)); }

/* sin(x + phase pi). It loses accuracy as |x| passes 2^20, but stays within [-1, 1]. */
HELPER float quick_sin(float x, float phase) {
  uint k;
  float r = confine(reduce_small(x, phase, &k), 1.79f);
  return flip_sign(sin_near_zero(r), k);
}

BUILTIN float native_sin(float x) { return quick_sin(x, 0); }
BUILTIN float native_cos(float x) { return quick_sin(x, 0.5f); }
BUILTIN float native_tan(float x) { return native_sin(x) / native_cos(x); }

#endif
