#include "plugins/cuda/tally.h"

#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/system.h"
#include "plugins/cuda/memory.h"

enum { WATCH_MILLISECONDS = 50 };

/* ---- The shared words ---- */

/* The last two bound the records that were stepped past. All between them count as lost. */
enum { ENDED, FIRST_LOST, LAST_LOST };

static _Atomic uint64_t *word(const offload_cuda_tally *tally, int which) {
  return (_Atomic uint64_t *)&tally->commons.words[which];
}

bool offload_cuda_tally_reached(const offload_cuda_tally *tally, uint64_t count) {
  return *word(tally, ENDED) >= count;
}

static void step_past_orphans(const offload_cuda_tally *tally, uint64_t count) {
  const offload_event_commons *commons = &tally->commons;
  for (uint64_t ended = *word(tally, ENDED);
       ended < count && commons->is_orphan(commons->context, ended + 1);
       ended = *word(tally, ENDED)) {
    if (*word(tally, ENDED) != ended) continue;
    if (!*word(tally, FIRST_LOST)) *word(tally, FIRST_LOST) = ended + 1;
    if (*word(tally, LAST_LOST) <= ended) *word(tally, LAST_LOST) = ended + 1;
    atomic_compare_exchange_strong(word(tally, ENDED), &ended, ended + 1);
  }
}

static bool is_lost(const offload_cuda_tally *tally, uint64_t count) {
  return count <= *word(tally, LAST_LOST) && count >= *word(tally, FIRST_LOST);
}

static offload_status refuse_record(uint64_t count) {
  return offload_fail(
      OFFLOAD_FAILED,
      "the process that made record %" PRIu64 " of a shared event ended before reaching it", count);
}

offload_status offload_cuda_check_tally(const offload_cuda_tally *tally, uint64_t count) {
  step_past_orphans(tally, count);
  return is_lost(tally, count) ? refuse_record(count) : OFFLOAD_OK;
}

/* ---- Holds: the streams that wait, and a thread that watches over them ---- */

typedef struct hold {
  struct hold *next;
  const offload_cuda_tally *tally; /* NULL once it has ended with its record lost */
  const offload_cuda_queue *queue; /* to be told of that, if any */
  uint64_t count;                  /* 0 once it is to be dropped */
} hold;

static struct {
  pthread_mutex_t lock;
  pthread_cond_t wanted;
  _Atomic(hold *) list;
  bool watched;
} holds = {.lock = PTHREAD_MUTEX_INITIALIZER, .wanted = PTHREAD_COND_INITIALIZER};

/* Under the lock. Drops the holds that have ended well, and those of a tally or a queue that goes.
 * Returns whether some still wait. */
static bool sweep(const offload_cuda_tally *closed, const offload_cuda_queue *forgotten) {
  bool waiting = false;
  hold *kept = NULL, *next = NULL;
  for (hold *each = holds.list; each; each = next) {
    next = each->next;
    if (each->tally &&
        (each->tally == closed || offload_cuda_tally_reached(each->tally, each->count))) {
      if (!each->queue || !is_lost(each->tally, each->count)) each->count = 0;
      each->tally = NULL;
    }
    if (!each->count || (forgotten && each->queue == forgotten)) {
      free(each);
    } else {
      waiting = waiting || each->tally;
      each->next = kept;
      kept = each;
    }
  }
  holds.list = kept;
  return waiting;
}

static void *watch(void *unused) {
  pthread_mutex_lock(&holds.lock);
  for (;;) {
    while (!sweep(NULL, NULL)) pthread_cond_wait(&holds.wanted, &holds.lock);
    pthread_mutex_unlock(&holds.lock);
    poll(NULL, 0, WATCH_MILLISECONDS);
    pthread_mutex_lock(&holds.lock);
    for (const hold *each = holds.list; each; each = each->next)
      if (each->tally) step_past_orphans(each->tally, each->count);
  }
  return unused;
}

/* Under the lock. */
static offload_status add_hold(const offload_cuda_tally *tally, const offload_cuda_queue *queue,
                               uint64_t count) {
  if (!holds.watched) {
    pthread_t thread = 0;
    OFFLOAD_TRY(offload_start_thread(&thread, 0, watch, NULL));
    pthread_detach(thread);
    holds.watched = true;
  }
  hold *added = malloc(sizeof *added);
  if (!added) return offload_out_of_memory();
  *added = (hold){holds.list, tally, queue, count};
  holds.list = added;
  pthread_cond_signal(&holds.wanted);
  return OFFLOAD_OK;
}

