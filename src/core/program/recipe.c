#include "core/program/recipe.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "core/program/bundle.h"
#include "language/protocol.h"
#include "language/scan.h"
#include "language/spirv.h"
#include "language/text.h"

enum { MAX_OPTIONS = 4096 }; /* in each list */

offload_status offload_strings_add(offload_strings *strings, const char *format, ...) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(strings, 1));
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&strings->items[strings->count], format, arguments);
  va_end(arguments);
  if (length < 0) return offload_out_of_memory();
  strings->count++;
  return OFFLOAD_OK;
}

void offload_strings_free(offload_strings *strings) {
  for (size_t i = 0; i < strings->count; i++) free(strings->items[i]);
  free(strings->items);
  *strings = (offload_strings){0};
}

static void destroy_recipe(void *object) {
  offload_recipe *recipe = object;
  offload_buffer_free(&recipe->bytes);
  offload_buffer_free(&recipe->given);
  offload_strings_free(&recipe->defines);
  offload_strings_free(&recipe->includes);
  offload_strings_free(&recipe->signatures);
  free(recipe->name);
  free(recipe->standard);
  free(recipe->path);
  free(recipe);
}

static offload_status set_text(char **field, const char *text) {
  *field = text ? strdup(text) : NULL;
  return text && !*field ? offload_out_of_memory() : OFFLOAD_OK;
}

/* Paths are kept absolute, since a reload may come after the working folder has changed. */
static offload_status make_absolute(char **path) {
  char folder[PATH_MAX], *whole;
  if (!*path || **path == '/' || !getcwd(folder, sizeof folder)) return OFFLOAD_OK;
  if (asprintf(&whole, "%s/%s", folder, *path) < 0) return offload_out_of_memory();
  free(*path);
  *path = whole;
  return OFFLOAD_OK;
}

static offload_status set_standard(offload_recipe *recipe, const char *given) {
  static const char *const versions[] = {"CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0"};
  if (!given) return OFFLOAD_OK;
  if (recipe->cuda) {
    if (strlen(given) == 5 && strncmp(given, "c++", 3) == 0 && strspn(given + 3, "0123456789") == 2)
      return set_text(&recipe->standard, given);
    return offload_fail(OFFLOAD_INVALID, "std must be like 'c++17' for CUDA C, not '%s'", given);
  }
  bool prefixed = strncmp(given, "CL", 2) == 0 || strncmp(given, "cl", 2) == 0;
  for (size_t i = 0; i < OFFLOAD_LENGTH(versions); i++)
    if (strcmp(given + (prefixed ? 2 : 0), versions[i] + 2) == 0)
      return set_text(&recipe->standard, versions[i]);
  return offload_fail(OFFLOAD_INVALID, "std must be CL1.0, CL1.1, CL1.2, CL2.0 or CL3.0, not '%s'",
                      given);
}

static offload_status check_define(const char *define) {
  size_t length = offload_identifier_length(define);
  const char *rest = define + length;
  if (*rest == '(') {
    rest += 1 + strspn(rest + 1, OFFLOAD_IDENTIFIER_LETTERS ",. ");
    rest = *rest == ')' ? rest + 1 : "(";
  }
  if (!length || (*rest && *rest != '='))
    return offload_fail(OFFLOAD_INVALID, "defines: '%.*s' is not a macro's name",
                        (int)strcspn(define, "="), define);
  /* Any of these would carry the value on into the lines after it. */
  size_t end = strlen(rest);
  while (end && strchr(" \t\f\v", rest[end - 1])) end--;
  bool continued =
      end && (rest[end - 1] == '\\' || (end > 2 && !strncmp(rest + end - 3, "?\?/", 3)));
  if (strpbrk(rest, "\r\n") || continued || !offload_line_end(rest))
    return offload_fail(OFFLOAD_INVALID, "defines: the value of %.*s must be one whole line",
                        (int)length, define);
  return OFFLOAD_OK;
}

