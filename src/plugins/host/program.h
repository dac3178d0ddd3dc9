/* Loading offload-cc's images. */
#ifndef OFFLOAD_HOST_PROGRAM_H
#define OFFLOAD_HOST_PROGRAM_H

#include "core/error.h"
#include "plugins/host/image.h"

enum { OFFLOAD_HOST_LOCAL_MEMORY = 4 << 20 };

typedef struct offload_host_function {
  offload_host_kernel kernel;
  /* What a work-item took when last measured; 0 before that. */
  _Atomic float item_nanoseconds;
  struct offload_host_function *next;
} offload_host_function;

/* The best instruction set that this CPU runs and OFFLOAD_HOST_CPU allows. */
offload_status offload_host_processor(const char **name);

offload_status offload_host_load_program(void *device, const offload_image *image, void **program);
offload_status offload_host_unload_program(void *device, void *program);
offload_status offload_host_find_function(void *device, void *program,
                                          const offload_signature *signature, void **function,
                                          offload_function_info *info);
offload_status offload_host_find_global(void *device, void *program, const char *name,
                                        offload_memory *memory);

/* What a parameter takes in the block that a kernel's entry reads. */
static inline uint64_t offload_host_argument_bytes(const offload_parameter *parameter) {
  return parameter->space == OFFLOAD_BY_VALUE ? offload_host_round_up(parameter->size, 8) : 8;
}

#endif
