#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static offload_status too_large(const char *name, size_t limit) {
  return offload_fail(OFFLOAD_INVALID, "'%s' is larger than the limit of %zu bytes", name, limit);
}

offload_status offload_read_descriptor(int descriptor, const char *name, size_t limit,
                                       offload_buffer *contents) {
  struct stat about;
  size_t expected = 0, total = 0;
  if (fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode)) expected = (size_t)about.st_size;
  if (expected > limit) return too_large(name, limit);
  for (;;) {
    /* One byte past a known size finds the end without growing the buffer. */
    size_t step = expected && total <= expected ? expected - total + 1 : 65536;
    char *room = offload_buffer_reserve(contents, step);
    if (!room) return offload_out_of_memory();
    ssize_t count = read(descriptor, room, step);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return offload_fail_errno("cannot read '%s'", name);
    if (count == 0) return OFFLOAD_OK;
    room[count] = 0;
    contents->size += (size_t)count;
    total += (size_t)count;
    if (total > limit) return too_large(name, limit);
  }
}

offload_status offload_read_file(const char *path, size_t limit, offload_buffer *contents) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0) return offload_fail_errno("cannot open '%s'", path);
  offload_status status = offload_read_descriptor(descriptor, path, limit, contents);
  close(descriptor);
  return status;
}

static offload_status cannot_write(const char *name) {
  return name ? offload_fail_errno("cannot write '%s'", name)
              : offload_fail_errno("cannot write it");
}

static const char *shown(const offload_file *file, const char *path) {
  return file->flags & OFFLOAD_FILE_UNNAMED ? NULL : path;
}

/* A write to a pipe with no reader, or past the limit on a file's size, sends its thread a signal
 * that ends the process. These two block it and then discard it, which leaves the error in errno
 * and changes nothing about how the application handles signals. */
typedef struct held_signals {
  sigset_t mask, pending;
} held_signals;

static void hold_signals(held_signals *held) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, &held->mask);
  sigpending(&held->pending);
}

static void release_signals(const held_signals *held, bool failed) {
  int error = errno, number = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
  if (failed && number && !sigismember(&held->pending, number)) {
    sigset_t caused;
    sigemptyset(&caused);
    sigaddset(&caused, number);
    sigtimedwait(&caused, NULL, &(struct timespec){0});
  }
  pthread_sigmask(SIG_SETMASK, &held->mask, NULL);
  errno = error;
}

offload_status offload_write_descriptor(int descriptor, const char *name, const void *bytes,
                                        size_t size) {
  held_signals held;
  hold_signals(&held);
  for (const char *next = bytes; size;) {
    ssize_t count = write(descriptor, next, size);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) break;
    next += count;
    size -= (size_t)count;
  }
  release_signals(&held, size != 0);
  return size ? cannot_write(name) : OFFLOAD_OK;
}

bool offload_resize_descriptor(int descriptor, uint64_t size) {
  held_signals held;
  hold_signals(&held);
  bool resized = ftruncate(descriptor, (off_t)size) == 0;
  release_signals(&held, !resized);
  return resized;
}

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_named(int descriptor, const char *name) {
  struct stat opened, named;
  return fstat(descriptor, &opened) == 0 && lstat(name, &named) == 0 &&
         is_same_file(&opened, &named);
}

/* Temporary names are numbered from 0 in each folder, and a writer keeps its file locked. They
 * hold the machine's name, because some network file systems do not share locks. */
enum { NAME_BYTES = PATH_MAX + HOST_NAME_MAX + 32 };

static void temporary_name(const char *path, unsigned number, char name[static NAME_BYTES]) {
  char machine[HOST_NAME_MAX + 1] = "";
  gethostname(machine, sizeof machine);
  snprintf(name, NAME_BYTES, "%.*s.offload-%s-%u.tmp", folder_length(path), path, machine, number);
}

/* Removes the temporary files that killed processes left in the path's folder. Writers that ran
 * beside those have freed their numbers, so there may be gaps. */
static void remove_leftovers(const char *path) {
  enum { WIDEST_GAP = 16 };
  char name[NAME_BYTES];
  for (unsigned number = 0, end = WIDEST_GAP; number <= end; number++) {
    temporary_name(path, number, name);
    int descriptor = open(name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0) continue;
    end = number + 1 + WIDEST_GAP;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_named(descriptor, name)) unlink(name);
    close(descriptor);
  }
}

