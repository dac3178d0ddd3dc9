/* Running a recording again. Each launch starts from its recorded memory, so an error
 * shows in the launch that makes it, and in no other. */
#ifndef OFFLOAD_CORE_RECORD_REPLAY_H
#define OFFLOAD_CORE_RECORD_REPLAY_H

#include "core/profile/costs.h"
#include "core/record/compare.h"

/* Zero is every field's default. */
typedef struct offload_replay_options {
  /* Else OFFLOAD_DEVICE's; without that the recorded device, or if it is absent the default. */
  offload_device *device;
  const char *kernel; /* only its launches run */
  const char *source; /* a file that replaces the code of the kernels in it */
  uint32_t group_count;
  offload_number group[3]; /* for the launches of so many dimensions */
  uint64_t times;          /* timed runs of each launch, after the one that is compared */
  /* Else exact where a launch was recorded, and offload_default_tolerance on another device. */
  bool has_tolerance;
  double tolerance;
} offload_replay_options;

typedef struct offload_replay_report {
  offload_object object;
  uint64_t launches, differing;
  bool exact; /* no comparison had a tolerance */
  double max_error;
  const offload_device *device; /* of the last launch */
  /* The first difference. */
  uint64_t launch; /* in the recording, from 1 */
  char kernel[256], place[320];
  offload_comparison difference;
  offload_costs costs; /* each launch's best time */
} offload_replay_report;

offload_status offload_replay(offload_runtime *runtime, const char *path,
                              const offload_replay_options *options,
                              offload_replay_report **report);

#endif
