/* The few functions of half for which computing in float would be wrong. */

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

BUILTIN int isnormal(half x) { return isfinite((float)x) && fabs((float)x) >= 0x1p-14f; }
BUILTIN half nan(ushort code) { return AS(half, (ushort)(0x7e00 | (code & 0x1ff))); }

BUILTIN half fract(half x, half *whole) {
  float wide_whole, fraction = fract((float)x, &wide_whole);
  *whole = (half)wide_whole;
  return (half)(fraction > 0x1.ffcp-1f ? 0x1.ffcp-1f : fraction);
}

BUILTIN half nextafter(half x, half y) {
  float from = x, to = y;
  ushort next = (ushort)(AS(ushort, x) + ((from < to) == (from > 0) ? 1 : -1));
  if (from == 0) next = (AS(ushort, y) & 0x8000) | 1;
  return isunordered(from, to) ? (half)NAN : from == to ? y : AS(half, next);
}

/* The product is exact. A sum that is not is made odd, so that it rounds only once. */
BUILTIN half fma(half x, half y, half z) {
  float product = (float)x * (float)y, addend = z, sum = product + addend;
  float part = sum - product, lost = (product - (sum - part)) + (addend - part);
  uint odd = (AS(uint, sum) - (signbit(lost) != signbit(sum))) | 1;
  return (half)(islessgreater(lost, 0.0f) ? AS(float, odd) : sum);
}
