/* The warm compiler. Starting costs as much as a small job, and LLVM does not give memory back,
 * so one process starts once and forks for each job. */
#include "compiler/server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "compiler/compiler.h"
#include "language/protocol.h"

enum { IDLE_MILLISECONDS = 5000, TICK_MILLISECONDS = 250, MAX_REQUEST_BYTES = 64 << 20 };

typedef struct job {
  pid_t process; /* it leads a process group, with the programs that it runs */
  int line;      /* to the client; -1 once the client has hung up */
} job;

static OFFLOAD_LIST(job) jobs;

static void kill_job(job *unwanted) {
  kill(-unwanted->process, SIGKILL);
  close(unwanted->line);
  unwanted->line = -1;
}

static _Noreturn void leave(void) {
  for (size_t i = 0; i < jobs.count; i++) kill_job(&jobs.items[i]);
  while (wait(NULL) > 0) continue;
  _exit(EXIT_SUCCESS);
}

static void report_ended_jobs(void) {
  int status;
  for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
    for (size_t i = 0; i < jobs.count; i++) {
      if (jobs.items[i].process != ended) continue;
      send(jobs.items[i].line, &status, sizeof status, MSG_NOSIGNAL);
      if (status) kill(-ended, SIGKILL);
      close(jobs.items[i].line);
      jobs.items[i] = jobs.items[--jobs.count];
    }
}

/* False when the client has gone. */
static bool receive_request(int *files) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(OFFLOAD_JOB_FILES * sizeof(int))];
  char byte;
  struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  if (recvmsg(STDIN_FILENO, &message, 0) != 1) return false;
  const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  if (!rights || rights->cmsg_len != CMSG_LEN(OFFLOAD_JOB_FILES * sizeof(int))) return false;
  memcpy(files, CMSG_DATA(rights), OFFLOAD_JOB_FILES * sizeof(int));
  return true;
}

static char **read_strings(offload_reader *reader) {
  uint32_t count = offload_read_u32(reader);
  char **strings = offload_cc_allocate((size_t)count + 1, sizeof *strings);
  for (uint32_t i = 0; i < count; i++) strings[i] = (char *)offload_read_string(reader);
  return strings;
}

static char **enter_job(const int *files, pid_t server) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int stream = 0; stream <= STDERR_FILENO; stream++) dup2(files[stream], stream);
  static offload_buffer request;
  if (getppid() != server || offload_read_descriptor(files[OFFLOAD_JOB_REQUEST], "the request",
                                                     MAX_REQUEST_BYTES, &request) != OFFLOAD_OK)
    _exit(EXIT_FAILURE);
  closefrom(STDERR_FILENO + 1);
  offload_reader reader = {.next = request.bytes, .left = request.size};
  (void)!chdir(offload_read_string(&reader));
  environ = read_strings(&reader);
  return read_strings(&reader);
}

static void wake(int signal) { (void)signal; }

/* The client's streams and files must close when it closes them, and not when this does. */
static void let_go_of_client(void) {
  closefrom(STDERR_FILENO + 1);
  int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
  if (nowhere > STDERR_FILENO) close(nowhere);
  (void)!chdir("/");
}

/* Waits for a tick at most, and ends the jobs that are no longer wanted. Gives the count of
 * descriptors that had news, or -1 when a job has ended. */
static int wait_for_news(const sigset_t *unblocked, bool *requested) {
  struct pollfd *watched = offload_cc_allocate(jobs.count + 1, sizeof *watched);
  for (size_t i = 0; i <= jobs.count; i++)
    watched[i] = (struct pollfd){i < jobs.count ? jobs.items[i].line : STDIN_FILENO, POLLIN, 0};
  int news = ppoll(watched, jobs.count + 1,
                   &(struct timespec){.tv_nsec = TICK_MILLISECONDS * 1000000L}, unblocked);
  for (size_t i = 0; i < jobs.count; i++)
    if (watched[i].revents) kill_job(&jobs.items[i]);
  *requested = watched[jobs.count].revents;
  free(watched);
  return news;
}

char **offload_cc_serve(void) {
  pid_t client = getppid(), server = getpid();
  let_go_of_client();
  sigset_t ended, unblocked;
  sigemptyset(&ended);
  sigaddset(&ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &ended, &unblocked);
  signal(SIGCHLD, wake);
  /* A fork of the client may keep the socket open after the client has gone. */
  for (int idle = 0; idle < IDLE_MILLISECONDS && getppid() == client;) {
    bool requested;
    int news = wait_for_news(&unblocked, &requested), files[OFFLOAD_JOB_FILES];
    idle = news || jobs.count ? 0 : idle + TICK_MILLISECONDS;
    report_ended_jobs();
    if (!requested) continue;
    if (!receive_request(files) || OFFLOAD_RESERVE(&jobs, 1)) break;
    pid_t child = fork();
    if (child == 0) {
      signal(SIGCHLD, SIG_DFL);
      sigprocmask(SIG_SETMASK, &unblocked, NULL);
      return enter_job(files, server);
    }
    if (child < 0) {
      dprintf(files[OFFLOAD_JOB_LOG], "cannot fork: %s\n", strerror(errno));
      break;
    }
    setpgid(child, child);
    jobs.items[jobs.count++] = (job){child, files[OFFLOAD_JOB_LINE]};
    for (int i = 0; i < OFFLOAD_JOB_LINE; i++) close(files[i]);
  }
  leave();
}
