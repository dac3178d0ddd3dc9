/* The process's worker threads.
 *
 * A task, which is a queue with work, runs on one worker. That worker may share
 * a job, which is a range of units, with whichever workers have no task. */
#ifndef OFFLOAD_HOST_POOL_H
#define OFFLOAD_HOST_POOL_H

#include "language/status_layout.h"
#include "plugins/host/memory.h"

typedef struct offload_host_worker offload_host_worker;

typedef struct offload_host_task {
  void (*run)(struct offload_host_task *task, offload_host_worker *worker);
  struct offload_host_task *next;
} offload_host_task;

/* It is small enough to reach a helper in one cache line. */
typedef struct offload_host_job {
  void (*run)(const struct offload_host_job *job, uint64_t first, uint64_t last, char *scratch);
  const void *context;
  const offload_status_block *status;
  uint64_t first, last;
} offload_host_job;

typedef struct offload_host_demand {
  uint64_t scratch_bytes;
  float nanoseconds; /* expected on one thread; 0 when unknown */
  uint32_t parts;    /* at most what offload_host_parts gives for unknown work */
} offload_host_demand;

/* Reads the limit on threads again, and starts none. */
void offload_host_count_threads(void);
uint32_t offload_host_threads(void);

/* Makes sure that there is a worker, so that scheduling cannot fail. */
offload_status offload_host_start_pool(void);

void offload_host_schedule(offload_host_task *task);
/* Whether a task is waiting and no worker is free to take it. */
bool offload_host_tasks_starve(void);

/* For a thread whose wait has not ended. If no worker has taken a task for a long while, as they
 * are all in kernels that may be endless, this lets one more worker run the tasks that wait. */
void offload_host_relieve(void);

offload_host_scratch *offload_host_worker_scratch(offload_host_worker *worker);

/* Between these two calls more jobs are sure to come, so idle workers stay awake far longer. */
void offload_host_hold_workers(void);
void offload_host_release_workers(void);

/* How many workers it pays to use for work that takes so long on one; 0 stands for unknown. */
uint32_t offload_host_parts(float nanoseconds);

/* Returns when the whole job has run, with the time that it would take on one thread, or 0 if that
 * is unknown. The worker's scratch memory must already be large enough. */
float offload_host_share(offload_host_worker *worker, const offload_host_job *job,
                         offload_host_demand demand);

#endif
