#include "plugins/cuda/memory.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/garbage.h"

/* The driver packs smaller allocations into blocks of this size, and exports whole blocks. */
static const uint64_t EXPORT_BLOCK = UINT64_C(2) << 20;

static void *host_pointer(CUdeviceptr address) {
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static offload_status allocate(offload_memory *memory) {
  CUdeviceptr address = 0;
  /* A loop's flag is read as a whole word. */
  size_t size = (memory->size + 7) & ~(size_t)7;
  switch (memory->kind) {
  case OFFLOAD_DEVICE_MEMORY: CUDA_TRY("allocate device memory", cuMemAlloc(&address, size)); break;
  case OFFLOAD_HOST_MEMORY:
    CUDA_TRY(
        "allocate page-locked memory",
        cuMemHostAlloc(&memory->host, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    address = (uintptr_t)memory->host;
    break;
  case OFFLOAD_SHARED_MEMORY:
    CUDA_TRY("allocate managed memory", cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL));
    memory->host = host_pointer(address);
    break;
  }
  memory->address = address;
  return OFFLOAD_OK;
}

static CUresult clear(CUdeviceptr address, size_t size) {
  CUstream stream;
  CUresult result = offload_cuda.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  if (result != CUDA_SUCCESS) return result;
  result = offload_cuda.cuMemsetD8Async(address, 0, size, stream);
  if (result == CUDA_SUCCESS) result = offload_cuda.cuStreamSynchronize(stream);
  offload_cuda.cuStreamDestroy(stream);
  return result;
}

/* Whole blocks, cleared of what this process kept there before. */
static offload_status allocate_exportable(offload_memory *memory) {
  if (memory->kind != OFFLOAD_DEVICE_MEMORY)
    return offload_fail(OFFLOAD_UNSUPPORTED, "CUDA exports only arrays of kind 'device'");
  size_t size = (memory->size + EXPORT_BLOCK - 1) / EXPORT_BLOCK * EXPORT_BLOCK;
  CUdeviceptr address;
  CUDA_TRY("allocate device memory", cuMemAlloc(&address, size));
  CUresult result = clear(address, size);
  if (result != CUDA_SUCCESS) offload_cuda.cuMemFree(address);
  memory->address = address;
  return offload_cuda_check(result, "clear device memory");
}

typedef struct pointer_facts {
  unsigned type, managed; /* `type` is 0 for memory that the driver does not know */
  CUdeviceptr address;
  void *host;
} pointer_facts;

static pointer_facts examine(CUdeviceptr address) {
  pointer_facts facts = {0};
  CUpointer_attribute which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void *values[] = {&facts.type, &facts.managed, &facts.address, &facts.host};
  if (offload_cuda.cuPointerGetAttributes(OFFLOAD_LENGTH(which), which, values, address))
    facts.type = 0;
  return facts;
}

static bool reachable(CUdeviceptr address, uint64_t size) {
  pointer_facts first = examine(address), last = examine(address + size - 1);
  return first.type && first.address && last.type == first.type &&
         last.address == first.address + size - 1;
}

static offload_status wrap(const offload_cuda_device *device, offload_memory *memory) {
  if (!memory->address) memory->address = (uintptr_t)memory->handle;
  if (!reachable(memory->address, memory->size))
    return offload_fail(OFFLOAD_INVALID,
                        "the %" PRIu64 " bytes at 0x%" PRIx64
                        " are not memory that this CUDA device can reach",
                        memory->size, memory->address);
  pointer_facts facts = examine(memory->address);
  memory->address = facts.address;
  bool touchable = facts.managed ? device->host_shares_managed : facts.type == CU_MEMORYTYPE_HOST;
  memory->host = touchable ? facts.host : NULL;
  return OFFLOAD_OK;
}

/* The driver registers a range once for the whole process, and several devices and Lua states
 * may pin the same bytes, so registrations are counted. */
typedef struct registration {
  struct registration *next;
  char *start;
  uint64_t size, users;
} registration;

static registration *registrations;
static pthread_mutex_t registrations_lock = PTHREAD_MUTEX_INITIALIZER;

/* Leaves `state` NULL for memory that the application has page-locked itself. */
static offload_status register_range(offload_memory *memory) {
  uintptr_t start = (uintptr_t)memory->host, end = start + memory->size;
  for (registration *known = registrations; known; known = known->next) {
    uintptr_t known_start = (uintptr_t)known->start, known_end = known_start + known->size;
    if (end <= known_start || known_end <= start) continue;
    if (start < known_start || known_end < end)
      return offload_fail(OFFLOAD_UNSUPPORTED, "part of this memory is page-locked already");
    known->users++;
    memory->state = known;
    return OFFLOAD_OK;
  }
  if (reachable(start, memory->size)) return OFFLOAD_OK;
  registration *made = malloc(sizeof *made);
  if (!made) return offload_out_of_memory();
  offload_status status =
      CUDA_CALL("page-lock host memory",
                cuMemHostRegister(memory->host, memory->size,
                                  CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
  if (status != OFFLOAD_OK) {
    free(made);
    return status == OFFLOAD_DEVICE_LOST ? status : OFFLOAD_UNSUPPORTED;
  }
  *made = (registration){registrations, memory->host, memory->size, 1};
  memory->state = registrations = made;
  return OFFLOAD_OK;
}

static offload_status unpin(offload_memory *memory) {
  registration *used = memory->state;
  offload_status status = OFFLOAD_OK;
  pthread_mutex_lock(&registrations_lock);
  if (used && --used->users == 0) {
    registration **link = &registrations;
    while (*link != used) link = &(*link)->next;
    *link = used->next;
    status = CUDA_CALL("unlock host memory", cuMemHostUnregister(used->start));
    free(used);
  }
  pthread_mutex_unlock(&registrations_lock);
  return status;
}

static offload_status pin(offload_memory *memory) {
  memory->state = NULL;
  pthread_mutex_lock(&registrations_lock);
  offload_status status = register_range(memory);
  pthread_mutex_unlock(&registrations_lock);
  OFFLOAD_TRY(status);
  CUdeviceptr address = 0;
  CUresult result = offload_cuda.cuMemHostGetDevicePointer(&address, memory->host, 0);
  if (result != CUDA_SUCCESS) unpin(memory);
  memory->address = address;
  return offload_cuda_check(result, "map host memory");
}

static offload_status make_room_and(offload_status (*acquire)(offload_memory *memory),
                                    const offload_cuda_device *device, offload_memory *memory) {
  offload_cuda_collect(device->context, false);
  offload_status status = acquire(memory);
  return status == OFFLOAD_NO_MEMORY && offload_cuda_collect(device->context, true)
             ? acquire(memory)
             : status;
}

offload_status offload_cuda_acquire_memory(void *handle, offload_memory *memory) {
  const offload_cuda_device *device = handle;
  CUDA_ENTER(device->context);
  switch (memory->origin) {
  case OFFLOAD_ALLOCATED: return make_room_and(allocate, device, memory);
  case OFFLOAD_EXPORTABLE: return make_room_and(allocate_exportable, device, memory);
  case OFFLOAD_PINNED: return pin(memory);
  case OFFLOAD_WRAPPED: return wrap(device, memory);
  default: return offload_fail(OFFLOAD_INVALID, "memory of this origin cannot be acquired");
  }
}

offload_status offload_cuda_release_memory(void *handle, offload_memory *memory) {
  const offload_cuda_device *device = handle;
  if (memory->origin == OFFLOAD_WRAPPED) return OFFLOAD_OK;
  CUDA_ENTER(device->context);
  if (memory->origin == OFFLOAD_PINNED) return unpin(memory);
  if (memory->origin == OFFLOAD_IMPORTED)
    return CUDA_CALL("close imported memory", cuIpcCloseMemHandle(memory->address));
  if (memory->kind == OFFLOAD_HOST_MEMORY)
    return offload_cuda_discard(
        (offload_cuda_garbage){device->context, .host_memory = memory->host});
  return offload_cuda_discard((offload_cuda_garbage){device->context, .memory = memory->address});
}

offload_status offload_cuda_export_memory(void *handle, offload_memory *memory,
                                          offload_ipc_handle *exported) {
  const offload_cuda_device *device = handle;
  CUDA_ENTER(device->context);
  CUipcMemHandle native = {0};
  CUDA_TRY("export device memory", cuIpcGetMemHandle(&native, memory->address));
  *exported = (offload_ipc_handle){.size = sizeof native, .descriptor = -1};
  memcpy(exported->bytes, &native, sizeof native);
  return OFFLOAD_OK;
}

offload_status offload_cuda_import_memory(void *handle, const offload_ipc_handle *exported,
                                          offload_memory *memory) {
  const offload_cuda_device *device = handle;
  CUipcMemHandle native;
  if (exported->size != sizeof native)
    return offload_fail(OFFLOAD_INVALID, "this is not a CUDA memory handle");
  memcpy(&native, exported->bytes, sizeof native);
  CUDA_ENTER(device->context);
  CUdeviceptr address, base;
  CUDA_TRY("import device memory",
           cuIpcOpenMemHandle(&address, native, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  size_t size = 0;
  offload_cuda.cuMemGetAddressRange(&base, &size, address);
  if (size < memory->size) {
    offload_cuda.cuIpcCloseMemHandle(address);
    return offload_fail(OFFLOAD_INVALID, "the handle's memory has %zu bytes, not %" PRIu64, size,
                        memory->size);
  }
  memory->origin = OFFLOAD_IMPORTED;
  memory->address = address;
  return OFFLOAD_OK;
}
