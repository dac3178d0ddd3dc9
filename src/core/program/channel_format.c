#include "core/program/channel_format.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The largest width or precision. */
enum { MAX_FIELD = 4096 };

typedef struct item {
  unsigned kind, bits;
  const offload_word *words;
  size_t count;
} item;

typedef struct conversion {
  char flags[6];
  int width, precision; /* a precision of -1 is none */
  unsigned bits;        /* at most this many of an integer are printed */
  char letter;
} conversion;

static bool next_item(const offload_word **next, const offload_word *end, item *found) {
  if (*next == end) return false;
  offload_word tag = **next, count = OFFLOAD_ITEM_WORDS(tag);
  if (count == 0 || count >= (size_t)(end - *next)) return false;
  *found = (item){OFFLOAD_ITEM_KIND(tag), OFFLOAD_ITEM_BITS(tag), *next + 1, count};
  *next += 1 + count;
  if (found->kind == OFFLOAD_ITEM_TEXT) return memchr(found->words, 0, count * sizeof tag) != NULL;
  return found->bits > 0 && found->bits <= 64;
}

static int read_field(const char **format) {
  int value = 0;
  for (; **format >= '0' && **format <= '9'; ++*format)
    if (value <= MAX_FIELD) value = value * 10 + (**format - '0');
  return value;
}

/* Reads what follows a '%': flags, width, precision, vector size, length and letter. */
static const char *read_conversion(const char *format, conversion *found) {
  *found = (conversion){.precision = -1, .bits = 64};
  for (; *format && strchr("-+ #0", *format); format++)
    if (!strchr(found->flags, *format)) found->flags[strlen(found->flags)] = *format;
  found->width = read_field(&format);
  if (*format == '.') {
    format++;
    found->precision = read_field(&format);
  }
  /* The argument itself says how many lanes it has, and how wide they are. */
  if (*format == 'v') {
    format++;
    read_field(&format);
  }
  if (format[0] == 'h' && format[1] != 'l') found->bits = format[1] == 'h' ? 8 : 16;
  format += strspn(format, "hlz");
  found->letter = *format;
  return *format ? format + 1 : format;
}

static bool suits(const conversion *wanted, const item *given) {
  if (wanted->width > MAX_FIELD || wanted->precision > MAX_FIELD) return false;
  const char *letters = given->kind == OFFLOAD_ITEM_TEXT   ? "s"
                        : given->kind == OFFLOAD_ITEM_REAL ? "aAeEfFgG"
                                                           : "cdiopuxX";
  return strchr(letters, wanted->letter) != NULL;
}

/* The format is put together from parts that read_conversion and suits have checked. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
static void add_lane(offload_buffer *text, const conversion *wanted, const item *given,
                     size_t lane) {
  int width = wanted->width, precision = wanted->precision;
  int padding = strchr(wanted->flags, '-') ? -width : width;
  offload_word word = given->words[lane];
  char format[24];
  if (wanted->letter == 's') {
    offload_buffer_print(text, "%*.*s", padding, precision, (const char *)given->words);
  } else if (wanted->letter == 'c') {
    offload_buffer_print(text, "%*c", padding, (int)(word & 0xff));
  } else if (wanted->letter == 'p') {
    snprintf(format, sizeof format, "0x%llx", (unsigned long long)word);
    offload_buffer_print(text, "%*s", padding, format);
  } else if (given->kind == OFFLOAD_ITEM_REAL) {
    double real;
    memcpy(&real, &word, sizeof real);
    snprintf(format, sizeof format, "%%%s*.*%c", wanted->flags, wanted->letter);
    offload_buffer_print(text, format, width, precision, real);
  } else {
    unsigned spare = 64 - (wanted->bits < given->bits ? wanted->bits : given->bits);
    bool is_signed = wanted->letter == 'd' || wanted->letter == 'i';
    word = is_signed ? (offload_word)((int64_t)(word << spare) >> spare) : word << spare >> spare;
    snprintf(format, sizeof format, "%%%s*.*ll%c", wanted->flags, wanted->letter);
    offload_buffer_print(text, format, width, precision, (unsigned long long)word);
  }
}
#pragma GCC diagnostic pop

static void add_all(offload_buffer *text, const char *format, const offload_word *next,
                    const offload_word *end) {
  for (const char *start; (start = strchr(format, '%'));) {
    offload_buffer_add(text, format, (size_t)(start - format));
    conversion wanted;
    item given;
    format = read_conversion(start + 1, &wanted);
    if (wanted.letter == '%') {
      offload_buffer_add(text, "%", 1);
    } else if (wanted.letter && next_item(&next, end, &given) && suits(&wanted, &given)) {
      for (size_t lane = 0; lane < (wanted.letter == 's' ? 1 : given.count); lane++) {
        if (lane) offload_buffer_add(text, ",", 1);
        add_lane(text, &wanted, &given, lane);
      }
    } else {
      offload_buffer_add(text, start, (size_t)(format - start));
    }
  }
  offload_buffer_add(text, format, strlen(format));
}

void offload_format_record(offload_buffer *text, const offload_word *items, size_t count) {
  const offload_word *end = items + count;
  item format;
  if (!next_item(&items, end, &format) || format.kind != OFFLOAD_ITEM_TEXT) return;
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) {
    text->failed = true;
    return;
  }
  locale_t before = uselocale(plain);
  add_all(text, (const char *)format.words, items, end);
  uselocale(before);
  freelocale(plain);
}
