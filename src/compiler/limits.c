/* The caps on one job. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "compiler/clang.h"
#include "compiler/compiler.h"
#include "language/protocol.h"

enum { DEFAULT_MEBIBYTES = 2048, DEFAULT_SECONDS = 60, LARGEST_SETTING = 1 << 24 };

/* Pasting can double a token's length at each step, so a long token counts as several. */
enum { DEFAULT_MILLIONS_OF_TOKENS = 2, BYTES_PER_TOKEN = 32 };
static uint64_t most_tokens = UINT64_MAX;

/* These are written beforehand, as a signal handler prints them. */
static char memory_message[128] = "it needs more memory than the compiler has\n", time_message[128];

static _Noreturn void give_up(const char *message) {
  (void)!write(STDERR_FILENO, message, strlen(message));
  _exit(OFFLOAD_EXIT_PAST_LIMIT);
}

_Noreturn void offload_cc_run_out_of_memory(void) { give_up(memory_message); }

void offload_cc_check_header(const char *path, uint64_t size) {
  if (size <= OFFLOAD_MAX_SOURCE_BYTES) return;
  fprintf(stderr, "the header \"%s\" is too large: the limit is %d bytes\n", path,
          OFFLOAD_MAX_SOURCE_BYTES);
  _exit(OFFLOAD_EXIT_PAST_LIMIT);
}

void offload_cc_count_macro_token(size_t length) {
  static uint64_t tokens;
  tokens += 1 + length / BYTES_PER_TOKEN;
  if (tokens <= most_tokens) return;
  fprintf(stderr,
          "its macros make more than the compiler's limit of %" PRIu64
          " million tokens (OFFLOAD_CC_TOKENS)\n",
          most_tokens / 1000000);
  _exit(OFFLOAD_EXIT_PAST_LIMIT);
}

static void run_out_of_time(int signal) {
  (void)signal;
  give_up(time_message);
}

/* LLVM, and C++ itself, abort when an allocation fails, and errno tells that from other causes. */
static void explain_abort(int signal) {
  if (errno == ENOMEM) give_up(memory_message);
  raise(signal);
}

static unsigned long read_setting(const char *name, unsigned long usual) {
  const char *text = getenv(name);
  unsigned long value = text ? strtoul(text, NULL, 10) : 0;
  return value ? (value < LARGEST_SETTING ? value : LARGEST_SETTING) : usual;
}

/* A lower limit that the user has set on the whole process stays. */
static void lower_limit(int resource, rlim_t value) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur <= value) return;
  limit.rlim_cur = value;
  setrlimit(resource, &limit);
}

static rlim_t mapped_bytes(void) {
  char text[32] = "";
  int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  (void)!read(file, text, sizeof text - 1);
  close(file);
  return strtoull(text, NULL, 10) * (rlim_t)getpagesize();
}

void offload_cc_set_limits(void) {
  unsigned long mebibytes = read_setting("OFFLOAD_CC_MEMORY", DEFAULT_MEBIBYTES);
  unsigned long seconds = read_setting("OFFLOAD_CC_SECONDS", DEFAULT_SECONDS);
  most_tokens = read_setting("OFFLOAD_CC_TOKENS", DEFAULT_MILLIONS_OF_TOKENS) * UINT64_C(1000000);
  snprintf(memory_message, sizeof memory_message,
           "it needs more than the compiler's limit of %lu MiB of memory (OFFLOAD_CC_MEMORY)\n",
           mebibytes);
  snprintf(time_message, sizeof time_message,
           "it needs more than the compiler's limit of %lu s of time (OFFLOAD_CC_SECONDS)\n",
           seconds);
  sigaction(SIGXCPU, &(struct sigaction){.sa_handler = run_out_of_time}, NULL);
  sigaction(SIGABRT, &(struct sigaction){.sa_handler = explain_abort, .sa_flags = SA_RESETHAND},
            NULL);
  lower_limit(RLIMIT_AS, mapped_bytes() + ((rlim_t)mebibytes << 20));
  lower_limit(RLIMIT_CPU, seconds);
  lower_limit(RLIMIT_STACK, OFFLOAD_COMPILER_STACK_BYTES);
  lower_limit(RLIMIT_CORE, 0);
}
