/* The macros and functions of OpenCL C source, found from its tokens, for those who rewrite it. */
#ifndef OFFLOAD_LANGUAGE_PRELUDE_OUTLINE_H
#define OFFLOAD_LANGUAGE_PRELUDE_OUTLINE_H

#include "base/buffer.h"
#include "language/scan.h"

typedef enum definition_kind { MACRO, HELPER, KERNEL } definition_kind;

/* A macro, or a function's definition or prototype. Positions count tokens. */
typedef struct definition {
  definition_kind kind;
  size_t name, end;
  bool needy; /* see offload_spread_need */
} definition;

typedef struct outline {
  offload_tokens tokens;
  OFFLOAD_LIST(definition) definitions;
  OFFLOAD_LIST(size_t) typedefs; /* the last token of each, outside functions */
} outline;

/* Past the end there are empty tokens. */
static inline const offload_token *token_at(const outline *source, size_t index) {
  static const offload_token none = {.text = ""};
  return index < source->tokens.count ? &source->tokens.items[index] : &none;
}

static inline bool is_at(const outline *source, size_t index, const char *text) {
  return offload_token_is(token_at(source, index), text);
}

static inline bool has_name(const outline *source, const definition *defined,
                            const offload_token *name) {
  const offload_token *own = token_at(source, defined->name);
  return own->size == name->size && memcmp(own->text, name->text, own->size) == 0;
}

static inline bool is_defined(const outline *source, const char *name) {
  for (size_t i = 0; i < source->definitions.count; i++)
    if (is_at(source, source->definitions.items[i].name, name)) return true;
  return false;
}

typedef struct rewriter {
  offload_buffer *result;
  const char *copied; /* the source before this is in the result */
} rewriter;

static inline void insert(rewriter *writer, const char *where, const char *text) {
  offload_buffer_add(writer->result, writer->copied, (size_t)(where - writer->copied));
  offload_buffer_add(writer->result, text, strlen(text));
  writer->copied = where;
}

/* Fills in an empty outline, which the caller frees whatever the outcome. */
offload_status offload_outline_read(outline *source, const char *text);
void offload_outline_free(outline *source);

/* Whether the token is the keyword, or a macro that has it but no body. */
bool offload_begins_kernel(const outline *source, size_t index);

/* Whether the token is the name in a definition or a prototype. */
bool offload_is_declaration(const outline *source, size_t index);

/* Marks as needy each definition that leads to a token which `needs` accepts. */
void offload_spread_need(outline *source, bool (*needs)(const outline *, const offload_token *));
bool offload_names_needy(const outline *source, const offload_token *token, definition_kind kind);

#endif
