#include "plugins/opencl/memory.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/system.h"
#include "plugins/opencl/slab.h"

enum { PAGE = 4096 };

static offload_status no_room(const offload_memory *memory) {
  return offload_fail(OFFLOAD_NO_MEMORY, "OpenCL has no room for %" PRIu64 " bytes", memory->size);
}

static offload_status allocation_status(cl_int code, const offload_memory *memory) {
  if (code == CL_OUT_OF_RESOURCES || code == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
      code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE)
    return no_room(memory);
  return offload_cl_check(code, "allocate memory");
}

static offload_status create_buffer(const offload_cl_device *device, const offload_memory *memory,
                                    cl_mem_flags flags, void *host, cl_mem *buffer) {
  cl_int code = CL_SUCCESS;
  *buffer = offload_cl.CreateBuffer(device->context, CL_MEM_READ_WRITE | flags, memory->size, host,
                                    &code);
  return allocation_status(code, memory);
}

static offload_status become_buffer(const offload_cl_device *device, offload_memory *memory,
                                    cl_mem_flags flags, void *host) {
  cl_mem buffer = NULL;
  OFFLOAD_TRY(create_buffer(device, memory, flags, host, &buffer));
  memory->handle = buffer;
  memory->host = host;
  return OFFLOAD_OK;
}

/* Drivers put off allocating until first use, when a failure could no longer be recovered from. */
static offload_status allocate_on_device(const offload_cl_device *device, offload_memory *memory) {
  OFFLOAD_TRY(become_buffer(device, memory, 0, NULL));
  if (device->info.type == OFFLOAD_CPU) return OFFLOAD_OK;
  cl_mem buffer = memory->handle;
  cl_int code = offload_cl.EnqueueMigrateMemObjects(
      device->service, 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
  if (code == CL_SUCCESS) code = offload_cl.Finish(device->service);
  if (code == CL_SUCCESS) return OFFLOAD_OK;
  offload_cl.ReleaseMemObject(buffer);
  memory->handle = NULL;
  return allocation_status(code, memory);
}

static offload_status allocate_svm(const offload_cl_device *device, offload_memory *memory) {
  bool fine = device->svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER &&
              (memory->kind != OFFLOAD_DEVICE_MEMORY || device->uses_host_memory);
  /* Without the pool each array is allocated alone, so that checkers see overruns. */
  bool cut = fine && device->uses_host_memory && memory->size <= OFFLOAD_CL_LARGEST_PIECE &&
             !offload_is_switched_off("OFFLOAD_POOL");
  offload_cl_memory *state = memory->state;
  cl_svm_mem_flags flags = CL_MEM_READ_WRITE | (fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0);
  void *pointer =
      cut ? offload_cl_take_piece(device, memory->size, &state->slab)
          : offload_cl.SVMAlloc(device->context, flags, memory->size, OFFLOAD_CL_ALIGNMENT);
  if (!pointer) return no_room(memory);
  memory->address = (uintptr_t)pointer;
  memory->host = fine ? pointer : NULL;
  return OFFLOAD_OK;
}

static offload_status allocate(const offload_cl_device *device, offload_memory *memory) {
  if (device->device_memory_is_svm || (device->svm && memory->kind == OFFLOAD_SHARED_MEMORY))
    return allocate_svm(device, memory);
  if (memory->kind == OFFLOAD_DEVICE_MEMORY) return allocate_on_device(device, memory);
  if (!device->uses_host_memory) return become_buffer(device, memory, CL_MEM_ALLOC_HOST_PTR, NULL);
  offload_cl_memory *state = memory->state;
  if (posix_memalign(&state->owned, PAGE, memory->size) != 0) return no_room(memory);
  return become_buffer(device, memory, CL_MEM_USE_HOST_PTR, state->owned);
}

static offload_status pin(const offload_cl_device *device, offload_memory *memory) {
  bool any_pointer = device->svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;
  if (any_pointer) {
    memory->address = (uintptr_t)memory->host;
    return OFFLOAD_OK;
  }
  if (device->uses_host_memory && (uintptr_t)memory->host % device->host_alignment)
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s works in place only on memory aligned to %u bytes",
                        device->info.name, device->host_alignment);
  if (device->uses_host_memory)
    return become_buffer(device, memory, CL_MEM_USE_HOST_PTR, memory->host);
  return offload_fail(OFFLOAD_UNSUPPORTED, "kernels on %s cannot reach the host's own memory",
                      device->info.name);
}

