#include "plugins/host/pool.h"

#include <fenv.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/host/futex.h"

enum {
  MOST_WORKERS = 1024,
  MOST_PARTS = 256,
  CACHE_LINE = 64,
  STACK_BYTES = 8 << 20,
  KEPT_SCRATCH = 1 << 20, /* an idle worker gives back more than this */
  SPIN_NANOSECONDS = 100000,
  STUCK_NANOSECONDS = 40000000,
  PART_NANOSECONDS = 3000, /* the least work that is worth another thread */
  MOST_CHUNKS = 32         /* of a part */
};

/* A worker starts on the same part of every job, whose data its cache may still
 * hold, and then takes chunks of the other parts. */
typedef struct job_part {
  alignas(CACHE_LINE) _Atomic uint64_t next;
  uint64_t last;
} job_part;

struct offload_host_worker {
  uint32_t index;
  atomic_uint asleep;
  offload_host_scratch scratch;
  /* The job that this worker shares. Others read it only while they are counted in
   * `helpers` and have seen `open`; it is rewritten only when both are clear. */
  alignas(CACHE_LINE) atomic_bool open;
  atomic_bool owner_sleeps;
  atomic_uint helpers;
  uint32_t part_count;
  uint64_t chunk;
  offload_host_job job;
  job_part parts[MOST_PARTS];
};

