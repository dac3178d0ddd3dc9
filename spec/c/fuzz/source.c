/* The readers of source text, of a define and of a written signature take any bytes. */
#include "core/program/recipe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup(size ? (const char *)data : "", size);
  if (!text) return 0;
  offload_interface interface = {0};
  offload_parse_declaration(text, size % 2, &interface);
  offload_interface_free(&interface);

  /* With no slash, an #include can name nothing outside the working folder. */
  offload_buffer source = {0};
  offload_buffer_add(&source, data, size);
  if (source.failed) abort();
  const char *include = memmem(source.bytes, size, "include", 7);
  for (size_t i = include ? (size_t)(include - source.bytes) : size; i < size; i++)
    if (source.bytes[i] == '/') source.bytes[i] = '_';
  const char *defines[] = {text};
  for (size_t count = 0; count <= 1; count++) {
    offload_program_options options = {.defines = defines, .define_count = count};
    offload_recipe *recipe = NULL;
    offload_recipe_create(NULL, source.bytes, size, &options, NULL, &recipe);
    offload_release(recipe);
  }
  offload_buffer_free(&source);
  free(text);
  return 0;
}
