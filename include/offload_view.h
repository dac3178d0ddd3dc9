/* How an application describes an array's memory. */
#ifndef OFFLOAD_VIEW_H
#define OFFLOAD_VIEW_H

#include "offload_plugin.h"

#define OFFLOAD_MAX_RANK 32

typedef struct offload_view {
  offload_type type;
  uint32_t rank;
  int64_t shape[OFFLOAD_MAX_RANK];
  int64_t strides[OFFLOAD_MAX_RANK]; /* in elements; all zeros mean row-major */
  offload_memory_kind kind;
  void *address;   /* of the first element, as the device's kernels see it */
  void *handle;    /* or a cl_mem, where there is no address … */
  uint64_t offset; /* … and the first element's byte offset in it */
  void *host;      /* set by offload_get_view where the host can reach the first element */
} offload_view;

#endif
