/* Just enough of C's lexical structure to find lines, names and brackets. Text ends in a NUL. */
#ifndef OFFLOAD_LANGUAGE_SCAN_H
#define OFFLOAD_LANGUAGE_SCAN_H

#include "base/list.h"

#define OFFLOAD_IDENTIFIER_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/* 0 unless the text begins with an identifier. */
size_t offload_identifier_length(const char *text);

/* Skips spaces, block comments and escaped line ends, within one logical line. */
const char *offload_skip_blanks(const char *text);

/* The closing quote of the literal that starts here, or the end of its line if it has none. */
const char *offload_literal_end(const char *text);

/* The newline or NUL that ends a logical line; NULL if a comment in it never ends. */
const char *offload_line_end(const char *text);

/* A word, or one other character. Comments and literals leave no token. */
typedef struct offload_token {
  const char *text;
  size_t size;
  bool word;
  bool in_directive, starts_directive;
} offload_token;

typedef OFFLOAD_LIST(offload_token) offload_tokens;

/* The tokens point into `text`. */
offload_status offload_tokenise(const char *text, offload_tokens *tokens);

static inline bool offload_token_is(const offload_token *token, const char *text) {
  return strlen(text) == token->size && memcmp(token->text, text, token->size) == 0;
}

#endif
