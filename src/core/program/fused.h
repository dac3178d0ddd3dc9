/* A kernel that stands for several, as language/fusion.h describes. It is built in the background
 * and cached like any program, and it is then launched like any kernel. */
#ifndef OFFLOAD_CORE_PROGRAM_FUSED_H
#define OFFLOAD_CORE_PROGRAM_FUSED_H

#include "core/program/job.h"
#include "core/program/program.h"

typedef struct offload_fused {
  offload_resource resource;
  offload_hash key;
  offload_job *job;       /* NULL once the build has ended */
  offload_kernel *kernel; /* NULL until then, and if it failed */
  offload_status status;
  char *message; /* of a failure; may be NULL */
  offload_fused_parts parts;
} offload_fused;

/* Starts the build. `key` is for the caller. */
offload_status offload_fused_start(offload_device *device, offload_hash key,
                                   const offload_buffer *fusion, offload_fused **fused);

/* Names the next part, for the words of a fault. `kernel` is NULL for a copy or a fill. */
offload_status offload_fused_add_part(offload_fused *fused, const offload_kernel *kernel);

/* Takes the result of the build if that has ended, and says whether it has. It never waits. */
bool offload_fused_poll(offload_fused *fused);

#endif
