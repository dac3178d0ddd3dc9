#include "language/interval.h"

#include <string.h>

typedef offload_interval interval;
__extension__ typedef __int128 wide;

static const interval undefined = {INT64_MIN, INT64_MAX, 1, .undefined = true, .wrapped = true};

/* ---- Making intervals ---- */

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static uint64_t distance(int64_t a, int64_t b) {
  return (uint64_t)larger(a, b) - (uint64_t)smaller(a, b);
}

static int64_t greatest(unsigned width) { return INT64_MAX >> (64 - width); }

static int64_t extend_sign(uint64_t bits, unsigned width) {
  return (int64_t)(bits << (64 - width)) >> (64 - width);
}

static uint64_t low_bits(int64_t value, unsigned width) {
  return (uint64_t)value & (UINT64_MAX >> (64 - width));
}

static inline uint64_t common_divisor(uint64_t a, uint64_t b) {
  while (b) {
    uint64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

static interval single(int64_t value) { return (interval){.low = value, .high = value}; }

static interval between(int64_t low, int64_t high) {
  return (interval){.low = low, .high = high, .stride = low != high};
}

static interval anything(unsigned width) {
  if (width == 1) return between(0, 1);
  return (interval){-greatest(width) - 1, greatest(width), 1, .wrapped = true};
}

/* The exact results of an operation, in the term's width. */
static inline interval fit(const offload_term *term, wide low, wide high, uint64_t stride) {
  int64_t most = greatest(term->width);
  if (low >= -most - 1 && high <= most)
    return (interval){.low = (int64_t)low, .high = (int64_t)high, .stride = stride};
  if (term->detail) return undefined;
  if (low != high) return anything(term->width);
  int64_t value = extend_sign((uint64_t)low, term->width);
  return (interval){value, value, .wrapped = true};
}

static interval hull(const interval *a, const interval *b) {
  if (a->undefined || b->undefined) return undefined;
  uint64_t stride = common_divisor(common_divisor(a->stride, b->stride), distance(a->low, b->low));
  return (interval){
      .low = smaller(a->low, b->low), .high = larger(a->high, b->high), .stride = stride};
}

/* Where no value is left the place cannot be reached, so any answer is right. */
static inline interval clip(const interval *a, int64_t low, int64_t high) {
  interval result = {.low = a->low, .high = a->high, .stride = a->stride};
  if (low > a->high || high < a->low || low > high) return single(a->low);
  if (low > a->low) result.low = low + (int64_t)(distance(a->high, low) % a->stride);
  if (high < a->high) result.high = high - (int64_t)(distance(high, a->low) % a->stride);
  return result.low < result.high ? result : single(result.low);
}

static bool contains(const interval *outer, const interval *inner) {
  return !inner->undefined && inner->low >= outer->low && inner->high <= outer->high &&
         (outer->stride <= 1 || (inner->stride % outer->stride == 0 &&
                                 distance(inner->low, outer->low) % outer->stride == 0));
}

/* ---- Arithmetic ---- */

static inline interval multiply(const offload_term *term, const interval *a, const interval *b) {
  if (!b->stride && b->low > 0)
    return fit(term, (wide)a->low * b->low, (wide)a->high * b->low, a->stride * (uint64_t)b->low);
  wide corners[] = {(wide)a->low * b->low, (wide)a->low * b->high, (wide)a->high * b->low,
                    (wide)a->high * b->high};
  wide low = corners[0], high = low;
  for (int i = 1; i < 4; i++) {
    if (corners[i] < low) low = corners[i];
    if (corners[i] > high) high = corners[i];
  }
  uint64_t stride = a->stride && b->stride
                        ? low != high
                        : a->stride * distance(b->low, 0) + b->stride * distance(a->low, 0);
  return fit(term, low, high, stride);
}

static interval zero_extend(const interval *a, unsigned width) {
  if (a->low >= 0 && a->high <= (int64_t)low_bits(-1, width)) return clip(a, 0, INT64_MAX);
  interval result = a->stride ? between(0, (int64_t)low_bits(-1, width))
                              : single((int64_t)low_bits(a->low, width));
  result.wrapped = true;
  return result;
}

/* An unsigned operation with an operand whose top bit may be set. */
static interval with_top_bit(const offload_term *term, const interval *a, const interval *b) {
  unsigned width = term->width;
  uint64_t x = a->stride && a->low < 0 ? low_bits(-1, width) : low_bits(a->high, width);
  uint64_t y = b->stride && b->low < 0 ? low_bits(-1, width) : low_bits(b->high, width);
  uint64_t least = b->stride ? (uint64_t)larger(b->low, 1) : y, most;
  bool exact = !a->stride && !b->stride;
  if (!y && term->operation <= OFFLOAD_TERM_REMAINDER) return undefined;
  switch (term->operation) {
  case OFFLOAD_TERM_DIVIDE: most = x / least; break;
  case OFFLOAD_TERM_REMAINDER: most = exact ? x % y : y - 1; break;
  case OFFLOAD_TERM_SHIFT_RIGHT: most = x >> b->low; break;
  case OFFLOAD_TERM_MIN: most = x < y ? x : y; break;
  default: most = x > y ? x : y; break;
  }
  interval result = exact                              ? single(extend_sign(most, width))
                    : most > (uint64_t)greatest(width) ? anything(width)
                                                       : between(0, (int64_t)most);
  result.wrapped = true;
  return result;
}

static interval divide(const interval *a, const interval *b) {
  int64_t corners[] = {a->low / b->low, a->low / b->high, a->high / b->low, a->high / b->high};
  return between(smaller(smaller(corners[0], corners[1]), smaller(corners[2], corners[3])),
                 larger(larger(corners[0], corners[1]), larger(corners[2], corners[3])));
}

static interval take_remainder(const interval *a, const interval *b) {
  if (!b->stride && a->low / b->low == a->high / b->low)
    return (interval){.low = a->low % b->low, .high = a->high % b->low, .stride = a->stride};
  int64_t most = b->low > 0 ? b->high - 1 : -(b->low + 1);
  return between(larger(smaller(a->low, 0), -most), smaller(larger(a->high, 0), most));
}

static interval with_sign(const offload_term *term, const interval *a, const interval *b) {
  offload_term_operation operation = term->operation;
  bool divides = operation == OFFLOAD_TERM_DIVIDE || operation == OFFLOAD_TERM_REMAINDER;
  if (divides && b->low <= 0 && b->high >= 0) return undefined;
  if (operation == OFFLOAD_TERM_SHIFT_RIGHT && (b->low < 0 || b->high >= term->width))
    return undefined;
  if (term->detail && (a->low < 0 || b->low < 0)) return with_top_bit(term, a, b);
  if (divides && b->high == -1 && a->low < -greatest(term->width)) return undefined;
  switch (operation) {
  case OFFLOAD_TERM_DIVIDE: return divide(a, b);
  case OFFLOAD_TERM_REMAINDER: return take_remainder(a, b);
  case OFFLOAD_TERM_MIN: return between(smaller(a->low, b->low), smaller(a->high, b->high));
  case OFFLOAD_TERM_MAX: return between(larger(a->low, b->low), larger(a->high, b->high));
  default:
    return between(smaller(a->low >> b->low, a->low >> b->high),
                   larger(a->high >> b->low, a->high >> b->high));
  }
}

static interval shift_left(const offload_term *term, const interval *a, const interval *b) {
  if (b->low < 0 || b->high >= term->width) return undefined;
  if (b->high == 63) return anything(term->width);
  interval factor = between((int64_t)1 << b->low, (int64_t)1 << b->high);
  return multiply(term, a, &factor);
}

static interval bitwise(const offload_term *term, const interval *a, const interval *b) {
  bool masks = term->operation == OFFLOAD_TERM_AND;
  if (!a->stride && !b->stride)
    return single(masks                                ? a->low & b->low
                  : term->operation == OFFLOAD_TERM_OR ? a->low | b->low
                                                       : a->low ^ b->low);
  if (masks && (a->low >= 0 || b->low >= 0)) {
    interval result =
        between(0, smaller(a->low < 0 ? INT64_MAX : a->high, b->low < 0 ? INT64_MAX : b->high));
    if (b->stride || !b->low) return result;
    result.stride = (uint64_t)b->low & -(uint64_t)b->low;
    result.high &= -(int64_t)(result.stride - 1) - 1;
    return result.high ? result : single(0);
  }
  if (a->low < 0 || b->low < 0) return anything(term->width);
  return between(0, INT64_MAX >> (__builtin_clzll((uint64_t)(a->high | b->high)) - 1));
}

/* ---- Relations ---- */

static interval compare(int64_t relation, const interval *a, const interval *b) {
  if (relation & OFFLOAD_AS_UNSIGNED) {
    if ((a->low < 0) != (a->high < 0) || (b->low < 0) != (b->high < 0)) return between(0, 1);
    if ((a->low < 0) != (b->low < 0))
      return single((relation & (a->low < 0 ? OFFLOAD_IS_GREATER : OFFLOAD_IS_LESS)) != 0);
  }
  int possible = (a->low < b->high ? OFFLOAD_IS_LESS : 0) |
                 (a->high > b->low ? OFFLOAD_IS_GREATER : 0) |
                 (a->low <= b->high && a->high >= b->low ? OFFLOAD_IS_EQUAL : 0);
  return between(!(possible & ~relation), (possible & relation) != 0);
}

static inline interval narrow(int64_t relation, const interval *a, const interval *b) {
  bool less = relation & OFFLOAD_IS_LESS, greater = relation & OFFLOAD_IS_GREATER;
  int strict = !(relation & OFFLOAD_IS_EQUAL);
  int64_t low = INT64_MIN, high = INT64_MAX;
  if (less && greater) {
    if (strict && a->stride && !b->stride) {
      low = a->low + (a->low == b->low);
      high = a->high - (a->high == b->low);
    }
  } else if (!(relation & OFFLOAD_AS_UNSIGNED) || (b->low >= 0 && (!greater || a->low >= 0))) {
    if (relation & OFFLOAD_AS_UNSIGNED) low = 0;
    if (!less) low = b->low + (strict && b->low < INT64_MAX);
    if (!greater) high = b->high - (strict && b->high > INT64_MIN);
  }
  return clip(a, low, high);
}

static interval guess(const offload_term *term, const interval *first, const interval *step) {
  uint64_t stride =
      common_divisor(common_divisor(first->stride, step->stride), distance(step->low, 0));
  interval all = {.low = first->low, .high = first->high, .stride = stride ? stride : 1};
  int64_t most = greatest(term->width), least = term->detail == OFFLOAD_DOWNWARDS ? -most - 1 : 0;
  if (term->detail == OFFLOAD_UPWARDS && all.high < most)
    all.high = (int64_t)((uint64_t)most - distance(most, all.high) % all.stride);
  if (term->detail != OFFLOAD_UPWARDS && all.low > least)
    all.low = (int64_t)((uint64_t)least + distance(all.low, least) % all.stride);
  return all.low < all.high ? all : single(all.low);
}

/* ---- The launch ---- */

static interval of_any_launch(const offload_term *term) {
  if (term->operation == OFFLOAD_TERM_ARGUMENT) return anything(term->width);
  bool local =
      term->operation == OFFLOAD_TERM_LOCAL_ID || term->operation == OFFLOAD_TERM_LOCAL_SIZE;
  return between(0, local ? UINT32_MAX : INT64_MAX);
}

static interval of_groups(const offload_term *term, const offload_scope *scope) {
  int64_t size = scope->range->group[term->detail];
  int64_t first = (int64_t)scope->first[term->detail], last = (int64_t)scope->last[term->detail];
  if (!size || scope->range->global[term->detail] % (uint64_t)size) return undefined;
  if (term->operation == OFFLOAD_TERM_LOCAL_SIZE) return single(size);
  if (term->operation == OFFLOAD_TERM_GROUP_ID) return between(first / size, last / size);
  return first / size == last / size ? between(first % size, last % size) : between(0, size - 1);
}

static inline interval of_argument(const offload_term *term, const offload_scope *scope) {
  uint64_t low, high, shift = (term->detail & 7) * 8;
  memcpy(&low, scope->arguments + (term->detail & ~7), sizeof low);
  memcpy(&high, scope->arguments_up_to + (term->detail & ~7), sizeof high);
  if (low == high) return single(extend_sign(low >> shift, term->width));
  return shift || high > (uint64_t)greatest(term->width) ? anything(term->width)
                                                         : between((int64_t)low, (int64_t)high);
}

static inline interval of_launch(const offload_term *term, const offload_scope *scope) {
  if (!scope->range) return of_any_launch(term);
  switch (term->operation) {
  case OFFLOAD_TERM_ARGUMENT: return of_argument(term, scope);
  case OFFLOAD_TERM_GLOBAL_ID:
    return between((int64_t)scope->first[term->detail], (int64_t)scope->last[term->detail]);
  case OFFLOAD_TERM_GLOBAL_SIZE: return single((int64_t)scope->range->global[term->detail]);
  default: return of_groups(term, scope);
  }
}

static interval choose_trip(const offload_scope *scope, const interval *a, const interval *b) {
  if (!scope->range) return between(0, INT64_MAX);
  return single(a->low < 0 || b->low < 1 ? 0 : smaller(scope->trip, a->low / b->high));
}

/* ---- Terms ---- */

/* The operations that can have a value though an operand has none. */
static interval choose(const offload_term *term, const offload_interval *values) {
  const interval *a = &values[term->a], *b = &values[term->b], *c = &values[term->c];
  if (offload_is_true(a)) return hull(b, b);
  return offload_is_false(a) ? hull(c, c) : hull(b, c);
}

static inline interval evaluate(const offload_term *term, const offload_scope *scope,
                                const offload_interval *values) {
  const interval *a = &values[term->a], *b = &values[term->b];
  if (term->operation <= OFFLOAD_TERM_LOCAL_SIZE) {
    if (term->operation >= OFFLOAD_TERM_ARGUMENT) return of_launch(term, scope);
    if (term->operation == OFFLOAD_TERM_CONSTANT) return single(term->detail);
    return term->operation == OFFLOAD_TERM_UNKNOWN ? anything(term->width) : undefined;
  }
  if (a->undefined || b->undefined) {
    if (term->operation == OFFLOAD_TERM_SELECT) return choose(term, values);
    if (term->operation == OFFLOAD_TERM_COMPARE) return between(0, 1);
    return term->operation == OFFLOAD_TERM_NARROW ? *a : undefined;
  }
  switch (term->operation) {
  case OFFLOAD_TERM_ADD:
    return fit(term, (wide)a->low + b->low, (wide)a->high + b->high,
               common_divisor(a->stride, b->stride));
  case OFFLOAD_TERM_SUBTRACT:
    return fit(term, (wide)a->low - b->high, (wide)a->high - b->low,
               common_divisor(a->stride, b->stride));
  case OFFLOAD_TERM_MULTIPLY: return multiply(term, a, b);
  case OFFLOAD_TERM_TRUNCATE: return fit(term, a->low, a->high, a->stride);
  case OFFLOAD_TERM_SHIFT_LEFT: return shift_left(term, a, b);
  case OFFLOAD_TERM_AND:
  case OFFLOAD_TERM_OR:
  case OFFLOAD_TERM_XOR: return bitwise(term, a, b);
  case OFFLOAD_TERM_ZERO_EXTEND: return zero_extend(a, (unsigned)term->detail);
  case OFFLOAD_TERM_COMPARE: return compare(term->detail, a, b);
  case OFFLOAD_TERM_SELECT: return choose(term, values);
  case OFFLOAD_TERM_NARROW: return narrow(term->detail, a, b);
  case OFFLOAD_TERM_GUESS: return guess(term, a, b);
  case OFFLOAD_TERM_COUNTER:
    return !values[term->c].undefined && contains(&values[term->c], a) &&
                   contains(&values[term->c], b)
               ? hull(a, b)
               : undefined;
  case OFFLOAD_TERM_TRIP: return choose_trip(scope, a, b);
  default: return with_sign(term, a, b);
  }
}

void offload_evaluate(const offload_term *terms, uint32_t begin, uint32_t end,
                      const offload_scope *scope, offload_interval *values) {
  for (uint32_t i = begin; i < end; i++) values[i] = evaluate(&terms[i], scope, values);
}
