/* Bundles: a program's images for several targets, and perhaps its source. */
#ifndef OFFLOAD_CORE_PROGRAM_BUNDLE_H
#define OFFLOAD_CORE_PROGRAM_BUNDLE_H

#include "core/program/recipe.h"

/* As in PNG's, a transfer that changes text changes these bytes. */
#define OFFLOAD_BUNDLE_MAGIC "\x89OFBUN\r\n"

enum { OFFLOAD_MAX_BUNDLE_IMAGES = 64 };

/* The target "source" has no image: it describes the bundle's recipe. */
typedef struct offload_bundle_image {
  const char *target, *bytes;
  size_t size;
  offload_interface interface;
  /* Unless this is empty, the image is the "proved" variant, and this is the "checked" one: an
   * interface, and then a block with its image. */
  const char *checked;
  size_t checked_size;
} offload_bundle_image;

/* It points into the bytes that it was read from. */
typedef struct offload_bundle {
  offload_recipe *recipe; /* may be NULL */
  bool fast_math;
  bool predates_checks;
  uint32_t image_count;
  offload_bundle_image images[OFFLOAD_MAX_BUNDLE_IMAGES];
} offload_bundle;

bool offload_is_bundle(const void *bytes, size_t size);

/* Targets of a family are alike up to a digit, and a later one runs an earlier one's code. */
bool offload_target_runs(const char *device_target, const char *image_target);

/* The caller frees the bundle whatever the outcome. */
offload_status offload_bundle_read(const char *name, const void *bytes, size_t size,
                                   offload_bundle *bundle);
void offload_bundle_free(offload_bundle *bundle);

/* Compiles the file at `options->path` for each target, and appends the bundle. */
offload_status offload_bundle_compile(offload_runtime *runtime,
                                      const offload_program_options *options,
                                      const char *const *targets, size_t target_count,
                                      offload_buffer *bundle);

#endif
