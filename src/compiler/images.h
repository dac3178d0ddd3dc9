/* Kernels with images, as language/prelude/rewrite.h leaves them. */
#ifndef OFFLOAD_COMPILER_IMAGES_H
#define OFFLOAD_COMPILER_IMAGES_H

#include "compiler/compiler.h"

bool offload_cc_has_images(const offload_cc_unit *unit);

/* Takes the images' structs apart, so that their pointers can be followed. */
offload_status offload_cc_expose_images(offload_cc_unit *unit);

/* Makes formats and samplers constants in the unit's one kernel. `formats` is what follows
 * OFFLOAD_FORMATS_MARK in a variant's key, and `proved` says that it is the proved variant. */
offload_status offload_cc_fix_formats(offload_cc_unit *unit, const char *formats, bool proved);

/* Marks the sites of accesses to images as such. */
void offload_cc_mark_image_sites(offload_interface *interface);

#endif
