/* Signatures that the user writes, for code that carries no types. */
#include <stdio.h>

#include "core/memory/number.h"
#include "core/program/recipe.h"
#include "language/scan.h"

enum { MAX_WORDS = 8, WORD_BYTES = 96 };

typedef struct parsed_parameter {
  char name[WORD_BYTES], type_name[2 * WORD_BYTES];
} parsed_parameter;

typedef struct declarator {
  char words[MAX_WORDS][WORD_BYTES]; /* what is not a qualifier */
  size_t word_count, words_before_star, stars;
  uint32_t struct_size;
  offload_space space;
  bool constant;
} declarator;

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

static bool is_among(const char *word, const char *list) {
  char spaced[WORD_BYTES + 2];
  snprintf(spaced, sizeof spaced, " %s ", word);
  return strstr(list, spaced) != NULL;
}

static bool take_qualifier(declarator *found, const char *word) {
  if (is_among(word, " global __global "))
    found->space = OFFLOAD_GLOBAL_POINTER;
  else if (is_among(word, " constant __constant "))
    found->space = OFFLOAD_CONSTANT_POINTER;
  else if (is_among(word, " local __local "))
    found->space = OFFLOAD_LOCAL_POINTER;
  else if (is_among(word, " const "))
    found->constant |= !found->stars;
  else
    return is_among(word, " volatile restrict __restrict __restrict__ ");
  return true;
}

/* Reads up to the comma or bracket that ends the parameter; NULL if it makes no sense. */
static const char *read_declarator(const char *text, declarator *found) {
  for (text = skip_spaces(text); *text != ',' && *text != ')'; text = skip_spaces(text)) {
    size_t length = offload_identifier_length(text);
    if (*text == '*') {
      if (!found->stars++) found->words_before_star = found->word_count;
      text++;
    } else if (*text == '(' && found->word_count == 1 && !strcmp(found->words[0], "struct")) {
      char *end;
      unsigned long size = strtoul(text + 1, &end, 10);
      if (*end != ')' || !size || size > OFFLOAD_MAX_VALUE_BYTES) return NULL;
      found->struct_size = (uint32_t)size;
      text = end + 1;
    } else if (length && length < WORD_BYTES && found->word_count < MAX_WORDS) {
      char *word = found->words[found->word_count];
      snprintf(word, WORD_BYTES, "%.*s", (int)length, text);
      if (!take_qualifier(found, word)) found->word_count++;
      text += length;
    } else {
      return NULL;
    }
  }
  return found->word_count && (!found->stars || found->words_before_star) ? text : NULL;
}

static const char *standard_name(const char *word) {
  static const char *const aliases[][2] = {
      {"int8_t", "char"},  {"uint8_t", "uchar"},  {"int16_t", "short"}, {"uint16_t", "ushort"},
      {"int32_t", "int"},  {"uint32_t", "uint"},  {"int64_t", "long"},  {"uint64_t", "ulong"},
      {"size_t", "ulong"}, {"ptrdiff_t", "long"}, {"__half", "half"},   {"__half2", "half2"}};
  for (size_t i = 0; i < OFFLOAD_LENGTH(aliases); i++)
    if (strcmp(word, aliases[i][0]) == 0) return aliases[i][1];
  for (offload_type type = OFFLOAD_I8; type <= OFFLOAD_BOOL; type++)
    if (strcmp(word, offload_type_names[type]) == 0) return offload_scalar_name(type);
  return word;
}

/* Writes the type's name, and returns how many words it took. */
static size_t read_type(const declarator *found, char *name) {
  const char *sign = "", *width = "int";
  size_t count = 0;
  for (; count < found->word_count; count++) {
    const char *word = found->words[count];
    if (is_among(word, " unsigned "))
      sign = "u";
    else if (is_among(word, " char short long "))
      width = word;
    else if (!is_among(word, " signed int "))
      break;
  }
  if (count) {
    snprintf(name, WORD_BYTES, "%s%.5s", sign, width);
    return count;
  }
  count = strcmp(found->words[0], "struct") == 0 && !found->struct_size && found->word_count > 1;
  snprintf(name, WORD_BYTES, "%s", standard_name(found->words[count]));
  return count + 1;
}

