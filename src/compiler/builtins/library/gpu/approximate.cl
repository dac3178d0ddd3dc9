/* The GPU's approximate instructions. Each is within two ulps, except as noted. The "normal" ones
 * take a subnormal argument or result for zero, and are the faster for it. */

#define INSTRUCTION(type, name, symbol)                                                            \
  __attribute__((const)) type name(type) __asm("llvm.nvvm." symbol)

INSTRUCTION(float, approximate_exp2, "ex2.approx.f");
INSTRUCTION(float, approximate_normal_exp2, "ex2.approx.ftz.f");
INSTRUCTION(float, approximate_sqrt, "sqrt.approx.f");
INSTRUCTION(float, approximate_rsqrtf, "rsqrt.approx.f");
INSTRUCTION(double, approximate_rsqrt, "rsqrt.approx.d");
INSTRUCTION(float, approximate_normal_reciprocalf, "rcp.approx.ftz.f");

/* This has about 20 correct bits. */
INSTRUCTION(double, approximate_normal_reciprocal, "rcp.approx.ftz.d");

/* The error of these is absolute, not relative: about 2^-21. */
INSTRUCTION(float, approximate_log2, "lg2.approx.f");
INSTRUCTION(float, approximate_sin, "sin.approx.f");
INSTRUCTION(float, approximate_cos, "cos.approx.f");

__attribute__((const)) float approximate_divide(float, float) __asm("llvm.nvvm.div.approx.f");
