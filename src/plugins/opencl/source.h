/* The text that a driver compiles.
 *
 * Definitions and included files are written into it. Drivers key their own caches
 * by the text, so an edited header is never missed, and no user's text has to
 * survive a driver's way of splitting options. */
#ifndef OFFLOAD_PLUGINS_OPENCL_SOURCE_H
#define OFFLOAD_PLUGINS_OPENCL_SOURCE_H

#include "core/buffer.h"

/* Adds the image's source to `text`, and to `options` the folders that the driver must
 * still search, for an #include whose file only the preprocessor can tell. */
offload_status offload_cl_gather_source(const offload_image *image, offload_buffer *text,
                                        offload_buffer *options);

/* The OFFLOAD_USES_GROUPS and OFFLOAD_USES_GLOBAL_SIZE that the text's words allow for. */
uint32_t offload_cl_possible_uses(const char *text);

/* Adds a driver's `log` of `text` to `message`, with the user's names and line numbers. */
void offload_cl_translate_log(const char *log, const char *text, offload_buffer *message);

#endif
