/* Telling a program's format from its first bytes, and handling source text. */
#ifndef OFFLOAD_LANGUAGE_TEXT_H
#define OFFLOAD_LANGUAGE_TEXT_H

#include "base/buffer.h"

bool offload_is_spirv(const void *bytes, size_t size);
bool offload_is_bitcode(const void *bytes, size_t size);
bool offload_is_ptx(const char *text);

/* Swaps a module that was written with the other byte order. */
void offload_make_spirv_native(offload_buffer *module);

#define OFFLOAD_IDENTIFIER_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/* 0 unless the text begins with an identifier. */
size_t offload_identifier_length(const char *text);

/* Skips spaces, block comments and escaped line ends, within one logical line. */
const char *offload_skip_blanks(const char *text);

/* The newline or NUL that ends a logical line; NULL if a comment in it never ends. */
const char *offload_line_end(const char *text);

/* Adds a #line directive on a line of its own. Any name stays a string. */
void offload_add_line_directive(offload_buffer *text, uint32_t line, const char *name);

/* Adds source as people save it (UTF-8 or UTF-16 with a byte order mark; CRLF or CR
 * line ends) as plain UTF-8 with LF. Fails if it is not text. */
offload_status offload_add_source(offload_buffer *text, const char *name, const char *bytes,
                                  size_t size);

#endif