static bool link_as(const offload_file *file, const char *name) {
  char link[64];
  snprintf(link, sizeof link, "/proc/thread-self/fd/%d", file->descriptor);
  return linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Fails with EEXIST if the name is taken. */
static bool create_as(offload_file *file, const char *name, mode_t mode) {
  int descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return false;
  /* Until it is locked, another writer may take it for a leftover. */
  bool taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (taken || !is_named(descriptor, name)) {
    close(descriptor);
    errno = EEXIST;
    return false;
  }
  file->descriptor = descriptor;
  return true;
}

/* Gives the file a hidden name beside its path, creating it unless it is open already. */
static bool name_temporary(offload_file *file, mode_t mode) {
  char name[NAME_BYTES];
  for (unsigned number = 0;; number++) {
    temporary_name(file->path, number, name);
    if (file->descriptor >= 0 ? link_as(file, name) : create_as(file, name, mode)) break;
    if (errno != EEXIST) return false;
  }
  file->temporary = strdup(name);
  if (file->temporary) return true;
  unlink(name);
  errno = ENOMEM;
  return false;
}

/* A file with no name leaves nothing behind if the process is killed. */
static bool open_temporary(offload_file *file, mode_t mode) {
  remove_leftovers(file->path);
  char folder[PATH_MAX + 2];
  snprintf(folder, sizeof folder, "%.*s.", folder_length(file->path), file->path);
  if (access("/proc/thread-self/fd", X_OK) == 0)
    file->descriptor = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
  if (file->descriptor < 0) return name_temporary(file, mode);
  flock(file->descriptor, LOCK_EX | LOCK_NB);
  return true;
}

/* The path is absolute, so that the file lands where it was meant to if the working folder changes.
 * With `follow`, it is where the symbolic links lead, even if no file is there yet. */
static char *final_path(const char *path, bool follow) {
  enum { MOST_LINKS = 40 }; /* as in Linux */
  char *whole, text[PATH_MAX];
  if (path[0] == '/' || !getcwd(text, sizeof text))
    whole = strdup(path);
  else if (asprintf(&whole, "%s/%s", text, path) < 0)
    return NULL;
  for (int links = 0; follow && whole && links < MOST_LINKS; links++) {
    int length = (int)readlink(whole, text, sizeof text);
    if (length <= 0) break;
    char *link = whole;
    if (asprintf(&whole, "%.*s%.*s", text[0] == '/' ? 0 : folder_length(link), link, length, text) <
        0)
      whole = NULL;
    free(link);
  }
  return whole;
}

/* The standard stream that a link such as /dev/stdout leads to, or NULL. */
static FILE *find_stream(const char *path, const struct stat *file) {
  FILE *streams[] = {stdout, stderr};
  struct stat named, opened;
  if (lstat(path, &named) != 0 || !S_ISLNK(named.st_mode)) return NULL;
  for (size_t i = 0; i < OFFLOAD_LENGTH(streams); i++)
    if (fstat(fileno(streams[i]), &opened) == 0 && is_same_file(&opened, file)) return streams[i];
  return NULL;
}

static void flush(FILE *stream) {
  held_signals held;
  hold_signals(&held);
  release_signals(&held, fflush(stream) != 0);
}

offload_status offload_file_create(offload_file *file, const char *path, uint32_t flags) {
  bool private = flags & OFFLOAD_FILE_PRIVATE;
  *file = (offload_file){.descriptor = -1, .flags = flags};
  if (!path[0]) return offload_fail(OFFLOAD_INVALID, "cannot write a file with an empty name");
  struct stat old;
  bool exists = !private && stat(path, &old) == 0;
  if (!private && !exists && errno != ENOENT) return cannot_write(shown(file, path));
  FILE *stream = exists ? find_stream(path, &old) : NULL;
  /* /dev/fd may lead to a file that has no name to replace. */
  file->in_place = exists && (!S_ISREG(old.st_mode) || old.st_nlink == 0 || stream);
  file->path = final_path(path, !private && !file->in_place);
  if (!file->path) return offload_out_of_memory();
  if (stream) flush(stream);
  bool opened;
  if (stream && S_ISREG(old.st_mode)) {
    file->descriptor = fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0);
    file->start = lseek(file->descriptor, 0, SEEK_CUR);
    opened = file->descriptor >= 0;
  } else if (file->in_place) {
    file->descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
    opened = file->descriptor >= 0;
  } else {
    opened = (!exists || access(path, W_OK) == 0) && open_temporary(file, private ? 0600 : 0666);
    if (opened && exists) fchmod(file->descriptor, old.st_mode & 0777);
  }
  if (opened) return OFFLOAD_OK;
  offload_status status = cannot_write(shown(file, path));
  offload_file_abandon(file);
  return status;
}

