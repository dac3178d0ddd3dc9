/* Running another program, with no shell. */
#ifndef OFFLOAD_BASE_PROCESS_H
#define OFFLOAD_BASE_PROCESS_H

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

/* Whether `name` is an executable file in `folder`; `path` has PATH_MAX bytes. */
bool offload_find_executable_in(const char *folder, size_t length, const char *name, char *path);

/* The same, for the absolute folders of PATH. */
bool offload_find_executable(const char *name, char *path);

#endif
