/* Functions that trade accuracy for speed. A native_ or half_ function that is not here
 * is the accurate one, and with fast_math each native_ one here replaces that. */

BUILTIN float half_divide(float x, float y) { return x / y; }
BUILTIN float half_recip(float x) { return 1 / x; }

#ifdef CUDA

#define NATIVE(name, symbol)                                                                       \
  __attribute__((const)) float fast_##name(float) __asm(symbol);                                   \
  BUILTIN float native_##name(float x) { return fast_##name(x); }

NATIVE(sin, "__nv_fast_sinf")
NATIVE(cos, "__nv_fast_cosf")
NATIVE(tan, "__nv_fast_tanf")
NATIVE(exp, "__nv_fast_expf")
NATIVE(exp10, "__nv_fast_exp10f")
NATIVE(log, "__nv_fast_logf")
NATIVE(log2, "__nv_fast_log2f")
NATIVE(log10, "__nv_fast_log10f")
NATIVE(sqrt, "llvm.nvvm.sqrt.approx.f")

__attribute__((const)) float fast_divide(float, float) __asm("__nv_fast_fdividef");
BUILTIN float native_divide(float x, float y) { return fast_divide(x, y); }
BUILTIN float native_recip(float x) { return fast_divide(1, x); }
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
