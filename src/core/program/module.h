/* A module is one image loaded on a device: a whole program, a program's variables, or one variant
 * of a kernel. Jobs make modules, so all of this may run on any thread. */
#ifndef OFFLOAD_CORE_PROGRAM_MODULE_H
#define OFFLOAD_CORE_PROGRAM_MODULE_H

#include "core/program/compile.h"

/* The first four fields are given, and the rest start zeroed. */
typedef struct offload_module {
  offload_device *device;
  const char *name; /* of the source */
  bool fast_math;
  offload_compiler compiler;

  offload_artifact artifact;
  const char *usual_key; /* of a program's module; a bundle has a say in it */
  void *handle;
  bool loaded;
} offload_module;

static inline bool offload_takes_format(const offload_device *device, offload_format format) {
  return device->info->formats >> format & 1;
}

/* Such a failure says nothing of the image, so another would fare no better. */
static inline bool offload_is_final(offload_status status) {
  return status == OFFLOAD_NO_MEMORY || status == OFFLOAD_DEVICE_LOST ||
         status == OFFLOAD_INTERRUPTED;
}

/* Loads the artifact, and has the driver describe it if nothing else has. `recipe` gives the
 * options for source, and may be NULL for other formats. */
offload_status offload_module_load(offload_module *module, const offload_recipe *recipe);
void offload_module_unload(offload_module *module);

/* Unloads the module and frees its artifact. */
void offload_module_clear(offload_module *module);

/* `identity` is the hash of all that the module is made from, apart from the device and the
 * compiler. Any failure to recall that is not final is a miss. */
offload_status offload_module_recall(offload_module *module, offload_hash identity,
                                     const offload_recipe *recipe);
void offload_module_store(const offload_module *module, offload_hash identity);

/* Makes and loads the module of a program (make.c). If it has more than `most_kernels`, and the
 * device's compiler can divide it, the artifact is `partial`. A bundle may replace `recipe` with
 * the one that it holds. `how` is for the log. */
offload_status offload_module_make(offload_module *module, offload_recipe **recipe,
                                   uint32_t most_kernels, const char **how);

#endif
