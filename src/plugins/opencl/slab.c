#include "plugins/opencl/slab.h"

#include <stdlib.h>
#include <sys/queue.h>

enum { PIECES = 64 };

struct offload_cl_slab {
  const offload_cl_device *device;
  char *bytes;
  uint64_t stride;
  uint64_t taken; /* a bit for each piece */
  LIST_ENTRY(offload_cl_slab) link;
};

/* The slabs that have room, by their stride. */
static LIST_HEAD(slab_list,
                 offload_cl_slab) open_slabs[OFFLOAD_CL_LARGEST_PIECE / OFFLOAD_CL_ALIGNMENT];
static pthread_mutex_t slabs_lock = PTHREAD_MUTEX_INITIALIZER;

static struct slab_list *list_for(uint64_t size) {
  return &open_slabs[(size - 1) / OFFLOAD_CL_ALIGNMENT];
}

static offload_cl_slab *create_slab(const offload_cl_device *device, uint64_t size) {
  offload_cl_slab *slab = calloc(1, sizeof *slab);
  if (!slab) return NULL;
  slab->device = device;
  slab->stride = (size + OFFLOAD_CL_ALIGNMENT - 1) / OFFLOAD_CL_ALIGNMENT * OFFLOAD_CL_ALIGNMENT;
  slab->bytes =
      offload_cl.SVMAlloc(device->context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER,
                          PIECES * slab->stride, OFFLOAD_CL_ALIGNMENT);
  if (!slab->bytes) {
    free(slab);
    return NULL;
  }
  LIST_INSERT_HEAD(list_for(size), slab, link);
  return slab;
}

void *offload_cl_take_piece(const offload_cl_device *device, uint64_t size,
                            offload_cl_slab **slab) {
  pthread_mutex_lock(&slabs_lock);
  offload_cl_slab *found = LIST_FIRST(list_for(size));
  while (found && found->device != device) found = LIST_NEXT(found, link);
  if (!found) found = create_slab(device, size);
  char *piece = NULL;
  if (found) {
    unsigned index = (unsigned)__builtin_ctzll(~found->taken);
    found->taken |= UINT64_C(1) << index;
    if (found->taken == UINT64_MAX) LIST_REMOVE(found, link);
    piece = found->bytes + index * found->stride;
  }
  pthread_mutex_unlock(&slabs_lock);
  *slab = found;
  return piece;
}

void offload_cl_return_piece(offload_cl_slab *slab, const void *piece) {
  pthread_mutex_lock(&slabs_lock);
  if (slab->taken == UINT64_MAX) LIST_INSERT_HEAD(list_for(slab->stride), slab, link);
  slab->taken &= ~(UINT64_C(1) << (uint64_t)((const char *)piece - slab->bytes) / slab->stride);
  bool empty = !slab->taken;
  if (empty) LIST_REMOVE(slab, link);
  pthread_mutex_unlock(&slabs_lock);
  if (!empty) return;
  offload_cl.SVMFree(slab->device->context, slab->bytes);
  free(slab);
}
