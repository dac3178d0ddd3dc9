/* Counted objects, and the record of which work still uses one.
 *
 * Every object belongs to one runtime, and a runtime to one thread at a time, so
 * nothing here takes a lock. */
#ifndef OFFLOAD_CORE_DEVICE_OBJECT_H
#define OFFLOAD_CORE_DEVICE_OBJECT_H

#include <sys/queue.h>

#include "base/list.h"

typedef struct offload_array offload_array;
typedef struct offload_block offload_block;
typedef struct offload_device offload_device;
typedef struct offload_kernel offload_kernel;
typedef struct offload_queue offload_queue;
typedef struct offload_runtime offload_runtime;

/* The first member of every counted structure. A function that gives an object
 * through its last argument gives one reference, and leaves it alone on failure. */
typedef struct offload_object {
  size_t references;
  void (*destroy)(void *object); /* never blocks, fails or calls a plugin */
} offload_object;

/* Zeroed, with one reference. NULL, with the error message set, when out of memory. */
static inline void *offload_new(size_t size, void (*destroy)(void *object)) {
  offload_object *object = calloc(1, size);
  if (object)
    *object = (offload_object){1, destroy};
  else
    offload_out_of_memory();
  return object;
}

/* Both take NULL. */
static inline void *offload_retain(void *object) {
  if (object) ((offload_object *)object)->references++;
  return object;
}

static inline void offload_release(void *object) {
  offload_object *counted = object;
  if (counted && --counted->references == 0) counted->destroy(object);
}

/* A queue's `count`th submission. Queues last as long as their runtime. */
typedef struct offload_stamp {
  offload_queue *queue; /* NULL for none */
  uint64_t count;
} offload_stamp;

#define OFFLOAD_READERS 4

/* The last write of something, and the last read since then on each queue. */
typedef struct offload_uses {
  offload_stamp write, reads[OFFLOAD_READERS];
  uint32_t read_count;
  /* If set, it adds work of its own to the next submission that uses this, and clears itself. */
  offload_status (*prepare)(offload_queue *queue, struct offload_uses *uses);
} offload_uses;

/* An object that holds something of a driver's. Its `destroy` ends in
 * offload_retire, and `dispose` makes the plugin calls later. */
typedef struct offload_resource {
  offload_object object;
  offload_device *device;
  offload_uses uses;
  void (*dispose)(void *resource);
  struct offload_resource *next;
  struct offload_resource **previous; /* the link to it, while it is retired */
} offload_resource;

/* Has `dispose` called once the resource's uses have ended; in a forked child, never. */
void offload_retire(void *resource);

/* Takes back a resource that is retired, but not yet disposed of. */
void offload_unretire(void *resource);

/* A zeroed resource whose last release retires it. NULL as for offload_new. */
static inline void *offload_new_resource(size_t size, offload_device *device,
                                         void (*dispose)(void *resource)) {
  offload_resource *resource = offload_new(size, offload_retire);
  if (resource) {
    resource->device = device;
    resource->dispose = dispose;
  }
  return resource;
}

#endif
