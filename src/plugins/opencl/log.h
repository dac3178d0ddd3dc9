/* Build logs, at the user's own file names and line numbers. */
#ifndef OFFLOAD_PLUGINS_OPENCL_LOG_H
#define OFFLOAD_PLUGINS_OPENCL_LOG_H

#include "base/buffer.h"

/* Adds a driver's `log` of building `text` to `message`. */
void offload_cl_translate_log(const char *log, const char *text, offload_buffer *message);

#endif
