#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

enum { STREAMS = 3, MAX_OUTPUT = 1 << 30 };

int offload_above_streams(int descriptor) {
  if (descriptor < 0 || descriptor >= STREAMS) return descriptor;
  int high = fcntl(descriptor, F_DUPFD_CLOEXEC, STREAMS);
  close(descriptor);
  return high;
}

offload_status offload_open_stream(const void *bytes, size_t size, int *stream) {
  *stream = offload_above_streams(memfd_create("offload", MFD_CLOEXEC));
  if (*stream < 0) return offload_fail_errno("cannot make a stream for a program");
  OFFLOAD_TRY(offload_write_descriptor(*stream, "a program's input", bytes, size));
  lseek(*stream, 0, SEEK_SET);
  return OFFLOAD_OK;
}

offload_status offload_spawn(const char *const *arguments, const int *streams, bool own_group,
                             pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  int result = 0;
  for (int i = 0; i < STREAMS && !result; i++)
    if (streams[i] >= 0) result = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD); /* if ignored, the child could not wait for its own */
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                            (own_group ? POSIX_SPAWN_SETPGROUP : 0));
  if (!result)
    result =
        posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = result;
  return result ? offload_fail_errno("cannot run '%s'", arguments[0]) : OFFLOAD_OK;
}

offload_status offload_read_stream(int stream, offload_buffer *buffer) {
  lseek(stream, 0, SEEK_SET);
  return offload_read_descriptor(stream, "a program's output", MAX_OUTPUT, buffer);
}

static offload_status run(offload_process *process, int *streams) {
  OFFLOAD_TRY(offload_open_stream(process->input, process->input_size, &streams[0]));
  OFFLOAD_TRY(offload_open_stream(NULL, 0, &streams[1]));
  if (process->log) OFFLOAD_TRY(offload_open_stream(NULL, 0, &streams[2]));
  pid_t child = -1;
  OFFLOAD_TRY(offload_spawn(process->arguments, streams, false, &child));
  /* ECHILD too comes only once the child has ended. */
  process->wait_status = -1;
  while (waitpid(child, &process->wait_status, 0) < 0 && errno == EINTR) continue;
  OFFLOAD_TRY(offload_read_stream(streams[1], process->output));
  return process->log ? offload_read_stream(streams[2], process->log) : OFFLOAD_OK;
}

offload_status offload_run_process(offload_process *process) {
  int streams[STREAMS] = {-1, -1, -1};
  offload_status status = run(process, streams);
  for (int i = 0; i < STREAMS; i++)
    if (streams[i] >= 0) close(streams[i]);
  return status;
}

bool offload_find_executable_in(const char *folder, size_t length, const char *name, char *path) {
  struct stat about;
  return length < PATH_MAX &&
         snprintf(path, PATH_MAX, "%.*s/%s", (int)length, folder, name) < PATH_MAX &&
         stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

bool offload_find_executable(const char *name, char *path) {
  const char *folders = getenv("PATH");
  if (!folders) folders = "/usr/local/bin:/usr/bin:/bin";
  while (*folders) {
    size_t length = strcspn(folders, ":");
    if (folders[0] == '/' && offload_find_executable_in(folders, length, name, path)) return true;
    folders += length + (folders[length] == ':');
  }
  return false;
}
