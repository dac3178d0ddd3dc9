/* Reading files whole, and replacing them atomically. Messages name the path. */
#ifndef OFFLOAD_BASE_FILE_H
#define OFFLOAD_BASE_FILE_H

#include "base/buffer.h"

/* Appends the file, which may be a pipe. One of more than `limit` bytes is OFFLOAD_INVALID. */
offload_status offload_read_file(const char *path, size_t limit, offload_buffer *contents);

/* The same, from the descriptor's position to its end. */
offload_status offload_read_descriptor(int descriptor, const char *name, size_t limit,
                                       offload_buffer *contents);

/* No write here raises SIGPIPE or SIGXFSZ: it fails instead. */
offload_status offload_write_descriptor(int descriptor, const char *name, const void *bytes,
                                        size_t size);

/* As ftruncate, but without SIGXFSZ. On failure, errno says why. */
bool offload_resize_descriptor(int descriptor, uint64_t size);

enum {
  OFFLOAD_FILE_PRIVATE = 1 << 0, /* only its owner may read it, and a link is replaced */
  OFFLOAD_FILE_DURABLE = 1 << 1, /* on the disk before it takes the path */
  OFFLOAD_FILE_UNNAMED = 1 << 2  /* messages say "it", as the caller names the path */
};

/* A file being written. Whenever the process dies, the path holds the old file or
 * all of the new one. A symbolic link is followed, even to a file that does not exist
 * yet, and the old file's permissions are kept. A device, a pipe or a link to standard output or
 * error is written in place. If a killed process leaves a temporary file, the next write in that
 * folder removes it. */
typedef struct offload_file {
  char *path; /* NULL when not open, so a zeroed one may be abandoned */
  char *temporary;
  int descriptor;
  int64_t start; /* where writing began, which is past 0 only in a standard stream */
  uint32_t flags;
  bool in_place;
} offload_file;

offload_status offload_file_create(offload_file *file, const char *path, uint32_t flags);
/* Not buffered. */
offload_status offload_file_write(offload_file *file, const void *bytes, size_t size);
/* Writes over earlier bytes, such as a header's. A pipe or a file that appends refuses. */
offload_status offload_file_patch(offload_file *file, uint64_t offset, const void *bytes,
                                  size_t size);
/* Closes the file whatever the outcome. */
offload_status offload_file_commit(offload_file *file);
/* Leaves the old file. Harmless when not open. */
void offload_file_abandon(offload_file *file);

/* Create, write and commit in one. */
offload_status offload_write_file(const char *path, const void *bytes, size_t size, uint32_t flags);

/* Guards a path that a command line names as its output. It may replace only an empty file or an
 * earlier output, and never `input`, which may be NULL, or "-" for standard input. `kinds` tells
 * earlier outputs: each is an extension with its dot, or else a file's first bytes. NULL ends it.
 */
offload_status offload_check_output(const char *path, const char *input, const char *const *kinds);

#endif
