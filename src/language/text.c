#include "language/text.h"

#include <string.h>

static bool begins(const void *bytes, size_t size, const char *magic, size_t length) {
  return size >= length && memcmp(bytes, magic, length) == 0;
}

bool offload_is_spirv(const void *bytes, size_t size) {
  return begins(bytes, size, "\x03\x02\x23\x07", 4) || begins(bytes, size, "\x07\x23\x02\x03", 4);
}

bool offload_is_bitcode(const void *bytes, size_t size) {
  return begins(bytes, size, "BC\xC0\xDE", 4) || begins(bytes, size, "\xDE\xC0\x17\x0B", 4);
}

bool offload_is_ptx(const char *text) {
  for (text = offload_skip_blanks(text); *text == '\n' || strncmp(text, "//", 2) == 0;) {
    text += strcspn(text, "\n");
    text = offload_skip_blanks(text + (*text != 0));
  }
  return strncmp(text, ".version", 8) == 0;
}

void offload_make_spirv_native(offload_buffer *module) {
  uint32_t word;
  memcpy(&word, module->bytes, sizeof word);
  if (word == 0x07230203) return;
  for (size_t at = 0; at + sizeof word <= module->size; at += sizeof word) {
    memcpy(&word, module->bytes + at, sizeof word);
    word = __builtin_bswap32(word);
    memcpy(module->bytes + at, &word, sizeof word);
  }
}

size_t offload_identifier_length(const char *text) {
  return text[0] >= '0' && text[0] <= '9' ? 0 : strspn(text, OFFLOAD_IDENTIFIER_LETTERS);
}

/* Finds the end without measuring all the text, which strstr may do. */
static const char *comment_end(const char *text) {
  for (text = strchr(text + 2, '*'); text; text = strchr(text + 1, '*'))
    if (text[1] == '/') return text + 2;
  return NULL;
}

const char *offload_skip_blanks(const char *text) {
  for (;;) {
    text += strspn(text, " \t\f\v");
    const char *after = text[0] == '/' && text[1] == '*' ? comment_end(text) : NULL;
    if (text[0] == '\\' && text[1] == '\n') after = text + 2;
    if (!after) return text;
    text = after;
  }
}

const char *offload_line_end(const char *text) {
  char closing = 0; /* of the literal or line comment that is open */
  while (*text && *text != '\n') {
    if (text[0] == '\\' && (text[1] == '\n' || (closing && closing != '\n' && text[1]))) {
      text += 2;
    } else if (closing) {
      if (*text++ == closing) closing = 0;
    } else if (text[0] == '/' && text[1] == '*') {
      text = comment_end(text);
      if (!text) return NULL;
    } else {
      if (text[0] == '/' && text[1] == '/') closing = '\n';
      if (text[0] == '"' || text[0] == '\'') closing = text[0];
      text++;
    }
  }
  return text;
}

void offload_add_line_directive(offload_buffer *text, uint32_t line, const char *name) {
  if (text->size && text->bytes[text->size - 1] != '\n') offload_buffer_add(text, "\n", 1);
  offload_buffer_print(text, "#line %u \"", line);
  for (const unsigned char *next = (const unsigned char *)name; *next; next++) {
    /* A question mark could start a trigraph. */
    if (*next < ' ' || strchr("\"\\?", *next))
      offload_buffer_print(text, "\\%03o", *next);
    else
      offload_buffer_add(text, next, 1);
  }
  offload_buffer_add(text, "\"\n", 2);
}

static void add_code_point(offload_buffer *text, uint32_t point) {
  static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
  size_t trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  unsigned char bytes[4];
  for (size_t i = trailing; i > 0; i--, point >>= 6) bytes[i] = 0x80 | (point & 0x3F);
  bytes[0] = (unsigned char)(leads[trailing] | point);
  offload_buffer_add(text, bytes, trailing + 1);
}

static void add_utf16(offload_buffer *text, const unsigned char *bytes, size_t size) {
  size_t high = bytes[0] == 0xFF;
  uint32_t lead = 0;
  for (size_t at = 2; at + 1 < size; at += 2) {
    uint32_t unit = (uint32_t)bytes[at + high] << 8 | bytes[at + 1 - high];
    if (unit >> 10 == 0xD800 >> 10) {
      lead = unit & 0x3FF;
      continue;
    }
    add_code_point(text,
                   unit >> 10 == 0xDC00 >> 10 ? 0x10000 + (lead << 10 | (unit & 0x3FF)) : unit);
  }
}

offload_status offload_add_source(offload_buffer *text, const char *name, const char *bytes,
                                  size_t size) {
  size_t start = text->size;
  offload_buffer_add(text, "", 0);
  if (begins(bytes, size, "\xFF\xFE", 2) || begins(bytes, size, "\xFE\xFF", 2))
    add_utf16(text, (const unsigned char *)bytes, size);
  else if (begins(bytes, size, "\xEF\xBB\xBF", 3))
    offload_buffer_add(text, bytes + 3, size - 3);
  else
    offload_buffer_add(text, bytes, size);
  OFFLOAD_TRY(offload_buffer_status(text));
  char *to = text->bytes + start, *end = text->bytes + text->size;
  while (end > to && (end[-1] == 0 || end[-1] == '\x1A')) end--; /* C's and DOS's end marks */
  if (memchr(to, 0, (size_t)(end - to)))
    return offload_fail(OFFLOAD_INVALID,
                        "%s is neither source text nor a binary that this device can load", name);
  for (const char *from = to; from < end; from++) {
    if (*from != '\r')
      *to++ = *from;
    else if (from[1] != '\n')
      *to++ = '\n';
  }
  *to = 0;
  text->size = (size_t)(to - text->bytes);
  return OFFLOAD_OK;
}
