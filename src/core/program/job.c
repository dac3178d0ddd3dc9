#include "core/program/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/system.h"
#include "base/threads.h"
#include "core/device/cancel.h"
#include "language/protocol.h"
#include "plugins/plugins.h"

/* A driver's compiler gets far more stack than offload-cc had when it read the same source. */
enum { STACK_BYTES = 8 * OFFLOAD_COMPILER_STACK_BYTES };

/* Waits look for an interrupt this often. */
static const uint64_t SLICE_NANOSECONDS = 50000000;

/* The lock guards what follows, and each job's `link`, `parts` and `descriptor`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
TAILQ_HEAD(job_list, offload_job);
static struct job_list queued = TAILQ_HEAD_INITIALIZER(queued);
static struct job_list running = TAILQ_HEAD_INITIALIZER(running);
static uint32_t threads;
static uint32_t starting, releasing; /* threads that have yet to take a job, or to let go of one */

static _Thread_local offload_job *current;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

void *offload_job_new(size_t size, offload_runtime *runtime, offload_status (*run)(void *job),
                      void (*clear)(void *job)) {
  offload_job *job = calloc(1, size);
  if (!job) {
    offload_out_of_memory();
    return NULL;
  }
  job->references = 1;
  job->runtime = runtime;
  job->run = run;
  job->clear = clear;
  job->logs = current ? current->logs : runtime->log_topics & OFFLOAD_LOG_COMPILES;
  job->descriptor = -1;
  return job;
}

void *offload_job_retain(void *job) {
  ((offload_job *)job)->references++;
  return job;
}

void offload_job_drop_parts(offload_job *job) {
  while (job->parts.count) offload_job_release(job->parts.items[--job->parts.count]);
}

void offload_job_release(offload_job *job) {
  if (!job || --job->references) return;
  offload_job_drop_parts(job);
  if (job->clear) job->clear(job);
  free(job->parts.items);
  free(job->message);
  offload_buffer_free(&job->log);
  free(job);
}

/* ---- Running ---- */

static void execute(offload_job *job) {
  offload_job *outer = current;
  current = job;
  job->status = job->cancelled ? offload_build_check_interrupt(job->runtime) : job->run(job);
  if (job->status != OFFLOAD_OK) job->message = strdup(offload_error_message());
  current = outer;
}

/* The caller has the lock, and has it again afterwards. */
static void execute_queued(offload_job *job) {
  TAILQ_REMOVE(&queued, job, link);
  TAILQ_INSERT_TAIL(&running, job, link);
  job->state = OFFLOAD_JOB_RUNNING;
  drop_lock();
  execute(job);
  take_lock();
  TAILQ_REMOVE(&running, job, link);
  job->state = OFFLOAD_JOB_DONE;
  if (job->descriptor >= 0) eventfd_write(job->descriptor, 1);
  releasing++;
  drop_lock();
  offload_job_release(job);
  take_lock();
  releasing--;
  pthread_cond_broadcast(&progress);
}

static void *work(void *unused) {
  pthread_setname_np(pthread_self(), "offload-build");
  take_lock();
  starting--;
  pthread_cond_broadcast(&progress);
  while (!TAILQ_EMPTY(&queued)) {
    execute_queued(TAILQ_FIRST(&queued));
    if (threads > offload_thread_count()) break; /* `hurry` added one */
  }
  threads--;
  drop_lock();
  return unused;
}

static void forget_parent(void) {
  TAILQ_INIT(&queued);
  TAILQ_INIT(&running);
  threads = starting = releasing = 0;
  pthread_cond_init(&progress, NULL);
  drop_lock();
}

/* A driver must not be compiling while `exit` destroys its objects. */
static void end_all(void) { offload_jobs_end(NULL); }

static void watch_forks(void) { pthread_atfork(take_lock, drop_lock, forget_parent); }

static offload_status add_thread(void) {
  pthread_t thread;
  OFFLOAD_TRY(offload_start_thread(&thread, STACK_BYTES, work, NULL));
  pthread_detach(thread);
  threads++;
  starting++;
  return OFFLOAD_OK;
}

offload_status offload_job_start(offload_job *job) {
  static pthread_once_t forks = PTHREAD_ONCE_INIT;
  static offload_exit_hook exits = {.run = end_all};
  pthread_once(&forks, watch_forks);
  take_lock();
  offload_before_exit(&exits);
  offload_status status = !threads || threads < offload_thread_count() ? add_thread() : OFFLOAD_OK;
  if (threads) {
    status = OFFLOAD_OK;
    job->state = OFFLOAD_JOB_QUEUED;
    offload_job_retain(job);
    TAILQ_INSERT_TAIL(&queued, job, link);
  }
  drop_lock();
  return status;
}

/* ---- Waiting ---- */

/* A script that has stopped for a job does not wait behind those that are in the background. */
static void hurry(offload_job *job) {
  take_lock();
  if (job->state == OFFLOAD_JOB_QUEUED) {
    TAILQ_REMOVE(&queued, job, link);
    TAILQ_INSERT_HEAD(&queued, job, link);
    if (!starting) add_thread();
  }
  drop_lock();
}

static void wait_slice(const offload_job *job, uint64_t nanoseconds) {
  uint64_t end = offload_nanoseconds() + nanoseconds;
  struct timespec until = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
  take_lock();
  while (job->state != OFFLOAD_JOB_DONE &&
         pthread_cond_clockwait(&progress, &lock, CLOCK_MONOTONIC, &until) == 0)
    continue;
  drop_lock();
}

