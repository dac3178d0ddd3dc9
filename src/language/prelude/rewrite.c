/* An image becomes a struct, which helpers take by value. A kernel cannot, so
 *
 *   kernel void k(image2d_t in, int n) {
 *
 * becomes
 *
 *   kernel void k(global void *__offload_image2d_t_in, int n, int4 __offload_shape_in) {
 *     image2d_t in = { ... };
 *
 * An offset is one more parameter of each kernel, and of each helper that leads to a global id. */
#include "language/prelude/rewrite.h"

#include "language/implicit.h"
#include "language/prelude/embed.h"
#include "language/prelude/outline.h"
#include "language/text.h"

OFFLOAD_EMBED(offload_prelude_image_layout, "src/language/image_layout.h");
OFFLOAD_EMBED(offload_prelude_images, "src/language/prelude/images.cl");
OFFLOAD_EMBED(offload_prelude_offsets, "src/language/prelude/offsets.cl");

static const char STATIC_MACRO[] = "#if __OPENCL_C_VERSION__ < 120\n#define __OFFLOAD_STATIC\n"
                                   "#else\n#define __OFFLOAD_STATIC static\n#endif\n";

/* Each of these becomes a macro for the same name after OFFLOAD_OWN_PREFIX. */
static const char *const BUILTINS[] = {"sampler_t",
                                       "read_imagef",
                                       "read_imagei",
                                       "read_imageui",
                                       "read_imageh",
                                       "write_imagef",
                                       "write_imagei",
                                       "write_imageui",
                                       "write_imageh",
                                       "get_image_width",
                                       "get_image_height",
                                       "get_image_depth",
                                       "get_image_dim",
                                       "get_image_array_size",
                                       "get_image_channel_order",
                                       "get_image_channel_data_type"};

/* What a kernel does with an image is found from its code, as for any array. */
static const char *const MACROS[][2] = {
    {"read_only", ""},
    {"write_only", ""},
    {"read_write", ""},
    {"__read_only", ""},
    {"__write_only", ""},
    {"__read_write", ""},
    {"__IMAGE_SUPPORT__", "1"},
    {"CLK_NORMALIZED_COORDS_FALSE", "0"},
    {"CLK_NORMALIZED_COORDS_TRUE", "OFFLOAD_SAMPLER_NORMALIZED"},
    {"CLK_ADDRESS_NONE", "OFFLOAD_SAMPLER_NONE"},
    {"CLK_ADDRESS_CLAMP_TO_EDGE", "OFFLOAD_SAMPLER_CLAMP_TO_EDGE"},
    {"CLK_ADDRESS_CLAMP", "OFFLOAD_SAMPLER_CLAMP"},
    {"CLK_ADDRESS_REPEAT", "OFFLOAD_SAMPLER_REPEAT"},
    {"CLK_ADDRESS_MIRRORED_REPEAT", "OFFLOAD_SAMPLER_MIRRORED_REPEAT"},
    {"CLK_FILTER_NEAREST", "OFFLOAD_SAMPLER_NEAREST"},
    {"CLK_FILTER_LINEAR", "OFFLOAD_SAMPLER_LINEAR"}};

/* ---- Reading ---- */

static const offload_image_type *image_type_at(const outline *source, size_t index) {
  for (int i = 0; token_at(source, index)->text[0] == 'i' && i < OFFLOAD_IMAGE_TYPES; i++)
    if (is_at(source, index, offload_image_types[i].name)) return &offload_image_types[i];
  return NULL;
}

static bool is_image_or_sampler(const outline *source, size_t index) {
  return image_type_at(source, index) || is_at(source, index, "sampler_t");
}

/* The same, but it also knows the names that a typedef gives. */
static const offload_image_type *declared_type_at(const outline *source, size_t index) {
  const offload_image_type *type = image_type_at(source, index);
  const offload_token *name = token_at(source, index);
  for (size_t i = 0; !type && name->word && i < source->typedefs.count; i++) {
    const offload_token *alias = token_at(source, source->typedefs.items[i]);
    if (alias->size == name->size && memcmp(alias->text, name->text, name->size) == 0)
      type = image_type_at(source, source->typedefs.items[i] - 1);
  }
  return type;
}

static bool may_name_images(const char *text) {
  return strstr(text, "image1d_") || strstr(text, "image2d_") || strstr(text, "image3d_t") ||
         strstr(text, "sampler_t");
}

bool offload_wants_offsets(const char *source) {
  return strstr(source, "\n#define " OFFLOAD_OFFSETS_MACRO " ");
}

static bool uses_images(const outline *source) {
  for (size_t i = 0; i < source->tokens.count; i++)
    if (is_image_or_sampler(source, i)) return true;
  return false;
}

/* Preprocessed source has only these directives. */
static bool is_inert(const outline *source, size_t directive) {
  return is_at(source, directive + 1, "line") || is_at(source, directive + 1, "pragma");
}

