/* Arrays as images, and tables as samplers; see language/image_layout.h. */
#ifndef OFFLOAD_CORE_LAUNCH_IMAGE_H
#define OFFLOAD_CORE_LAUNCH_IMAGE_H

#include "core/launch/launch.h"

/* Checks that the array suits the image parameter, and sets that image's shape in `arguments`. */
offload_status offload_set_image_shape(const offload_kernel *kernel, const offload_parameter *image,
                                       const offload_array *array, unsigned char *arguments);

offload_status offload_set_sampler(const offload_value *value, unsigned char *to);

/* Lends the kernel that is compiled for the formats and the samplers in `arguments`. That is the
 * kernel itself where nothing more can be compiled. */
offload_status offload_kernel_for_images(offload_kernel *kernel, const unsigned char *arguments,
                                         offload_kernel **special);

#endif
