/* One recorded launch, set up on a device and ready to run. */
#ifndef OFFLOAD_CORE_RECORD_STAGE_H
#define OFFLOAD_CORE_RECORD_STAGE_H

#include "core/launch/launch.h"
#include "core/record/recording.h"

typedef struct offload_staged_region {
  offload_array *array;
  offload_span span;
} offload_staged_region;

/* The caller sets the first three, which are borrowed, and zeroes the rest. */
typedef struct offload_stage {
  const offload_recording *recording;
  const offload_recorded_launch *launch;
  offload_kernel *kernel;
  offload_staged_region *regions;
  struct offload_staged_call *calls;
  offload_command command;
  _Alignas(16) unsigned char arguments[OFFLOAD_MAX_ARGUMENT_BYTES];
} offload_stage;

/* `group` has a size for each of the launch's dimensions, or is NULL. The caller frees the
 * stage whatever the outcome. */
offload_status offload_stage_prepare(offload_stage *stage, const offload_number *group);

/* Puts back the memory from before the launch. */
offload_status offload_stage_reset(offload_stage *stage);

/* Submits the launch, and answers its calls to the host as they were answered. */
offload_status offload_stage_run(offload_stage *stage);

void offload_stage_free(offload_stage *stage);

#endif
