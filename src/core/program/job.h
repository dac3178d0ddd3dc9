/* Jobs: the slow parts of builds, which may run on other threads.
 *
 * A job owns all that it reads and all that it makes, and touches no object of its runtime. It may
 * call its device's plugin. Its owner looks at the results only once it is done. Unlike the
 * runtime's objects, jobs are counted atomically, and any thread may destroy one. */
#ifndef OFFLOAD_CORE_PROGRAM_JOB_H
#define OFFLOAD_CORE_PROGRAM_JOB_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "core/device/runtime.h"

typedef enum offload_job_state {
  OFFLOAD_JOB_NEW,
  OFFLOAD_JOB_QUEUED,
  OFFLOAD_JOB_RUNNING,
  OFFLOAD_JOB_DONE
} offload_job_state;

/* The first member of each kind of job. */
typedef struct offload_job {
  atomic_size_t references;
  offload_runtime *runtime;
  offload_status (*run)(void *job);
  void (*clear)(void *job); /* frees what the kind has added; may be NULL */
  OFFLOAD_LIST(struct offload_job *) parts;
  _Atomic offload_job_state state;
  atomic_bool cancelled;
  bool foreground, logs;
  int descriptor;
  offload_status status;
  char *message;
  offload_buffer log;
  TAILQ_ENTRY(offload_job) link;
} offload_job;

/* Zeroed, with one reference. NULL, with the error message set, when out of memory. */
void *offload_job_new(size_t size, offload_runtime *runtime, offload_status (*run)(void *job),
                      void (*clear)(void *job));
void *offload_job_retain(void *job);
void offload_job_release(offload_job *job); /* takes NULL */

/* Leaves a new job to the process's threads for builds, which exist only while they have work. */
offload_status offload_job_start(offload_job *job);

/* Returns when the job is done, with its outcome. A new job is run on this thread. */
offload_status offload_job_finish(offload_job *job);

/* Waits for a started job, for at most `nanoseconds`. This fails only if it is interrupted. */
offload_status offload_job_wait(offload_job *job, uint64_t nanoseconds, bool *done);

/* Makes the job and its parts end soon, with OFFLOAD_INTERRUPTED. It does not wait. A compiler is
 * killed, but a driver that is compiling cannot be stopped. */
void offload_job_cancel(offload_job *job);

/* A descriptor that is readable once the job is done. */
offload_status offload_job_descriptor(offload_job *job, int *descriptor);
void offload_job_close_descriptor(offload_job *job);

/* Cancels all of the runtime's jobs, and waits until no thread has one. */
void offload_jobs_end(offload_runtime *runtime);

/* Makes `part`, which has been started, a part of the job. The job takes a reference. */
offload_status offload_job_add_part(offload_job *job, offload_job *part);

/* For a job's `run`: waits for its parts, running those that no thread has taken. It fails as the
 * first of them did that was not cancelled. */
offload_status offload_job_finish_parts(offload_job *job);

/* For the owner of a job that is done. */
void offload_job_drop_parts(offload_job *job);

/* ---- For code that may be called by a job, or by the runtime's own thread ---- */

/* Fails with OFFLOAD_INTERRUPTED if the work should stop. */
offload_status offload_build_check_interrupt(offload_runtime *runtime);

/* Only `runtime` is given. */
typedef struct offload_load_wait {
  offload_runtime *runtime;
  uint64_t began;
  bool stalled;
} offload_load_wait;

/* Call these around a plugin's loading of code, which may wait for running work. Ctrl-C, a time
 * limit and a cancel then end that wait. */
void offload_begin_load(offload_load_wait *wait);
void offload_end_load(offload_load_wait *wait);

/* Logs a line, if compiles are logged or `always`. A job's lines wait for offload_job_finish. */
void offload_build_log(offload_runtime *runtime, bool always, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
