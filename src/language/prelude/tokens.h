/* Just enough of OpenCL C's lexical structure to find names and brackets. */
#ifndef OFFLOAD_LANGUAGE_PRELUDE_TOKENS_H
#define OFFLOAD_LANGUAGE_PRELUDE_TOKENS_H

#include "base/list.h"

/* A word, or one other character. Comments and literals leave no token. */
typedef struct offload_token {
  const char *text;
  size_t size;
  bool word;
  bool in_directive, starts_directive;
} offload_token;

typedef OFFLOAD_LIST(offload_token) offload_tokens;

/* The tokens point into `text`, which ends in a NUL. */
offload_status offload_tokenise(const char *text, offload_tokens *tokens);

static inline bool offload_token_is(const offload_token *token, const char *text) {
  return strlen(text) == token->size && memcmp(token->text, text, token->size) == 0;
}

#endif
