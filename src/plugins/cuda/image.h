/* Telling PTX, cubins and fat binaries apart. */
#ifndef OFFLOAD_CUDA_IMAGE_H
#define OFFLOAD_CUDA_IMAGE_H

#include "base/error.h"

bool offload_cuda_recognise(const void *bytes, size_t size);

/* Where the text starts, past any byte order mark; NULL when this is not PTX. */
const char *offload_cuda_ptx_text(const void *bytes, size_t size);

/* The driver takes a binary without its size, and trusts every offset in it. */
offload_status offload_cuda_check_binary(const void *bytes, size_t size);

#endif