static bool has_hold(const offload_cuda_queue *queue, const hold *like) {
  const hold *each = holds.list;
  while (each && (each->queue != queue || each->tally != like->tally || each->count != like->count))
    each = each->next;
  return each != NULL;
}

offload_status offload_cuda_inherit_holds(const offload_cuda_queue *queue,
                                          const offload_cuda_queue *from) {
  if (!holds.list || !from || queue == from) return OFFLOAD_OK;
  offload_status status = OFFLOAD_OK;
  pthread_mutex_lock(&holds.lock);
  sweep(NULL, NULL);
  for (const hold *each = holds.list; each && status == OFFLOAD_OK; each = each->next)
    if (each->queue == from && !has_hold(queue, each))
      status = add_hold(each->tally, queue, each->count);
  pthread_mutex_unlock(&holds.lock);
  return status;
}

offload_status offload_cuda_check_holds(const offload_cuda_queue *queue) {
  if (!holds.list) return OFFLOAD_OK;
  uint64_t lost = 0;
  pthread_mutex_lock(&holds.lock);
  sweep(NULL, NULL);
  for (hold *each = holds.list; each; each = each->next) {
    if (each->tally || each->queue != queue) continue;
    if (!lost || each->count < lost) lost = each->count;
    each->count = 0;
  }
  if (lost) sweep(NULL, NULL);
  pthread_mutex_unlock(&holds.lock);
  return lost ? refuse_record(lost) : OFFLOAD_OK;
}

static void drop_holds(const offload_cuda_tally *closed, const offload_cuda_queue *forgotten) {
  if (!holds.list) return;
  pthread_mutex_lock(&holds.lock);
  sweep(closed, forgotten);
  pthread_mutex_unlock(&holds.lock);
}

void offload_cuda_forget_holds(const offload_cuda_queue *queue) { drop_holds(NULL, queue); }

/* ---- Streams ---- */

static offload_status find_address(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                   CUdeviceptr *address) {
  char *ended = (char *)word(tally, ENDED);
  if (!tally->page.address) {
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    offload_memory page = {
        .origin = OFFLOAD_PINNED, .size = size, .host = ended - (uintptr_t)ended % size};
    OFFLOAD_TRY(offload_cuda_acquire_memory((void *)queue->device, &page));
    tally->page = page;
  }
  *address = tally->page.address + (uint64_t)(ended - (char *)tally->page.host);
  return OFFLOAD_OK;
}

/* `told` is the queue, if its work depends on the record. */
static offload_status hold_back(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                const offload_cuda_queue *told, uint64_t count) {
  CUdeviceptr address = 0;
  OFFLOAD_TRY(find_address(tally, queue, &address));
  pthread_mutex_lock(&holds.lock);
  offload_status status = add_hold(tally, told, count);
  pthread_mutex_unlock(&holds.lock);
  OFFLOAD_TRY(status);
  return CUDA_CALL("order a stream after an event",
                   cuStreamWaitValue64(queue->stream, address, count, CU_STREAM_WAIT_VALUE_GEQ));
}

static offload_status write_count(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                  uint64_t count) {
  CUdeviceptr address = 0;
  OFFLOAD_TRY(find_address(tally, queue, &address));
  CUDA_TRY("record an event", cuStreamWriteValue64(queue->stream, address, count, 0));
  tally->count = count;
  tally->queue = queue;
  return OFFLOAD_OK;
}

offload_status offload_cuda_start_tally(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                        uint64_t count) {
  if (queue) return write_count(tally, queue, count);
  *word(tally, ENDED) = count;
  return OFFLOAD_OK;
}

offload_status offload_cuda_write_tally(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                        uint64_t count) {
  bool in_order = tally->count == count - 1 && tally->queue == queue;
  if (!in_order && !offload_cuda_tally_reached(tally, count - 1))
    OFFLOAD_TRY(hold_back(tally, queue, NULL, count - 1));
  return write_count(tally, queue, count);
}

offload_status offload_cuda_follow_tally(offload_cuda_tally *tally, const offload_cuda_queue *queue,
                                         uint64_t count) {
  if (offload_cuda_tally_reached(tally, count)) return offload_cuda_check_tally(tally, count);
  return hold_back(tally, queue, queue, count);
}

void offload_cuda_close_tally(offload_cuda_tally *tally, void *device) {
  if (!tally->page.address) return;
  drop_holds(tally, NULL);
  /* Locking a page costs as much as a whole hand-over, and the next export is likely to lie in it.
   */
  if (!tally->exported) offload_cuda_release_memory(device, &tally->page);
}
