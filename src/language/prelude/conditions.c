#include "language/prelude/conditions.h"

#include "language/scan.h"

typedef struct scan {
  offload_tokens tokens;
  offload_tokens definitions;   /* the name in each #define, sorted */
  OFFLOAD_LIST(size_t) pending; /* tokens on which the meaning of the source depends */
  bool *followed;               /* for each definition */
  bool hidden;                  /* the source can depend on a name that it does not spell */
} scan;

static int compare_spellings(const void *first, const void *second) {
  const offload_token *a = first, *b = second;
  if (a->size != b->size) return a->size < b->size ? -1 : 1;
  return memcmp(a->text, b->text, a->size);
}

static int compare_places(const void *first, const void *second) {
  const offload_token *a = first, *b = second;
  return (a->text > b->text) - (a->text < b->text);
}

static bool is_one_of(const offload_token *token, const char *const *words) {
  while (*words && !offload_token_is(token, *words)) words++;
  return *words != NULL;
}

static bool is_in_same_directive(const scan *source, size_t index) {
  return index < source->tokens.count && source->tokens.items[index].in_directive &&
         !source->tokens.items[index].starts_directive;
}

static bool starts_any(const scan *source, size_t index, const char *const *directives) {
  return index < source->tokens.count && source->tokens.items[index].starts_directive &&
         is_in_same_directive(source, index + 1) &&
         is_one_of(&source->tokens.items[index + 1], directives);
}

#define STARTS(source, index, ...)                                                                 \
  starts_any(source, index, (const char *const[]){__VA_ARGS__, NULL})

static size_t skip_directive(const scan *source, size_t index) {
  while (is_in_same_directive(source, ++index)) continue;
  return index;
}

/* Such a condition, as around "#pragma OPENCL EXTENSION", selects no code. */
static bool guards_only_pragmas(const scan *source, size_t condition) {
  size_t next = skip_directive(source, condition);
  while (STARTS(source, next, "error", "warning", "else") ||
         (STARTS(source, next, "pragma") && is_in_same_directive(source, next + 2) &&
          offload_token_is(&source->tokens.items[next + 2], "OPENCL")))
    next = skip_directive(source, next);
  return STARTS(source, next, "endif");
}

/* Adds what follows `index` in its directive. */
static offload_status depend_on_rest(scan *source, size_t index) {
  while (is_in_same_directive(source, ++index))
    OFFLOAD_TRY(OFFLOAD_APPEND(&source->pending, index));
  return OFFLOAD_OK;
}

/* Names such as __OPENCL_VERSION__ have values that differ, and plain code can test them. */
static bool tells_compilers_apart(const offload_token *token) {
  static const char *const alike[] = {"__attribute__", "__FILE__",   "__LINE__",
                                      "__VA_ARGS__",   "__VA_OPT__", NULL};
  return token->size > 4 && memcmp(token->text, "__", 2) == 0 &&
         memcmp(token->text + token->size - 2, "__", 2) == 0 && !is_one_of(token, alike);
}

static offload_status find_roots(scan *source) {
  for (size_t i = 0; i < source->tokens.count; i++) {
    if (STARTS(source, i, "define") && is_in_same_directive(source, i + 2))
      OFFLOAD_TRY(OFFLOAD_APPEND(&source->definitions, source->tokens.items[i + 2]));
    if (STARTS(source, i, "include", "include_next")) source->hidden = true;
    if (!STARTS(source, i, "if", "ifdef", "ifndef", "elif", "elifdef", "elifndef")) {
      if (tells_compilers_apart(&source->tokens.items[i]))
        OFFLOAD_TRY(OFFLOAD_APPEND(&source->pending, i));
      continue;
    }
    if (!guards_only_pragmas(source, i)) OFFLOAD_TRY(depend_on_rest(source, i + 1));
    i = skip_directive(source, i) - 1;
  }
  return OFFLOAD_OK;
}

/* A condition also depends on the text of each macro that it names. */
static offload_status follow_definitions(scan *source, const offload_token *name) {
  const offload_token *all = source->definitions.items;
  size_t count = source->definitions.count;
  const offload_token *found =
      count ? bsearch(name, all, count, sizeof *all, compare_spellings) : NULL;
  if (!found || source->followed[found - all]) return OFFLOAD_OK;
  while (found > all && compare_spellings(found - 1, name) == 0) found--;
  for (; found < all + count && compare_spellings(found, name) == 0; found++) {
    source->followed[found - all] = true;
    const offload_token *place =
        bsearch(found, source->tokens.items, source->tokens.count, sizeof *all, compare_places);
    OFFLOAD_TRY(depend_on_rest(source, (size_t)(place - source->tokens.items)));
  }
  return OFFLOAD_OK;
}

/* The tokeniser does not join the halves of a word, or read the other spellings of '#'. */
static bool has_rare_spellings(const char *text, const offload_tokens *tokens) {
  for (size_t i = 1; i < tokens->count; i++) {
    const offload_token *before = &tokens->items[i - 1], *token = &tokens->items[i];
    const char *end = before->text + before->size;
    if (before->word && token->word && *end == '\\' && token->text == end + 2) return true;
    if (*before->text == '%' && *end == ':') return true;
  }
  return strstr(text, "?\?=") || strstr(text, "?\?/");
}

static offload_status write_probe(scan *source, const char *text, const char *const *agreed,
                                  offload_buffer *probe) {
  OFFLOAD_TRY(offload_tokenise(text, &source->tokens));
  source->hidden = has_rare_spellings(text, &source->tokens);
  OFFLOAD_TRY(find_roots(source));
  if (source->definitions.count)
    qsort(source->definitions.items, source->definitions.count, sizeof(offload_token),
          compare_spellings);
  source->followed = calloc(source->definitions.count + 1, sizeof(bool));
  if (!source->followed) return offload_out_of_memory();
  size_t tests = 0;
  for (size_t i = 0; i < source->pending.count; i++) {
    const offload_token *token = &source->tokens.items[source->pending.items[i]];
    if (token->text[0] == '#' && token->text[1] == '#') source->hidden = true;
    bool is_name = token->word && (token->text[0] < '0' || token->text[0] > '9');
    if (!is_name || offload_token_is(token, "defined")) continue;
    OFFLOAD_TRY(follow_definitions(source, token));
    bool is_ours = strncmp(token->text, "__offload_", strlen("__offload_")) == 0;
    if (!is_ours && !is_one_of(token, agreed))
      offload_buffer_print(probe, "%s defined(%.*s)", tests++ ? " ||" : "#if", (int)token->size,
                           token->text);
  }
  if (source->hidden) offload_buffer_print(probe, "%s 1", tests++ ? " ||" : "#if");
  if (tests)
    offload_buffer_print(probe, "\n__kernel void " OFFLOAD_PROBE_KERNEL "(void) {}\n#endif\n");
  return offload_buffer_status(probe);
}

offload_status offload_add_macro_probe(const char *source, const char *const *agreed,
                                       offload_buffer *probe) {
  scan found = {0};
  offload_status status = write_probe(&found, source, agreed, probe);
  free(found.tokens.items);
  free(found.definitions.items);
  free(found.pending.items);
  free(found.followed);
  return status;
}

bool offload_probe_has_reserved_names(const offload_buffer *probe) {
  static const char *const starts[] = {"defined(_", "defined(cl_", "defined(CL"};
  for (size_t i = 0; probe->size && i < OFFLOAD_LENGTH(starts); i++)
    if (strstr(probe->bytes, starts[i])) return true;
  return false;
}