static offload_status wrap(const offload_cl_device *device, offload_memory *memory) {
  if (!memory->handle) {
    if (device->svm) return OFFLOAD_OK;
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s has no SVM: wrap a cl_mem, not a pointer",
                        device->info.name);
  }
  cl_context context = NULL;
  size_t size = 0;
  cl_int code = offload_cl.GetMemObjectInfo(memory->handle, CL_MEM_CONTEXT, sizeof(cl_context),
                                            &context, NULL);
  if (code == CL_SUCCESS)
    code = offload_cl.GetMemObjectInfo(memory->handle, CL_MEM_SIZE, sizeof size, &size, NULL);
  OFFLOAD_TRY(offload_cl_check(code, "inspect the cl_mem"));
  if (context != device->context)
    return offload_fail(OFFLOAD_INVALID, "the cl_mem belongs to another context; adopt that one");
  if (size < memory->size)
    return offload_fail(OFFLOAD_INVALID, "the cl_mem has %zu bytes, not %" PRIu64, size,
                        memory->size);
  memory->address = 0;
  return offload_cl_check(offload_cl.RetainMemObject(memory->handle), "retain the cl_mem");
}

static void free_state(offload_memory *memory) {
  offload_cl_memory *state = memory->state;
  free(state->owned);
  free(state);
  memory->state = NULL;
}

offload_status offload_cl_acquire_memory(void *device, offload_memory *memory) {
  static atomic_uint_fast64_t serials;
  offload_cl_memory *state = calloc(1, sizeof *state);
  if (!state) return offload_out_of_memory();
  state->serial = atomic_fetch_add(&serials, 1) + 1;
  memory->state = state;
  offload_status status;
  switch (memory->origin) {
  case OFFLOAD_ALLOCATED: status = allocate(device, memory); break;
  case OFFLOAD_PINNED:
  case OFFLOAD_GLOBAL: status = pin(device, memory); break;
  case OFFLOAD_WRAPPED: status = wrap(device, memory); break;
  default: status = offload_fail(OFFLOAD_UNSUPPORTED, "OpenCL has no IPC memory handles");
  }
  if (status != OFFLOAD_OK) free_state(memory);
  return status;
}

offload_status offload_cl_release_memory(void *device, offload_memory *memory) {
  const offload_cl_device *self = device;
  const offload_cl_memory *state = memory->state;
  if (state->cover) offload_cl.ReleaseMemObject(state->cover);
  if (memory->handle)
    offload_cl.ReleaseMemObject(memory->handle);
  else if (state->slab)
    offload_cl_return_piece(state->slab, offload_cl_pointer(memory, 0));
  else if (memory->origin == OFFLOAD_ALLOCATED)
    offload_cl.SVMFree(self->context, offload_cl_pointer(memory, 0));
  free_state(memory);
  return OFFLOAD_OK;
}

void offload_cl_locate(const offload_memory *memory, const void **buffer, uint64_t *begin) {
  cl_mem parent = NULL;
  size_t offset = 0;
  void *host = NULL;
  offload_cl.GetMemObjectInfo(memory->handle, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), &parent,
                              NULL);
  offload_cl.GetMemObjectInfo(memory->handle, CL_MEM_OFFSET, sizeof offset, &offset, NULL);
  cl_mem whole = parent ? parent : memory->handle;
  cl_mem_flags flags = 0;
  offload_cl.GetMemObjectInfo(whole, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
  if (flags & CL_MEM_USE_HOST_PTR)
    offload_cl.GetMemObjectInfo(whole, CL_MEM_HOST_PTR, sizeof host, &host, NULL);
  *buffer = host ? NULL : whole;
  *begin = (uintptr_t)host + offset;
}

offload_status offload_cl_as_buffer(offload_cl_device *device, offload_memory *memory,
                                    cl_mem *buffer) {
  *buffer = memory->handle;
  if (*buffer) return OFFLOAD_OK;
  offload_cl_memory *state = memory->state;
  offload_status status = OFFLOAD_OK;
  pthread_mutex_lock(&device->lock);
  /* OpenCL defines a buffer over SVM to share its storage. */
  if (!state->cover)
    status = create_buffer(device, memory, CL_MEM_USE_HOST_PTR, offload_cl_pointer(memory, 0),
                           &state->cover);
  *buffer = state->cover;
  pthread_mutex_unlock(&device->lock);
  return status;
}
