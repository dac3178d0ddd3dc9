/* Telling a program's format from its first bytes, and handling source text. */
#ifndef OFFLOAD_LANGUAGE_TEXT_H
#define OFFLOAD_LANGUAGE_TEXT_H

#include "base/buffer.h"

bool offload_is_spirv(const void *bytes, size_t size);
bool offload_is_bitcode(const void *bytes, size_t size);
bool offload_is_ptx(const char *text);

/* Adds a #line directive on a line of its own. Any name stays a string. */
void offload_add_line_directive(offload_buffer *text, uint32_t line, const char *name);

/* Adds source as people save it (UTF-8 or UTF-16 with a byte order mark; CRLF or CR
 * line ends) as plain UTF-8 with LF. Fails if it is not text. */
offload_status offload_add_source(offload_buffer *text, const char *name, const char *bytes,
                                  size_t size);

#endif
