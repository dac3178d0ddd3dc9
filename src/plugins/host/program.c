#include "plugins/host/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/host/loader.h"

enum { PREFERRED_GROUP = 256, MOST_STORAGE = 256 << 20 };

typedef struct loaded_program {
  offload_host_library library;
  offload_host_function *functions;
} loaded_program;

bool offload_host_recognise(const void *bytes, size_t size) {
  const offload_host_header *header = NULL;
  return size >= sizeof *header && memcmp(bytes, OFFLOAD_HOST_MAGIC, sizeof header->magic) == 0;
}

static offload_status read_header(const offload_image *image, offload_host_header *header) {
  if (!offload_host_recognise(image->bytes, image->size))
    return offload_fail(OFFLOAD_INVALID, "the code was not compiled for the host device");
  memcpy(header, image->bytes, sizeof *header);
  if (header->version < 1 || header->version > OFFLOAD_HOST_IMAGE_VERSION)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the host code has format version %u, not 1 to %d",
                        header->version, OFFLOAD_HOST_IMAGE_VERSION);
  if (header->size != image->size - sizeof *header ||
      header->processor[sizeof header->processor - 1])
    return offload_fail(OFFLOAD_INVALID, "the host code is damaged");
  return offload_host_check_processor(header->processor);
}

offload_status offload_host_load_program(void *device, const offload_image *image, void **program) {
  offload_host_header header = {0};
  OFFLOAD_TRY(read_header(image, &header));
  loaded_program *loaded = calloc(1, sizeof *loaded);
  if (!loaded) return offload_out_of_memory();
  offload_status status = offload_host_open_library(
      &loaded->library, header.version, (const char *)image->bytes + sizeof header, header.size);
  if (status == OFFLOAD_OK)
    *program = loaded;
  else
    offload_host_unload_program(device, loaded);
  return status;
}

offload_status offload_host_unload_program(void *device, void *program) {
  (void)device;
  loaded_program *loaded = program;
  while (loaded->functions) {
    offload_host_function *function = loaded->functions;
    loaded->functions = function->next;
    free(function);
  }
  offload_host_close_library(&loaded->library);
  free(loaded);
  return OFFLOAD_OK;
}

/* Leaves NULL in `found` for a name that the program lacks. */
static offload_status find_symbol(const loaded_program *loaded, const char *prefix,
                                  const char *name, const void **found) {
  char *symbol = NULL;
  if (asprintf(&symbol, "%s%s", prefix, name) < 0) return offload_out_of_memory();
  *found = offload_host_find_export(&loaded->library, symbol);
  free(symbol);
  return OFFLOAD_OK;
}

static offload_function_info describe_kernel(const offload_host_kernel *kernel) {
  uint32_t most = OFFLOAD_HOST_MAX_GROUP;
  while (kernel->barriers && most > 1 && most * kernel->item_bytes > MOST_STORAGE) most /= 2;
  return (offload_function_info){.max_group = most,
                                 .preferred_group = most < PREFERRED_GROUP ? most : PREFERRED_GROUP,
                                 .local_bytes = kernel->local_bytes,
                                 .uneven_groups = kernel->layout & OFFLOAD_HOST_FLAT};
}

offload_status offload_host_find_function(void *device, void *program,
                                          const offload_signature *signature, void **function,
                                          offload_function_info *info) {
  (void)device;
  loaded_program *loaded = program;
  const void *symbol = NULL;
  OFFLOAD_TRY(find_symbol(loaded, OFFLOAD_HOST_KERNEL_PREFIX, signature->name, &symbol));
  const offload_host_kernel *kernel = symbol;
  if (!kernel)
    return offload_fail(OFFLOAD_NOT_FOUND, "the program has no kernel '%s'", signature->name);
  uint64_t argument_bytes = 0;
  for (uint32_t i = 0; i < signature->parameter_count; i++)
    argument_bytes += offload_host_argument_bytes(&signature->parameters[i]);
  if (argument_bytes != kernel->argument_bytes)
    return offload_fail(OFFLOAD_INVALID, "the code of kernel '%s' does not match its signature",
                        signature->name);
  offload_host_function *made = calloc(1, sizeof *made);
  if (!made) return offload_out_of_memory();
  made->kernel = *kernel;
  /* It waits for the thread that launched it, so it is never known to be short. */
  if (signature->uses & OFFLOAD_USES_HOST_CALLS) made->kernel.cost = 0;
  made->next = loaded->functions;
  loaded->functions = made;
  *function = made;
  *info = describe_kernel(kernel);
  return OFFLOAD_OK;
}

offload_status offload_host_find_global(void *device, void *program, const char *name,
                                        offload_memory *memory) {
  (void)device;
  const void *symbol = NULL;
  OFFLOAD_TRY(find_symbol(program, OFFLOAD_HOST_GLOBAL_PREFIX, name, &symbol));
  const offload_host_global *global = symbol;
  if (!global) return offload_fail(OFFLOAD_NOT_FOUND, "the program has no variable '%s'", name);
  *memory = (offload_memory){.kind = OFFLOAD_DEVICE_MEMORY,
                             .origin = OFFLOAD_GLOBAL,
                             .size = global->size,
                             .address = (uintptr_t)global->address,
                             .host = global->address};
  return OFFLOAD_OK;
}
