/* Writing Chrome's trace format, event by event. */
#ifndef OFFLOAD_CORE_PROFILE_TRACE_H
#define OFFLOAD_CORE_PROFILE_TRACE_H

#include "base/file.h"

typedef struct offload_trace {
  offload_file file;
  offload_buffer text; /* not yet written */
  bool has_events;
} offload_trace;

/* Viewers show a `process` as a group, and each `thread` in it as a track. */
typedef struct offload_track {
  uint32_t process, thread;
} offload_track;

typedef struct offload_slice {
  offload_track track;
  const char *name, *category;
  uint64_t start, duration;   /* nanoseconds */
  const char *line;           /* "heat.lua:12", or empty */
  const offload_range *range; /* of a launch, else NULL */
  uint64_t bytes;             /* of anything else */
} offload_slice;

offload_status offload_trace_open(offload_trace *trace, const char *path);
offload_status offload_trace_name_track(offload_trace *trace, offload_track track,
                                        const char *process, const char *thread);
offload_status offload_trace_add(offload_trace *trace, const offload_slice *slice);
offload_status offload_trace_commit(offload_trace *trace);

/* Leaves the path as it was, unless the trace was committed. */
void offload_trace_free(offload_trace *trace);

#endif