offload_status offload_job_wait(offload_job *job, uint64_t nanoseconds, bool *done) {
  if (nanoseconds == OFFLOAD_FOREVER) hurry(job);
  uint64_t began = 0;
  while (!(*done = job->state == OFFLOAD_JOB_DONE) && nanoseconds) {
    uint64_t slice = nanoseconds < SLICE_NANOSECONDS ? nanoseconds : SLICE_NANOSECONDS;
    /* A build that waits for a running kernel is a wait for work, and has its time limit. */
    OFFLOAD_TRY(job->runtime->stalled_loads ? offload_check_wait(job->runtime, &began)
                                            : offload_runtime_check_interrupt(job->runtime));
    wait_slice(job, slice);
    if (nanoseconds != OFFLOAD_FOREVER) nanoseconds -= slice;
  }
  return OFFLOAD_OK;
}

static offload_status outcome(const offload_job *job) {
  if (job->status == OFFLOAD_OK) return OFFLOAD_OK;
  return job->message ? offload_fail(job->status, "%s", job->message) : offload_out_of_memory();
}

static void write_log(const offload_runtime *runtime, offload_buffer *lines) {
  if (lines->size && runtime->log.write)
    runtime->log.write(runtime->log.context, lines->bytes, lines->size);
  offload_buffer_free(lines);
}

offload_status offload_job_finish(offload_job *job) {
  if (job->state == OFFLOAD_JOB_NEW) {
    job->foreground = true;
    execute(job);
    job->state = OFFLOAD_JOB_DONE;
  }
  bool done;
  if (job->state != OFFLOAD_JOB_DONE) OFFLOAD_TRY(offload_job_wait(job, OFFLOAD_FOREVER, &done));
  write_log(job->runtime, &job->log);
  return outcome(job);
}

offload_status offload_job_descriptor(offload_job *job, int *descriptor) {
  take_lock();
  if (job->descriptor < 0)
    job->descriptor = eventfd(job->state == OFFLOAD_JOB_DONE, EFD_CLOEXEC | EFD_NONBLOCK);
  *descriptor = job->descriptor;
  drop_lock();
  return *descriptor < 0 ? offload_fail_errno("cannot make a build's descriptor") : OFFLOAD_OK;
}

void offload_job_close_descriptor(offload_job *job) {
  take_lock();
  if (job->descriptor >= 0) close(job->descriptor);
  job->descriptor = -1;
  drop_lock();
}

/* ---- Cancelling ---- */

static void cancel(offload_job *job) {
  job->cancelled = true;
  for (size_t i = 0; i < job->parts.count; i++) cancel(job->parts.items[i]);
}

void offload_job_cancel(offload_job *job) {
  take_lock();
  cancel(job);
  drop_lock();
}

/* Cancels the runtime's jobs in the list, and returns one of them. NULL stands for any runtime. */
static offload_job *cancel_listed(struct job_list *list, const offload_runtime *runtime) {
  offload_job *found = NULL;
  for (offload_job *job = TAILQ_FIRST(list); job; job = TAILQ_NEXT(job, link)) {
    if (runtime && job->runtime != runtime) continue;
    cancel(job);
    found = job;
  }
  return found;
}

void offload_jobs_end(offload_runtime *runtime) {
  take_lock();
  for (;;) {
    offload_job *waiting = cancel_listed(&queued, runtime);
    bool busy = cancel_listed(&running, runtime) || starting || releasing;
    if (waiting)
      execute_queued(waiting);
    else if (busy)
      pthread_cond_wait(&progress, &lock);
    else
      break;
  }
  drop_lock();
}

/* ---- Parts ---- */

offload_status offload_job_add_part(offload_job *job, offload_job *part) {
  take_lock();
  offload_status status = OFFLOAD_APPEND(&job->parts, part);
  if (status == OFFLOAD_OK) offload_job_retain(part);
  if (job->cancelled) cancel(part);
  drop_lock();
  return status;
}

offload_status offload_job_finish_parts(offload_job *job) {
  offload_job **parts = job->parts.items;
  take_lock();
  for (size_t i = 0; i < job->parts.count; i++)
    if (parts[i]->state == OFFLOAD_JOB_QUEUED) execute_queued(parts[i]);
  for (size_t i = 0; i < job->parts.count; i++)
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the job's own reference keeps the part
    while (parts[i]->state != OFFLOAD_JOB_DONE) pthread_cond_wait(&progress, &lock);
  drop_lock();
  for (size_t i = 0; i < job->parts.count; i++)
    if (!parts[i]->cancelled) OFFLOAD_TRY(outcome(parts[i]));
  return offload_build_check_interrupt(job->runtime);
}

/* ---- Inside and outside a job ---- */

offload_status offload_build_check_interrupt(offload_runtime *runtime) {
  if (!current || current->foreground) return offload_runtime_check_interrupt(runtime);
  return current->cancelled ? offload_fail(OFFLOAD_INTERRUPTED, "the build was cancelled")
                            : OFFLOAD_OK;
}

void offload_build_log(offload_runtime *runtime, bool always, const char *format, ...) {
  if (!always && !(current ? current->logs : runtime->log_topics & OFFLOAD_LOG_COMPILES)) return;
  char *text;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) return;
  offload_buffer line = {0};
  offload_buffer_print(current ? &current->log : &line, "offload: %s\n", text);
  free(text);
  if (!current) write_log(runtime, &line);
}

static offload_status check_load(void *context) {
  offload_load_wait *wait = context;
  if (!current || current->foreground) return offload_check_wait(wait->runtime, &wait->began);
  if (!wait->stalled) wait->runtime->stalled_loads++;
  wait->stalled = true;
  return offload_build_check_interrupt(wait->runtime);
}

void offload_begin_load(offload_load_wait *wait) {
  offload_patience = (offload_thread_patience){check_load, wait};
}

void offload_end_load(offload_load_wait *wait) {
  offload_patience = (offload_thread_patience){0};
  if (wait->stalled) wait->runtime->stalled_loads--;
}