static bool hides_declarations(const outline *source, bool offsets) {
  bool in_head = false;
  for (size_t i = 0; i < source->tokens.count; i++) {
    const offload_token *token = token_at(source, i);
    bool keyword = is_at(source, i, "kernel") || is_at(source, i, "__kernel");
    if (!token->in_directive) {
      in_head = keyword || (in_head && !strchr("{;", token->text[0]));
      continue;
    }
    if (keyword || declared_type_at(source, i) || is_at(source, i, "sampler_t") ||
        (token->starts_directive && is_at(source, i + 1, "include")) ||
        (in_head && token->starts_directive && !is_inert(source, i)))
      return true;
    /* A macro may name or define a helper. */
    if (offsets &&
        (token->text[0] == '{' || (token->text[0] == '(' && is_at(source, i - 2, "define"))))
      return true;
  }
  return false;
}

bool offload_needs_preprocessing(const char *source) {
  bool offsets = offload_wants_offsets(source);
  if (!offsets && !may_name_images(source)) return false;
  outline found = {0};
  bool needs = offload_outline_read(&found, source) == OFFLOAD_OK &&
               (offsets || uses_images(&found)) && hides_declarations(&found, offsets);
  offload_outline_free(&found);
  return needs;
}

/* The ')' that matches the '(' at `open`, or the count of tokens. */
static size_t find_close(const outline *source, size_t open) {
  for (size_t depth = 0; open < source->tokens.count; open++) {
    depth += is_at(source, open, "(") - is_at(source, open, ")");
    if (!depth) break;
  }
  return open;
}

static bool is_position(const outline *source, const offload_token *token) {
  (void)source;
  return offload_token_is(token, "get_global_id") || offload_token_is(token, "get_global_offset");
}

/* ---- Rewriting ---- */

/* Text that goes before a token. */
typedef struct insertion {
  offload_buffer text;
  bool replaces;
} insertion;

typedef struct editor {
  const outline *source;
  insertion *insertions; /* one for each token, and one for the end */
  bool offsets;
} editor;

static offload_buffer *before(editor *self, size_t token) { return &self->insertions[token].text; }

static void drop(editor *self, size_t token) { self->insertions[token].replaces = true; }

/* Adds to the list in the parentheses at `open` and `close`. */
static void append(editor *self, size_t open, size_t close, const char *item) {
  const outline *source = self->source;
  bool is_void = close == open + 2 && is_at(source, open + 1, "void");
  const char *inside = token_at(source, open)->text;
  size_t size = (size_t)(token_at(source, close)->text - inside);
  bool empty = close == open + 1 && !memchr(inside, '"', size) && !memchr(inside, '\'', size);
  if (is_void) drop(self, open + 1);
  offload_buffer_print(before(self, close), "%s%s", is_void || empty ? "" : ", ", item);
}

/* `type` is followed by the parameter's name, perhaps after qualifiers. */
static void split_image(editor *self, size_t type, size_t close, size_t body) {
  const outline *source = self->source;
  const char *kind = declared_type_at(source, type)->name;
  size_t last = type;
  while (token_at(source, last + 1)->word && !is_at(source, last + 1, "__attribute__")) last++;
  const offload_token *name = token_at(source, last);
  int size = last > type ? (int)name->size : 0;
  for (size_t i = type; i <= last; i++) drop(self, i);
  offload_buffer_print(before(self, type), "__global void *" OFFLOAD_OWN_PREFIX "%s_%.*s", kind,
                       size, name->text);
  offload_buffer_print(before(self, close), ", int4 " OFFLOAD_SHAPE_PREFIX "%.*s", size,
                       name->text);
  if (!size) { /* a prototype need not name its parameters */
    offload_buffer_print(before(self, type), "%zu", type);
    offload_buffer_print(before(self, close), "%zu", type);
  } else if (body) {
    offload_buffer_print(before(self, body), "__OFFLOAD_JOIN(%s, %.*s) ", kind, size, name->text);
  }
}

/* Returns the '(' of the function's parameters. A macro that makes its name may come first. */
static size_t find_parameters(const outline *source, const definition *function) {
  size_t open = function->name + 1;
  while (is_at(source, find_close(source, open) + 1, "(")) open = find_close(source, open) + 1;
  return open;
}

static void rewrite_head(editor *self, const definition *function) {
  const outline *source = self->source;
  size_t open = find_parameters(source, function), close = find_close(source, open), brace = close;
  if (close >= function->end) return;
  while (brace < function->end && !is_at(source, brace, "{")) brace++;
  for (size_t i = open; function->kind == KERNEL && i < close; i++)
    if (declared_type_at(source, i))
      split_image(self, i, close, brace < function->end ? brace + 1 : 0);
  if (self->offsets && (function->kind == KERNEL ||
                        offload_names_needy(source, token_at(source, function->name), HELPER)))
    append(self, open, close, "ulong4 " OFFLOAD_OFFSET_PARAMETER);
}

