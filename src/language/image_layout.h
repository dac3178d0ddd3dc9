/* How images and samplers reach a kernel. This is read both as C and as OpenCL C, and bundles keep
 * kernels that expect it.
 *
 * An image is a pointer to its pixels, and an int4 after the kernel's own parameters. That has the
 * width, the height, the depth and the format. A sampler is a uint. */
#ifndef OFFLOAD_LANGUAGE_IMAGE_LAYOUT_H
#define OFFLOAD_LANGUAGE_IMAGE_LAYOUT_H

enum { OFFLOAD_IMAGE_FORMAT_LANE = 3 };

/* A format is a sum of the number of channels, the bytes of a channel times OFFLOAD_IMAGE_BYTE, and
 * perhaps one of the last two. */
enum { OFFLOAD_IMAGE_BYTE = 8, OFFLOAD_IMAGE_SIGNED = 64, OFFLOAD_IMAGE_REAL = 128 };

/* A sampler is a sum of these. They have the values of clang's CLK_ macros. */
enum {
  OFFLOAD_SAMPLER_NORMALIZED = 1,
  OFFLOAD_SAMPLER_NONE = 0,
  OFFLOAD_SAMPLER_CLAMP_TO_EDGE = 2,
  OFFLOAD_SAMPLER_CLAMP = 4,
  OFFLOAD_SAMPLER_REPEAT = 6,
  OFFLOAD_SAMPLER_MIRRORED_REPEAT = 8,
  OFFLOAD_SAMPLER_ADDRESSES = 14, /* the mask of the last five */
  OFFLOAD_SAMPLER_NEAREST = 16,
  OFFLOAD_SAMPLER_LINEAR = 32
};

#endif