/* Adds an entry in place of any that begins with the same name. */
static offload_status replace_named(offload_strings *strings, const char *entry) {
  const char *name = entry + (entry[0] == '-');
  size_t length = strcspn(name, "=("), kept = 0;
  for (size_t i = 0; i < strings->count; i++) {
    char *other = strings->items[i];
    if (strncmp(other, name, length) == 0 && strcspn(other, "=(") == length)
      free(other);
    else
      strings->items[kept++] = other;
  }
  strings->count = kept;
  return name == entry ? offload_strings_add(strings, "%s", entry) : OFFLOAD_OK;
}

static offload_status merge_named(offload_strings *strings, const offload_strings *previous,
                                  const char *const *given, size_t count) {
  for (size_t i = 0; i < previous->count; i++)
    OFFLOAD_TRY(offload_strings_add(strings, "%s", previous->items[i]));
  for (size_t i = 0; i < count; i++) OFFLOAD_TRY(replace_named(strings, given[i]));
  return OFFLOAD_OK;
}

static offload_status set_options(offload_recipe *recipe, const offload_program_options *options,
                                  const offload_recipe *previous) {
  if (options->define_count + previous->defines.count > MAX_OPTIONS ||
      options->signature_count + previous->signatures.count > MAX_OPTIONS ||
      options->include_count > MAX_OPTIONS)
    return offload_fail(OFFLOAD_INVALID,
                        "at most %d each of defines, include folders and signatures", MAX_OPTIONS);
  recipe->fast_math = options->fast_math ? options->fast_math == OFFLOAD_YES : previous->fast_math;
  recipe->unchecked = options->checks ? options->checks == OFFLOAD_NO : previous->unchecked;
  recipe->only_packs = options->only_packs;
  recipe->cuda = options->cuda ? options->cuda == OFFLOAD_YES : previous->cuda;
  const char *standard = recipe->cuda == previous->cuda ? previous->standard : NULL;
  OFFLOAD_TRY(set_standard(recipe, options->standard ? options->standard : standard));
  const char *name = options->name ? options->name : options->path;
  if (!name) name = previous->name ? previous->name : "source";
  OFFLOAD_TRY(set_text(&recipe->name, name));
  OFFLOAD_TRY(set_text(&recipe->path, options->path ? options->path : previous->path));
  OFFLOAD_TRY(make_absolute(&recipe->path));
  for (size_t i = 0; i < options->define_count; i++)
    OFFLOAD_TRY(check_define(options->defines[i] + (options->defines[i][0] == '-')));
  OFFLOAD_TRY(
      merge_named(&recipe->defines, &previous->defines, options->defines, options->define_count));
  OFFLOAD_TRY(merge_named(&recipe->signatures, &previous->signatures, options->signatures,
                          options->signature_count));
  size_t count = options->includes ? options->include_count : previous->includes.count;
  for (size_t i = 0; i < count; i++) {
    OFFLOAD_TRY(offload_strings_add(&recipe->includes, "%s",
                                    options->includes ? options->includes[i]
                                                      : previous->includes.items[i]));
    OFFLOAD_TRY(make_absolute(&recipe->includes.items[i]));
  }
  return OFFLOAD_OK;
}

static offload_recipe_kind recognise(const offload_plugin *plugin, const void *bytes, size_t size,
                                     bool cuda) {
  if (offload_is_bundle(bytes, size)) return OFFLOAD_RECIPE_BUNDLE;
  if (offload_is_spirv(bytes, size)) return OFFLOAD_RECIPE_SPIRV;
  if (offload_is_bitcode(bytes, size)) return OFFLOAD_RECIPE_BITCODE;
  if (plugin && plugin->recognise && plugin->recognise(bytes, size)) return OFFLOAD_RECIPE_BINARY;
  return cuda ? OFFLOAD_RECIPE_CUDA_C : OFFLOAD_RECIPE_OPENCL_C;
}

static offload_status check_size(const offload_recipe *recipe, size_t size) {
  bool source = offload_recipe_is_source(recipe);
  size_t limit = source ? OFFLOAD_MAX_SOURCE_BYTES : OFFLOAD_MAX_PROGRAM_BYTES;
  if (size <= limit) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "%s is too large: %s may have at most %zu MiB", recipe->name,
                      source ? "source" : "a binary", limit >> 20);
}

