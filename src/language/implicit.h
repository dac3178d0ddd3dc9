/* The parameters that carry images and offsets, as signatures show them.
 *
 * prelude/rewrite.h gives a kernel *implicit* parameters after those that its source declares: the
 * shape of each image, and then perhaps the range's offset. The core sets them, and scripts do not
 * see them. To summaries, recordings and plugins they are values like any other. */
#ifndef OFFLOAD_LANGUAGE_IMPLICIT_H
#define OFFLOAD_LANGUAGE_IMPLICIT_H

#include "offload_plugin.h"

#define OFFLOAD_OWN_PREFIX "__offload_"
#define OFFLOAD_SHAPE_PREFIX "__offload_shape_"     /* before the image's name; an int4 */
#define OFFLOAD_OFFSET_PARAMETER "__offload_offset" /* a ulong4 */

/* The kernels of a program that defines this macro take an offset. */
#define OFFLOAD_OFFSETS_MACRO "__OFFLOAD_OFFSETS"

typedef struct offload_image_type {
  const char *name;
  uint32_t axes;     /* of its array, apart from the channels */
  const char *shape; /* those axes, for messages */
} offload_image_type;

enum { OFFLOAD_IMAGE_TYPES = 6 };
extern const offload_image_type offload_image_types[OFFLOAD_IMAGE_TYPES];

/* Gives a rewritten image or sampler the name and the type that the source declared. */
void offload_restore_declaration(offload_parameter *parameter);

/* NULL unless the parameter is an image. */
const offload_image_type *offload_image_type_of(const offload_parameter *parameter);
bool offload_is_sampler(const offload_parameter *parameter);
bool offload_is_image_shape(const offload_parameter *parameter);
bool offload_is_shape_of(const offload_parameter *shape, const offload_parameter *image);

bool offload_takes_images(const offload_signature *signature);

/* The parameter that takes the offset, or NULL. */
const offload_parameter *offload_offset_of(const offload_signature *signature);

/* In bytes, for a format of image_layout.h. */
uint32_t offload_pixel_alignment(uint32_t format);

/* How many parameters come before the implicit ones. */
uint32_t offload_declared_parameter_count(const offload_signature *signature);

#endif
