#include "plugins/level_zero/relay.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/list.h"
#include "base/system.h"

typedef struct relay {
  offload_ze_ring *ring;
  uint64_t count, serial;
  offload_ze_mark *gate; /* NULL if the queue only follows one that waits */
  struct relay *next;
} relay;

static struct {
  pthread_mutex_t lock;
  pthread_cond_t wanted;
  relay *pending, *newest;
  _Atomic(relay *) failed;
  uint64_t last_news;    /* when a relay last began or ended */
  _Atomic pid_t process; /* that has the thread */
  bool exiting;
} relays = {.lock = PTHREAD_MUTEX_INITIALIZER, .wanted = PTHREAD_COND_INITIALIZER};

/* Under the lock. Returns whether the relay has ended, and then owns it. */
static bool try_to_end(relay *each) {
  bool done = false, orphaned = offload_ze_is_orphan(each->ring, each->count);
  if (!offload_ze_wait_for_ring(each->ring, each->count, 0, &done) && !done && !orphaned)
    return false;
  offload_ze_mark *gate = each->gate;
  offload_ze_drop_ring(each->ring);
  if (done) {
    free(each);
  } else {
    each->next = relays.failed;
    relays.failed = each;
  }
  if (gate) offload_ze.zeEventHostSignal(gate->handle);
  offload_ze_drop_mark(gate);
  return true;
}

/* Under the lock. A queue stands at its oldest gate, so its next ones need no look. */
static void end_what_is_done(void) {
  uint64_t held_back = 0;
  relays.newest = NULL;
  for (relay **link = &relays.pending; *link;) {
    relay *each = *link, *next = each->next;
    if (each->serial != held_back && try_to_end(each)) {
      *link = next;
      relays.last_news = offload_nanoseconds();
    } else {
      held_back = each->serial;
      relays.newest = each;
      link = &each->next;
    }
  }
}

static void *serve(void *unused) {
  pthread_mutex_lock(&relays.lock);
  for (;;) {
    while (!relays.pending || relays.exiting) pthread_cond_wait(&relays.wanted, &relays.lock);
    end_what_is_done();
    if (!relays.pending) continue;
    uint64_t since = relays.last_news;
    pthread_mutex_unlock(&relays.lock);
    offload_back_off(since);
    pthread_mutex_lock(&relays.lock);
  }
  return unused;
}

/* The loader unloads its drivers at exit, and the thread must not be in one then. */
static void stop_serving(void) {
  if (relays.process != getpid()) return;
  pthread_mutex_lock(&relays.lock);
  relays.exiting = true;
  for (const relay *each = relays.pending; each; each = each->next)
    if (each->gate) offload_ze.zeEventHostSignal(each->gate->handle);
  pthread_mutex_unlock(&relays.lock);
}

static offload_status start_serving(void) {
  pthread_mutex_lock(&relays.lock);
  pthread_t thread;
  offload_status status = OFFLOAD_OK;
  if (!relays.process && !(status = offload_start_thread(&thread, 0, serve, NULL))) {
    pthread_detach(thread);
    relays.process = getpid();
    atexit(stop_serving);
  }
  pthread_mutex_unlock(&relays.lock);
  return status;
}

/* Under the lock. */
static void add_pending(relay *added) {
  if (relays.pending)
    relays.newest->next = added;
  else
    relays.pending = added;
  relays.newest = added;
}

offload_status offload_ze_relay(offload_ze_queue *queue, offload_ze_ring *ring, uint64_t count) {
  OFFLOAD_TRY(start_serving());
  relay *added = calloc(1, sizeof *added);
  if (!added) return offload_out_of_memory();
  offload_status status = offload_ze_take_mark(queue->device->context, &added->gate);
  if (!status) status = offload_ze_await_mark(queue, added->gate, NULL);
  if (status) {
    offload_ze_drop_mark(added->gate);
    free(added);
    return status;
  }
  added->gate->armed = true;
  added->ring = offload_ze_hold_ring(ring);
  added->count = count;
  added->serial = queue->serial;
  pthread_mutex_lock(&relays.lock);
  add_pending(added);
  relays.last_news = offload_nanoseconds();
  pthread_cond_signal(&relays.wanted);
  pthread_mutex_unlock(&relays.lock);
  return OFFLOAD_OK;
}

static bool is_listed(const relay *list, uint64_t serial, const relay *like) {
  while (list && (list->serial != serial || list->ring != like->ring || list->count != like->count))
    list = list->next;
  return list != NULL;
}

/* Under the lock. */
static offload_status copy_relays(bool pending, uint64_t serial, uint64_t from) {
  for (const relay *each = pending ? relays.pending : relays.failed; each; each = each->next) {
    if (each->serial != from || is_listed(pending ? relays.pending : relays.failed, serial, each))
      continue;
    relay *added = malloc(sizeof *added);
    if (!added) return offload_out_of_memory();
    *added = (relay){each->ring, each->count, serial, NULL, pending ? NULL : relays.failed};
    if (pending) {
      offload_ze_hold_ring(added->ring);
      add_pending(added);
    } else {
      relays.failed = added;
    }
  }
  return OFFLOAD_OK;
}

offload_status offload_ze_inherit_relays(uint64_t serial, uint64_t from) {
  if (!relays.process || serial == from) return OFFLOAD_OK;
  pthread_mutex_lock(&relays.lock);
  offload_status status = copy_relays(true, serial, from);
  if (!status) status = copy_relays(false, serial, from);
  pthread_mutex_unlock(&relays.lock);
  return status;
}

static bool always(void *context, uint64_t count) {
  (void)context;
  (void)count;
  return true;
}

void offload_ze_orphan_relays(offload_ze_ring *ring) {
  pthread_mutex_lock(&relays.lock);
  offload_ze_share_ring(ring, &(offload_event_commons){.is_orphan = always});
  pthread_mutex_unlock(&relays.lock);
}

/* Returns the earliest record that the queue was let past, or 0. */
static uint64_t take_failures(uint64_t serial) {
  if (!relays.process) return 0;
  uint64_t count = 0;
  pthread_mutex_lock(&relays.lock); /* so a pass of the thread's is seen whole */
  relay *kept = NULL;
  for (relay *each = relays.failed, *next; each; each = next) {
    next = each->next;
    if (each->serial == serial) {
      if (!count || each->count < count) count = each->count;
      free(each);
    } else {
      each->next = kept;
      kept = each;
    }
  }
  relays.failed = kept;
  pthread_mutex_unlock(&relays.lock);
  return count;
}

offload_status offload_ze_check_relays(uint64_t serial) {
  uint64_t count = take_failures(serial);
  if (!count) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_FAILED,
                      "the queue waited for record %" PRIu64
                      " of a shared event, but the process that made it ended before reaching it",
                      count);
}

void offload_ze_forget_relays(uint64_t serial) { take_failures(serial); }

void offload_ze_settle_relays(void) {
  pthread_mutex_lock(&relays.lock);
  pthread_mutex_unlock(&relays.lock);
}
