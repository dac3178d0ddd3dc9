#include "plugins/host/queue.h"

#include <stdalign.h>

#include "base/list.h"
#include "plugins/host/futex.h"

enum {
  BLOCK_BYTES = 16 << 10,
  CACHE_LINE = 64,
  LINGER_NANOSECONDS = 3000, /* a worker waits this long for its queue's next entry */
  WAIT_SPIN_NANOSECONDS = 40000
};

/* An entry with no action ends its block. */
typedef struct queue_entry {
  offload_host_action *action;
  size_t size; /* with this header */
} queue_entry;

typedef struct entry_block {
  struct entry_block *next;
  size_t size;
  char bytes[];
} entry_block;

typedef struct entry_cursor {
  entry_block *block;
  size_t offset;
} entry_cursor;

struct offload_host_queue {
  /* The adding thread's. */
  entry_cursor tail;
  offload_host_scratch scratch;
  _Atomic uint64_t added;
  atomic_bool active; /* scheduled, running or parked; that holds a reference */
  atomic_uint references;
  _Atomic(entry_block *) spare;
  const offload_status_block *status;

  /* The running worker's. */
  alignas(CACHE_LINE) offload_host_task task;
  entry_cursor head;
  _Atomic uint64_t finished;
  _Atomic(const char *) failure;
  _Atomic uint64_t failed_at;

  /* For those that wait. Reaching `alarm` wakes them all, and each then looks again. */
  _Atomic uint64_t alarm;
  atomic_uint alarms;
  _Atomic(offload_host_queue *) parked;
  offload_host_queue *next_parked;
};

static queue_entry *entry_at(entry_cursor cursor) {
  return (queue_entry *)(cursor.block->bytes + cursor.offset);
}

static entry_block *make_block(size_t size) {
  entry_block *block = malloc(sizeof *block + size);
  if (block) *block = (entry_block){.size = size};
  return block;
}

static void release(offload_host_queue *queue) {
  if (--queue->references != 0) return;
  while (queue->head.block) {
    entry_block *block = queue->head.block;
    queue->head.block = block->next;
    free(block);
  }
  free(queue->spare);
  free(queue);
}

void offload_host_fail_queue(offload_host_queue *queue, const char *message) {
  if (queue->failure) return;
  /* Work that runs on the calling thread takes no position of its own. */
  queue->failed_at = queue->finished + (queue->finished != queue->added);
  queue->failure = message;
}

void offload_host_note_room(offload_host_queue *queue, bool had_room) {
  if (!had_room)
    offload_host_fail_queue(queue, "out of host memory for a kernel's local and private variables");
}

void offload_host_resume(offload_host_queue *queue) { offload_host_schedule(&queue->task); }

static void sound_alarm(offload_host_queue *queue) {
  queue->alarm = UINT64_MAX;
  queue->alarms++;
  offload_host_wake(&queue->alarms);
  for (offload_host_queue *parked = atomic_exchange(&queue->parked, NULL); parked;) {
    offload_host_queue *next = parked->next_parked;
    offload_host_resume(parked);
    parked = next;
  }
}

static void set_alarm(offload_host_point point) {
  uint64_t alarm = point.queue->alarm;
  while (point.position < alarm &&
         !atomic_compare_exchange_weak(&point.queue->alarm, &alarm, point.position))
    continue;
}

static queue_entry *next_entry(offload_host_queue *queue) {
  while (!entry_at(queue->head)->action) {
    entry_block *used = queue->head.block;
    queue->head = (entry_cursor){.block = used->next};
    used->next = NULL;
    free(atomic_exchange(&queue->spare, used));
  }
  return entry_at(queue->head);
}

/* Whether there is another entry. If not, the queue has been let go. */
static bool keep_running(offload_host_queue *queue) {
  offload_host_spin spin = {0};
  uint64_t finished = queue->finished;
  while (queue->added == finished && !offload_host_tasks_starve() &&
         offload_host_keep_spinning(&spin, LINGER_NANOSECONDS))
    continue;
  while (queue->added == finished) {
    queue->active = false;
    if (queue->added == finished || atomic_exchange(&queue->active, true)) {
      release(queue);
      return false;
    }
    /* Another worker may have come and gone meanwhile. */
    finished = queue->finished;
  }
  return true;
}

