/* Launches, copies and fills, made ready to run, in units that threads can share. */
#ifndef OFFLOAD_HOST_STEP_H
#define OFFLOAD_HOST_STEP_H

#include "plugins/host/memory.h"
#include "plugins/host/program.h"

/* Costs count instructions. Work up to this takes less time than waking a thread. */
enum { OFFLOAD_HOST_SHORT = 20000 };

/* The bytes in a unit of a copy or a fill. */
enum { OFFLOAD_HOST_TRANSFER_UNIT = 64 << 10 };

/* Holds no pointer to the command that it was made from, and may be moved. */
typedef struct offload_host_step {
  offload_command_kind kind;
  uint32_t cost; /* a sure bound, or anything above OFFLOAD_HOST_SHORT */
  uint64_t units, scratch_bytes;
  union {
    struct {
      offload_host_function *function;
      uint64_t local_bytes;
      float items;
      offload_host_grid grid;
    } launch;
    struct {
      char *to;
      const char *from; /* NULL for a fill */
      uint64_t size, pattern;
    } transfer;
    struct {
      const void *flag;
      void *trips;
      uint64_t flag_size, mask, max_trips;
    } control;
  };
  unsigned char arguments[];
} offload_host_step;

/* The launch's dimension that one of the grid's stands for. */
static inline int offload_host_launch_axis(const offload_host_kernel *code, int axis) {
  return code->layout & OFFLOAD_HOST_SWAPPED && axis < 2 ? !axis : axis;
}

size_t offload_host_step_size(const offload_command *command);

/* `threads` is how many may share the step. */
void offload_host_prepare(offload_host_step *step, const offload_command *command,
                          uint32_t threads);
void offload_host_prepare_copy(offload_host_step *step, void *to, const void *from, uint64_t size);

/* Shifts the global ids of a prepared launch. */
void offload_host_set_offset(offload_host_step *step, const uint64_t offset[3]);

/* Runs units from `first` up to `last` on this thread, with `scratch_bytes` at `scratch`. */
void offload_host_run_units(const offload_host_step *step, uint64_t first, uint64_t last,
                            char *scratch);

#endif
