#include "base/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SPIN_NANOSECONDS = 200000, LONGEST_SLEEP = 1000000 };

uint64_t offload_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

void offload_back_off(uint64_t since) {
  uint64_t waited = offload_nanoseconds() - since;
  if (waited < SPIN_NANOSECONDS) {
    sched_yield();
    return;
  }
  uint64_t pause = waited / 16 < LONGEST_SLEEP ? waited / 16 : LONGEST_SLEEP;
  nanosleep(&(struct timespec){.tv_nsec = (long)pause}, NULL);
}

bool offload_is_switched_off(const char *variable) {
  const char *setting = getenv(variable);
  return setting && strcmp(setting, "0") == 0;
}

offload_status offload_start_thread(pthread_t *thread, size_t stack, void *(*run)(void *),
                                    void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack) pthread_attr_setstacksize(&attributes, stack);
  sigset_t blocked, before;
  sigfillset(&blocked);
  /* Faults stay deliverable, so that debuggers and crash handlers see them. */
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  for (size_t i = 0; i < OFFLOAD_LENGTH(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  int result = pthread_create(thread, &attributes, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  errno = result;
  return result ? offload_fail_errno("cannot start a thread") : OFFLOAD_OK;
}

/* Reads up to two numbers; a missing file or "max" gives zeros. */
static void read_numbers(const char *folder, const char *name, uint64_t numbers[2]) {
  char path[1200], line[64];
  numbers[0] = numbers[1] = 0;
  snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return;
  if (fgets(line, sizeof line, file) && line[0] >= '0' && line[0] <= '9') {
    char *rest;
    numbers[0] = strtoull(line, &rest, 10);
    numbers[1] = strtoull(rest, NULL, 10);
  }
  fclose(file);
}

static void lower(uint64_t *limit, uint64_t value) {
  if (value && value < *limit) *limit = value;
}

static uint64_t quota_processors(uint64_t quota, uint64_t period) {
  return period ? (quota + period - 1) / period : 0;
}

static struct {
  uint64_t processors, memory;
} cgroup = {UINT64_MAX, UINT64_MAX};
static pthread_once_t cgroup_once = PTHREAD_ONCE_INIT;

/* The tightest limits of this process's cgroup and its ancestors. */
static void read_cgroup(void) {
  char line[1024], folder[1024] = "";
  FILE *file = fopen("/proc/self/cgroup", "re");
  while (file && fgets(line, sizeof line, file))
    if (strncmp(line, "0::", 3) == 0)
      snprintf(folder, sizeof folder, "%.*s", (int)strcspn(line + 3, "\n"), line + 3);
  if (file) fclose(file);
  uint64_t numbers[2], period[2];
  for (;;) {
    read_numbers(folder, "cpu.max", numbers);
    lower(&cgroup.processors, quota_processors(numbers[0], numbers[1]));
    read_numbers(folder, "memory.max", numbers);
    lower(&cgroup.memory, numbers[0]);
    char *slash = strrchr(folder, '/');
    if (!slash) break;
    *slash = 0;
  }
  /* Version 1, as a container sees it. */
  read_numbers("/cpu", "cpu.cfs_quota_us", numbers);
  read_numbers("/cpu", "cpu.cfs_period_us", period);
  lower(&cgroup.processors, quota_processors(numbers[0], period[0]));
  read_numbers("/memory", "memory.limit_in_bytes", numbers);
  lower(&cgroup.memory, numbers[0]);
  lower(&cgroup.memory, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
}

static atomic_uint thread_limit;

void offload_limit_threads(uint32_t count) { atomic_store(&thread_limit, count); }

uint32_t offload_thread_count(void) {
  pthread_once(&cgroup_once, read_cgroup);
  cpu_set_t allowed;
  uint64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? (uint64_t)CPU_COUNT(&allowed)
                       : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
  lower(&count, cgroup.processors);
  const char *setting = getenv("OFFLOAD_THREADS");
  long asked = setting ? strtol(setting, NULL, 10) : 0;
  if (asked > 0) count = asked < CPU_SETSIZE ? (uint64_t)asked : CPU_SETSIZE;
  lower(&count, atomic_load(&thread_limit));
  return count ? (uint32_t)count : 1;
}

uint64_t offload_host_memory(void) {
  pthread_once(&cgroup_once, read_cgroup);
  return cgroup.memory;
}

offload_status offload_load_library(const char *const *names, const offload_symbol *symbols,
                                    size_t count, void *table, void **library) {
  void *opened = NULL;
  const char *const *name = names;
  for (; *name; name++) {
    opened = dlopen(*name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (opened) break;
    if (name == names) offload_fail(OFFLOAD_NOT_FOUND, "%s", dlerror());
  }
  if (!opened) return OFFLOAD_NOT_FOUND;
  for (size_t i = 0; i < count; i++) {
    void *address = dlsym(opened, symbols[i].name);
    if (!address && !symbols[i].optional) {
      dlclose(opened);
      return offload_fail(OFFLOAD_UNSUPPORTED, "%s is too old: it lacks %s", *name,
                          symbols[i].name);
    }
    memcpy((char *)table + symbols[i].offset, &address, sizeof address);
  }
  if (library) *library = opened;
  return OFFLOAD_OK;
}

void offload_save_signals(offload_signals *saved) {
  memset(saved, 0, sizeof *saved);
  for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &saved->actions[number]);
}

void offload_restore_signals(const offload_signals *saved, int keep) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction now;
    if (number == keep || sigaction(number, NULL, &now) != 0) continue;
    if (now.sa_handler != saved->actions[number].sa_handler)
      sigaction(number, &saved->actions[number], NULL);
  }
}
