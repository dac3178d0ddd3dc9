#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

offload_status offload_write_descriptor(int descriptor, const char *name, const void *bytes,
                                        size_t size) {
  for (const char *next = bytes; size;) {
    ssize_t count = write(descriptor, next, size);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return cannot_write(name);
    next += count;
    size -= (size_t)count;
  }
  return OFFLOAD_OK;
}

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

/* Gives the file a hidden name beside its path, creating it unless it is open already. */
static bool name_temporary(offload_file *file, mode_t mode) {
  static atomic_uint serial;
  char name[PATH_MAX + 64], link[64];
  snprintf(link, sizeof link, "/proc/self/fd/%d", file->descriptor);
  bool done;
  do {
    snprintf(name, sizeof name, "%.*s.offload-%ld-%u.tmp", folder_length(file->path), file->path,
             (long)getpid(), atomic_fetch_add(&serial, 1));
    if (file->descriptor >= 0) {
      done = linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    } else {
      file->descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      done = file->descriptor >= 0;
    }
  } while (!done && errno == EEXIST);
  if (!done) return false;
  file->temporary = strdup(name);
  if (file->temporary) return true;
  unlink(name);
  errno = ENOMEM;
  return false;
}

/* A file with no name leaves nothing behind if the process is killed. */
static bool open_temporary(offload_file *file, mode_t mode) {
  char folder[PATH_MAX + 2];
  snprintf(folder, sizeof folder, "%.*s.", folder_length(file->path), file->path);
  if (access("/proc/self/fd", X_OK) == 0)
    file->descriptor = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
  return file->descriptor >= 0 || name_temporary(file, mode);
}

/* Absolute, so that the file lands where it was meant to if the working folder changes. */
static char *final_path(const char *path, bool follow) {
  char *whole = follow ? realpath(path, NULL) : NULL;
  if (whole) return whole;
  char folder[PATH_MAX];
  if (path[0] == '/' || !getcwd(folder, sizeof folder)) return strdup(path);
  return asprintf(&whole, "%s/%s", folder, path) < 0 ? NULL : whole;
}

offload_status offload_file_create(offload_file *file, const char *path, uint32_t flags) {
  bool private = flags & OFFLOAD_FILE_PRIVATE;
  *file = (offload_file){.descriptor = -1, .flags = flags};
  if (!path[0]) return offload_fail(OFFLOAD_INVALID, "cannot write a file with an empty name");
  struct stat old;
  bool exists = !private && stat(path, &old) == 0;
  file->in_place = exists && !S_ISREG(old.st_mode);
  file->path = final_path(path, exists && !file->in_place);
  if (!file->path) return offload_out_of_memory();
  bool opened;
  if (file->in_place) {
    file->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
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

static bool publish(offload_file *file) {
  if (!file->in_place) {
    if ((file->flags & OFFLOAD_FILE_DURABLE) && fdatasync(file->descriptor) != 0 && errno != EINVAL)
      return false;
    if (!file->temporary && !name_temporary(file, 0)) return false;
  }
  /* Network file systems report a failed write only here. */
  int closed = close(file->descriptor);
  file->descriptor = -1;
  if (closed != 0 && errno != EINTR) return false;
  if (!file->in_place && rename(file->temporary, file->path) != 0) return false;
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
  if (file->descriptor >= 0) close(file->descriptor);
  if (file->temporary) unlink(file->temporary);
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
