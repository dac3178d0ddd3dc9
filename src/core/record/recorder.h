/* Saving every launch of a runtime. Each launch then waits for its work, to read its memory. */
#ifndef OFFLOAD_CORE_RECORD_RECORDER_H
#define OFFLOAD_CORE_RECORD_RECORDER_H

#include "core/device/runtime.h"

typedef struct offload_recorder offload_recorder;

/* Releasing the recorder before it has finished leaves the path as it was. */
offload_status offload_recorder_start(offload_runtime *runtime, const char *path,
                                      offload_recorder **recorder);
offload_status offload_recorder_finish(offload_recorder *recorder);

/* Starts the recorder that OFFLOAD_RECORD asks for, or gives NULL if that is not set.
 * It finishes when it is released or the process exits, if it saw a launch. */
offload_status offload_recorder_from_environment(offload_runtime *runtime,
                                                 offload_recorder **recorder);

#endif