offload_status offload_file_write(offload_file *file, const void *bytes, size_t size) {
  return offload_write_descriptor(file->descriptor, shown(file, file->path), bytes, size);
}

offload_status offload_file_patch(offload_file *file, uint64_t offset, const void *bytes,
                                  size_t size) {
  /* Linux would put the bytes at the end. */
  if (fcntl(file->descriptor, F_GETFL) & O_APPEND)
    errno = ESPIPE;
  else if (pwrite(file->descriptor, bytes, size, file->start + (off_t)offset) == (ssize_t)size)
    return OFFLOAD_OK;
  return cannot_write(shown(file, file->path));
}

static bool publish(offload_file *file) {
  if (file->in_place) return true;
  if ((file->flags & OFFLOAD_FILE_DURABLE) && fdatasync(file->descriptor) != 0 && errno != EINVAL)
    return false;
  if (file->temporary) {
    /* Network file systems report a failed write only at a close. Closing a copy keeps the lock. */
    int copy = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || (close(copy) != 0 && errno != EINTR)) return false;
  } else {
    if (link_as(file, file->path)) return true;
    if (errno != EEXIST || !name_temporary(file, 0)) return false;
  }
  if (rename(file->temporary, file->path) != 0) return false;
  free(file->temporary);
  file->temporary = NULL;
  return true;
}

offload_status offload_file_commit(offload_file *file) {
  offload_status status = publish(file) ? OFFLOAD_OK : cannot_write(shown(file, file->path));
  offload_file_abandon(file);
  return status;
}

void offload_file_abandon(offload_file *file) {
  if (!file->path) return;
  if (file->temporary) unlink(file->temporary);
  if (file->descriptor >= 0) close(file->descriptor);
  free(file->temporary);
  free(file->path);
  *file = (offload_file){.descriptor = -1};
}

offload_status offload_write_file(const char *path, const void *bytes, size_t size,
                                  uint32_t flags) {
  offload_file file;
  OFFLOAD_TRY(offload_file_create(&file, path, flags));
  offload_status status = offload_file_write(&file, bytes, size);
  if (status == OFFLOAD_OK && file.path) return offload_file_commit(&file);
  offload_file_abandon(&file);
  return status;
}

static bool is_of_kind(const char *path, const char *const *kinds) {
  char start[64] = "";
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor >= 0) {
    if (read(descriptor, start, sizeof start - 1) < 0) start[0] = 0;
    close(descriptor);
  }
  const char *extension = strrchr(path, '.');
  for (; *kinds; kinds++)
    if (**kinds == '.' ? extension && strcasecmp(extension, *kinds) == 0
                       : strncmp(start, *kinds, strlen(*kinds)) == 0)
      return true;
  return false;
}

offload_status offload_check_output(const char *path, const char *input, const char *const *kinds) {
  struct stat old, source;
  if (stat(path, &old) != 0 || !S_ISREG(old.st_mode)) return OFFLOAD_OK;
  if (input && (strcmp(input, "-") ? stat(input, &source) : fstat(STDIN_FILENO, &source)) == 0 &&
      is_same_file(&old, &source))
    return offload_fail(OFFLOAD_INVALID, "the output would replace '%s', which is the input", path);
  char target[PATH_MAX];
  if (old.st_size == 0 || is_of_kind(realpath(path, target) ? target : path, kinds))
    return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID,
                      "the output would replace '%s', which is not an earlier output; choose "
                      "another name, or remove that file",
                      path);
}
