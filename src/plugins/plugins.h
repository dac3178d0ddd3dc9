/* The back ends that are linked in. */
#ifndef OFFLOAD_PLUGINS_H
#define OFFLOAD_PLUGINS_H

#include "plugins/library.h"

/* A queue's status block (language/status_layout.h), and two counts of its submissions that only
 * the submitting thread may read. All three last as long as the queue. */
typedef struct offload_watch {
  const offload_memory *status;
  const uint64_t *may_last; /* the latest that may go on until it is cancelled */
  const uint64_t *completed;
} offload_watch;

/* The work-item with the global ids x, y and z touches only the bytes from `begin` to before `end`,
 * counted from x * step[0] + y * step[1] + z * step[2] in the span. A copy or a fill has a
 * work-item for each byte. */
typedef struct offload_window {
  offload_span span;
  int64_t step[3], begin, end;
  bool writes;
} offload_window;

/* The core sets this around a call that loads code. A back end that has to wait there for running
 * work calls `check` now and then, and fails as that does. */
typedef struct offload_thread_patience {
  offload_status (*check)(void *context); /* may be NULL */
  void *context;
} offload_thread_patience;
extern _Thread_local offload_thread_patience offload_patience;

typedef struct offload_backend {
  const offload_plugin *plugin;
  /* What it might have, so that a search starts no more drivers than it must. */
  bool gpus, cpus;
  /* The preferred CPU device, which ONEAPI_DEVICE_SELECTOR cannot hide. */
  bool own;
  int32_t dlpack_device; /* its DLDeviceType, or 0 */
  void *null_queue;      /* what an application means by a NULL queue; if NULL, it has none */
  const offload_library *const *libraries; /* NULL, or a list that ends with NULL */
  /* Optional. For memory that has only a handle, gives the whole buffer that it is part of and its
   * offset there, or NULL and the address of the host's memory behind it. */
  void (*locate)(const offload_memory *memory, const void **buffer, uint64_t *begin);
  /* Only where running work can be stopped, and called on each new queue. The queue then skips
   * launches while the block says `cancelled`, and ends graphs' loops on that or on `faulted`. */
  void (*watch)(void *queue, offload_watch watch);
  /* Needed with `watch`. Zeroes the span, in the queue's order, if the launch or the graph's run
   * that was just submitted may have been cut short. */
  offload_status (*erase_if_cancelled)(void *queue, offload_span span);
  /* Optional, and called before the next run, once for a node's first command or for its latest
   * patch. The command has no effect outside these windows, so its work-items may run among those
   * of other such nodes wherever their windows do not conflict. */
  void (*tile)(void *graph, uint32_t node, const offload_window *windows, uint32_t count);
} offload_backend;

/* In order of preference; ends with a NULL plugin. */
extern const offload_backend offload_backends[];

#endif
