/* Putting an image's code and variables in memory. */
#ifndef OFFLOAD_HOST_LOADER_H
#define OFFLOAD_HOST_LOADER_H

#include "base/buffer.h"

/* It starts zeroed. */
typedef struct offload_host_library {
  void *mapping;
  size_t mapping_size;
  char *base; /* what the image's places count from */
  offload_buffer exports;
  void *shared_object; /* for an image of version 1, in place of all the above */
} offload_host_library;

/* Takes what follows the image's header. Close the library whatever the outcome. */
offload_status offload_host_open_library(offload_host_library *library, uint32_t version,
                                         const char *bytes, size_t size);

/* NULL for a name that the library lacks. */
const void *offload_host_find_export(const offload_host_library *library, const char *name);

void offload_host_close_library(offload_host_library *library);

#endif
