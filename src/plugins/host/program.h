/* Loading offload-cc's images. */
#ifndef OFFLOAD_HOST_PROGRAM_H
#define OFFLOAD_HOST_PROGRAM_H

#include "plugins/host/image.h"
#include "plugins/host/processor.h"

enum { OFFLOAD_HOST_LOCAL_MEMORY = 4 << 20 };

typedef struct offload_host_function {
  offload_host_kernel kernel;
  /* What a work-item took when last measured; 0 before that. */
  _Atomic float item_nanoseconds;
  /* Only for a library's function: chooses the groups, of which the last may be cut short. */
  void (*divide)(const void *arguments, const uint64_t global[3], uint32_t threads,
                 uint64_t group[3]);
  struct offload_host_function *next;
} offload_host_function;

bool offload_host_recognise(const void *bytes, size_t size);
offload_status offload_host_load_program(void *device, const offload_image *image, void **program);
offload_status offload_host_unload_program(void *device, void *program);
offload_status offload_host_find_function(void *device, void *program,
                                          const offload_signature *signature, void **function,
                                          offload_function_info *info);
offload_status offload_host_find_global(void *device, void *program, const char *name,
                                        offload_memory *memory);

#endif
