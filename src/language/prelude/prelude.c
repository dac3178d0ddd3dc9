/* A collective needs local memory, which in OpenCL C only a kernel may declare. So each
 * kernel gets a scratch array, and each function that leads to a collective gets a hidden
 * parameter that points to it. This works on tokens, with macros unexpanded. Where that
 * misses something, a name or an argument is missing, so the result is a compile error. */
#include "language/prelude/prelude.h"

#include "language/prelude/embed.h"
#include "language/scan.h"

OFFLOAD_EMBED(offload_prelude_atomics, "src/language/prelude/atomics.cl");
OFFLOAD_EMBED(offload_prelude_collectives, "src/language/prelude/collectives.cl");

#define COLLECTIVE "work_group_"
#define BROADCAST "work_group_broadcast"

/* These become macros. Broadcast has several arities, so its calls are rewritten. */
static const char *const UNARY_COLLECTIVES[] = {"work_group_all",
                                                "work_group_any",
                                                "work_group_reduce_add",
                                                "work_group_reduce_min",
                                                "work_group_reduce_max",
                                                "work_group_scan_inclusive_add",
                                                "work_group_scan_inclusive_min",
                                                "work_group_scan_inclusive_max",
                                                "work_group_scan_exclusive_add",
                                                "work_group_scan_exclusive_min",
                                                "work_group_scan_exclusive_max"};

typedef enum definition_kind { MACRO, HELPER, KERNEL } definition_kind;

/* A macro, or a function's definition or prototype. Positions count tokens. */
typedef struct definition {
  definition_kind kind;
  size_t name, end;
  bool needs_scratch;
} definition;

typedef struct outline {
  offload_tokens tokens;
  OFFLOAD_LIST(definition) definitions;
} outline;

/* Past the end there are empty tokens. */
static const offload_token *token_at(const outline *source, size_t index) {
  static const offload_token none = {.text = ""};
  return index < source->tokens.count ? &source->tokens.items[index] : &none;
}

static bool is_at(const outline *source, size_t index, const char *text) {
  return offload_token_is(token_at(source, index), text);
}

static bool has_name(const outline *source, const definition *defined, const offload_token *name) {
  const offload_token *own = token_at(source, defined->name);
  return own->size == name->size && memcmp(own->text, name->text, own->size) == 0;
}

static bool is_defined(const outline *source, const char *name) {
  for (size_t i = 0; i < source->definitions.count; i++)
    if (is_at(source, source->definitions.items[i].name, name)) return true;
  return false;
}

/* Whether the source uses a name that it does not define for itself. */
static bool borrows(const outline *source, const char *name) {
  for (size_t i = 0; i < source->tokens.count; i++)
    if (is_at(source, i, name)) return !is_defined(source, name);
  return false;
}

static bool is_kernel_keyword(const outline *source, size_t index) {
  return is_at(source, index, "kernel") || is_at(source, index, "__kernel");
}

/* The keyword, or a macro that has it but no body. */
static bool begins_kernel(const outline *source, size_t index) {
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
  bool initialiser = false;
  for (size_t i = 0; i < source->tokens.count; i++) {
    const offload_token *token = token_at(source, i);
    if (token->in_directive) continue;
    char first = token->text[0];
    if (first == '(' || first == '{') depth++;
    if ((first == ')' || first == '}') && depth) depth--;
    if (depth) continue;
    if (first == '=') initialiser = true;
    if (begins_kernel(source, i))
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

/* A whole name, or the start of one that a macro completes. */
static bool is_collective(const outline *source, const offload_token *token) {
  if (token->size < strlen(COLLECTIVE) || memcmp(token->text, COLLECTIVE, strlen(COLLECTIVE)) != 0)
    return false;
  if (offload_token_is(token, BROADCAST)) return !is_defined(source, BROADCAST);
  for (size_t i = 0; i < OFFLOAD_LENGTH(UNARY_COLLECTIVES); i++) {
    const char *name = UNARY_COLLECTIVES[i];
    bool matches = token->in_directive ? strncmp(name, token->text, token->size) == 0
                                       : offload_token_is(token, name);
    if (matches && !is_defined(source, name)) return true;
  }
  return false;
}

static bool names_needy(const outline *source, const offload_token *token, definition_kind kind) {
  for (size_t i = 0; token->word && i < source->definitions.count; i++) {
    const definition *defined = &source->definitions.items[i];
    if (defined->needs_scratch && defined->kind == kind && has_name(source, defined, token))
      return true;
  }
  return false;
}

static void spread_need(outline *source) {
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < source->definitions.count; i++) {
      definition *defined = &source->definitions.items[i];
      for (size_t j = defined->name + 1; j < defined->end && !defined->needs_scratch; j++) {
        const offload_token *token = token_at(source, j);
        if (is_collective(source, token) || names_needy(source, token, MACRO) ||
            names_needy(source, token, HELPER))
          changed = defined->needs_scratch = true;
      }
    }
  }
}

