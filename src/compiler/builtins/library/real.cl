/* Everything for one floating-point type. REAL_BITS says which. */

#if REAL_BITS == 32
#define real float
#define bits uint
#define signed_bits int
#define VECTOR(lanes) float##lanes
#define BY_TYPE(for_float, for_double) for_float
#define SUFFIXED(name) name##f
#define SUFFIX "f"
#else
#define real double
#define bits ulong
#define signed_bits long
#define VECTOR(lanes) double##lanes
#define BY_TYPE(for_float, for_double) for_double
#define SUFFIXED(name) name
#define SUFFIX ""
#endif

#define R(constant) ((real)(constant))
#define FRACTION_BITS BY_TYPE(23, 52)
#define BIAS BY_TYPE(127, 1023)
#define SMALLEST_NORMAL BY_TYPE(FLT_MIN, DBL_MIN)
#define SIGN_BIT ((bits)1 << (REAL_BITS - 1))

#include "exact.cl"
#include "series.cl"
#ifdef HOST
#include "exponential.cl"
#include "system.cl"
#if REAL_BITS == 32
#include "inverse.cl"

#include "float.cl"
#endif
#elif defined LIBDEVICE
#include "system.cl"
#else
#include "exponential.cl"
#include "gpu/exponential.cl"
#include "gpu/remainder.cl"
#include "gpu/special.cl"
#include "gpu/trigonometric.cl"
#include "inverse.cl"
#endif
#include "derived.cl"
#include "geometric.cl"

#undef REAL_BITS
#undef real
#undef bits
#undef signed_bits
#undef VECTOR
#undef BY_TYPE
#undef SUFFIXED
#undef SUFFIX