static void pass_offsets(editor *self) {
  const outline *source = self->source;
  for (size_t i = 0; i < source->tokens.count; i++) {
    const offload_token *name = token_at(source, i);
    if (!is_at(source, i + 1, "(") ||
        !(offload_names_needy(source, name, HELPER) || offload_names_needy(source, name, KERNEL)) ||
        offload_is_declaration(source, i))
      continue;
    size_t close = find_close(source, i + 1);
    if (close < source->tokens.count) append(self, i + 1, close, OFFLOAD_OFFSET_PARAMETER);
  }
}

/* Only a real sampler may stand outside a function with no address space. */
static void place_samplers(editor *self) {
  const outline *source = self->source;
  size_t depth = 0;
  bool placed = false;
  for (size_t i = 0; i < source->tokens.count; i++) {
    char first = token_at(source, i)->text[0];
    if (token_at(source, i)->in_directive) continue;
    depth += (first == '{' || first == '(') - (first == '}' || first == ')');
    if (first == ';' || first == '}') placed = false;
    placed |= is_at(source, i, "constant") || is_at(source, i, "__constant") ||
              is_at(source, i, "typedef");
    if (!depth && !placed && is_at(source, i, "sampler_t") && !is_at(source, i + 1, "constant") &&
        !is_at(source, i + 1, "__constant"))
      offload_buffer_print(before(self, i), "__constant ");
  }
}

static void add_alias(offload_buffer *result, const char *name) {
  offload_buffer_print(result, "#undef %1$s\n#define %1$s " OFFLOAD_OWN_PREFIX "%1$s\n", name);
}

static void note_use(const outline *source, offload_buffer *result, const char *name) {
  size_t i = 0;
  while (i < source->tokens.count && !is_at(source, i, name)) i++;
  if (i < source->tokens.count) offload_buffer_print(result, "#define __offload_has_%s\n", name);
}

static void add_images(const outline *source, offload_buffer *result) {
  for (int type = 0; type < OFFLOAD_IMAGE_TYPES; type++) {
    note_use(source, result, offload_image_types[type].name);
    add_alias(result, offload_image_types[type].name);
  }
  note_use(source, result, "read_imageh");
  offload_buffer_print(result, "%s%s", offload_prelude_image_layout, offload_prelude_images);
  for (size_t i = 0; i < OFFLOAD_LENGTH(BUILTINS); i++) add_alias(result, BUILTINS[i]);
  for (size_t i = 0; i < OFFLOAD_LENGTH(MACROS); i++)
    offload_buffer_print(result, "#undef %1$s\n#define %1$s %2$s\n", MACROS[i][0], MACROS[i][1]);
}

static void apply(editor *self, const offload_buffer *text, offload_buffer *result) {
  rewriter writer = {result, text->bytes};
  for (size_t i = 0; i < self->source->tokens.count; i++) {
    const offload_token *token = token_at(self->source, i);
    insertion *each = &self->insertions[i];
    if (each->text.size || each->replaces)
      insert(&writer, token->text, each->text.size ? each->text.bytes : "");
    if (each->replaces) writer.copied += token->size;
    result->failed |= each->text.failed;
    offload_buffer_free(&each->text);
  }
  insert(&writer, text->bytes + text->size, "");
}

static offload_status rewrite(outline *source, offload_buffer *text, const char *name) {
  OFFLOAD_TRY(offload_outline_read(source, text->bytes));
  editor self = {source, .offsets = offload_wants_offsets(text->bytes)};
  bool images = uses_images(source);
  if (!images && !self.offsets) return OFFLOAD_OK;
  self.insertions = calloc(source->tokens.count + 1, sizeof *self.insertions);
  if (!self.insertions) return offload_out_of_memory();
  offload_buffer result = {0};
  offload_add_line_directive(&result, 1, "<built-in>");
  offload_buffer_print(&result, "%s", STATIC_MACRO);
  if (images) {
    add_images(source, &result);
    place_samplers(&self);
  }
  if (self.offsets) {
    offload_buffer_print(&result, "%s", offload_prelude_offsets);
    for (size_t i = 0; i < source->definitions.count; i++)
      source->definitions.items[i].needy = source->definitions.items[i].kind == KERNEL;
    offload_spread_need(source, is_position);
    pass_offsets(&self);
  }
  for (size_t i = 0; i < source->definitions.count; i++)
    if (source->definitions.items[i].kind != MACRO)
      rewrite_head(&self, &source->definitions.items[i]);
  offload_add_line_directive(&result, 1, name);
  apply(&self, text, &result);
  free(self.insertions);
  offload_buffer_free(text);
  *text = result;
  return offload_buffer_status(text);
}

offload_status offload_add_implicit_parameters(offload_buffer *source, const char *name) {
  OFFLOAD_TRY(offload_buffer_status(source));
  if (!source->bytes || (!offload_wants_offsets(source->bytes) && !may_name_images(source->bytes)))
    return OFFLOAD_OK;
  outline found = {0};
  offload_status status = rewrite(&found, source, name);
  offload_outline_free(&found);
  return status;
}
