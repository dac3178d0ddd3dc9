#include "base/system.h"

#include <dlfcn.h>
#include <sched.h>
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

void offload_block_signals(sigset_t *before) {
  sigset_t blocked;
  sigfillset(&blocked);
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  for (size_t i = 0; i < OFFLOAD_LENGTH(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, before);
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

/* The C library's hook for the destructors of thread-local objects. */
extern int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library)
    __attribute__((weak));
extern void *__dso_handle __attribute__((visibility("hidden")));

static void run_hook(void *hook) { ((offload_exit_hook *)hook)->run(); }

/* Handlers run newest first, and LLVM adds its own as it compiles, so atexit is only the second
 * best. The main thread's own destructors run before every handler. */
void offload_before_exit(offload_exit_hook *hook) {
  if (!hook->at_exit) hook->at_exit = atexit(hook->run) == 0;
  if (!hook->on_main_thread && gettid() == getpid() && __cxa_thread_atexit_impl)
    hook->on_main_thread = __cxa_thread_atexit_impl(run_hook, hook, &__dso_handle) == 0;
}
