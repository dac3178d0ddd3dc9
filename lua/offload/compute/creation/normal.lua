--- The source of Box and Muller's transform for floats, which dev:random and Lua kernels share.
---
--- Its arguments are fractions in [0, 1), so it needs none of the special cases of `log`, `sinpi` and `cospi`.
--- The polynomials are least-squares fits at Chebyshev's points.
return [[
static inline float2 $name(float u, float turn) {
  // -2 log(1 - u), from 1 - u = 2^e (1 + f) with f within a third of 0.
  int bits = as_int(1 - u), e = (bits - 0x3f2aaaab) >> 23;
  float f = as_float(bits - e * (1 << 23)) - 1;
  float p = fma(fma(fma(0.260922072f, f, -0.281746573f), f, 0.242832592f), f, -0.279614188f);
  p = fma(fma(fma(p, f, 0.333691861f), f, -0.400248537f), f, 0.499992762f);
  p = fma(fma(fma(p, f, -0.666663159f), f, 1.00000004f), f, -2.00000001f);
  float radius = sqrt(fabs(fma(p, f, -1.38629436f * e)));
  // The angle is so many quarter turns, and r more.
  int quarters = (int)fma(turn, 4.0f, 0.5f);
  float r = fma(turn, 4.0f, -(float)quarters), z = r * r;
  float s = fma(fma(fma(-0.0046021631f, z, 0.0796802229f), z, -0.645963478f), z, 1.57079632f);
  float c = fma(fma(fma(0.000903629885f, z, -0.0208600704f), z, 0.253669204f), z, -1.23370054f);
  c = fma(c, z, 1.0f);
  float x = quarters & 1 ? s * r : c, y = quarters & 1 ? c : s * r;
  return (float2)(((quarters + 1) & 2 ? -radius : radius) * x, (quarters & 2 ? -radius : radius) * y);
}
]]
