#include "plugins/host/processor.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#if defined(__x86_64__)
static const char *const processors[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* The levels of the x86-64 psABI. The compiler's own test for AVX also asks the system. */
static size_t best_processor(void) {
  unsigned unused = 0, basic = 0, extended = 0, structured = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &extended, &unused);
  __get_cpuid_count(7, 0, &unused, &structured, &unused, &unused);
  if (!has_all(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B))
    return 0;
  if (!__builtin_cpu_supports("avx2") || !has_all(basic, bit_FMA | bit_F16C | bit_MOVBE) ||
      !has_all(structured, bit_BMI | bit_BMI2) || !has_all(extended, bit_LZCNT))
    return 1;
  if (!__builtin_cpu_supports("avx512f") ||
      !has_all(structured, bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL))
    return 2;
  return 3;
}
#else
#if defined(__aarch64__)
static const char *const processors[] = {"aarch64"};
#else
static const char *const processors[] = {"unknown"};
#endif
static size_t best_processor(void) { return 0; }
#endif

static size_t find_processor(const char *name) {
  size_t level = 0;
  while (level < OFFLOAD_LENGTH(processors) && strcmp(processors[level], name) != 0) level++;
  return level;
}

offload_status offload_host_processor(const char **name) {
  /* A virtual machine takes tens of microseconds to answer each query. */
  static _Atomic(const char *) chosen;
  if (!chosen) {
    const char *asked = getenv("OFFLOAD_HOST_CPU");
    size_t best = best_processor(), level = asked && *asked ? find_processor(asked) : best;
    if (level > best)
      return offload_fail(OFFLOAD_INVALID, "OFFLOAD_HOST_CPU is '%s', but this CPU runs %s to %s",
                          asked, processors[0], processors[best]);
    chosen = processors[level];
  }
  *name = chosen;
  return OFFLOAD_OK;
}

offload_status offload_host_check_processor(const char *needed) {
  const char *ours = NULL;
  OFFLOAD_TRY(offload_host_processor(&ours));
  if (find_processor(needed) > find_processor(ours))
    return offload_fail(OFFLOAD_UNSUPPORTED, "the code needs an %s CPU, and this one is %s", needed,
                        ours);
  return OFFLOAD_OK;
}
