/* Allocations, and their IPC handles. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

/* Fresh memory begins with POISON, since nothing promises zeros. */
enum { POISON = 0xa5, POISONED_BYTES = 64 << 10, HUGE_PAGE = 2 << 20 };

static OFFLOAD_LIST(allocation *) allocations; /* by address */

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static size_t in_pages(size_t size) { return (size + page_size() - 1) / page_size() * page_size(); }

static void *address_of(const allocation *of) {
  return (void *)(uintptr_t)of->memory.address; /* NOLINT(performance-no-int-to-ptr) */
}

/* ---- The index ---- */

static size_t count_up_to(uintptr_t address) {
  size_t low = 0, high = allocations.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (allocations.items[middle]->memory.address <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

allocation *offload_driver_allocation_at(const void *address) {
  size_t count = count_up_to((uintptr_t)address);
  allocation *found = count ? allocations.items[count - 1] : NULL;
  return found && (uintptr_t)address - found->memory.address < found->memory.size ? found : NULL;
}

void offload_driver_require_access(const allocation *reached, const void *address, size_t size,
                                   const device *from, const object *context) {
  REQUIRE(size <= reached->memory.size - ((uintptr_t)address - reached->memory.address),
          "the range runs past the end of its allocation");
  REQUIRE(reached->base.context == context, "the memory is of another context");
  REQUIRE(!reached->owner || offload_driver_can_reach(from, reached->owner),
          "the memory is of a device that is no peer");
  REQUIRE(reached->type != ZE_MEMORY_TYPE_SHARED || reached->owner == from ||
              reached->owner == from->root,
          "the memory is shared with another device");
}

/* Address space with no rights, a page longer than `size` so that an overrun faults. */
static void *reserve(size_t size) {
  void *start = mmap(NULL, in_pages(size) + page_size(), PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

void offload_driver_unmap(void *start, size_t size) { munmap(start, in_pages(size) + page_size()); }

static allocation *add(object *context, ze_memory_type_t type, allocation_origin origin,
                       device *owner, void *bytes, size_t size) {
  void *address = type == ZE_MEMORY_TYPE_DEVICE ? reserve(size) : bytes;
  REQUIRE(address && !OFFLOAD_RESERVE(&allocations, 1), "out of host memory");
  allocation *added = offload_driver_create(sizeof *added, ALLOCATION, context);
  added->memory = (offload_memory){.size = size, .address = (uintptr_t)address, .host = bytes};
  added->type = type;
  added->origin = origin;
  added->owner = owner;
  added->descriptor = -1;
  size_t place = count_up_to((uintptr_t)address);
  memmove(&allocations.items[place + 1], &allocations.items[place],
          (allocations.count++ - place) * sizeof(allocation *));
  allocations.items[place] = added;
  return added;
}

allocation *offload_driver_add_variable(object *context, device *owner, void *bytes, size_t size) {
  return add(context, ZE_MEMORY_TYPE_DEVICE, VARIABLE, owner, bytes, size);
}

void offload_driver_remove_allocation(allocation *removed) {
  offload_driver_destroy(&removed->base);
  size_t place = count_up_to(removed->memory.address) - 1, size = removed->memory.size;
  memmove(&allocations.items[place], &allocations.items[place + 1],
          (--allocations.count - place) * sizeof(allocation *));
  if (removed->type == ZE_MEMORY_TYPE_DEVICE) offload_driver_unmap(address_of(removed), size);
  if (removed->origin == ALLOCATED || removed->origin == IMPORTED)
    offload_driver_unmap(removed->memory.host, size);
  if (removed->origin == ALLOCATED && removed->owner) removed->owner->root->allocated -= size;
  if (removed->descriptor >= 0) close(removed->descriptor);
}

/* ---- Allocating ---- */

static const uint32_t allocation_links[] = {ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
                                            ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
                                            OFFLOAD_ZE_MAP_HOST, 0};

static void *map_private(size_t size) {
  void *bytes = reserve(size);
  if (!bytes || mprotect(bytes, size, PROT_READ | PROT_WRITE) == 0) return bytes;
  offload_driver_unmap(bytes, size);
  return NULL;
}

static ze_result_t allocate(ze_context_handle_t handle, ze_memory_type_t type, const void *chain,
                            size_t size, size_t alignment, device *owner, void **address) {
  object *context = offload_driver_get(handle, CONTEXT);
  REQUIRE(size, "the size is zero");
  REQUIRE(!(alignment & (alignment - 1)) && alignment <= page_size(), "the alignment is %zu",
          alignment);
  const ze_relaxed_allocation_limits_exp_desc_t *relaxed = offload_driver_find_link(
      chain, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, allocation_links);
  REQUIRE(size <= USUAL_ALLOCATION ||
              (relaxed && relaxed->flags == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE),
          "the size is above maxMemAllocSize, and the limit was not relaxed");
  if (size > DEVICE_MEMORY) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  if (owner && size > DEVICE_MEMORY - owner->root->allocated)
    return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  int descriptor = -1;
  bool exportable = offload_driver_find_link(chain, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
                                             allocation_links);
  void *bytes = exportable ? offload_driver_create_shared(size, &descriptor) : map_private(size);
  if (!bytes) return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  if (size >= HUGE_PAGE) madvise(bytes, size, MADV_HUGEPAGE);
  memset(bytes, POISON, size < POISONED_BYTES ? size : POISONED_BYTES);
  allocation *added = add(context, type, ALLOCATED, owner, bytes, size);
  added->descriptor = descriptor;
  if (owner) owner->root->allocated += size;
  *address = address_of(added);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t allocate_device(ze_context_handle_t context,
                                   const ze_device_mem_alloc_desc_t *description, size_t size,
                                   size_t alignment, ze_device_handle_t owner, void **address) {
  CALL();
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  REQUIRE(description->ordinal == 0, "the device has one memory");
  return allocate(context, ZE_MEMORY_TYPE_DEVICE, description->pNext, size, alignment,
                  offload_driver_get(owner, DEVICE), address);
}

static ze_result_t allocate_shared(ze_context_handle_t context,
                                   const ze_device_mem_alloc_desc_t *on_device,
                                   const ze_host_mem_alloc_desc_t *on_host, size_t size,
                                   size_t alignment, ze_device_handle_t owner, void **address) {
  CALL();
  REQUIRE_TYPE(on_device, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  REQUIRE_TYPE(on_host, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  return allocate(context, ZE_MEMORY_TYPE_SHARED, on_device->pNext, size, alignment,
                  offload_driver_get(owner, DEVICE), address);
}

static ze_result_t allocate_host(ze_context_handle_t context,
                                 const ze_host_mem_alloc_desc_t *description, size_t size,
                                 size_t alignment, void **address) {
  CALL();
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  const offload_ze_map_host *given =
      offload_driver_find_link(description->pNext, OFFLOAD_ZE_MAP_HOST, allocation_links);
  if (!given)
    return allocate(context, ZE_MEMORY_TYPE_HOST, description->pNext, size, alignment, NULL,
                    address);
  REQUIRE(offload_driver_settings()->minor_version >= 14, "the driver cannot map host memory");
  uintptr_t start = (uintptr_t)given->pages;
  REQUIRE(given->size && (start | given->size) % page_size() == 0, "these are not whole pages");
  if (offload_driver_allocation_at(given->pages) ||
      count_up_to(start) != count_up_to(start + given->size - 1))
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  offload_driver_counts[PINNINGS]++;
  *address = address_of(add(offload_driver_get(context, CONTEXT), ZE_MEMORY_TYPE_HOST, MAPPED, NULL,
                            given->pages, given->size));
  return ZE_RESULT_SUCCESS;
}

static allocation *starting_at(ze_context_handle_t context, const void *address) {
  allocation *found = offload_driver_allocation_at(address);
  REQUIRE(found && address_of(found) == address, "no allocation starts at %p", address);
  REQUIRE(found->base.context == offload_driver_get(context, CONTEXT),
          "the memory is of another context");
  return found;
}

static ze_result_t free_memory(ze_context_handle_t context, void *address) {
  CALL();
  allocation *freed = starting_at(context, address);
  REQUIRE(freed->origin == ALLOCATED || freed->origin == MAPPED,
          "the memory is imported, or a module's");
  offload_driver_remove_allocation(freed);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_allocation(ze_context_handle_t handle, const void *address,
                                  ze_memory_allocation_properties_t *properties,
                                  ze_device_handle_t *owner) {
  CALL();
  REQUIRE_TYPE(properties, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
  const object *context = offload_driver_get(handle, CONTEXT);
  const allocation *found = offload_driver_allocation_at(address);
  if (found && found->base.context != context) found = NULL;
  properties->type = found ? found->type : ZE_MEMORY_TYPE_UNKNOWN;
  properties->id = found ? found->memory.address : 0;
  properties->pageSize = page_size();
  if (owner) *owner = found ? (ze_device_handle_t)found->owner : NULL;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_range(ze_context_handle_t context, const void *address, void **base,
                             size_t *size) {
  CALL();
  offload_driver_get(context, CONTEXT);
  const allocation *found = offload_driver_allocation_at(address);
  REQUIRE(found, "%p is in no allocation", address);
  if (base) *base = address_of(found);
  if (size) *size = found->memory.size;
  return ZE_RESULT_SUCCESS;
}

/* ---- Other processes ---- */

/* As in Intel's driver, the descriptor comes first, and is of no use in another process
 * until that has put its own copy there. */
typedef struct ipc_handle {
  int descriptor;
  object_kind kind;
  uint64_t size, inode;
} ipc_handle;

static void *map_shared(int descriptor, size_t size) {
  void *bytes = reserve(size);
  if (!bytes || mmap(bytes, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) !=
                    MAP_FAILED)
    return bytes;
  offload_driver_unmap(bytes, size);
  return NULL;
}

void *offload_driver_create_shared(size_t size, int *descriptor) {
  int file = memfd_create("level-zero-test", MFD_CLOEXEC);
  if (file < 0) return NULL;
  void *bytes = ftruncate(file, (off_t)size) == 0 ? map_shared(file, size) : NULL;
  if (bytes)
    *descriptor = file;
  else
    close(file);
  return bytes;
}

void offload_driver_write_handle(char *handle, object_kind kind, int descriptor, uint64_t size) {
  struct stat file;
  REQUIRE(fstat(descriptor, &file) == 0, "the application closed the driver's descriptor");
  ipc_handle written = {descriptor, kind, size, file.st_ino};
  memset(handle, 0, ZE_MAX_IPC_HANDLE_SIZE);
  memcpy(handle, &written, sizeof written);
}

void *offload_driver_open_shared(const char *handle, object_kind kind, uint64_t *size) {
  ipc_handle given;
  memcpy(&given, handle, sizeof given);
  struct stat file;
  if (given.kind != kind || fstat(given.descriptor, &file) != 0 || file.st_ino != given.inode ||
      (uint64_t)file.st_size != given.size)
    return NULL;
  *size = given.size;
  return map_shared(given.descriptor, given.size);
}

static ze_result_t get_ipc_handle(ze_context_handle_t context, const void *address,
                                  ze_ipc_mem_handle_t *handle) {
  CALL();
  allocation *exported = starting_at(context, address);
  REQUIRE(exported->type == ZE_MEMORY_TYPE_DEVICE && exported->origin == ALLOCATED,
          "only a device allocation has an IPC handle");
  /* Intel's driver would export the whole block that a small allocation lies in. */
  REQUIRE(exported->descriptor >= 0, "the memory was not allocated for export");
  offload_driver_write_handle(handle->data, ALLOCATION, exported->descriptor,
                              exported->memory.size);
  exported->exports++;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t put_ipc_handle(ze_context_handle_t context, ze_ipc_mem_handle_t handle) {
  CALL();
  offload_driver_get(context, CONTEXT);
  ipc_handle given;
  memcpy(&given, handle.data, sizeof given);
  for (size_t i = 0; i < allocations.count; i++) {
    allocation *each = allocations.items[i];
    if (each->descriptor != given.descriptor || !each->exports) continue;
    each->exports--;
    return ZE_RESULT_SUCCESS;
  }
  offload_driver_refuse("the handle is not one that the driver gave out");
}

static ze_result_t open_ipc_handle(ze_context_handle_t context, ze_device_handle_t owner,
                                   ze_ipc_mem_handle_t handle, ze_ipc_memory_flags_t flags,
                                   void **address) {
  CALL();
  REQUIRE(!flags, "the flags are 0x%x", flags);
  uint64_t size;
  void *bytes = offload_driver_open_shared(handle.data, ALLOCATION, &size);
  if (!bytes) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  *address = address_of(add(offload_driver_get(context, CONTEXT), ZE_MEMORY_TYPE_DEVICE, IMPORTED,
                            offload_driver_get(owner, DEVICE), bytes, size));
  return ZE_RESULT_SUCCESS;
}

static ze_result_t close_ipc_handle(ze_context_handle_t context, const void *address) {
  CALL();
  allocation *closed = starting_at(context, address);
  REQUIRE(closed->origin == IMPORTED, "the memory is not imported");
  offload_driver_remove_allocation(closed);
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetMemProcAddrTable, ze_mem_dditable_t) {
  pDdiTable->pfnAllocDevice = allocate_device;
  pDdiTable->pfnAllocShared = allocate_shared;
  pDdiTable->pfnAllocHost = allocate_host;
  pDdiTable->pfnFree = free_memory;
  pDdiTable->pfnGetAllocProperties = get_allocation;
  pDdiTable->pfnGetAddressRange = get_range;
  pDdiTable->pfnGetIpcHandle = get_ipc_handle;
  pDdiTable->pfnOpenIpcHandle = open_ipc_handle;
  pDdiTable->pfnCloseIpcHandle = close_ipc_handle;
  SET_NEWER_ENTRY(10, 6, put_ipc_handle);
  return ZE_RESULT_SUCCESS;
}
