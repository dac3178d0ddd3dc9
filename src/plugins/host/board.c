#include "plugins/host/board.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "plugins/host/futex.h"

enum {
  BOARD_VERSION = 1,
  SLOTS = 4095, /* more records than a queue can have pending */
  SPIN_NANOSECONDS = 50000,
  ROLL_CALL_NANOSECONDS = 20000000,
  WATCHER_STACK = 256 << 10
};

/* Records on different queues end in any order, so each has a slot. */
typedef struct record_slot {
  _Atomic uint64_t posted; /* the highest record that has ended here */
  _Atomic uint64_t debtor; /* the ticket of whoever made the latest; 0 if unknown */
} record_slot;

typedef struct shared_board {
  uint32_t version;
  atomic_uint tickets, posts, sleepers;
  record_slot slots[SLOTS];
} shared_board;

/* A process that records holds a lock on the byte that its ticket numbers. The system
 * drops the lock when the process dies, even if nobody reaps it, and process ids, which
 * differ between containers, play no part. */
struct offload_host_board {
  atomic_uint references;
  shared_board *shared;
  int descriptor;
  int presence; /* the file opened anew, which owns the lock; -1 before the first record */
  uint32_t ticket;
  LIST_ENTRY(offload_host_board) link;
};

typedef struct board_entry {
  offload_host_board *board;
  uint64_t count;
  offload_host_queue *queue;
  bool watched;
} board_entry;

static const char abandoned[] = "the process that recorded the event ended before reaching it";

static pthread_mutex_t present_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, offload_host_board) present;

static void lock_present(void) { pthread_mutex_lock(&present_lock); }
static void unlock_present(void) { pthread_mutex_unlock(&present_lock); }

static void withdraw(offload_host_board *board) {
  if (board->presence < 0) return;
  LIST_REMOVE(board, link);
  close(board->presence);
  board->presence = -1;
  board->ticket = 0;
}

/* A child that kept its parent's locks would make a dead parent look alive. */
static void withdraw_all(void) {
  while (!LIST_EMPTY(&present)) withdraw(LIST_FIRST(&present));
  unlock_present();
}

static void watch_forks(void) { pthread_atfork(lock_present, unlock_present, withdraw_all); }

static struct flock ticket_lock(uint64_t ticket) {
  return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)ticket, .l_len = 1};
}

static offload_status announce(offload_host_board *board) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  char path[40];
  snprintf(path, sizeof path, "/proc/thread-self/fd/%d", board->descriptor);
  uint32_t ticket = ++board->shared->tickets;
  struct flock lock = ticket_lock(ticket);
  offload_status status = OFFLOAD_OK;
  lock_present();
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file >= 0 && fcntl(file, F_OFD_SETLK, &lock) == 0) {
    board->presence = file;
    board->ticket = ticket;
    LIST_INSERT_HEAD(&present, board, link);
  } else {
    status = offload_fail_errno("cannot record a shared event");
    if (file >= 0) close(file);
  }
  unlock_present();
  return status;
}

static offload_status make_board(int descriptor, void *shared, offload_host_board **board) {
  *board = malloc(sizeof **board);
  if (!*board) {
    munmap(shared, sizeof(shared_board));
    close(descriptor);
    return offload_out_of_memory();
  }
  **board = (offload_host_board){
      .references = 1, .shared = shared, .descriptor = descriptor, .presence = -1};
  return OFFLOAD_OK;
}

offload_status offload_host_create_board(offload_host_board **board) {
  int descriptor = -1;
  void *shared = NULL;
  OFFLOAD_TRY(offload_host_create_shared(sizeof(shared_board), &descriptor, &shared));
  ((shared_board *)shared)->version = BOARD_VERSION;
  return make_board(descriptor, shared, board);
}

offload_status offload_host_open_board(int descriptor, offload_host_board **board) {
  void *shared = NULL;
  OFFLOAD_TRY(offload_host_map_shared(descriptor, sizeof(shared_board), &shared));
  bool known = ((shared_board *)shared)->version == BOARD_VERSION;
  int copy = known ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
  if (copy >= 0) return make_board(copy, shared, board);
  offload_status status =
      known ? offload_fail_errno("cannot import the event")
            : offload_fail(OFFLOAD_UNSUPPORTED, "the event comes from another version of offload");
  munmap(shared, sizeof(shared_board));
  return status;
}

void offload_host_release_board(offload_host_board *board) {
  if (!board || --board->references != 0) return;
  lock_present();
  withdraw(board);
  unlock_present();
  munmap(board->shared, sizeof(shared_board));
  close(board->descriptor);
  free(board);
}

