/* Compiling CUDA C. */
#ifndef OFFLOAD_CUDA_NVRTC_H
#define OFFLOAD_CUDA_NVRTC_H

#include "base/error.h"

/* "13.0", or "absent". */
const char *offload_cuda_nvrtc_version(void);

/* Gives a cubin, or PTX when the GPU is newer than NVRTC, with a NUL after it, to be freed. */
offload_status offload_cuda_compile(const offload_image *image, int architecture, char **code,
                                    size_t *size);

#endif