static void run_queue(offload_host_task *task, offload_host_worker *worker) {
  offload_host_queue *queue = OFFLOAD_CONTAINER(task, offload_host_queue, task);
  offload_host_runner runner = {worker, offload_host_worker_scratch(worker), queue->status, NULL};
  for (bool has_run = false; keep_running(queue); has_run = true) {
    if (has_run && offload_host_tasks_starve()) {
      offload_host_resume(queue);
      return;
    }
    queue_entry *entry = next_entry(queue);
    if (!entry->action(queue, entry + 1, &runner)) return;
    queue->head.offset += entry->size;
    if (++queue->finished >= queue->alarm) sound_alarm(queue);
  }
}

offload_status offload_host_create_queue(void *device, void **queue) {
  (void)device;
  offload_host_count_threads();
  offload_host_queue *made = aligned_alloc(CACHE_LINE, sizeof *made);
  entry_block *block = make_block(BLOCK_BYTES);
  if (!made || !block) {
    free(made);
    free(block);
    return offload_out_of_memory();
  }
  static const offload_status_block never_stopped;
  *made = (offload_host_queue){.status = &never_stopped,
                               .tail.block = block,
                               .head.block = block,
                               .references = 1,
                               .task.run = run_queue,
                               .alarm = UINT64_MAX};
  *queue = made;
  return OFFLOAD_OK;
}

offload_status offload_host_destroy_queue(void *device, void *queue) {
  (void)device;
  offload_host_free_scratch(&((offload_host_queue *)queue)->scratch);
  release(queue);
  return OFFLOAD_OK;
}

void offload_host_watch(void *queue, offload_watch watch) {
  ((offload_host_queue *)queue)->status = watch.status->host;
}

static offload_status add_block(offload_host_queue *queue, size_t needed) {
  entry_block *block = needed <= BLOCK_BYTES ? atomic_exchange(&queue->spare, NULL) : NULL;
  if (!block) block = make_block(needed > BLOCK_BYTES ? needed : BLOCK_BYTES);
  if (!block) return offload_out_of_memory();
  entry_at(queue->tail)->action = NULL;
  queue->tail.block->next = block;
  queue->tail = (entry_cursor){.block = block};
  return OFFLOAD_OK;
}

offload_status offload_host_begin(offload_host_queue *queue, offload_host_action *action,
                                  size_t size, void **payload) {
  size = sizeof(queue_entry) + offload_host_round_up(size, sizeof(queue_entry));
  size_t needed = size + sizeof(queue_entry); /* the entry that ends a block always fits */
  if (queue->tail.offset + needed > queue->tail.block->size) OFFLOAD_TRY(add_block(queue, needed));
  queue_entry *entry = entry_at(queue->tail);
  *entry = (queue_entry){action, size};
  *payload = entry + 1;
  return OFFLOAD_OK;
}

offload_status offload_host_commit(offload_host_queue *queue, uint64_t cost) {
  queue_entry *entry = entry_at(queue->tail);
  if (cost <= OFFLOAD_HOST_SHORT && queue->finished == queue->added) {
    offload_host_float_mode mode = offload_host_enter_kernels();
    entry->action(queue, entry + 1,
                  &(offload_host_runner){.scratch = &queue->scratch, .status = queue->status});
    offload_host_leave_kernels(mode);
    return OFFLOAD_OK;
  }
  OFFLOAD_TRY(offload_host_start_pool());
  queue->tail.offset += entry->size;
  queue->added++;
  if (!queue->active && !atomic_exchange(&queue->active, true)) {
    queue->references++;
    offload_host_resume(queue);
  }
  return OFFLOAD_OK;
}

static bool run_step(offload_host_queue *queue, void *payload, const offload_host_runner *runner) {
  offload_host_note_room(queue, offload_host_run_step(runner, payload));
  return true;
}

