/* The integer functions. U is T's unsigned type. */

#define INTEGER_FUNCTIONS(T, U, BITS, LOWEST, HIGHEST)                                             \
  BUILTIN T min(T x, T y) { return y < x ? y : x; }                                                \
  BUILTIN T max(T x, T y) { return x < y ? y : x; }                                                \
  BUILTIN T clamp(T x, T low, T high) { return min(max(x, low), high); }                           \
  BUILTIN U abs_diff(T x, T y) { return (U)((U)max(x, y) - (U)min(x, y)); }                        \
  BUILTIN U abs(T x) { return x > 0 ? (U)x : (U)(0 - (U)x); }                                      \
  BUILTIN T hadd(T x, T y) { return (T)((x & y) + ((x ^ y) >> 1)); }                               \
  BUILTIN T rhadd(T x, T y) { return (T)((x | y) - ((x ^ y) >> 1)); }                              \
  BUILTIN T add_sat(T x, T y) {                                                                    \
    T sum;                                                                                         \
    return !__builtin_add_overflow(x, y, &sum) ? sum : y > 0 ? (T)HIGHEST : (T)LOWEST;             \
  }                                                                                                \
  BUILTIN T sub_sat(T x, T y) {                                                                    \
    T difference;                                                                                  \
    return !__builtin_sub_overflow(x, y, &difference) ? difference                                 \
           : y > 0                                    ? (T)LOWEST                                  \
                                                      : (T)HIGHEST;                                                                   \
  }                                                                                                \
  BUILTIN T rotate(T x, T count) { return (T)__builtin_rotateleft##BITS((U)x, (U)count); }         \
  BUILTIN T popcount(T x) {                                                                        \
    return (T)(BITS == 64 ? __builtin_popcountl((U)x) : __builtin_popcount((uint)(U)x));           \
  }                                                                                                \
  BUILTIN T clz(T x) {                                                                             \
    return (T)(x == 0       ? BITS                                                                 \
               : BITS == 64 ? __builtin_clzl((U)x)                                                 \
                            : __builtin_clz((uint)(U)x) - (32 - BITS));                            \
  }                                                                                                \
  BUILTIN T ctz(T x) {                                                                             \
    return (T)(x == 0 ? BITS : BITS == 64 ? __builtin_ctzl((U)x) : __builtin_ctz((uint)(U)x));     \
  }                                                                                                \
  BUILTIN T mul_hi(T x, T y);                                                                      \
  BUILTIN T mad_hi(T x, T y, T z) { return (T)((U)mul_hi(x, y) + (U)z); }

INTEGER_FUNCTIONS(char, uchar, 8, CHAR_MIN, CHAR_MAX)
INTEGER_FUNCTIONS(uchar, uchar, 8, 0, UCHAR_MAX)
INTEGER_FUNCTIONS(short, ushort, 16, SHRT_MIN, SHRT_MAX)
INTEGER_FUNCTIONS(ushort, ushort, 16, 0, USHRT_MAX)
INTEGER_FUNCTIONS(int, uint, 32, INT_MIN, INT_MAX)
INTEGER_FUNCTIONS(uint, uint, 32, 0, UINT_MAX)
INTEGER_FUNCTIONS(long, ulong, 64, LONG_MIN, LONG_MAX)
INTEGER_FUNCTIONS(ulong, ulong, 64, 0, ULONG_MAX)

/* WIDE has twice T's bits, and T's sign. */
#define WIDENING_FUNCTIONS(T, U, WIDE, BITS, LOWEST, HIGHEST)                                      \
  BUILTIN T mul_hi(T x, T y) { return (T)((WIDE)x * (WIDE)y >> BITS); }                            \
  BUILTIN T mad_sat(T x, T y, T z) {                                                               \
    return (T)clamp((WIDE)((WIDE)x * (WIDE)y + (WIDE)z), (WIDE)LOWEST, (WIDE)HIGHEST);             \
  }                                                                                                \
  BUILTIN WIDE upsample(T high, U low) { return (WIDE)((ulong)high << BITS | low); }

WIDENING_FUNCTIONS(char, uchar, short, 8, CHAR_MIN, CHAR_MAX)
WIDENING_FUNCTIONS(uchar, uchar, ushort, 8, 0, UCHAR_MAX)
WIDENING_FUNCTIONS(short, ushort, int, 16, SHRT_MIN, SHRT_MAX)
WIDENING_FUNCTIONS(ushort, ushort, uint, 16, 0, USHRT_MAX)
WIDENING_FUNCTIONS(int, uint, long, 32, INT_MIN, INT_MAX)
WIDENING_FUNCTIONS(uint, uint, ulong, 32, 0, UINT_MAX)

BUILTIN long mul_hi(long x, long y) { return (long)((_BitInt(128))x * y >> 64); }
BUILTIN ulong mul_hi(ulong x, ulong y) { return (ulong)((unsigned _BitInt(128))x * y >> 64); }

BUILTIN long mad_sat(long x, long y, long z) {
  ulong low = (ulong)x * (ulong)y + (ulong)z;
  long high = mul_hi(x, y) + (z >> 63) + (low < (ulong)z);
  return high == (long)low >> 63 ? (long)low : high < 0 ? LONG_MIN : LONG_MAX;
}

BUILTIN ulong mad_sat(ulong x, ulong y, ulong z) {
  return mul_hi(x, y) ? ULONG_MAX : add_sat(x * y, z);
}

/* Operands beyond 24 bits may give anything, and a full product costs no more. */
BUILTIN uint mul24(uint x, uint y) { return x * y; }
BUILTIN int mul24(int x, int y) { return (int)((uint)x * (uint)y); }
BUILTIN uint mad24(uint x, uint y, uint z) { return x * y + z; }
BUILTIN int mad24(int x, int y, int z) { return (int)((uint)x * (uint)y + (uint)z); }

/* Dot products of four bytes. `signs` has a letter for each operand, and R is the result's type. */
#define BYTE_PRODUCTS(A, B, R, signs)                                                              \
  BUILTIN R dot(A##4 a, B##4 b) { return (R)(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w); }     \
  BUILTIN R dot_acc_sat(A##4 a, B##4 b, R sum) { return add_sat(dot(a, b), sum); }                 \
  BUILTIN R dot_4x8packed_##signs##_##R(uint a, uint b) { return dot(AS(A##4, a), AS(B##4, b)); }  \
  BUILTIN R dot_acc_sat_4x8packed_##signs##_##R(uint a, uint b, R sum) {                           \
    return dot_acc_sat(AS(A##4, a), AS(B##4, b), sum);                                             \
  }

BYTE_PRODUCTS(uchar, uchar, uint, uu)
BYTE_PRODUCTS(char, char, int, ss)
BYTE_PRODUCTS(uchar, char, int, us)
BYTE_PRODUCTS(char, uchar, int, su)
