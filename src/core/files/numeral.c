#include "core/files/numeral.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* More digits than this never change how a double rounds. */
enum { MOST_DIGITS = 800, MOST_EXPONENT = 100000 };

typedef struct scanner {
  const char *next, *end;
  uint64_t whole; /* the digits as one number, unless it `overflowed` */
  bool overflowed;
  int64_t exponent; /* the power of ten that the digits are multiplied by */
  size_t count;
  char digits[MOST_DIGITS + 32];
} scanner;

static inline bool take(scanner *s, const char *text) {
  size_t size = strlen(text);
  if ((size_t)(s->end - s->next) < size || memcmp(s->next, text, size) != 0) return false;
  s->next += size;
  return true;
}

static bool is_rest(const scanner *s, const char *word) {
  size_t size = strlen(word);
  return (size_t)(s->end - s->next) == size && strncasecmp(s->next, word, size) == 0;
}

static inline bool at_digit(const scanner *s) {
  return s->next < s->end && *s->next >= '0' && *s->next <= '9';
}

/* Returns whether it was a minus. */
static inline bool take_sign(scanner *s) {
  return !at_digit(s) && !take(s, "+") && (take(s, "-") || take(s, "\u2212"));
}

/* Returns whether the number still fits. */
static inline bool append_digit(uint64_t *number, char digit) {
  return !__builtin_mul_overflow(*number, 10, number) &&
         !__builtin_add_overflow(*number, digit - '0', number);
}

static inline size_t take_digits(scanner *s) {
  const char *first = s->next;
  for (; at_digit(s); s->next++) {
    if (!s->count && *s->next == '0') continue;
    s->overflowed |= !append_digit(&s->whole, *s->next);
    if (s->count < MOST_DIGITS) {
      s->digits[s->count++] = *s->next;
    } else {
      s->exponent++;
      if (*s->next != '0') s->digits[MOST_DIGITS - 1] |= 1;
    }
  }
  return (size_t)(s->next - first);
}

static bool take_thousands_mark(scanner *s, char decimal) {
  return take(s, decimal == '.' ? "," : ".") || take(s, " ") || take(s, "'") || take(s, "\u2019") ||
         take(s, "\u00A0") || take(s, "\u202F");
}

static bool take_exponent(scanner *s) {
  /* Fortran writes the exponent of a double with a D, and always with a sign. */
  if (!take(s, "e") && !take(s, "E") && (!take(s, "D") || at_digit(s))) return false;
  bool negative = take_sign(s);
  if (!at_digit(s)) return false;
  int64_t exponent = 0;
  for (; at_digit(s); s->next++)
    if (exponent < MOST_EXPONENT * INT64_C(1000)) exponent = exponent * 10 + (*s->next - '0');
  s->exponent += negative ? -exponent : exponent;
  return true;
}

static bool take_number(scanner *s, char decimal) {
  size_t before = take_digits(s), after = 0;
  if (before <= 3 && before && s->count == before)
    while (s->next < s->end && *s->next != decimal && take_thousands_mark(s, decimal))
      if (take_digits(s) != 3) return false;
  if (s->next < s->end && *s->next == decimal) {
    s->next++;
    after = take_digits(s);
    s->exponent -= (int64_t)after;
  }
  return before + after && (s->next == s->end || (take_exponent(s) && s->next == s->end));
}

static double nearest_double(scanner *s) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  int64_t power = llabs(s->exponent);
  if (!s->count) return 0;
  /* Both operands are exact, so there is one rounding. */
  if (!s->overflowed && s->whole <= UINT64_C(1) << 53 && power < (int64_t)OFFLOAD_LENGTH(powers))
    return s->exponent < 0 ? (double)s->whole / powers[power] : (double)s->whole * powers[power];
  /* With no decimal point in the text, the locale has no say. */
  char *next = s->digits + s->count;
  *next++ = 'e';
  *next++ = s->exponent < 0 ? '-' : '+';
  if (power > MOST_EXPONENT) power = MOST_EXPONENT;
  for (int64_t place = MOST_EXPONENT; place; place /= 10)
    *next++ = (char)('0' + power / place % 10);
  *next = 0;
  return strtod(s->digits, NULL);
}

/* Whether the magnitude is an integer of 64 bits, however it is spelt: 1200, 1200.0 or 12e2. */
static bool find_whole(const scanner *s, uint64_t *whole) {
  *whole = s->whole;
  if (!s->count || !s->exponent) return !s->overflowed;
  int64_t count = (int64_t)s->count, places = count + s->exponent;
  while (s->digits[count - 1] == '0') count--;
  if (places < count) return false;
  *whole = 0;
  for (int64_t i = 0; i < places; i++)
    if (!append_digit(whole, (char)(i < count ? s->digits[i] : '0'))) return false;
  return true;
}

bool offload_read_numeral(const char *text, size_t size, char decimal, offload_numeral *numeral) {
  scanner s; /* `digits` is too long to clear for each cell */
  s.next = text, s.end = text + size;
  s.whole = s.count = 0, s.exponent = 0, s.overflowed = false;
  double sign = take_sign(&s) ? -1 : 1;
  *numeral = (offload_numeral){.real = NAN};
  if (!at_digit(&s)) {
    if (is_rest(&s, "nan") || (size == 2 && take(&s, "NA"))) return true;
    numeral->real = sign * INFINITY;
    if (is_rest(&s, "inf") || is_rest(&s, "infinity")) return true;
  }
  if (!take_number(&s, decimal)) return false;
  numeral->real = sign * nearest_double(&s);
  numeral->is_whole = find_whole(&s, &numeral->whole);
  return true;
}

offload_status offload_store_numeral(offload_type type, offload_numeral numeral, void *to) {
  offload_number number = {.kind = OFFLOAD_REAL, .real = numeral.real};
  bool negative = numeral.real < 0;
  bool exact = numeral.is_whole && (type == OFFLOAD_U64 ? !negative : type == OFFLOAD_I64);
  if (exact && (type == OFFLOAD_U64 || numeral.whole <= (uint64_t)INT64_MAX + negative))
    number = (offload_number){.kind = OFFLOAD_INTEGER,
                              .integer = (int64_t)(negative ? -numeral.whole : numeral.whole)};
  else if (exact)
    return offload_fail(OFFLOAD_INVALID, "it is out of range for i64");
  return offload_store_number(type, number, to);
}