/* `bytes` has a NUL after it. */
static offload_status set_bytes(offload_recipe *recipe, const offload_plugin *plugin,
                                const offload_buffer *bytes) {
  recipe->kind = recognise(plugin, bytes->bytes, bytes->size, recipe->cuda);
  OFFLOAD_TRY(check_size(recipe, bytes->size));
  bool typed = recipe->kind != OFFLOAD_RECIPE_CUDA_C && recipe->kind != OFFLOAD_RECIPE_BINARY;
  if (offload_recipe_is_source(recipe)) {
    OFFLOAD_TRY(offload_add_source(&recipe->bytes, recipe->name, bytes->bytes, bytes->size));
    if (offload_is_ptx(recipe->bytes.bytes)) {
      recipe->kind = OFFLOAD_RECIPE_BINARY;
      return OFFLOAD_OK;
    }
    if (!recipe->only_packs) OFFLOAD_TRY(offload_inline_headers(recipe));
  } else {
    OFFLOAD_TRY(offload_buffer_receive(&recipe->bytes, bytes->bytes, bytes->size));
  }
  if (recipe->kind == OFFLOAD_RECIPE_SPIRV) offload_make_spirv_native(&recipe->bytes);
  if (typed && recipe->signatures.count)
    return offload_fail(OFFLOAD_INVALID,
                        "%s carries its own types; 'signatures' is for CUDA C (lang = \"cuda\"), "
                        "PTX and native binaries",
                        recipe->name);
  return OFFLOAD_OK;
}

static offload_status fetch(const offload_recipe *recipe, const offload_program_options *options,
                            const offload_recipe *previous, offload_buffer *bytes) {
  if (recipe->path)
    return offload_read_file(options->path ? options->path : recipe->path,
                             OFFLOAD_MAX_PROGRAM_BYTES, bytes);
  const offload_buffer *kept = previous->given.bytes ? &previous->given : &previous->bytes;
  return offload_buffer_receive(bytes, kept->bytes, kept->size);
}

offload_status offload_recipe_create(const offload_plugin *plugin, const void *bytes, size_t size,
                                     const offload_program_options *options,
                                     const offload_recipe *previous, offload_recipe **recipe) {
  static const offload_program_options defaults;
  static const offload_recipe nothing;
  if (!options) options = &defaults;
  if (!previous) previous = &nothing;
  if (size > OFFLOAD_MAX_PROGRAM_BYTES)
    return offload_fail(OFFLOAD_INVALID, "the program is too large: the limit is %d MiB",
                        OFFLOAD_MAX_PROGRAM_BYTES >> 20);
  offload_recipe *made = offload_new(sizeof *made, destroy_recipe);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_buffer contents = {0};
  offload_status status = set_options(made, options, previous);
  if (status == OFFLOAD_OK)
    status = bytes ? offload_buffer_receive(&contents, bytes, size)
                   : fetch(made, options, previous, &contents);
  if (status == OFFLOAD_OK) status = set_bytes(made, plugin, &contents);
  offload_buffer_free(&contents);
  if (status == OFFLOAD_OK && options->define_count && !offload_recipe_is_source(made))
    status = offload_fail(OFFLOAD_INVALID, "%s is compiled already, so 'defines' cannot apply",
                          made->name);
  if (status == OFFLOAD_OK)
    *recipe = made;
  else
    offload_release(made);
  return status;
}

offload_status offload_recipe_of_fusion(const offload_buffer *fusion, offload_recipe **recipe) {
  offload_recipe *made = offload_new(sizeof *made, destroy_recipe);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->kind = OFFLOAD_RECIPE_FUSION;
  offload_status status = set_text(&made->name, "a fused kernel");
  if (status == OFFLOAD_OK)
    status = offload_buffer_receive(&made->bytes, fusion->bytes, fusion->size);
  if (status == OFFLOAD_OK)
    *recipe = made;
  else
    offload_release(made);
  return status;
}