static bool is_declaration(const outline *source, size_t index) {
  for (size_t i = 0; i < source->definitions.count; i++)
    if (source->definitions.items[i].name == index) return true;
  return false;
}

typedef struct rewriter {
  offload_buffer *result;
  const char *copied; /* the source before this is in the result */
} rewriter;

static void insert(rewriter *writer, const char *where, const char *text) {
  offload_buffer_add(writer->result, writer->copied, (size_t)(where - writer->copied));
  offload_buffer_add(writer->result, text, strlen(text));
  writer->copied = where;
}

/* `name` is followed by a list of parameters or arguments. */
static void pass_scratch(const outline *source, size_t name, rewriter *writer) {
  const offload_token *first = token_at(source, name + 2);
  const char *list = token_at(source, name + 1)->text + 1;
  if (is_declaration(source, name)) insert(writer, list, "__local ulong *");
  insert(writer, list, "__offload_scratch");
  if (offload_token_is(first, "void") && is_at(source, name + 3, ")")) {
    insert(writer, first->text, "");
    writer->copied += first->size;
  } else if (!offload_token_is(first, ")") || memchr(list, '"', (size_t)(first->text - list)) ||
             memchr(list, '\'', (size_t)(first->text - list))) {
    insert(writer, list, ", ");
  }
}

static void thread_scratch(const outline *source, rewriter *writer) {
  bool in_kernel_head[2] = {false, false}; /* outside a directive, and inside one */
  for (size_t i = 0; i < source->tokens.count; i++) {
    const offload_token *token = token_at(source, i);
    bool *in_head = &in_kernel_head[token->in_directive];
    if (token->starts_directive || offload_token_is(token, ";")) *in_head = false;
    if (begins_kernel(source, i)) *in_head = true;
    if (*in_head && offload_token_is(token, "{")) {
      insert(
          writer, token->text + 1,
          " __local ulong __offload_scratch[__OFFLOAD_SCRATCH_WORDS] __attribute__((__unused__));");
      *in_head = false;
    }
    if (!is_at(source, i + 1, "(")) continue;
    bool broadcast = offload_token_is(token, BROADCAST) && is_collective(source, token);
    if (broadcast) insert(writer, token->text, "__offload_");
    if (broadcast || names_needy(source, token, HELPER)) pass_scratch(source, i, writer);
  }
}

static bool uses_collectives(const outline *source) {
  for (size_t i = 0; i < source->tokens.count; i++)
    if (is_collective(source, token_at(source, i))) return true;
  return false;
}

static void add_collectives(const outline *source, offload_buffer *result) {
  offload_buffer_print(result, "%s", offload_prelude_collectives);
  for (size_t i = 0; i < OFFLOAD_LENGTH(UNARY_COLLECTIVES); i++) {
    const char *name = UNARY_COLLECTIVES[i];
    if (!is_defined(source, name))
      offload_buffer_print(result, "#undef %s\n#define %s(x) __offload_%s(__offload_scratch, x)\n",
                           name, name, name);
  }
}

static offload_status rewrite(outline *source, const offload_buffer *text, offload_buffer *result) {
  OFFLOAD_TRY(offload_tokenise(text->bytes, &source->tokens));
  OFFLOAD_TRY(find_macros(source));
  OFFLOAD_TRY(find_functions(source));
  bool collectives = uses_collectives(source);
  if (collectives) add_collectives(source, result);
  if (borrows(source, "offload_atomic_add"))
    offload_buffer_print(result, "%s", offload_prelude_atomics);
  /* An undeclared name is the one error that every driver reports, and only where it is compiled.
   */
  if (borrows(source, "offload_call"))
    offload_buffer_print(result,
                         "#define offload_call(id, x) offload_call_needs_a_host_or_CUDA_device\n");
  offload_buffer_print(result, "#line 1\n");
  rewriter writer = {result, text->bytes};
  if (collectives) {
    spread_need(source);
    thread_scratch(source, &writer);
  }
  insert(&writer, text->bytes + text->size, "");
  return offload_buffer_status(result);
}

offload_status offload_add_prelude(offload_buffer *source) {
  OFFLOAD_TRY(offload_buffer_status(source));
  if (!source->bytes || (!strstr(source->bytes, COLLECTIVE) && !strstr(source->bytes, "offload_")))
    return OFFLOAD_OK;
  outline found = {0};
  offload_buffer result = {0};
  offload_status status = rewrite(&found, source, &result);
  free(found.tokens.items);
  free(found.definitions.items);
  offload_buffer_free(status == OFFLOAD_OK ? source : &result);
  if (status == OFFLOAD_OK) *source = result;
  return status;
}
