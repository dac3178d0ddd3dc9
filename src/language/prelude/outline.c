#include "language/prelude/outline.h"

static bool is_kernel_keyword(const outline *source, size_t index) {
  return is_at(source, index, "kernel") || is_at(source, index, "__kernel");
}

bool offload_begins_kernel(const outline *source, size_t index) {
  if (is_kernel_keyword(source, index)) return true;
  for (size_t i = 0; token_at(source, index)->word && i < source->definitions.count; i++) {
    const definition *macro = &source->definitions.items[i];
    if (macro->kind != MACRO || !has_name(source, macro, token_at(source, index))) continue;
    bool open = false;
    for (size_t j = macro->name; j < macro->end; j++)
      open = is_kernel_keyword(source, j) || (open && !is_at(source, j, "{"));
    if (open) return true;
  }
  return false;
}

static offload_status find_macros(outline *source) {
  for (size_t i = 0; i < source->tokens.count; i++) {
    if (!token_at(source, i)->starts_directive || !is_at(source, i + 1, "define")) continue;
    size_t end = i + 2;
    while (token_at(source, end)->in_directive && !token_at(source, end)->starts_directive) end++;
    OFFLOAD_TRY(OFFLOAD_APPEND(&source->definitions, ((definition){MACRO, i + 2, end, false})));
  }
  return OFFLOAD_OK;
}

/* A function's name is the last word before an outermost '(' in its declaration. */
static offload_status find_functions(outline *source) {
  const definition none = {HELPER, SIZE_MAX, 0, false};
  definition current = none;
  size_t depth = 0;
  bool initialiser = false, names_type = false;
  for (size_t i = 0; i < source->tokens.count; i++) {
    const offload_token *token = token_at(source, i);
    if (token->in_directive) continue;
    char first = token->text[0];
    if (first == '(' || first == '{') depth++;
    if ((first == ')' || first == '}') && depth) depth--;
    if (depth) continue;
    if (first == '=') initialiser = true;
    if (first == ';' && names_type) OFFLOAD_TRY(OFFLOAD_APPEND(&source->typedefs, i - 1));
    names_type = is_at(source, i, "typedef") || (names_type && first != ';');
    if (offload_begins_kernel(source, i))
      current.kind = KERNEL;
    else if (token->word && is_at(source, i + 1, "(") && !is_at(source, i, "__attribute__"))
      current.name = i;
    if (first != ';' && first != '}') continue;
    current.end = i;
    if (current.name != SIZE_MAX && !initialiser)
      OFFLOAD_TRY(OFFLOAD_APPEND(&source->definitions, current));
    current = none;
    initialiser = false;
  }
  return OFFLOAD_OK;
}

bool offload_names_needy(const outline *source, const offload_token *token, definition_kind kind) {
  for (size_t i = 0; token->word && i < source->definitions.count; i++) {
    const definition *defined = &source->definitions.items[i];
    if (defined->needy && defined->kind == kind && has_name(source, defined, token)) return true;
  }
  return false;
}

void offload_spread_need(outline *source, bool (*needs)(const outline *, const offload_token *)) {
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < source->definitions.count; i++) {
      definition *defined = &source->definitions.items[i];
      for (size_t j = defined->name + 1; j < defined->end && !defined->needy; j++) {
        const offload_token *token = token_at(source, j);
        if (needs(source, token) || offload_names_needy(source, token, MACRO) ||
            offload_names_needy(source, token, HELPER))
          changed = defined->needy = true;
      }
    }
  }
}

bool offload_is_declaration(const outline *source, size_t index) {
  for (size_t i = 0; i < source->definitions.count; i++)
    if (source->definitions.items[i].name == index) return true;
  return false;
}

offload_status offload_outline_read(outline *source, const char *text) {
  OFFLOAD_TRY(offload_tokenise(text, &source->tokens));
  OFFLOAD_TRY(find_macros(source));
  return find_functions(source);
}

void offload_outline_free(outline *source) {
  free(source->tokens.items);
  free(source->definitions.items);
  free(source->typedefs.items);
}