void offload_recipe_compose(const offload_recipe *recipe, offload_buffer *text) {
  if (offload_recipe_is_source(recipe)) {
    if (recipe->defines.count) offload_add_line_directive(text, 1, "<defines>");
    for (size_t i = 0; i < recipe->defines.count; i++) {
      const char *define = recipe->defines.items[i];
      int name = (int)strcspn(define, "=");
      offload_buffer_print(text, "#define %.*s %s\n", name, define,
                           define[name] ? define + name + 1 : "1");
    }
    offload_add_line_directive(text, 1, recipe->name);
  }
  offload_buffer_add(text, recipe->bytes.bytes, recipe->bytes.size);
}

static void write_strings(const offload_strings *strings, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, (uint32_t)strings->count);
  for (size_t i = 0; i < strings->count; i++) offload_buffer_add_string(buffer, strings->items[i]);
}

enum { FAST_MATH = 1, NEEDS_HEADERS = 2, UNCHECKED = 4 };

void offload_recipe_write(const offload_recipe *recipe, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, recipe->kind);
  offload_buffer_add_u32(buffer, recipe->fast_math * FAST_MATH |
                                     recipe->needs_headers * NEEDS_HEADERS |
                                     recipe->unchecked * UNCHECKED);
  offload_buffer_add_string(buffer, recipe->name);
  offload_buffer_add_string(buffer, recipe->standard);
  write_strings(&recipe->defines, buffer);
  write_strings(&recipe->signatures, buffer);
  write_strings(recipe->needs_headers ? &recipe->includes : &(offload_strings){0}, buffer);
  offload_buffer_add_string(buffer, recipe->needs_headers ? recipe->path : NULL);
  offload_buffer_add_block(buffer, recipe->bytes.bytes, recipe->bytes.size);
}

offload_status offload_recipe_identify(const offload_recipe *recipe, offload_hash *identity) {
  offload_buffer bytes = {0};
  offload_recipe_write(recipe, &bytes);
  *identity = offload_hash_bytes(bytes.bytes, bytes.size);
  offload_status status = offload_buffer_status(&bytes);
  offload_buffer_free(&bytes);
  return status;
}

static offload_status read_strings(offload_reader *reader, offload_strings *strings) {
  uint32_t count = offload_read_u32(reader);
  if (count > MAX_OPTIONS) reader->failed = true;
  for (uint32_t i = 0; i < count && !reader->failed; i++)
    OFFLOAD_TRY(offload_strings_add(strings, "%s", offload_read_string(reader)));
  return OFFLOAD_OK;
}

static offload_status read_fields(offload_reader *reader, offload_recipe *recipe) {
  uint32_t kind = offload_read_u32(reader), flags = offload_read_u32(reader);
  if (kind >= OFFLOAD_RECIPE_BUNDLE || flags > (FAST_MATH | NEEDS_HEADERS | UNCHECKED))
    reader->failed = true;
  recipe->kind = (offload_recipe_kind)kind;
  recipe->cuda = kind == OFFLOAD_RECIPE_CUDA_C;
  recipe->fast_math = flags & FAST_MATH;
  recipe->unchecked = flags & UNCHECKED;
  recipe->needs_headers = flags & NEEDS_HEADERS;
  OFFLOAD_TRY(set_text(&recipe->name, offload_read_string(reader)));
  const char *standard = offload_read_string(reader);
  if (standard[0] && offload_recipe_is_source(recipe)) OFFLOAD_TRY(set_standard(recipe, standard));
  OFFLOAD_TRY(read_strings(reader, &recipe->defines));
  OFFLOAD_TRY(read_strings(reader, &recipe->signatures));
  OFFLOAD_TRY(read_strings(reader, &recipe->includes));
  const char *path = offload_read_string(reader);
  OFFLOAD_TRY(set_text(&recipe->path, path[0] ? path : NULL));
  size_t size;
  const char *bytes = offload_read_block(reader, &size);
  if (reader->failed) return offload_fail(OFFLOAD_INVALID, "its source is damaged");
  OFFLOAD_TRY(check_size(recipe, size));
  return offload_buffer_receive(&recipe->bytes, bytes, size);
}

offload_status offload_recipe_read(offload_reader *reader, offload_recipe **recipe) {
  offload_recipe *made = offload_new(sizeof *made, destroy_recipe);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_status status = read_fields(reader, made);
  if (status == OFFLOAD_OK)
    *recipe = made;
  else
    offload_release(made);
  return status;
}
