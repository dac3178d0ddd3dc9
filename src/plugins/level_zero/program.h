/* Modules and their kernels. */
#ifndef OFFLOAD_LEVEL_ZERO_PROGRAM_H
#define OFFLOAD_LEVEL_ZERO_PROGRAM_H

#include "plugins/level_zero/device.h"

typedef struct offload_ze_function {
  struct offload_ze_program *program;
  ze_kernel_handle_t kernel;
  uint32_t parameter_count;     /* with the range parameters, where it has them */
  uint32_t group[3], offset[3]; /* as last set in the kernel */
  bool may_print;
  struct offload_ze_function *next;
} offload_ze_function;

typedef struct offload_ze_program {
  ze_module_handle_t module;
  offload_ze_function *functions;
  /* A mutable list names the kernels that it may switch to, so graphs hold programs too. */
  atomic_uint references;
  bool long_reach; /* its kernels are known to reach all of any allocation */
  bool from_spirv; /* so its kernels may have range parameters */
} offload_ze_program;

void offload_ze_hold_function(offload_ze_function *function);
void offload_ze_drop_function(offload_ze_function *function);

/* Entries of the plugin's table. */
bool offload_ze_recognise(const void *bytes, size_t size);
offload_status offload_ze_load_program(void *opened, const offload_image *image, void **loaded);
offload_status offload_ze_unload_program(void *opened, void *loaded);
offload_status offload_ze_save_program(void *opened, void *loaded, offload_receive_bytes *receive,
                                       void *context);
offload_status offload_ze_find_function(void *opened, void *loaded,
                                        const offload_signature *signature, void **found,
                                        offload_function_info *info);
offload_status offload_ze_find_global(void *opened, void *loaded, const char *name,
                                      offload_memory *memory);

#endif
