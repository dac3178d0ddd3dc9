/* Pictures, through libpng and libjpeg-turbo, each of which is loaded on first use. */
#ifndef OFFLOAD_CORE_FILES_PICTURE_H
#define OFFLOAD_CORE_FILES_PICTURE_H

#include "base/buffer.h"
#include "core/files/stream.h"

/* Rows follow each other with no padding, and samples are in the host's byte order. */
typedef struct offload_picture {
  uint32_t width, height;
  uint32_t channels; /* grey, grey and alpha, RGB or RGBA */
  uint32_t depth;    /* bytes in a sample: 1 or 2 */
} offload_picture;

static inline size_t offload_picture_row_bytes(const offload_picture *picture) {
  return (size_t)picture->width * picture->channels * picture->depth;
}

/* These read the source from its start. With NULL `pixels` they only fill in `picture` from the
 * header; otherwise the header must match `picture`. They skip text, gamma and colour profiles. */

/* Palettes, transparency and small depths are expanded. */
offload_status offload_png_decode(offload_source *source, offload_picture *picture, void *pixels);

/* Gives grey or RGB, turned as the Exif orientation says. */
offload_status offload_jpeg_decode(offload_source *source, offload_picture *picture, void *pixels);

offload_status offload_png_encode(const offload_picture *picture, const void *pixels,
                                  offload_buffer *bytes);

/* Takes grey or RGB of depth 1, and a quality from 1 to 100. */
offload_status offload_jpeg_encode(const offload_picture *picture, const void *pixels, int quality,
                                   offload_buffer *bytes);

#endif
