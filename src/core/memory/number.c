#include "core/memory/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const offload_type_names[] = {"i8",  "u8",  "i16", "u16",  "i32",  "u32", "i64", "u64",
                                          "f16", "f32", "f64", "bool", "void", "c64", "c128"};

/* Rounds to nearest even, straight from the double so that nothing is rounded twice. */
static uint16_t to_half(double value) {
  uint16_t sign = signbit(value) ? 0x8000 : 0;
  double size = fabs(value);
  if (isnan(value)) return sign | 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  int exponent = size < 0x1p-14 ? -14 : ilogb(size);
  double scaled = ldexp(size, 10 - exponent), whole = floor(scaled);
  uint16_t units = (uint16_t)whole;
  if (scaled - whole > 0.5 || (scaled - whole == 0.5 && units % 2)) units++;
  return sign | (uint16_t)(((exponent + 14) << 10) + units);
}

static double from_half(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                : exponent     ? ldexp(1024 + fraction, exponent - 25)
                               : ldexp(fraction, -24);
  return bits & 0x8000 ? -size : size;
}

bool offload_exact_integer(offload_number number, int64_t *integer) {
  if (number.kind == OFFLOAD_INTEGER) {
    *integer = number.integer;
    return true;
  }
  if (number.kind != OFFLOAD_REAL || !(number.real >= -0x1p63 && number.real < 0x1p63))
    return false;
  *integer = (int64_t)number.real;
  return (double)*integer == number.real;
}

offload_text offload_number_text(offload_number number) {
  offload_text result;
  if (number.kind == OFFLOAD_TRUTH) {
    snprintf(result.text, sizeof result.text, "%s", number.integer ? "true" : "false");
  } else if (number.kind == OFFLOAD_INTEGER) {
    snprintf(result.text, sizeof result.text, "%" PRId64, number.integer);
  } else {
    for (int digits = 15; digits <= 17; digits++) {
      snprintf(result.text, sizeof result.text, "%.*g", digits, number.real);
      if (strtod(result.text, NULL) == number.real) break;
    }
    char *comma = strchr(result.text, ','); /* some locales' decimal point */
    if (comma) *comma = '.';
  }
  return result;
}

static offload_status to_integer(offload_type type, offload_number number, int64_t *integer) {
  static const struct {
    int64_t least, greatest;
  } limits[] = {
      [OFFLOAD_I8] = {INT8_MIN, INT8_MAX},
      [OFFLOAD_U8] = {0, UINT8_MAX},
      [OFFLOAD_I16] = {INT16_MIN, INT16_MAX},
      [OFFLOAD_U16] = {0, UINT16_MAX},
      [OFFLOAD_I32] = {INT32_MIN, INT32_MAX},
      [OFFLOAD_U32] = {0, UINT32_MAX},
      [OFFLOAD_I64] = {INT64_MIN, INT64_MAX},
      [OFFLOAD_U64] = {INT64_MIN, INT64_MAX},
      [OFFLOAD_BOOL] = {0, 1},
  };
  bool real = number.kind == OFFLOAD_REAL;
  if (real && number.real != floor(number.real))
    return offload_fail(OFFLOAD_INVALID, "%s is not an integer, as %s needs",
                        offload_number_text(number).text, offload_type_names[type]);
  if (real && type == OFFLOAD_U64) {
    if (number.real >= 0 && number.real < 0x1p64) {
      *integer = (int64_t)(uint64_t)number.real;
      return OFFLOAD_OK;
    }
  } else if (offload_exact_integer(number, integer) && *integer >= limits[type].least &&
             *integer <= limits[type].greatest) {
    return OFFLOAD_OK;
  }
  return offload_fail(OFFLOAD_INVALID, "%s is out of range for %s",
                      offload_number_text(number).text, offload_type_names[type]);
}

#define STORE(type, value) memcpy(to, &(type){(type)(value)}, sizeof(type))

offload_status offload_store_complex(offload_type type, const offload_number parts[2], void *to) {
  offload_type part = offload_part_type(type);
  if (parts[0].kind == OFFLOAD_TRUTH || parts[1].kind == OFFLOAD_TRUTH)
    return offload_fail(OFFLOAD_INVALID, "expected a number for %s, got a boolean",
                        offload_type_names[type]);
  OFFLOAD_TRY(offload_store_number(part, parts[0], to));
  return offload_store_number(part, parts[1], (char *)to + offload_type_size(part));
}

offload_status offload_store_number(offload_type type, offload_number number, void *to) {
  if (offload_is_complex(type)) return offload_store_complex(type, (offload_number[2]){number}, to);
  if (number.kind == OFFLOAD_TRUTH) {
    if (type != OFFLOAD_BOOL)
      return offload_fail(OFFLOAD_INVALID, "expected a number for %s, got a boolean",
                          offload_type_names[type]);
    number.kind = OFFLOAD_INTEGER;
  }
  bool real = number.kind == OFFLOAD_REAL;
  if (type == OFFLOAD_F32) {
    STORE(float, real ? (float)number.real : (float)number.integer);
  } else if (type == OFFLOAD_F64) {
    STORE(double, real ? number.real : (double)number.integer);
  } else if (type == OFFLOAD_F16) {
    STORE(uint16_t, to_half(real ? number.real : (double)number.integer));
  } else {
    int64_t integer = 0;
    OFFLOAD_TRY(to_integer(type, number, &integer));
    switch (offload_type_size(type)) {
    case 1: STORE(uint8_t, integer); break;
    case 2: STORE(uint16_t, integer); break;
    case 4: STORE(uint32_t, integer); break;
    default: STORE(int64_t, integer); break;
    }
  }
  return OFFLOAD_OK;
}

#define LOAD(type) (*(type *)memcpy(&(type){0}, from, sizeof(type)))

offload_number offload_load_number(offload_type type, const void *from) {
  switch (type) {
  case OFFLOAD_I8: return (offload_number){OFFLOAD_INTEGER, .integer = LOAD(int8_t)};
  case OFFLOAD_U8: return (offload_number){OFFLOAD_INTEGER, .integer = LOAD(uint8_t)};
  case OFFLOAD_I16: return (offload_number){OFFLOAD_INTEGER, .integer = LOAD(int16_t)};
  case OFFLOAD_U16: return (offload_number){OFFLOAD_INTEGER, .integer = LOAD(uint16_t)};
  case OFFLOAD_I32: return (offload_number){OFFLOAD_INTEGER, .integer = LOAD(int32_t)};
  case OFFLOAD_U32: return (offload_number){OFFLOAD_INTEGER, .integer = LOAD(uint32_t)};
  case OFFLOAD_F16: return (offload_number){OFFLOAD_REAL, .real = from_half(LOAD(uint16_t))};
  case OFFLOAD_F32: return (offload_number){OFFLOAD_REAL, .real = LOAD(float)};
  case OFFLOAD_F64: return (offload_number){OFFLOAD_REAL, .real = LOAD(double)};
  case OFFLOAD_BOOL: return (offload_number){OFFLOAD_TRUTH, .integer = LOAD(uint8_t) != 0};
  default: return (offload_number){OFFLOAD_INTEGER, .integer = LOAD(int64_t)};
  }
}
