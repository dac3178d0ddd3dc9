/* Programs, their loaded code, and their kernels. */
#ifndef OFFLOAD_CORE_PROGRAM_H
#define OFFLOAD_CORE_PROGRAM_H

#include "core/device.h"

typedef struct offload_program offload_program;

/* One version of a program, loaded on its device. A launch uses `resource.uses`:
 * as a write if its kernel has OFFLOAD_USES_GLOBALS, else as a read. The blocks of
 * its globals share those uses. */
typedef struct offload_code {
  offload_resource resource;
  void *handle;
  struct offload_channel *channel; /* NULL unless its kernels print or call the host */
} offload_code;

/* A reload changes all but `program` in place. It holds its program and its code. */
struct offload_kernel {
  offload_object object;
  offload_device *device;
  offload_program *program;
  offload_code *code;
  const offload_signature *signature; /* lives as long as `code` */
  void *function;
  offload_function_info info;
  /* The last range whose group offload_set_range had to search for. A reload zeroes it. */
  offload_range searched;
};

typedef struct offload_program_options {
  const char *const *defines; /* "N=4" or "N" */
  size_t define_count;
  const char *const *includes; /* folders */
  size_t include_count;
  const char *name; /* for messages */
  const char *standard;
  bool fast_math, cuda;
} offload_program_options;

/* `options` may be NULL. Fails with OFFLOAD_UNSUPPORTED when there is no compiler. */
offload_status offload_program_create(offload_device *device, const void *bytes, size_t size,
                                      const offload_program_options *options,
                                      offload_program **program);

offload_status offload_program_kernel(offload_program *program, const char *name,
                                      offload_kernel **kernel);

/* Something that holds kernels and must agree to their new code: a graph. A reload
 * first gives every kernel its new code, then calls each watcher's `check`. If one
 * fails it puts the old code back and calls nothing more; else it calls each `commit`. */
typedef struct offload_reload_watcher {
  offload_status (*check)(struct offload_reload_watcher *watcher, offload_program *program);
  void (*commit)(struct offload_reload_watcher *watcher, offload_program *program);
  struct offload_reload_watcher *next, **previous; /* in the runtime's `reload_watchers` */
} offload_reload_watcher;

#endif
