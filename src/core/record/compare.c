#include "core/record/compare.h"

#include <math.h>
#include <string.h>

double offload_default_tolerance(offload_type type) {
  type = offload_part_type(type);
  return type == OFFLOAD_F16 ? 1e-2 : type == OFFLOAD_F32 ? 1e-5 : 1e-12;
}

/* A recording's bytes have no alignment. */
static offload_number element(offload_type type, const void *bytes, uint64_t index) {
  uint64_t aligned = 0;
  memcpy(&aligned, (const char *)bytes + index * offload_type_size(type), offload_type_size(type));
  return offload_load_number(type, &aligned);
}

/* A small result of cancellation carries the error of its operands, which this stands in for. */
static double least_scale(offload_type type, const void *expected, uint64_t count) {
  double scale = 0;
  for (uint64_t i = 0; i < count && scale < 1; i++) {
    double magnitude = fabs(element(type, expected, i).real);
    if (isfinite(magnitude) && magnitude > scale) scale = magnitude;
  }
  return fmin(scale, 1);
}

static double error_of(double expected, double got, double scale) {
  if (expected == got) return 0;
  if (!isfinite(expected) || !isfinite(got)) return INFINITY;
  double divisor = fmax(fabs(expected), scale);
  return divisor > 0 ? fabs(got - expected) / divisor : INFINITY;
}

offload_comparison offload_compare(offload_type type, const void *expected, const void *got,
                                   uint64_t size, double tolerance) {
  offload_comparison result = {0};
  if (memcmp(expected, got, size) == 0) return result;
  type = offload_part_type(type);
  if (type == OFFLOAD_OPAQUE || type == OFFLOAD_BOOL || size % offload_type_size(type))
    type = OFFLOAD_U8;
  uint64_t width = offload_type_size(type), count = size / width;
  bool real = type == OFFLOAD_F16 || type == OFFLOAD_F32 || type == OFFLOAD_F64;
  double scale = real ? least_scale(type, expected, count) : 0;
  for (uint64_t i = 0; i < count && (real || !result.differs); i++) {
    if (memcmp((const char *)expected + i * width, (const char *)got + i * width, width) == 0)
      continue;
    offload_number wanted = element(type, expected, i), found = element(type, got, i);
    if (real) {
      if (isnan(wanted.real) && isnan(found.real)) continue;
      double error = error_of(wanted.real, found.real, scale);
      result.max_error = fmax(result.max_error, error);
      if (tolerance > 0 && error <= tolerance) continue;
    }
    if (!result.differs) result = (offload_comparison){true, i, wanted, found, result.max_error};
  }
  return result;
}