static struct {
  pthread_mutex_t lock; /* for the list of tasks, and for starting workers */
  offload_host_task *first, *last;
  atomic_uint waiting_tasks;
  uint64_t starving_since; /* 0 unless a wait has seen tasks starve since one was last taken */
  /* Workers that are awake and have no work. One that stops searching while tasks
   * wait wakes another, so a task is never stranded. */
  alignas(CACHE_LINE) atomic_uint searching;
  alignas(CACHE_LINE) atomic_uint limit;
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
bool offload_host_tasks_starve(void) { return pool.waiting_tasks && !pool.searching; }

offload_host_scratch *offload_host_worker_scratch(offload_host_worker *worker) {
  return &worker->scratch;
}

/* The pool is locked. */
static offload_status add_worker(void) {
  offload_host_worker *worker = aligned_alloc(CACHE_LINE, sizeof *worker);
  if (!worker) return offload_out_of_memory();
  memset(worker, 0, sizeof *worker);
  worker->index = pool.started;
  pool.searching++;
  pthread_t thread;
  offload_status status = offload_start_thread(&thread, STACK_BYTES, work, worker);
  if (status != OFFLOAD_OK) {
    pool.searching--;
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

/* Whoever clears `asleep` counts the worker as searching. */
static bool rouse(offload_host_worker *worker) {
  if (!worker->asleep) return false;
  pool.searching++;
  if (atomic_exchange(&worker->asleep, 0)) return true;
  pool.searching--;
  return false;
}

/* Where the system refuses more threads, those that exist do the work. */
static void wake_workers(uint32_t count) {
  uint32_t limit = allowed_workers(), started = pool.started;
  for (uint32_t i = 0; count && i < started && i < limit; i++) {
    if (!rouse(pool.workers[i])) continue;
    offload_host_wake(&pool.workers[i]->asleep);
    count--;
  }
  if (!count || started >= limit) return;
  lock_pool();
  while (count && pool.started < limit && add_worker() == OFFLOAD_OK) count--;
  unlock_pool();
}

void offload_host_schedule(offload_host_task *task) {
  task->next = NULL;
  lock_pool();
  *(pool.last ? &pool.last->next : &pool.first) = task;
  pool.last = task;
  pool.waiting_tasks++;
  unlock_pool();
  if (!pool.searching) wake_workers(1);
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
  if (stuck) wake_workers(1);
}

static void stop_searching(void) {
  if (--pool.searching == 0 && pool.waiting_tasks) wake_workers(1);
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
  stop_searching();
  task->run(task, worker);
  pool.searching++;
  return true;
}

/* Returns how many units it ran. A helper leaves early for a task that has no worker. */
static uint64_t run_chunks(offload_host_worker *owner, offload_host_worker *worker) {
  uint64_t done = 0;
  for (uint32_t i = 0; i < owner->part_count; i++) {
    job_part *part = &owner->parts[(worker->index + i) % owner->part_count];
    while (atomic_load_explicit(&part->next, memory_order_relaxed) < part->last) {
      if (worker != owner && offload_host_tasks_starve()) return done;
      uint64_t first = atomic_fetch_add_explicit(&part->next, owner->chunk, memory_order_relaxed);
      if (first >= part->last) break;
      uint64_t last = part->last - first > owner->chunk ? first + owner->chunk : part->last;
      owner->job.run(owner->job.context, first, last, worker->scratch.bytes);
      done += last - first;
    }
  }
  owner->open = false;
  return done;
}

static bool help(offload_host_worker *worker) {
  for (uint32_t i = 0, started = pool.started; i < started; i++) {
    offload_host_worker *owner = pool.workers[i];
    if (!owner->open) continue;
    stop_searching();
    owner->helpers++;
    if (owner->open) {
      if (offload_host_reserve_scratch(&worker->scratch, owner->job.scratch_bytes))
        run_chunks(owner, worker);
      else
        owner->open = false;
    }
    if (--owner->helpers == 0 && owner->owner_sleeps) offload_host_wake(&owner->helpers);
    pool.searching++;
    return true;
  }
  return false;
}

static bool work_in_sight(const offload_host_worker *worker) {
  for (uint32_t i = 0, started = pool.started; i < started && worker->index < pool.limit; i++)
    if (pool.workers[i]->open) return true;
  return pool.waiting_tasks;
}

static void rest(offload_host_worker *worker) {
  if (worker->scratch.size > KEPT_SCRATCH) offload_host_free_scratch(&worker->scratch);
  worker->asleep = 1;
  stop_searching();
  if (worker->index < allowed_workers() && work_in_sight(worker)) rouse(worker);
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
           offload_host_keep_spinning(&spin, SPIN_NANOSECONDS)) {
      bool regular = worker->index < pool.limit;
      if (regular && pool.spares) pool.spares = 0;
      if (run_task(worker) || (regular && help(worker))) spin = (offload_host_spin){0};
    }
    rest(worker);
  }
  return NULL;
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static void divide(offload_host_worker *worker, const offload_host_job *job) {
  uint64_t units = job->last - job->first;
  uint64_t worthwhile = (uint64_t)MOST_PARTS * MOST_CHUNKS;
  if (job->nanoseconds > 0 && job->nanoseconds < (float)worthwhile * PART_NANOSECONDS)
    worthwhile = (uint64_t)job->nanoseconds / PART_NANOSECONDS + 1;
  uint64_t parts = least(least(pool.limit, MOST_PARTS), least(units, worthwhile));
  worker->job = *job;
  worker->part_count = parts;
  worker->chunk = (units - 1) / least(parts * MOST_CHUNKS, worthwhile / parts * parts) + 1;
  uint64_t first = job->first;
  for (uint64_t i = 0; i < parts; i++) {
    atomic_store_explicit(&worker->parts[i].next, first, memory_order_relaxed);
    first += units / parts + (i < units % parts);
    worker->parts[i].last = first;
  }
}

static void await_helpers(offload_host_worker *worker) {
  offload_host_spin spin = {0};
  while (worker->helpers && offload_host_keep_spinning(&spin, SPIN_NANOSECONDS)) continue;
  if (!worker->helpers) return;
  worker->owner_sleeps = true;
  for (unsigned count = worker->helpers; count; count = worker->helpers)
    offload_host_sleep(&worker->helpers, count, OFFLOAD_FOREVER);
  worker->owner_sleeps = false;
}

float offload_host_share(offload_host_worker *worker, const offload_host_job *job) {
  divide(worker, job);
  worker->open = true;
  uint32_t wanted = worker->part_count == MOST_PARTS ? pool.limit : worker->part_count;
  uint32_t present = 1 + pool.searching;
  if (present < wanted && !pool.spares) wake_workers(wanted - present);
  uint64_t start = offload_nanoseconds();
  uint64_t done = run_chunks(worker, worker);
  float elapsed = (float)(offload_nanoseconds() - start);
  await_helpers(worker);
  return done ? elapsed / (float)done : 0;
}
