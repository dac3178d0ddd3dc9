/* The built-in library, compiled with HOST defined, with CUDA, and with CUDA and LIBDEVICE.
 *
 * It is compiled without clang's declarations, so each function comes after all that it
 * calls, and it calls nothing that offload-cc generates. */
#pragma OPENCL FP_CONTRACT OFF
#include <opencl-c-base.h>

#define BUILTIN __attribute__((overloadable))
#define HELPER static __attribute__((overloadable, always_inline))
#define AS(type, value) __builtin_astype((value), type)

/* What each target lowers for itself. */
BUILTIN __attribute__((const)) size_t get_global_id(uint);
BUILTIN __attribute__((const)) size_t get_global_size(uint);
BUILTIN __attribute__((const)) size_t get_global_offset(uint);
BUILTIN __attribute__((const)) size_t get_local_id(uint);
BUILTIN __attribute__((const)) size_t get_local_size(uint);
BUILTIN void barrier(cl_mem_fence_flags);

#include "integer.cl"
#ifdef CUDA
#include "gpu/approximate.cl"
#endif

/* Some functions of float work in double. */
#define REAL_BITS 64
#include "real.cl"
#define REAL_BITS 32
#include "real.cl"

#include "half.cl"
#include "native.cl"

#include "group.cl"
#include "subgroup.cl"

#include "collectives.cl"

#include "channel.cl"
