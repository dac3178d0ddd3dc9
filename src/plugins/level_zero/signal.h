/* Signals: pooled Level Zero events that fire once. Such an event stays signalled until it is
 * reset, and may be reset only when no command refers to it. So each use takes a fresh signal,
 * which returns to the pool once it has fired and has lost its last reference. */
#ifndef OFFLOAD_LEVEL_ZERO_SIGNAL_H
#define OFFLOAD_LEVEL_ZERO_SIGNAL_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "plugins/level_zero/loader.h"

typedef struct offload_ze_signal {
  ze_event_handle_t handle;
  uint64_t *timestamp; /* host memory that the device can write */
  atomic_uint references;
  bool seen;  /* in a context's `output`: it is known to have fired */
  bool armed; /* it has fired, or will */
  /* What the device uses until it fires, and how to let go of it. */
  void *held;
  void (*let_go)(void *held);
  struct offload_ze_context *context;
  struct offload_ze_signal *next;
} offload_ze_signal;

/* Any thread may take and drop a context's signals. */
typedef struct offload_ze_context {
  ze_context_handle_t handle;
  ze_device_handle_t only_device; /* of an adopted context, which may lack the others */
  pthread_mutex_t lock;
  struct offload_ze_pool *pools;
  offload_ze_signal *fresh;
  offload_ze_signal *oldest, *newest; /* those with no references, perhaps yet to fire */
  size_t dropped_count;
  pthread_mutex_t output_lock;              /* taken before `lock` */
  OFFLOAD_LIST(offload_ze_signal *) output; /* of the launches that may print, the oldest first */
} offload_ze_context;

/* NULL when out of memory. The caller sets `handle`, and stays its owner. */
offload_ze_context *offload_ze_new_context(void);
void offload_ze_free_context(offload_ze_context *context);

/* Gives one reference to a signal that has not fired. */
offload_status offload_ze_take_signal(offload_ze_context *context, offload_ze_signal **taken);
offload_ze_signal *offload_ze_hold_signal(offload_ze_signal *signal);
/* Takes a signal or NULL, and serves as a `let_go`. */
void offload_ze_drop_signal(void *held);

/* For a signal that has fired, and that its holder alone still refers to. */
offload_status offload_ze_reset_signal(offload_ze_signal *signal);

/* Lets go now of what the dropped signals that have fired hold. */
void offload_ze_sweep_signals(offload_ze_context *context);

/* Intel's driver writes out what a kernel has printed only when the host waits for that launch's
 * own event. The first of these holds such a signal, and the second waits for each that has fired.
 */
offload_status offload_ze_expect_output(offload_ze_signal *signal);
void offload_ze_flush_output(offload_ze_context *context);

offload_status offload_ze_wait(ze_event_handle_t event, uint64_t nanoseconds, bool *done);

/* Creates `count` events at the start of the pool. The caller destroys those that
 * were made, even after a failure. */
offload_status offload_ze_create_events(ze_event_pool_handle_t pool, ze_event_handle_t *events,
                                        uint32_t count);
void offload_ze_destroy_events(ze_event_handle_t *events, uint32_t count);

#endif
