/* What offload-cc makes for a CPU: an offload_host_header, then the linked code.
 *
 * That is written as by base/buffer.h, and its places count from the start of the code:
 *   - the size and the alignment of all its memory;
 *   - the code and constants, as a block;
 *   - the place of the data, which starts a page, and the data as a block; zeros follow it;
 *   - a block of exports, each a name and a place;
 *   - a 32-bit count of addresses to write into the data. Each is a place, the name of a function
 *     of the C libraries or else "" for the start of the code, and a number to add.
 * In version 1 it is a shared object.
 *
 * It exports an offload_host_kernel for each kernel and an offload_host_global for each
 * program-scope variable, under prefixed names. */
#ifndef OFFLOAD_HOST_IMAGE_H
#define OFFLOAD_HOST_IMAGE_H

#include <offload_plugin.h>

#define OFFLOAD_HOST_MAGIC "OFLDHOST"
#define OFFLOAD_HOST_KERNEL_PREFIX "offload.kernel."
#define OFFLOAD_HOST_GLOBAL_PREFIX "offload.global."

enum {
  OFFLOAD_HOST_IMAGE_VERSION = 2,
  OFFLOAD_HOST_MAX_LANES = 16,  /* work-items in one vector; a multiple of every width */
  OFFLOAD_HOST_ALIGNMENT = 128, /* of arrays and of scratch memory: that of a double16 */
  OFFLOAD_HOST_MAX_GROUP = 4096,
  OFFLOAD_HOST_PHASED_PIECE = 512,    /* work-items whose values stay in the first cache */
  OFFLOAD_HOST_MAX_PRIVATE = 16 << 20 /* bytes for one work-item */
};

typedef struct offload_host_header {
  char magic[8];
  uint32_t version, reserved;
  char processor[24]; /* the least that runs the code: "x86-64-v3" */
  uint64_t size;      /* of all that follows */
} offload_host_header;

/* One launch. Groups are numbered from 0 with dimension 0 running fastest. */
typedef struct offload_host_grid {
  uint64_t global[3], offset[3], group[3], groups[3];
  uint64_t dimensions;
  uint64_t capacity; /* work-items that `storage` has room for */
  /* Vector code takes a 32-bit global id to rise steadily across its lanes. Where a
   * vector could straddle a multiple of 2^31, this makes it use one lane. */
  uint64_t one_lane;
} offload_host_grid;

/* Runs the groups from `first` up to, but not including, `last`; there is at least one.
 *
 * Each argument starts at the next multiple of 8 bytes. A pointer is its address,
 * and a local pointer its offset in `local`, which begins with the kernel's own
 * local variables. `storage` has `item_bytes` for each of `capacity` work-items. */
typedef void offload_host_entry(const void *arguments, const offload_host_grid *grid,
                                uint64_t first, uint64_t last, void *local, void *storage);

typedef struct offload_host_kernel {
  offload_host_entry *entry;
  uint64_t argument_bytes, local_bytes, item_bytes;
  uint64_t lanes; /* 1 unless vectorised */
  /* A bound on the instructions that `lanes` work-items take. It is 0 for a kernel that
   * has no bound, or that could need more stack than any thread is sure to have. */
  uint64_t cost;
  /* How many it has; version 1 counts only to one. With any, storage must hold a whole group.
   * Otherwise `lanes` work-items are enough. */
  uint64_t barriers;
  uint64_t layout; /* the flags below */
} offload_host_kernel;

enum {
  /* The kernel cannot tell how it is grouped: a group is any piece of the range, and
   * the last along each dimension may be cut short. */
  OFFLOAD_HOST_FLAT = 1,
  /* Its grid has the launch's dimensions 0 and 1 in each other's place. */
  OFFLOAD_HOST_SWAPPED = 2,
  /* It is flat, and some of its accesses run down columns, so its pieces should be narrow. */
  OFFLOAD_HOST_TILED = 4
};

/* Along the further dimensions, a group has one work-item. */
static inline unsigned offload_host_piece_dimensions(uint64_t layout) {
  return layout == OFFLOAD_HOST_FLAT ? 1 : layout & OFFLOAD_HOST_FLAT ? 2 : 3;
}

typedef struct offload_host_global {
  void *address;
  uint64_t size;
} offload_host_global;

static inline uint64_t offload_host_round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/* What a parameter takes in the block that a kernel's entry reads. */
static inline uint64_t offload_host_argument_bytes(const offload_parameter *parameter) {
  return parameter->space == OFFLOAD_BY_VALUE ? offload_host_round_up(parameter->size, 8) : 8;
}

#endif