static offload_status describe(const declarator *found, bool cuda, offload_parameter *parameter,
                               parsed_parameter *text) {
  char type[WORD_BYTES];
  size_t used = read_type(found, type);
  if (found->word_count > used + 1 || (found->stars && found->words_before_star != used))
    return offload_fail(OFFLOAD_INVALID, "expected a type and a name");
  if (found->stars > 1)
    return offload_fail(OFFLOAD_INVALID, "pointers to pointers are not supported");
  if (found->space && !found->stars)
    return offload_fail(OFFLOAD_INVALID, "only a pointer has an address space");
  *parameter = (offload_parameter){.name = text->name,
                                   .type_name = text->type_name,
                                   .type = OFFLOAD_OPAQUE,
                                   .lanes = 1,
                                   .size = 1,
                                   .alignment = 1};
  offload_parse_type(type, strlen(type), parameter);
  if (found->struct_size)
    parameter->size = found->struct_size;
  else if (parameter->type == OFFLOAD_OPAQUE && !found->stars)
    return offload_fail(OFFLOAD_INVALID,
                        "unknown type '%s'; write struct(N) for a struct of N bytes", type);
  if (cuda && parameter->lanes == 3) { /* CUDA does not pad these */
    parameter->alignment = offload_scalar_size(parameter->type);
    parameter->size = 3 * parameter->alignment;
  }
  if (found->stars) parameter->space = found->space ? found->space : OFFLOAD_GLOBAL_POINTER;
  /* `const` can be cast away, but `constant` is the user's promise. */
  bool reads = !found->stars || found->space == OFFLOAD_CONSTANT_POINTER;
  parameter->access = reads ? OFFLOAD_READ : OFFLOAD_READ_WRITE;
  snprintf(text->name, sizeof text->name, "%s", used < found->word_count ? found->words[used] : "");
  snprintf(text->type_name, sizeof text->type_name, "%s%s%s",
           found->constant && found->stars ? "const " : "", type, found->stars ? " *" : "");
  return OFFLOAD_OK;
}

static offload_status read_parameters(const char *text, bool cuda, offload_signature *signature,
                                      offload_parameter *parameters, parsed_parameter *texts) {
  if (strcmp(skip_spaces(text + 1), ")") == 0 || strcmp(text, "(void)") == 0) return OFFLOAD_OK;
  while (*text != ')') {
    declarator found = {0};
    uint32_t index = signature->parameter_count++;
    text = read_declarator(text + 1, &found);
    if (!text)
      return offload_fail(OFFLOAD_INVALID, "expected a declaration such as 'const float *x'");
    OFFLOAD_TRY(describe(&found, cuda, &parameters[index], &texts[index]));
  }
  return text[1] ? offload_fail(OFFLOAD_INVALID, "unexpected ')'") : OFFLOAD_OK;
}

offload_status offload_parse_declaration(const char *text, bool cuda,
                                         offload_interface *interface) {
  const char *list = strchr(text, '(');
  size_t most = 1;
  for (const char *next = text; *next; next++) most += *next == ',';
  if (!list || list == text || most > OFFLOAD_MAX_PARAMETERS)
    return offload_fail(OFFLOAD_INVALID,
                        "signatures: '%.80s' needs a name and at most %d parameters", text,
                        OFFLOAD_MAX_PARAMETERS);
  char *name = strndup(text, (size_t)(list - text));
  offload_parameter *parameters = calloc(most, sizeof *parameters);
  parsed_parameter *texts = calloc(most, sizeof *texts);
  offload_signature signature = {.name = name,
                                 .parameters = parameters,
                                 .uses = OFFLOAD_USES_GROUPS | OFFLOAD_USES_GLOBAL_SIZE};
  offload_status status;
  if (!name || !parameters || !texts)
    status = offload_out_of_memory();
  else if (read_parameters(list, cuda, &signature, parameters, texts) != OFFLOAD_OK)
    status = offload_fail(OFFLOAD_INVALID, "signatures: kernel '%s', parameter %u: %s", name,
                          signature.parameter_count, offload_error_message());
  else
    status = offload_interface_add_kernel(interface, &signature);
  free(name);
  free(parameters);
  free(texts);
  return status;
}
