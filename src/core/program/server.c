#include "core/program/server.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system.h"
#include "core/program/job.h"
#include "language/protocol.h"

enum { SLICE_MILLISECONDS = 10, ATTEMPTS = 4 };

/* How long a server has to end its jobs and leave, before it is killed. */
static const uint64_t LEAVING_NANOSECONDS = 500000000;

struct offload_server {
  offload_runtime *runtime;
  pid_t owner; /* a fork has the descriptor, but the server is not its own */
  pthread_mutex_t lock;
  pid_t process; /* 0 for none */
  int socket;
  uint64_t identity;
  uint64_t starts; /* tells one process from the next */
  int wait_status; /* of the last one that was stopped */
};

static void stop(offload_server *server) {
  if (!server->process) return;
  shutdown(server->socket, SHUT_RDWR);
  close(server->socket);
  server->wait_status = -1;
  for (uint64_t since = offload_nanoseconds();
       waitpid(server->process, &server->wait_status, WNOHANG) == 0; offload_back_off(since))
    if (offload_nanoseconds() - since > LEAVING_NANOSECONDS) kill(-server->process, SIGKILL);
  server->process = 0;
}

void offload_server_close(offload_runtime *runtime) {
  offload_server *server = runtime->server;
  if (!server) return;
  if (server->owner == getpid())
    stop(server);
  else if (server->process)
    close(server->socket);
  free(server);
  runtime->server = NULL;
}

offload_status offload_server_get(offload_runtime *runtime, offload_server **server) {
  if (runtime->server && runtime->server->owner != getpid()) offload_server_close(runtime);
  if (!runtime->server) {
    runtime->server = malloc(sizeof **server);
    if (!runtime->server) return offload_out_of_memory();
    *runtime->server =
        (offload_server){.runtime = runtime, .owner = getpid(), .lock = PTHREAD_MUTEX_INITIALIZER};
  }
  *server = runtime->server;
  return OFFLOAD_OK;
}

static offload_status open_sockets(int *ours, int *theirs) {
  int pair[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
    return offload_fail_errno("cannot reach offload-cc");
  *ours = offload_above_streams(pair[0]);
  *theirs = offload_above_streams(pair[1]);
  return OFFLOAD_OK;
}

/* It starts with the job's output and log, which so tell why if it cannot serve. */
static offload_status start(offload_server *server, const char *path, const int *files) {
  int streams[] = {-1, files[OFFLOAD_JOB_OUTPUT], files[OFFLOAD_JOB_LOG]};
  OFFLOAD_TRY(open_sockets(&server->socket, &streams[0]));
  pid_t process;
  offload_status status =
      offload_spawn((const char *[]){path, "--serve", NULL}, streams, true, &process);
  close(streams[0]);
  if (status != OFFLOAD_OK) {
    close(server->socket);
    return status;
  }
  server->process = process;
  server->starts++;
  return OFFLOAD_OK;
}

/* If this fails, the line closes with no answer, as it does when the server leaves. */
static void send_request(const offload_server *server, const int *files) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(OFFLOAD_JOB_FILES * sizeof(int))] = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(OFFLOAD_JOB_FILES * sizeof(int));
  memcpy(CMSG_DATA(rights), files, OFFLOAD_JOB_FILES * sizeof(int));
  while (sendmsg(server->socket, &message, MSG_NOSIGNAL) < 0 && errno == EINTR) continue;
}

static void add_strings(offload_buffer *request, const char *const *strings) {
  uint32_t count = 0;
  while (strings && strings[count]) count++;
  offload_buffer_add_u32(request, count);
  for (uint32_t i = 0; i < count; i++) offload_buffer_add_string(request, strings[i]);
}

static offload_status open_files(const offload_process *process, int *files, int *line) {
  char folder[PATH_MAX];
  offload_buffer request = {0};
  offload_buffer_add_string(&request, getcwd(folder, sizeof folder));
  add_strings(&request, (const char *const *)environ);
  add_strings(&request, process->arguments);
  offload_status status = offload_buffer_status(&request);
  if (status == OFFLOAD_OK)
    status = offload_open_stream(request.bytes, request.size, &files[OFFLOAD_JOB_REQUEST]);
  offload_buffer_free(&request);
  OFFLOAD_TRY(status);
  OFFLOAD_TRY(offload_open_stream(process->input, process->input_size, &files[OFFLOAD_JOB_INPUT]));
  OFFLOAD_TRY(offload_open_stream(NULL, 0, &files[OFFLOAD_JOB_OUTPUT]));
  OFFLOAD_TRY(offload_open_stream(NULL, 0, &files[OFFLOAD_JOB_LOG]));
  return open_sockets(line, &files[OFFLOAD_JOB_LINE]);
}

/* One try at a job. */
typedef struct attempt {
  int files[OFFLOAD_JOB_FILES], line;
  uint64_t served_by; /* the server's `starts` */
  bool started_server, answered;
} attempt;

static offload_status submit(offload_server *server, uint64_t identity, const char *path,
                             attempt *try) {
  pthread_mutex_lock(&server->lock);
  if (server->identity != identity) stop(server);
  server->identity = identity;
  try->started_server = !server->process;
  offload_status status = try->started_server ? start(server, path, try->files) : OFFLOAD_OK;
  if (status == OFFLOAD_OK) send_request(server, try->files);
  try->served_by = server->starts;
  pthread_mutex_unlock(&server->lock);
  close(try->files[OFFLOAD_JOB_LINE]);
  try->files[OFFLOAD_JOB_LINE] = -1;
  return status;
}

static offload_status await_end(offload_server *server, attempt *try, int *wait_status) {
  while (poll(&(struct pollfd){try->line, POLLIN, 0}, 1, SLICE_MILLISECONDS) <= 0)
    OFFLOAD_TRY(offload_build_check_interrupt(server->runtime));
  try->answered = recv(try->line, wait_status, sizeof *wait_status, 0) == sizeof *wait_status;
  if (try->answered) return OFFLOAD_OK;
  pthread_mutex_lock(&server->lock);
  if (server->starts == try->served_by) stop(server);
  *wait_status = server->wait_status;
  pthread_mutex_unlock(&server->lock);
  return OFFLOAD_OK;
}

offload_status offload_server_run(offload_server *server, uint64_t identity,
                                  offload_process *process) {
  for (int left = ATTEMPTS - 1;; left--) {
    attempt try = {.files = {-1, -1, -1, -1, -1}, .line = -1};
    offload_status status = open_files(process, try.files, &try.line);
    if (status == OFFLOAD_OK) status = submit(server, identity, process->arguments[0], &try);
    if (status == OFFLOAD_OK) status = await_end(server, &try, &process->wait_status);
    /* An older server may have left, being idle, before the request came. */
    bool final = status != OFFLOAD_OK || try.answered || try.started_server || !left;
    if (final && status == OFFLOAD_OK)
      status = offload_read_stream(try.files[OFFLOAD_JOB_OUTPUT], process->output);
    if (final && status == OFFLOAD_OK)
      status = offload_read_stream(try.files[OFFLOAD_JOB_LOG], process->log);
    for (int i = 0; i < OFFLOAD_JOB_FILES; i++)
      if (try.files[i] >= 0) close(try.files[i]);
    if (try.line >= 0) {
      shutdown(try.line, SHUT_RDWR); /* a fork may have the descriptor too */
      close(try.line);
    }
    if (final) return status;
  }
}
