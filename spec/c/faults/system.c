/* What the linker puts in place of the C library's calls that allocate and write. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "faults.h"

_Thread_local fault_plan offload_fault;
_Thread_local bool offload_fault_counts_blocks;

/* ---- Memory ---- */

enum { MOST_BLOCKS = 1 << 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks[MOST_BLOCKS];
static size_t block_count;

size_t offload_fault_blocks(void) {
  pthread_mutex_lock(&lock);
  size_t count = block_count;
  pthread_mutex_unlock(&lock);
  return count;
}

static void *note(void *block, bool counts) {
  if (!block || !counts) return block;
  pthread_mutex_lock(&lock);
  if (block_count == MOST_BLOCKS) abort();
  blocks[block_count++] = block;
  pthread_mutex_unlock(&lock);
  return block;
}

static bool forget(const void *block) {
  if (!block) return false;
  pthread_mutex_lock(&lock);
  size_t i = block_count;
  while (i > 0 && blocks[i - 1] != block) i--;
  if (i > 0) blocks[i - 1] = blocks[--block_count];
  pthread_mutex_unlock(&lock);
  return i > 0;
}

static bool lacks_memory(void) {
  if (!fault_strikes(C_MEMORY)) return false;
  errno = ENOMEM;
  return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists in parentheses */
#define WRAP(type, name, parameters)                                                               \
  type __real_##name parameters;                                                                   \
  type __wrap_##name parameters

#define WRAP_NEW(name, parameters, arguments)                                                      \
  WRAP(void *, name, parameters) {                                                                 \
    return lacks_memory() ? NULL : note(__real_##name arguments, offload_fault_counts_blocks);     \
  }

#define WRAP_RESIZE(name, parameters, arguments)                                                   \
  WRAP(void *, name, parameters) {                                                                 \
    if (lacks_memory()) return NULL;                                                               \
    bool counts = old ? forget(old) : offload_fault_counts_blocks;                                 \
    return note(__real_##name arguments, counts);                                                  \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_NEW(malloc, (size_t size), (size))
WRAP_NEW(calloc, (size_t count, size_t size), (count, size))
WRAP_NEW(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP_NEW(strdup, (const char *text), (text))
WRAP_NEW(strndup, (const char *text, size_t size), (text, size))
WRAP_RESIZE(realloc, (void *old, size_t size), (old, size))
WRAP_RESIZE(reallocarray, (void *old, size_t count, size_t size), (old, count, size))

WRAP(void, free, (void *block)) {
  forget(block);
  __real_free(block);
}

/* ---- Files ---- */

static void die_if_due(void) {
  if (fault_strikes(KILLED)) raise(SIGKILL);
}

WRAP(ssize_t, write, (int file, const void *bytes, size_t size)) {
  if (!fault_strikes(KILLED)) return __real_write(file, bytes, size);
  __real_write(file, bytes, size / 2);
  return raise(SIGKILL);
}

WRAP(ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t offset)) {
  if (!fault_strikes(KILLED)) return __real_pwrite(file, bytes, size, offset);
  __real_pwrite(file, bytes, size / 2, offset);
  return raise(SIGKILL);
}

WRAP(int, fdatasync, (int file)) {
  die_if_due();
  return __real_fdatasync(file);
}

WRAP(int, linkat, (int from_folder, const char *from, int to_folder, const char *to, int flags)) {
  die_if_due();
  return __real_linkat(from_folder, from, to_folder, to, flags);
}

WRAP(int, rename, (const char *from, const char *to)) {
  die_if_due();
  int result = __real_rename(from, to);
  die_if_due();
  return result;
}
