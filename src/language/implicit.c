#include "language/implicit.h"

#include <string.h>

#include "language/checks.h"
#include "language/image_layout.h"

const offload_image_type offload_image_types[] = {{"image1d_t", 1, "width"},
                                                  {"image1d_buffer_t", 1, "width"},
                                                  {"image1d_array_t", 2, "layers, width"},
                                                  {"image2d_t", 2, "height, width"},
                                                  {"image2d_array_t", 3, "layers, height, width"},
                                                  {"image3d_t", 3, "depth, height, width"}};

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix) {
  return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_value(const offload_parameter *parameter, uint32_t size) {
  return parameter->space == OFFLOAD_BY_VALUE && parameter->size == size;
}

void offload_restore_declaration(offload_parameter *parameter) {
  if (after(parameter->type_name, OFFLOAD_OWN_PREFIX "sampler_t"))
    parameter->type_name = "sampler_t";
  const char *rest = after(parameter->name, OFFLOAD_OWN_PREFIX);
  for (int i = 0; rest && i < OFFLOAD_IMAGE_TYPES; i++) {
    const char *name = after(after(rest, offload_image_types[i].name), "_");
    if (!name) continue;
    parameter->name = name;
    parameter->type_name = offload_image_types[i].name;
  }
}

const offload_image_type *offload_image_type_of(const offload_parameter *parameter) {
  if (parameter->space != OFFLOAD_GLOBAL_POINTER || parameter->type != OFFLOAD_OPAQUE) return NULL;
  for (int i = 0; parameter->type_name && i < OFFLOAD_IMAGE_TYPES; i++)
    if (strcmp(parameter->type_name, offload_image_types[i].name) == 0)
      return &offload_image_types[i];
  return NULL;
}

bool offload_is_sampler(const offload_parameter *parameter) {
  return is_value(parameter, sizeof(uint32_t)) && parameter->type == OFFLOAD_U32 &&
         parameter->type_name && strcmp(parameter->type_name, "sampler_t") == 0;
}

bool offload_is_image_shape(const offload_parameter *parameter) {
  return is_value(parameter, 4 * sizeof(int32_t)) && parameter->type == OFFLOAD_I32 &&
         parameter->lanes == 4 && after(parameter->name, OFFLOAD_SHAPE_PREFIX);
}

bool offload_is_shape_of(const offload_parameter *shape, const offload_parameter *image) {
  return offload_is_image_shape(shape) && offload_image_type_of(image) &&
         strcmp(after(shape->name, OFFLOAD_SHAPE_PREFIX), image->name) == 0;
}

uint32_t offload_pixel_alignment(uint32_t format) {
  uint32_t bytes = format % OFFLOAD_IMAGE_SIGNED / OFFLOAD_IMAGE_BYTE;
  return format % OFFLOAD_IMAGE_BYTE == 4 ? 4 * bytes : bytes;
}

const offload_parameter *offload_offset_of(const offload_signature *signature) {
  uint32_t count = offload_own_parameter_count(signature);
  const offload_parameter *last = count ? &signature->parameters[count - 1] : NULL;
  bool found = last && is_value(last, 4 * sizeof(uint64_t)) && last->type == OFFLOAD_U64 &&
               strcmp(last->name, OFFLOAD_OFFSET_PARAMETER) == 0;
  return found ? last : NULL;
}

uint32_t offload_declared_parameter_count(const offload_signature *signature) {
  uint32_t count = offload_own_parameter_count(signature) - (offload_offset_of(signature) != NULL);
  while (count && offload_is_image_shape(&signature->parameters[count - 1])) count--;
  return count;
}

bool offload_takes_images(const offload_signature *signature) {
  uint32_t declared = offload_declared_parameter_count(signature);
  return declared < signature->parameter_count &&
         offload_is_image_shape(&signature->parameters[declared]);
}
