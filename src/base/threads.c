#include "base/threads.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system.h"

/* Where and how a thread runs. Linux keeps this for each thread, and a new one inherits it. */
typedef struct scheduling {
  pid_t process;
  cpu_set_t processors; /* empty if the system does not tell */
  int policy, nice;
  struct sched_param priority;
} scheduling;

static scheduling read_scheduling(pid_t thread) {
  scheduling found = {.process = getpid(),
                      .policy = sched_getscheduler(thread),
                      .nice = getpriority(PRIO_PROCESS, (id_t)thread)};
  sched_getaffinity(thread, sizeof found.processors, &found.processors);
  sched_getparam(thread, &found.priority);
  return found;
}

static scheduling at_load;

__attribute__((constructor)) static void note_scheduling(void) {
  at_load = read_scheduling(getpid());
}

/* The main thread's, as it was before the application could pin it, with the processors of every
 * other thread too. A forked child is not bound by its parent's past. */
static scheduling process_scheduling(void) {
  scheduling found = at_load.process == getpid() ? at_load : read_scheduling(getpid());
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; threads && (entry = readdir(threads));) {
    cpu_set_t more;
    /* The dots read as 0, which is the calling thread. */
    if (sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof more, &more) == 0)
      CPU_OR(&found.processors, &found.processors, &more);
  }
  if (threads) closedir(threads);
  return found;
}

typedef struct thread_start {
  void *(*run)(void *);
  void *argument;
  scheduling wanted;
} thread_start;

/* Rising in priority takes privileges. Without them, the thread runs as its creator does. */
static void *begin_thread(void *allocated) {
  thread_start start = *(thread_start *)allocated;
  free(allocated);
  scheduling own = read_scheduling(0), *wanted = &start.wanted;
  if (own.nice != wanted->nice) setpriority(PRIO_PROCESS, 0, wanted->nice);
  if (own.policy != wanted->policy ||
      own.priority.sched_priority != wanted->priority.sched_priority)
    sched_setscheduler(0, wanted->policy, &wanted->priority);
  return start.run(start.argument);
}

offload_status offload_start_thread(pthread_t *thread, size_t stack, void *(*run)(void *),
                                    void *argument) {
  thread_start *start = malloc(sizeof *start);
  if (!start) return offload_out_of_memory();
  *start = (thread_start){run, argument, process_scheduling()};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack) pthread_attr_setstacksize(&attributes, stack);
  scheduling own = read_scheduling(0);
  if (!CPU_EQUAL(&own.processors, &start->wanted.processors))
    pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), &start->wanted.processors);
  sigset_t before;
  offload_block_signals(&before);
  int result = pthread_create(thread, &attributes, begin_thread, start);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (result) free(start);
  errno = result;
  return result ? offload_fail_errno("cannot start a thread") : OFFLOAD_OK;
}

/* Reads the first two numbers of a cgroup's file; a missing file, "max" or -1 gives zeros. */
static void read_numbers(const char *mount, const char *folder, const char *name,
                         uint64_t numbers[2]) {
  char path[PATH_MAX], line[64];
  numbers[0] = numbers[1] = 0;
  snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", mount, folder, name);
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

static bool lists(const char *names, const char *name) {
  char list[256], item[32];
  snprintf(list, sizeof list, ",%s,", names);
  snprintf(item, sizeof item, ",%s,", name);
  return strstr(list, item) != NULL;
}

/* Version 1 has a tree for each list of controllers. Version 2 has one, with an empty list. */
static void apply_limits(const char *controllers, const char *folder) {
  uint64_t numbers[2], period[2];
  if (!controllers[0]) {
    read_numbers("", folder, "cpu.max", numbers);
    lower(&cgroup.processors, quota_processors(numbers[0], numbers[1]));
    read_numbers("", folder, "memory.max", numbers);
    lower(&cgroup.memory, numbers[0]);
  }
  if (lists(controllers, "cpu")) {
    read_numbers("/cpu", folder, "cpu.cfs_quota_us", numbers);
    read_numbers("/cpu", folder, "cpu.cfs_period_us", period);
    lower(&cgroup.processors, quota_processors(numbers[0], period[0]));
  }
  if (lists(controllers, "memory")) {
    read_numbers("/memory", folder, "memory.limit_in_bytes", numbers);
    lower(&cgroup.memory, numbers[0]);
  }
}

/* Each line is "number:controllers:folder". A container sees its own cgroup at the root. */
static void apply_cgroups(const char *path) {
  char line[PATH_MAX - 64];
  FILE *file = fopen(path, "re");
  while (file && fgets(line, sizeof line, file)) {
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":"), *folder = strsep(&rest, "\n");
    for (char *end = folder ? strchr(folder, 0) : NULL; end; end = strrchr(folder, '/')) {
      *end = 0;
      apply_limits(controllers, folder);
    }
  }
  if (file) fclose(file);
}

/* The tightest limits of this process's cgroups and their ancestors. A main thread that has ended
 * is in none, so the calling thread's count too. */
static void read_cgroup(void) {
  apply_cgroups("/proc/self/cgroup");
  apply_cgroups("/proc/thread-self/cgroup");
  lower(&cgroup.memory, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
}

static atomic_uint thread_limit;

void offload_limit_threads(uint32_t count) { atomic_store(&thread_limit, count); }

uint32_t offload_thread_count(void) {
  pthread_once(&cgroup_once, read_cgroup);
  scheduling process = process_scheduling();
  uint64_t count = (uint64_t)CPU_COUNT(&process.processors);
  if (!count) count = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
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
