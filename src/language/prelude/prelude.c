/* A collective needs local memory, which in OpenCL C only a kernel may declare. So each
 * kernel gets a scratch array, and each function that leads to a collective gets a hidden
 * parameter that points to it. This works on tokens, with macros unexpanded. Where that
 * misses something, a name or an argument is missing, so the result is a compile error. */
#include "language/prelude/prelude.h"

#include "language/prelude/embed.h"
#include "language/prelude/outline.h"

OFFLOAD_EMBED(offload_prelude_atomics, "src/language/prelude/atomics.cl");
OFFLOAD_EMBED(offload_prelude_collectives, "src/language/prelude/collectives.cl");
OFFLOAD_EMBED(offload_prelude_subgroups, "src/language/prelude/subgroups.cl");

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

/* What the sub-group functions come to in sub-groups of one. */
static const struct {
  const char *name, *macro;
} SINGLE_LANES[] = {{"get_sub_group_size", "() 1U"},
                    {"get_max_sub_group_size", "() 1U"},
                    {"get_sub_group_local_id", "() 0U"},
                    {"get_sub_group_id", " __offload_lane_group"},
                    {"get_num_sub_groups", " __offload_lane_groups"},
                    {"get_enqueued_num_sub_groups", " __offload_lane_groups"},
                    {"sub_group_barrier", " __offload_lane_barrier"},
                    {"sub_group_any", "(x) ((int)(x) != 0)"},
                    {"sub_group_all", "(x) ((int)(x) != 0)"},
                    {"sub_group_reduce_add", "(x) (x)"},
                    {"sub_group_reduce_min", "(x) (x)"},
                    {"sub_group_reduce_max", "(x) (x)"},
                    {"sub_group_scan_inclusive_add", "(x) (x)"},
                    {"sub_group_scan_inclusive_min", "(x) (x)"},
                    {"sub_group_scan_inclusive_max", "(x) (x)"},
                    {"sub_group_scan_exclusive_add", " __offload_zero"},
                    {"sub_group_scan_exclusive_min", " __offload_highest"},
                    {"sub_group_scan_exclusive_max", " __offload_lowest"},
                    {"sub_group_broadcast", "(x, i) ((void)(i), (x))"},
                    {"sub_group_shuffle", "(x, i) ((void)(i), (x))"},
                    {"sub_group_shuffle_xor", "(x, i) ((void)(i), (x))"},
                    {"sub_group_shuffle_up", "(x, i) ((void)(i), (x))"},
                    {"sub_group_shuffle_down", "(x, i) ((void)(i), (x))"}};

/* Whether the source uses a name that it does not define for itself. */
static bool borrows(const outline *source, const char *name) {
  for (size_t i = 0; i < source->tokens.count; i++)
    if (is_at(source, i, name)) return !is_defined(source, name);
  return false;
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

/* `name` is followed by a list of parameters or arguments. */
static void pass_scratch(const outline *source, size_t name, rewriter *writer) {
  const offload_token *first = token_at(source, name + 2);
  const char *list = token_at(source, name + 1)->text + 1;
  if (offload_is_declaration(source, name)) insert(writer, list, "__local ulong *");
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
    if (offload_begins_kernel(source, i)) *in_head = true;
    if (*in_head && offload_token_is(token, "{")) {
      insert(
          writer, token->text + 1,
          " __local ulong __offload_scratch[__OFFLOAD_SCRATCH_WORDS] __attribute__((__unused__));");
      *in_head = false;
    }
    if (!is_at(source, i + 1, "(")) continue;
    bool broadcast = offload_token_is(token, BROADCAST) && is_collective(source, token);
    if (broadcast) insert(writer, token->text, "__offload_");
    if (broadcast || offload_names_needy(source, token, HELPER)) pass_scratch(source, i, writer);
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

/* Whether some word starts so. A macro may complete the name. */
static bool has_word(const outline *source, const char *start) {
  for (size_t i = 0; i < source->tokens.count; i++)
    if (strncmp(token_at(source, i)->text, start, strlen(start)) == 0) return true;
  return false;
}

static bool uses_sub_groups(const outline *source) {
  for (size_t i = 0; i < OFFLOAD_LENGTH(SINGLE_LANES); i++)
    if (borrows(source, SINGLE_LANES[i].name)) return true;
  return has_word(source, "sub_group_");
}

static void add_sub_groups(const outline *source, offload_buffer *result) {
  offload_buffer_print(result, "%s%s#ifdef __OFFLOAD_SINGLE_LANES\n",
                       has_word(source, "sub_group_shuffle") ? "#define __OFFLOAD_SHUFFLES\n" : "",
                       offload_prelude_subgroups);
  for (size_t i = 0; i < OFFLOAD_LENGTH(SINGLE_LANES); i++) {
    const char *name = SINGLE_LANES[i].name;
    if (!is_defined(source, name))
      offload_buffer_print(result, "#undef %s\n#define %s%s\n", name, name, SINGLE_LANES[i].macro);
  }
  offload_buffer_print(result, "#endif\n");
}

static offload_status rewrite(outline *source, const offload_buffer *text, offload_buffer *result) {
  OFFLOAD_TRY(offload_outline_read(source, text->bytes));
  bool collectives = uses_collectives(source);
  if (collectives) add_collectives(source, result);
  if (uses_sub_groups(source)) add_sub_groups(source, result);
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
    offload_spread_need(source, is_collective);
    thread_scratch(source, &writer);
  }
  insert(&writer, text->bytes + text->size, "");
  return offload_buffer_status(result);
}

offload_status offload_add_prelude(offload_buffer *source) {
  OFFLOAD_TRY(offload_buffer_status(source));
  if (!source->bytes || (!strstr(source->bytes, "_group") && !strstr(source->bytes, "offload_")))
    return OFFLOAD_OK;
  outline found = {0};
  offload_buffer result = {0};
  offload_status status = rewrite(&found, source, &result);
  offload_outline_free(&found);
  offload_buffer_free(status == OFFLOAD_OK ? source : &result);
  if (status == OFFLOAD_OK) *source = result;
  return status;
}
