/* The workers' threads, and the tasks that they take. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "plugins/host/futex.h"
#include "plugins/host/worker.h"

enum {
  MOST_WORKERS = OFFLOAD_HOST_MOST_WORKERS,
  STACK_BYTES = 8 << 20,
  KEPT_SCRATCH = 1 << 20, /* an idle worker gives back more than this */
  SPIN_NANOSECONDS = 100000,
  HELD_SPIN_NANOSECONDS = 5000000,
  STUCK_NANOSECONDS = 40000000
};

/* A worker is free while it is neither busy nor asleep. One that stops being free while tasks wait
 * wakes another, so a task is never stranded. */
static struct {
  pthread_mutex_t lock; /* for the list of tasks, and for starting workers */
  offload_host_task *first, *last;
  atomic_uint waiting_tasks;
  uint64_t starving_since; /* 0 unless a wait has seen tasks starve since one was last taken */
  alignas(OFFLOAD_HOST_APART) atomic_uint running_tasks;
  atomic_uint holds;
  alignas(OFFLOAD_HOST_APART) atomic_uint limit;
  atomic_uint spares; /* workers beyond the limit that may run tasks, while the others are stuck */
  atomic_uint started;
  offload_host_worker *workers[MOST_WORKERS];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *work(void *argument);

static void lock_pool(void) { pthread_mutex_lock(&pool.lock); }
static void unlock_pool(void) { pthread_mutex_unlock(&pool.lock); }

void offload_host_count_threads(void) {
  uint32_t count = offload_thread_count();
  pool.limit = count < MOST_WORKERS ? count : MOST_WORKERS;
}

uint32_t offload_host_threads(void) { return pool.limit; }
static uint32_t allowed_workers(void) { return pool.limit + pool.spares; }
bool offload_host_tasks_compete(void) { return pool.running_tasks > 1; }
void offload_host_hold_workers(void) { pool.holds++; }
void offload_host_release_workers(void) { pool.holds--; }

uint64_t offload_host_spin_time(void) {
  return pool.holds ? HELD_SPIN_NANOSECONDS : SPIN_NANOSECONDS;
}

offload_host_worker *offload_host_worker_at(uint32_t index) {
  return index < pool.started ? pool.workers[index] : NULL;
}

bool offload_host_tasks_starve(void) {
  if (!pool.waiting_tasks) return false;
  for (uint32_t i = 0, started = pool.started; i < started; i++)
    if (!pool.workers[i]->asleep && !pool.workers[i]->busy) return false;
  return true;
}

offload_host_scratch *offload_host_worker_scratch(offload_host_worker *worker) {
  return &worker->scratch;
}

/* The pool is locked. */
static offload_status add_worker(void) {
  offload_host_worker *worker = aligned_alloc(OFFLOAD_HOST_APART, sizeof *worker);
  if (!worker) return offload_out_of_memory();
  memset(worker, 0, sizeof *worker);
  worker->index = pool.started;
  pthread_t thread;
  offload_status status = offload_start_thread(&thread, STACK_BYTES, work, worker);
  if (status != OFFLOAD_OK) {
    free(worker);
    return status;
  }
  pthread_detach(thread);
  pool.workers[pool.started] = worker;
  pool.started++;
  return OFFLOAD_OK;
}

offload_status offload_host_start_pool(void) {
  if (pool.started) return OFFLOAD_OK;
  lock_pool();
  offload_status status = pool.started ? OFFLOAD_OK : add_worker();
  unlock_pool();
  return status;
}

static bool wake(offload_host_worker *worker) {
  if (!worker->asleep || !atomic_exchange(&worker->asleep, 0)) return false;
  offload_host_wake(&worker->asleep);
  return true;
}

void offload_host_summon(uint32_t index) {
  if (index < pool.started) {
    wake(pool.workers[index]);
    return;
  }
  lock_pool();
  while (pool.started <= index && add_worker() == OFFLOAD_OK) continue;
  unlock_pool();
}

static void feed_tasks(void) {
  if (!offload_host_tasks_starve()) return;
  uint32_t limit = allowed_workers(), started = pool.started;
  for (uint32_t i = 0; i < started && i < limit; i++)
    if (wake(pool.workers[i])) return;
  if (started < limit) offload_host_summon(started);
}

void offload_host_schedule(offload_host_task *task) {
  task->next = NULL;
  lock_pool();
  *(pool.last ? &pool.last->next : &pool.first) = task;
  pool.last = task;
  pool.waiting_tasks++;
  unlock_pool();
  feed_tasks();
}

void offload_host_relieve(void) {
  if (!offload_host_tasks_starve()) return;
  uint64_t now = offload_nanoseconds();
  lock_pool();
  if (!pool.starving_since) pool.starving_since = now;
  bool stuck = now > pool.starving_since + STUCK_NANOSECONDS && allowed_workers() < MOST_WORKERS;
  if (stuck) {
    pool.spares++;
    pool.starving_since = 0;
  }
  unlock_pool();
  if (stuck) feed_tasks();
}

void offload_host_set_busy(offload_host_worker *worker) {
  worker->busy = true;
  feed_tasks();
}

static bool run_task(offload_host_worker *worker) {
  if (!pool.waiting_tasks || pthread_mutex_trylock(&pool.lock) != 0) return false;
  offload_host_task *task = pool.first;
  if (task) {
    pool.first = task->next;
    if (!pool.first) pool.last = NULL;
    pool.waiting_tasks--;
    pool.starving_since = 0;
  }
  unlock_pool();
  if (!task) return false;
  offload_host_set_busy(worker);
  pool.running_tasks++;
  task->run(task, worker);
  pool.running_tasks--;
  worker->busy = false;
  return true;
}

/* A worker that has a job for this one, or NULL. */
static offload_host_worker *find_owner(const offload_host_worker *worker) {
  if (worker->index >= pool.limit) return NULL;
  for (uint32_t i = 0, started = pool.started; i < started; i++) {
    offload_host_worker *owner = pool.workers[i];
    if (owner->index != worker->index && offload_host_is_invited(worker, owner)) return owner;
  }
  return NULL;
}

static void rest(offload_host_worker *worker) {
  if (worker->scratch.size > KEPT_SCRATCH) offload_host_free_scratch(&worker->scratch);
  worker->crowded = offload_host_is_crowded();
  worker->asleep = 1;
  if (worker->index < allowed_workers() && (pool.waiting_tasks || find_owner(worker)))
    worker->asleep = 0;
  else
    feed_tasks();
  while (worker->asleep) offload_host_sleep(&worker->asleep, 1, OFFLOAD_FOREVER);
}

static void *work(void *argument) {
  offload_host_worker *worker = argument;
  pthread_setname_np(pthread_self(), "offload-worker");
  fesetenv(FE_DFL_ENV);
  /* Whoever started this worker lists it before unlocking. */
  lock_pool();
  unlock_pool();
  for (;;) {
    offload_host_spin spin = {0};
    while (worker->index < allowed_workers() &&
           offload_host_keep_spinning(&spin, offload_host_spin_time())) {
      if (worker->index < pool.limit && pool.spares) pool.spares = 0;
      if (run_task(worker)) spin = (offload_host_spin){0};
      offload_host_worker *owner = find_owner(worker);
      if (owner) {
        offload_host_help(worker, owner);
        spin = (offload_host_spin){.eager = OFFLOAD_HOST_EAGER_NANOSECONDS};
      }
      if (!pool.holds) spin.eager = 0;
    }
    rest(worker);
  }
  return NULL;
}
