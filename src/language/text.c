#include "language/text.h"

#include <errno.h>
#include <iconv.h>

#include "language/scan.h"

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

/* Drops half of a surrogate pair, so that one in a comment does no harm. */
static offload_status add_utf16(offload_buffer *text, const char *name, const char *bytes,
                                size_t size) {
  size_t room = size / 2 * 3;
  char *from = (char *)bytes, *to = offload_buffer_reserve(text, room);
  if (!to) return offload_out_of_memory();
  iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)decoder == -1) return offload_fail_errno("cannot decode %s from UTF-16", name);
  for (; iconv(decoder, &from, &size, &to, &room) == (size_t)-1 && errno == EILSEQ; size -= 2)
    from += 2;
  iconv_close(decoder);
  *to = 0;
  text->size = (size_t)(to - text->bytes);
  return OFFLOAD_OK;
}

offload_status offload_add_source(offload_buffer *text, const char *name, const char *bytes,
                                  size_t size) {
  size_t start = text->size;
  offload_buffer_add(text, "", 0);
  if (begins(bytes, size, "\xFF\xFE", 2) || begins(bytes, size, "\xFE\xFF", 2))
    OFFLOAD_TRY(add_utf16(text, name, bytes, size));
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
