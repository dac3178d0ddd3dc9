/* The geometric functions. */

BUILTIN real dot(real p, real q) { return p * q; }
BUILTIN real dot(VECTOR(2) p, VECTOR(2) q) { return mad(p.y, q.y, p.x * q.x); }
BUILTIN real dot(VECTOR(3) p, VECTOR(3) q) { return mad(p.z, q.z, dot(p.xy, q.xy)); }
BUILTIN real dot(VECTOR(4) p, VECTOR(4) q) { return mad(p.w, q.w, dot(p.xyz, q.xyz)); }

BUILTIN VECTOR(3) cross(VECTOR(3) p, VECTOR(3) q) { return p.yzx * q.zxy - p.zxy * q.yzx; }
BUILTIN VECTOR(4) cross(VECTOR(4) p, VECTOR(4) q) { return (VECTOR(4))(cross(p.xyz, q.xyz), R(0)); }

BUILTIN real length(real p) { return fabs(p); }
BUILTIN real distance(real p, real q) { return fabs(p - q); }
BUILTIN real normalize(real p) { return p == 0 || isnan(p) ? p : copysign(R(1), p); }

/* Scaling a vector by 2^result keeps the sum of its squares in range. */
HELPER signed_bits safe_scale(real square) {
  return square == R(INFINITY)                   ? BY_TYPE(-66, -514)
         : square < BY_TYPE(0x1p-100f, 0x1p-960) ? BY_TYPE(100, 600)
                                                 : 0;
}

#define GEOMETRIC(lanes)                                                                           \
  BUILTIN real length(VECTOR(lanes) p) {                                                           \
    signed_bits scale = safe_scale(dot(p, p));                                                     \
    p *= SUFFIXED(power_of_two)(scale);                                                            \
    return sqrt(dot(p, p)) * SUFFIXED(power_of_two)(-scale);                                       \
  }                                                                                                \
  BUILTIN real distance(VECTOR(lanes) p, VECTOR(lanes) q) { return length(p - q); }                \
  BUILTIN VECTOR(lanes) normalize(VECTOR(lanes) p) {                                               \
    p *= SUFFIXED(power_of_two)(safe_scale(dot(p, p)));                                            \
    bool infinite = isinf(dot(p, p));                                                              \
    _Pragma("unroll") for (int i = 0; i < lanes; i++) p[i] =                                       \
        infinite ? copysign(isinf(p[i]) ? R(1) : R(0), p[i]) : p[i];                               \
    real square = dot(p, p);                                                                       \
    return p * rsqrt(square == 0 ? R(1) : square);                                                 \
  }

GEOMETRIC(2)
GEOMETRIC(3)
GEOMETRIC(4)

#if REAL_BITS == 32
#define FAST_GEOMETRIC(T)                                                                          \
  BUILTIN float fast_length(T p) { return sqrt(dot(p, p)); }                                       \
  BUILTIN float fast_distance(T p, T q) { return fast_length(p - q); }                             \
  BUILTIN T fast_normalize(T p) {                                                                  \
    float square = dot(p, p);                                                                      \
    return p * rsqrt(square == 0 ? 1.0f : square);                                                 \
  }

FAST_GEOMETRIC(float)
FAST_GEOMETRIC(float2)
FAST_GEOMETRIC(float3)
FAST_GEOMETRIC(float4)
#endif
