#include "plugins/waiters.h"

#include "base/list.h"
#include "base/system.h"
#include "base/threads.h"

/* In nanoseconds. A queue behind a gate waits for the watcher, so it looks often. The others need
 * it only when a process has died. */
enum { SHORTEST_PAUSE = 20000, LONGEST_PAUSE = 1000000, UNGATED_PAUSE = 50000000 };

/* A waiter that has ended has no event. It stays listed for as long as it has a loss to report. */
typedef struct entry {
  offload_waiter waiter;
  uint64_t number;
} entry;

static struct watcher {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  OFFLOAD_LIST(entry) list; /* the oldest first */
  _Atomic uint64_t last_number;
  atomic_bool in_use; /* the list is not empty */
  bool started, idle;
  uint64_t last_news;                  /* when a gate was last added or released */
  const offload_shared_event *awaited; /* the thread is in its `wait`, outside the lock */
} watcher = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

// NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot take them
#define FOR_EACH(each)                                                                             \
  for (entry *each = watcher.list.items; each < watcher.list.items + watcher.list.count; each++)
// NOLINTEND(bugprone-macro-parentheses)

/* ---- The list. These are called under the lock. ---- */

static bool is_among(const entry *each, offload_waits waits) {
  return each->waiter.queue == waits.queue && each->number <= waits.last;
}

static void end_waiter(offload_waiter *waiter, bool lost) {
  if (waiter->release) {
    waiter->release(waiter->gate, lost);
    watcher.last_news = offload_nanoseconds();
  }
  *waiter = (offload_waiter){
      .count = waiter->count, .queue = waiter->queue, .reports = waiter->reports && lost};
}

static void drop_ended(void) {
  size_t kept = 0;
  FOR_EACH(each) if (each->waiter.event || each->waiter.reports) watcher.list.items[kept++] = *each;
  watcher.list.count = kept;
  watcher.in_use = kept > 0;
}

/* Ends the waiters whose records have ended or are lost. `only` may be NULL. */
static void update(const offload_waits *only) {
  const void *held_back = NULL; /* a queue stands at its oldest wait, so its next need no look */
  FOR_EACH(each) {
    offload_waiter *waiter = &each->waiter;
    if (!waiter->event || waiter->queue == held_back || (only && !is_among(each, *only))) continue;
    bool done = false;
    bool lost = offload_wait_for_record(waiter->event, waiter->count, 0, &done) != OFFLOAD_OK;
    if (done || lost)
      end_waiter(waiter, lost);
    else
      held_back = waiter->queue;
  }
  drop_ended();
}

static offload_status append(offload_waiter waiter) {
  OFFLOAD_TRY(OFFLOAD_APPEND(&watcher.list, ((entry){waiter, ++watcher.last_number})));
  watcher.in_use = true;
  if (waiter.release) watcher.last_news = offload_nanoseconds();
  if (waiter.release || watcher.idle) pthread_cond_broadcast(&watcher.changed);
  return OFFLOAD_OK;
}

/* ---- The watcher ---- */

/* Sleeps in the event's own wait, so that this waiter's queue goes on with no delay. */
static void pause_for(offload_waiter waiter) {
  uint64_t pause = SHORTEST_PAUSE + (offload_nanoseconds() - watcher.last_news) / 16;
  watcher.awaited = waiter.event;
  pthread_mutex_unlock(&watcher.lock);
  waiter.event->wait(waiter.event, waiter.count, pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE,
                     &(bool){false});
  pthread_mutex_lock(&watcher.lock);
  watcher.awaited = NULL;
  pthread_cond_broadcast(&watcher.changed);
}

static void *watch(void *unused) {
  pthread_mutex_lock(&watcher.lock);
  for (;; update(NULL)) {
    const offload_waiter *gated = NULL;
    watcher.idle = true;
    FOR_EACH(each) {
      if (each->waiter.event) watcher.idle = false;
      if (each->waiter.release && !gated) gated = &each->waiter;
    }
    uint64_t end = offload_nanoseconds() + UNGATED_PAUSE;
    struct timespec until = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
    if (gated)
      pause_for(*gated);
    else if (watcher.idle)
      pthread_cond_wait(&watcher.changed, &watcher.lock);
    else
      pthread_cond_clockwait(&watcher.changed, &watcher.lock, CLOCK_MONOTONIC, &until);
  }
  return unused;
}

/* A forked child has neither the thread nor the queues. */
static void forget_parent(void) {
  watcher =
      (struct watcher){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_parent);
}

/* ---- What back ends call ---- */

offload_status offload_add_waiter(offload_waiter waiter) {
  pthread_mutex_lock(&watcher.lock);
  pthread_t thread = 0;
  if (!watcher.started && offload_start_thread(&thread, 0, watch, NULL) == OFFLOAD_OK) {
    pthread_detach(thread);
    watcher.started = true;
  }
  offload_status status = watcher.started ? append(waiter) : OFFLOAD_FAILED;
  pthread_mutex_unlock(&watcher.lock);
  return status;
}

offload_waits offload_waits_so_far(const void *queue) {
  return (offload_waits){queue, watcher.last_number};
}

static bool is_listed(const offload_waiter *like) {
  FOR_EACH(each) {
    const offload_waiter *other = &each->waiter;
    if (other->queue == like->queue && other->event == like->event && other->count == like->count &&
        other->reports)
      return true;
  }
  return false;
}

offload_status offload_inherit_waiters(const void *queue, offload_waits waits) {
  if (!watcher.in_use || queue == waits.queue) return OFFLOAD_OK;
  offload_status status = OFFLOAD_OK;
  pthread_mutex_lock(&watcher.lock);
  update(&waits);
  for (size_t i = 0, count = watcher.list.count; i < count && status == OFFLOAD_OK; i++) {
    const entry *each = &watcher.list.items[i];
    if (!is_among(each, waits) || !each->waiter.reports) continue;
    offload_waiter copy = {each->waiter.event, each->waiter.count, queue, .reports = true};
    if (!is_listed(&copy)) status = append(copy);
  }
  pthread_mutex_unlock(&watcher.lock);
  return status;
}

offload_status offload_check_waiters(offload_waits waits) {
  if (!watcher.in_use) return OFFLOAD_OK;
  uint64_t lost = 0;
  pthread_mutex_lock(&watcher.lock);
  update(&waits);
  FOR_EACH(each) {
    if (each->waiter.event || !is_among(each, waits)) continue;
    if (!lost) lost = each->waiter.count;
    each->waiter.reports = false;
  }
  drop_ended();
  pthread_mutex_unlock(&watcher.lock);
  return lost ? offload_refuse_lost_record(lost) : OFFLOAD_OK;
}

void offload_forget_waiters(const void *queue) {
  if (!watcher.in_use) return;
  pthread_mutex_lock(&watcher.lock);
  FOR_EACH(each) {
    if (each->waiter.queue != queue) continue;
    each->waiter.reports = false;
    end_waiter(&each->waiter, true);
  }
  drop_ended();
  pthread_mutex_unlock(&watcher.lock);
}

void offload_end_waiters(const offload_shared_event *event) {
  pthread_mutex_lock(&watcher.lock);
  FOR_EACH(each) {
    offload_waiter *waiter = &each->waiter;
    if (!waiter->event || (event && waiter->event != event)) continue;
    bool done = false;
    end_waiter(waiter, offload_wait_for_record(waiter->event, waiter->count, 0, &done) || !done);
  }
  drop_ended();
  while (watcher.awaited && (!event || watcher.awaited == event))
    pthread_cond_wait(&watcher.changed, &watcher.lock);
  pthread_mutex_unlock(&watcher.lock);
}
