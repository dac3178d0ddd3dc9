/* Running another program, with no shell. */
#ifndef OFFLOAD_BASE_PROCESS_H
#define OFFLOAD_BASE_PROCESS_H

#include <sys/types.h>

#include "base/buffer.h"

/* Its three standard streams are files in memory, so neither side can block the
 * other or raise SIGPIPE. */
typedef struct offload_process {
  const char *const *arguments; /* ended by NULL; the first is the program's path */
  const void *input;
  size_t input_size;
  offload_buffer *output;
  offload_buffer *log; /* NULL to share this process's standard error */
  int wait_status;     /* as waitpid gives it; -1 if the application reaped the child */
} offload_process;

/* Returns when the program has ended, however it ended. */
offload_status offload_run_process(offload_process *process);

/* ---- The steps of that, for a program that is not waited for. ---- */

/* Moves a new descriptor above the standard streams, which the application may have closed. */
int offload_above_streams(int descriptor);

/* A file in memory that holds the bytes. Close `stream` whatever the outcome, unless it is -1. */
offload_status offload_open_stream(const void *bytes, size_t size, int *stream);

/* Appends all that the stream holds. */
offload_status offload_read_stream(int stream, offload_buffer *buffer);

/* A stream of -1 is shared. A program in its `own_group` gets no signal from the terminal. */
offload_status offload_spawn(const char *const *arguments, const int *streams, bool own_group,
                             pid_t *child);

/* ---- Finding programs ---- */

/* Whether `name` is an executable file in `folder`; `path` has PATH_MAX bytes. */
bool offload_find_executable_in(const char *folder, size_t length, const char *name, char *path);

/* The same, for the absolute folders of PATH. */
bool offload_find_executable(const char *name, char *path);

#endif
