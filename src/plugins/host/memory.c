#include "plugins/host/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "plugins/host/image.h"

enum {
  HUGE_PAGE = 2 << 20,
  /* Arrays that all began on a huge page would compete for the same cache sets. */
  STAGGER = 4096 + 3 * OFFLOAD_HOST_ALIGNMENT,
  STAGGER_STEPS = 8,
  SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL
};

static offload_status no_memory(uint64_t size) {
  return offload_fail(OFFLOAD_NO_MEMORY, "out of host memory for %" PRIu64 " bytes", size);
}

static uint64_t page_size(void) { return (uint64_t)sysconf(_SC_PAGESIZE); }

static uint64_t mapped_size(uint64_t stagger, uint64_t size) {
  return offload_host_round_up(stagger + size, page_size());
}

static void *allocate_large(uint64_t size) {
  static atomic_uint made;
  uint64_t stagger = (uint64_t)(atomic_fetch_add(&made, 1) % STAGGER_STEPS) * STAGGER;
  uint64_t length = mapped_size(stagger, size);
  char *mapping =
      mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return NULL;
  uint64_t lead = -(uintptr_t)mapping % HUGE_PAGE;
  if (lead) munmap(mapping, lead);
  munmap(mapping + lead + length, HUGE_PAGE - lead);
  madvise(mapping + lead, length, MADV_HUGEPAGE);
  return mapping + lead + stagger;
}

static void *allocate(uint64_t size) {
  if (size > INT64_MAX) return NULL;
  if (size >= HUGE_PAGE) return allocate_large(size);
  return aligned_alloc(OFFLOAD_HOST_ALIGNMENT, offload_host_round_up(size, OFFLOAD_HOST_ALIGNMENT));
}

static void deallocate(char *address, uint64_t size) {
  uint64_t stagger = (uintptr_t)address % HUGE_PAGE;
  if (size >= HUGE_PAGE)
    munmap(address - stagger, mapped_size(stagger, size));
  else
    free(address);
}

bool offload_host_grow_scratch(offload_host_scratch *scratch, uint64_t size) {
  offload_host_free_scratch(scratch);
  scratch->bytes = allocate(size);
  scratch->size = scratch->bytes ? size : 0;
  return scratch->bytes != NULL;
}

void offload_host_free_scratch(offload_host_scratch *scratch) {
  deallocate(scratch->bytes, scratch->size);
  *scratch = (offload_host_scratch){0};
}

offload_status offload_host_map_shared(int descriptor, uint64_t size, void **address) {
  struct stat file;
  int seals = fcntl(descriptor, F_GET_SEALS);
  if (seals < 0 || (seals & SEALS) != SEALS || fstat(descriptor, &file) != 0 ||
      (uint64_t)file.st_size < size)
    return offload_fail(OFFLOAD_INVALID, "the handle does not name shared memory of that size");
  void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (mapping == MAP_FAILED)
    return errno == ENOMEM ? no_memory(size) : offload_fail_errno("cannot map shared memory");
  if (size >= HUGE_PAGE) madvise(mapping, size, MADV_HUGEPAGE);
  *address = mapping;
  return OFFLOAD_OK;
}

offload_status offload_host_create_shared(uint64_t size, int *descriptor, void **address) {
  int file = memfd_create("offload", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) {
    bool exhausted = errno == EMFILE;
    offload_status status = offload_fail_errno("cannot make shared memory");
    /* Arrays that wait to be collected hold descriptors too. */
    return exhausted ? OFFLOAD_NO_MEMORY : status;
  }
  offload_status status =
      offload_resize_descriptor(file, size) && fcntl(file, F_ADD_SEALS, SEALS) == 0
          ? offload_host_map_shared(file, size, address)
          : offload_fail_errno("cannot size shared memory");
  if (status == OFFLOAD_OK)
    *descriptor = file;
  else
    close(file);
  return status;
}

/* The `state` of exportable memory points to its descriptor. */
static offload_status acquire_exportable(offload_memory *memory) {
  int *descriptor = malloc(sizeof *descriptor);
  if (!descriptor) return offload_out_of_memory();
  offload_status status = offload_host_create_shared(memory->size, descriptor, &memory->host);
  if (status == OFFLOAD_OK)
    memory->state = descriptor;
  else
    free(descriptor);
  return status;
}

offload_status offload_host_acquire_memory(void *device, offload_memory *memory) {
  (void)device;
  if (memory->origin == OFFLOAD_EXPORTABLE) {
    OFFLOAD_TRY(acquire_exportable(memory));
  } else if (memory->origin == OFFLOAD_WRAPPED) {
    if (!memory->address)
      return offload_fail(OFFLOAD_UNSUPPORTED, "the host device wraps addresses, not handles");
    memory->host = (void *)(uintptr_t)memory->address; // NOLINT(performance-no-int-to-ptr)
  } else if (memory->origin != OFFLOAD_PINNED) {
    memory->host = allocate(memory->size);
    if (!memory->host) return no_memory(memory->size);
  }
  memory->address = (uintptr_t)memory->host;
  return OFFLOAD_OK;
}

offload_status offload_host_release_memory(void *device, offload_memory *memory) {
  (void)device;
  if (memory->origin == OFFLOAD_ALLOCATED) deallocate(memory->host, memory->size);
  if (memory->origin == OFFLOAD_EXPORTABLE || memory->origin == OFFLOAD_IMPORTED)
    munmap(memory->host, memory->size);
  if (memory->origin == OFFLOAD_EXPORTABLE) {
    close(*(int *)memory->state);
    free(memory->state);
  }
  return OFFLOAD_OK;
}

offload_status offload_host_export_memory(void *device, offload_memory *memory,
                                          offload_ipc_handle *handle) {
  (void)device;
  if (memory->origin != OFFLOAD_EXPORTABLE)
    return offload_fail(OFFLOAD_INVALID, "only memory made with ipc = true can be exported");
  *handle = (offload_ipc_handle){.descriptor = *(int *)memory->state};
  return OFFLOAD_OK;
}

offload_status offload_host_import_memory(void *device, const offload_ipc_handle *handle,
                                          offload_memory *memory) {
  (void)device;
  OFFLOAD_TRY(offload_host_map_shared(handle->descriptor, memory->size, &memory->host));
  memory->origin = OFFLOAD_IMPORTED;
  memory->address = (uintptr_t)memory->host;
  return OFFLOAD_OK;
}

offload_status offload_host_prefault(void *queue, offload_span span) {
  (void)queue;
  char *start = offload_host_address(span);
  uint64_t lead = (uintptr_t)start % page_size();
#ifdef MADV_POPULATE_WRITE
  if (madvise(start - lead, lead + span.size, MADV_POPULATE_WRITE) == 0) return OFFLOAD_OK;
#endif
  /* Only a hint is left for read-only memory and for Linux before 5.14. */
  madvise(start - lead, lead + span.size, MADV_WILLNEED);
  return OFFLOAD_OK;
}