int offload_host_board_descriptor(const offload_host_board *board) { return board->descriptor; }

static record_slot *slot_of(const offload_host_board *board, uint64_t count) {
  return &board->shared->slots[count % SLOTS];
}

static bool posted(const offload_host_board *board, uint64_t count) {
  return slot_of(board, count)->posted >= count;
}

static bool debtor_gone(const offload_host_board *board, uint64_t count) {
  struct flock lock = ticket_lock(slot_of(board, count)->debtor);
  return fcntl(board->descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

/* Returns false if the record can no longer be posted. */
static bool block_until(offload_host_board *board, uint64_t count, uint64_t nanoseconds) {
  shared_board *shared = board->shared;
  uint64_t start = offload_nanoseconds();
  offload_host_spin spin = {.since = start};
  while (nanoseconds > SPIN_NANOSECONDS && !posted(board, count) &&
         offload_host_keep_spinning(&spin, SPIN_NANOSECONDS))
    continue;
  for (;;) {
    unsigned posts = shared->posts;
    if (posted(board, count)) return true;
    if (debtor_gone(board, count)) return posted(board, count);
    uint64_t waited = offload_nanoseconds() - start;
    if (waited >= nanoseconds) return true;
    uint64_t left = nanoseconds - waited;
    shared->sleepers++;
    offload_host_sleep(&shared->posts, posts,
                       left < ROLL_CALL_NANOSECONDS ? left : ROLL_CALL_NANOSECONDS);
    shared->sleepers--;
  }
}

offload_status offload_host_await_board(offload_host_board *board, uint64_t count,
                                        uint64_t nanoseconds, bool *done) {
  bool possible = block_until(board, count, nanoseconds);
  *done = posted(board, count);
  return possible ? OFFLOAD_OK : offload_fail(OFFLOAD_FAILED, "%s", abandoned);
}

static offload_status add_entry(offload_host_queue *queue, offload_host_action *action,
                                offload_host_board *board, uint64_t count, uint64_t cost) {
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, action, sizeof(board_entry), &payload));
  *(board_entry *)payload = (board_entry){.board = board, .count = count, .queue = queue};
  board->references++;
  offload_status status = offload_host_commit(queue, cost);
  if (status != OFFLOAD_OK) board->references--;
  return status;
}

static bool post(offload_host_queue *queue, void *payload, const offload_host_runner *runner) {
  (void)queue;
  (void)runner;
  const board_entry *entry = payload;
  shared_board *shared = entry->board->shared;
  record_slot *slot = slot_of(entry->board, entry->count);
  uint64_t before = slot->posted;
  while (before < entry->count &&
         !atomic_compare_exchange_weak(&slot->posted, &before, entry->count))
    continue;
  shared->posts++;
  if (shared->sleepers) offload_host_wake(&shared->posts);
  offload_host_release_board(entry->board);
  return true;
}

offload_status offload_host_post(offload_host_queue *queue, offload_host_board *board,
                                 uint64_t count) {
  if (board->presence < 0) OFFLOAD_TRY(announce(board));
  slot_of(board, count)->debtor = board->ticket;
  return add_entry(queue, post, board, count, 0);
}

static void *watch(void *argument) {
  const board_entry *entry = argument;
  block_until(entry->board, entry->count, OFFLOAD_FOREVER);
  offload_host_resume(entry->queue);
  return NULL;
}

/* A long wait goes to a thread of its own, which only sleeps. Where the system has no
 * thread to give, the worker waits itself. */
static bool wait_for_post(offload_host_queue *queue, void *payload,
                          const offload_host_runner *runner) {
  (void)runner;
  board_entry *entry = payload;
  if (!entry->watched && block_until(entry->board, entry->count, 2 * (uint64_t)SPIN_NANOSECONDS) &&
      !posted(entry->board, entry->count)) {
    entry->watched = true;
    pthread_t watcher;
    if (offload_start_thread(&watcher, WATCHER_STACK, watch, entry) == OFFLOAD_OK) {
      pthread_detach(watcher);
      return false;
    }
    block_until(entry->board, entry->count, OFFLOAD_FOREVER);
  }
  if (!posted(entry->board, entry->count)) offload_host_fail_queue(queue, abandoned);
  offload_host_release_board(entry->board);
  return true;
}

offload_status offload_host_follow_board(offload_host_queue *queue, offload_host_board *board,
                                         uint64_t count) {
  if (posted(board, count)) return OFFLOAD_OK;
  return add_entry(queue, wait_for_post, board, count, UINT64_MAX);
}
