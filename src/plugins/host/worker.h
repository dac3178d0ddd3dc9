/* What the two halves of the pool share: pool.c has the threads and tasks, and job.c the jobs. */
#ifndef OFFLOAD_HOST_WORKER_H
#define OFFLOAD_HOST_WORKER_H

#include <stdalign.h>
#include <stdatomic.h>

#include "plugins/host/pool.h"

enum {
  OFFLOAD_HOST_MOST_WORKERS = 1024,
  OFFLOAD_HOST_MOST_PARTS = 256,
  /* Processors fetch cache lines in pairs. */
  OFFLOAD_HOST_APART = 128,
  /* A worker whose wait is likely to be short does not yield its processor for this long. */
  OFFLOAD_HOST_EAGER_NANOSECONDS = 30000
};

/* Both counts only rise, so nothing is reset between jobs. */
typedef struct offload_host_part {
  alignas(OFFLOAD_HOST_APART) _Atomic uint64_t ticket; /* the next to be taken */
  atomic_uint finished;                                /* chunks, over all jobs */
} offload_host_part;

/* The fields are grouped by who writes them and how often. */
struct offload_host_worker {
  uint32_t index;
  atomic_uint asleep;
  atomic_bool crowded;        /* it fell asleep because other threads wanted its processor */
  atomic_bool awaits_helpers; /* asleep, on a part's `finished` */

  alignas(OFFLOAD_HOST_APART) atomic_bool busy;

  /* The latest job that this worker shared. Others read `job` only while they hold a ticket. */
  alignas(OFFLOAD_HOST_APART) _Atomic uint64_t notice;
  _Atomic uint64_t scratch_bytes;
  offload_host_job job;

  offload_host_part parts[OFFLOAD_HOST_MOST_PARTS];

  /* Only this worker's thread uses the rest. */
  offload_host_scratch scratch;
  float unhelped_nanoseconds;               /* of the jobs for which it let a helper sleep */
  unsigned due[OFFLOAD_HOST_MOST_PARTS];    /* what each part's `finished` must reach */
  bool absent[OFFLOAD_HOST_MOST_PARTS];     /* the part's helper did not come last time */
  uint64_t seen[OFFLOAD_HOST_MOST_WORKERS]; /* each worker's last notice that it has dealt with */
};

/* NULL for a worker that has not been started. */
offload_host_worker *offload_host_worker_at(uint32_t index);

/* Wakes that worker, or starts it and those before it. Where the system refuses more threads,
 * those that exist do the work. */
void offload_host_summon(uint32_t index);

/* How long a worker polls before it sleeps. */
uint64_t offload_host_spin_time(void);

/* Whether more than one worker is running a task. */
bool offload_host_tasks_compete(void);

/* Marks the worker as unable to take a task, and wakes another if one waits. */
void offload_host_set_busy(offload_host_worker *worker);

/* Whether another worker, `owner`, has a job for this one that it has not dealt with. */
bool offload_host_is_invited(const offload_host_worker *worker, const offload_host_worker *owner);
void offload_host_help(offload_host_worker *worker, offload_host_worker *owner);

#endif
