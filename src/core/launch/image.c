#include "core/launch/image.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/launch/struct.h"
#include "core/program/variant.h"
#include "language/image_layout.h"
#include "language/implicit.h"

enum { MOST_CHANNELS = 4 };

/* ---- Images ---- */

/* 0 for a type that no image has. */
static int32_t format_of(offload_type type) {
  int32_t bytes = OFFLOAD_IMAGE_BYTE * (int32_t)offload_type_size(type);
  if (type == OFFLOAD_F16 || type == OFFLOAD_F32) return bytes + OFFLOAD_IMAGE_REAL;
  return type > OFFLOAD_U32 ? 0 : type & 1 ? bytes : bytes + OFFLOAD_IMAGE_SIGNED;
}

static offload_status check_image(const offload_image_type *type, const offload_array *array,
                                  int64_t channels) {
  if (array->rank - type->axes > 1 || channels > MOST_CHANNELS)
    return offload_fail(OFFLOAD_INVALID,
                        "expected an array of shape { %s } or { %s, 1 to 4 channels }, got %s",
                        type->shape, type->shape, offload_array_text(array).text);
  if (!format_of(array->type))
    return offload_fail(OFFLOAD_INVALID,
                        "an image holds f32, f16 or integers of up to 32 bits, got %s",
                        offload_array_text(array).text);
  if (array->size < 1 || array->size > INT32_MAX)
    return offload_fail(OFFLOAD_INVALID, "an image has from 1 to %d elements, got %s", INT32_MAX,
                        offload_array_text(array).text);
  uint64_t alignment = offload_pixel_alignment((uint32_t)(format_of(array->type) + channels));
  if ((array->block->memory.address + array->offset) % alignment)
    return offload_fail(OFFLOAD_INVALID,
                        "this view %s is misaligned: it starts at byte %" PRIu64
                        ", and its pixels need a multiple of %" PRIu64 "; pass its clone",
                        offload_array_text(array).text, array->offset, alignment);
  return OFFLOAD_OK;
}

offload_status offload_set_image_shape(const offload_kernel *kernel, const offload_parameter *image,
                                       const offload_array *array, unsigned char *arguments) {
  const offload_image_type *type = offload_image_type_of(image);
  int64_t channels = array->rank > type->axes ? array->axes[type->axes].size : 1;
  OFFLOAD_TRY(check_image(type, array, channels));
  int32_t shape[] = {1, 1, 1, format_of(array->type) + (int32_t)channels};
  for (uint32_t i = 0; i < type->axes; i++)
    shape[i] = (int32_t)array->axes[type->axes - 1 - i].size;
  const offload_signature *signature = kernel->signature;
  for (uint32_t i = kernel->argument_count; i < signature->parameter_count; i++) {
    const offload_parameter *each = &signature->parameters[i];
    if (offload_is_shape_of(each, image)) memcpy(arguments + each->offset, shape, sizeof shape);
  }
  return OFFLOAD_OK;
}

/* ---- Samplers ---- */

/* The position of the entry's text in `choices`, or -1. */
static int choice_of(const offload_entry *entry, const char *const *choices) {
  for (int i = 0; entry->kind == OFFLOAD_BYTES_ENTRY && choices[i]; i++)
    if (entry->count == strlen(choices[i]) &&
        memcmp(offload_first_entry(entry), choices[i], entry->count) == 0)
      return i;
  return -1;
}

static offload_status set_option(const offload_entry *entry, uint32_t *sampler) {
  static const char *const addresses[] = {"none",   "clamp_to_edge",   "clamp",
                                          "repeat", "mirrored_repeat", NULL};
  static const char *const filters[] = {"nearest", "linear", NULL};
  if (strcmp(entry->name, "normalized") == 0) {
    if (entry->kind != OFFLOAD_NUMBER_ENTRY || entry->number.kind != OFFLOAD_TRUTH)
      return offload_fail(OFFLOAD_INVALID, "'normalized' must be true or false");
    *sampler |= entry->number.integer ? OFFLOAD_SAMPLER_NORMALIZED : 0;
  } else if (strcmp(entry->name, "address") == 0) {
    int address = choice_of(entry, addresses);
    if (address < 0)
      return offload_fail(OFFLOAD_INVALID, "'address' must be \"clamp_to_edge\", \"clamp\", "
                                           "\"repeat\", \"mirrored_repeat\" or \"none\"");
    *sampler = (*sampler & ~OFFLOAD_SAMPLER_ADDRESSES) | address * OFFLOAD_SAMPLER_CLAMP_TO_EDGE;
  } else if (strcmp(entry->name, "filter") == 0) {
    int filter = choice_of(entry, filters);
    if (filter < 0)
      return offload_fail(OFFLOAD_INVALID, "'filter' must be \"nearest\" or \"linear\"");
    *sampler = (*sampler & ~OFFLOAD_SAMPLER_NEAREST) | OFFLOAD_SAMPLER_NEAREST << filter;
  } else {
    return offload_fail(OFFLOAD_INVALID,
                        "a sampler has no option '%.80s'; it has normalized, address and filter",
                        entry->name);
  }
  return OFFLOAD_OK;
}

offload_status offload_set_sampler(const offload_value *value, unsigned char *to) {
  uint32_t sampler = OFFLOAD_SAMPLER_CLAMP_TO_EDGE | OFFLOAD_SAMPLER_NEAREST;
  if (value->kind == OFFLOAD_VALUE_STRUCT) {
    const offload_entry *table = value->bytes.data, *entry = offload_first_entry(table);
    for (uint32_t i = 0; i < table->count; i++, entry = offload_next_entry(entry))
      OFFLOAD_TRY(set_option(entry, &sampler));
  } else if (value->kind != OFFLOAD_VALUE_OTHER ||
             strcmp(value->description, OFFLOAD_EMPTY_TABLE) != 0) {
    return offload_fail(
        OFFLOAD_INVALID,
        "expected a table such as { address = \"repeat\", filter = \"linear\" }, got %s",
        offload_value_text(value).text);
  }
  memcpy(to, &sampler, sizeof sampler);
  return OFFLOAD_OK;
}

/* ---- Formats ---- */

offload_status offload_kernel_for_images(offload_kernel *kernel, const unsigned char *arguments,
                                         offload_kernel **special) {
  *special = kernel;
  if (!kernel->has_images || !offload_compiles_variants(kernel->code)) return OFFLOAD_OK;
  enum { MOST_FIXED = 64 }; /* any after these stay variable */
  uint32_t formats[MOST_FIXED], count = 0;
  const offload_signature *signature = kernel->signature;
  for (uint32_t i = 0; i < signature->parameter_count && count < MOST_FIXED; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    const uint32_t *words = (const uint32_t *)(arguments + parameter->offset);
    if (offload_is_sampler(parameter)) formats[count++] = *words;
    if (i >= kernel->argument_count && offload_is_image_shape(parameter))
      formats[count++] = words[OFFLOAD_IMAGE_FORMAT_LANE];
  }
  char text[2 + 3 * MOST_FIXED] = {OFFLOAD_FORMATS_MARK}, *next = text + 1;
  for (uint32_t i = 0; i < count; i++) {
    static const char digits[] = "0123456789abcdef";
    next = mempcpy(next, (char[]){' ', digits[formats[i] >> 4 & 15], digits[formats[i] & 15]}, 3);
  }
  return offload_kernel_sibling(kernel, kernel->code, text, special);
}