offload_status offload_host_submit(void *queue, const offload_command *command) {
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, run_step, offload_host_step_size(command), &payload));
  offload_host_step *step = payload;
  offload_host_prepare(step, command, offload_host_threads());
  return offload_host_commit(queue, step->cost);
}

static offload_status submit_copy(void *queue, void *to, const void *from, uint64_t size) {
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, run_step, sizeof(offload_host_step), &payload));
  offload_host_step *step = payload;
  offload_host_prepare_copy(step, to, from, size);
  return offload_host_commit(queue, step->cost);
}

offload_status offload_host_upload(void *queue, offload_span to, const void *from) {
  return submit_copy(queue, offload_host_address(to), from, to.size);
}

offload_status offload_host_download(void *queue, void *to, offload_span from) {
  return submit_copy(queue, to, offload_host_address(from), from.size);
}

offload_host_point offload_host_take_point(offload_host_queue *queue) {
  queue->references++;
  return (offload_host_point){queue, queue->added};
}

void offload_host_drop_point(offload_host_point *point) {
  if (point->queue) release(point->queue);
  *point = (offload_host_point){0};
}

static bool reached(offload_host_point point) { return point.queue->finished >= point.position; }

static const char *failure_before(offload_host_point point) {
  const char *failure = point.queue->failure;
  return failure && point.queue->failed_at <= point.position ? failure : NULL;
}

static bool wait_for_point(offload_host_queue *queue, void *payload,
                           const offload_host_runner *runner) {
  (void)runner;
  offload_host_point point = *(offload_host_point *)payload;
  if (reached(point)) {
    const char *failure = failure_before(point);
    if (failure) offload_host_fail_queue(queue, failure);
    release(point.queue);
    return true;
  }
  /* Once parked, the queue may be resumed elsewhere and give up the entry's reference. */
  point.queue->references++;
  offload_host_queue *others = point.queue->parked;
  do queue->next_parked = others;
  while (!atomic_compare_exchange_weak(&point.queue->parked, &others, queue));
  set_alarm(point);
  if (reached(point)) sound_alarm(point.queue);
  release(point.queue);
  return false;
}

offload_status offload_host_follow(offload_host_queue *queue, offload_host_point point) {
  if (!point.queue || point.queue == queue) return OFFLOAD_OK;
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, wait_for_point, sizeof point, &payload));
  *(offload_host_point *)payload = point;
  point.queue->references++;
  offload_status status = offload_host_commit(queue, reached(point) ? 0 : UINT64_MAX);
  if (status != OFFLOAD_OK) release(point.queue);
  return status;
}

static void block_until(offload_host_point point, uint64_t nanoseconds) {
  uint64_t start = offload_nanoseconds();
  offload_host_spin spin = {.since = start};
  uint64_t spin_time = nanoseconds < WAIT_SPIN_NANOSECONDS ? nanoseconds : WAIT_SPIN_NANOSECONDS;
  while (!reached(point) && offload_host_keep_spinning(&spin, spin_time)) continue;
  while (!reached(point)) {
    uint64_t waited = offload_nanoseconds() - start;
    if (waited >= nanoseconds) return;
    unsigned alarms = point.queue->alarms;
    set_alarm(point);
    if (reached(point)) return;
    offload_host_sleep(&point.queue->alarms, alarms,
                       nanoseconds == OFFLOAD_FOREVER ? nanoseconds : nanoseconds - waited);
  }
}

offload_status offload_host_await(offload_host_point point, uint64_t nanoseconds, bool *done) {
  *done = true;
  if (!point.queue) return OFFLOAD_OK;
  if (nanoseconds && !reached(point)) block_until(point, nanoseconds);
  *done = reached(point);
  if (!*done) offload_host_relieve();
  const char *failure = *done ? failure_before(point) : NULL;
  if (!failure) return OFFLOAD_OK;
  point.queue->failure = NULL;
  return offload_fail(OFFLOAD_FAILED, "%s", failure);
}
