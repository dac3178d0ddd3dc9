/* All that a program is built from, gathered once, and the same for every device. */
#ifndef OFFLOAD_CORE_PROGRAM_RECIPE_H
#define OFFLOAD_CORE_PROGRAM_RECIPE_H

#include "core/program/program.h"
#include "language/protocol.h"

/* Stored in bundles. */
typedef enum offload_recipe_kind {
  OFFLOAD_RECIPE_OPENCL_C,
  OFFLOAD_RECIPE_CUDA_C,
  OFFLOAD_RECIPE_SPIRV,
  OFFLOAD_RECIPE_BITCODE,
  OFFLOAD_RECIPE_BINARY,
  OFFLOAD_RECIPE_BUNDLE,
  OFFLOAD_RECIPE_FUSION /* see language/fusion.h; only the core makes one */
} offload_recipe_kind;

typedef OFFLOAD_LIST(char *) offload_strings;

/* It never changes once made. */
typedef struct offload_recipe {
  offload_object object;
  offload_recipe_kind kind;
  /* Source has its headers written into it, so that no compiler or driver reads a
   * file: none can then see other text than the cache's key does. */
  offload_buffer bytes;
  /* The headers could not be followed, so the compiler needs `includes`, and nothing
   * may be cached. */
  bool needs_headers;
  offload_buffer given; /* the source as it came, if it has headers */
  char *name, *standard, *path;
  offload_strings defines, includes, signatures;
  bool fast_math, cuda;
  bool unchecked;
  bool only_packs; /* as in offload_program_options */
} offload_recipe;

/* Takes what `options` leaves unsaid from `previous`, which may be NULL. `plugin`, if
 * not NULL, may recognise the bytes as its own. */
offload_status offload_recipe_create(const offload_plugin *plugin, const void *bytes, size_t size,
                                     const offload_program_options *options,
                                     const offload_recipe *previous, offload_recipe **recipe);

offload_status offload_recipe_of_fusion(const offload_buffer *fusion, offload_recipe **recipe);

static inline bool offload_recipe_is_source(const offload_recipe *recipe) {
  return recipe->kind <= OFFLOAD_RECIPE_CUDA_C;
}

/* The key of the variant that most launches of its kernels need. */
static inline const char *offload_recipe_usual_key(const offload_recipe *recipe) {
  if (recipe->kind == OFFLOAD_RECIPE_FUSION) return OFFLOAD_FUSED_VARIANT;
  return recipe->unchecked ? OFFLOAD_PLAIN_VARIANT : OFFLOAD_PROVED_VARIANT;
}

/* Appends what a compiler is given: the defines and the source, or the binary. */
void offload_recipe_compose(const offload_recipe *recipe, offload_buffer *text);

void offload_recipe_write(const offload_recipe *recipe, offload_buffer *buffer);
/* The hash of what that writes. */
offload_status offload_recipe_identify(const offload_recipe *recipe, offload_hash *identity);
offload_status offload_recipe_read(offload_reader *reader, offload_recipe **recipe);

/* Adds a formatted string, which the list owns. */
offload_status offload_strings_add(offload_strings *strings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void offload_strings_free(offload_strings *strings);

/* Replaces each #include in the recipe's source by the header, or sets needs_headers. */
offload_status offload_inline_headers(offload_recipe *recipe);

/* Adds the kernel that a declaration such as "scale(float *x, int n)" describes. */
offload_status offload_parse_declaration(const char *text, bool cuda, offload_interface *interface);

#endif
