#include "core/share/fetch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"
#include "core/share/socket.h"

enum { PATIENCE_SECONDS = 10, PATH_BYTES = 64 };

/* ---- Taking: needs the right to trace the exporter, but nothing of the exporter ---- */

static offload_status refuse_taking(void) {
  if (errno == ESRCH || errno == EBADF || errno == ENOENT) return offload_refuse_stale_handle();
  return offload_fail_descriptor("cannot reach the exporter's socket, nor take its descriptors");
}

/* Numbers are reused, and merely closing a copy of another file would drop our locks on it. */
static offload_status find_ledger(const offload_export_address *address, char path[PATH_BYTES]) {
  struct stat file;
  snprintf(path, PATH_BYTES, "/proc/%u/fd/%u", address->process, address->descriptor);
  if (stat(path, &file) != 0) return refuse_taking();
  bool same = file.st_ino == address->inode && S_ISREG(file.st_mode);
  return same ? OFFLOAD_OK : offload_refuse_stale_handle();
}

/* Looking for the ledger shows that the process is the exporter, and no later one of its number. */
static offload_status take(const offload_export_address *address, int number, int *descriptor) {
  int process = (int)syscall(SYS_pidfd_open, (pid_t)address->process, 0);
  if (process < 0) return refuse_taking();
  char path[PATH_BYTES];
  offload_status status = find_ledger(address, path);
  if (status == OFFLOAD_OK) {
    *descriptor = (int)syscall(SYS_pidfd_getfd, process, number, 0);
    if (*descriptor < 0) status = refuse_taking();
  }
  close(process);
  return status;
}

/* ---- Asking ---- */

static bool route_is(const char *name) {
  const char *route = getenv("OFFLOAD_SHARE_ROUTE");
  return route && strcmp(route, name) == 0;
}

static offload_status fetch(offload_runtime *runtime, const offload_export_address *address,
                            offload_wanted wanted, int number, int *descriptor) {
  if (route_is("pidfd")) return take(address, number, descriptor);
  bool may_take = !route_is("socket");
  uint64_t began = offload_nanoseconds();
  do {
    offload_answer answer;
    OFFLOAD_TRY(offload_socket_ask(address, wanted, &answer, descriptor));
    if (answer == OFFLOAD_ANSWERED)
      return *descriptor >= 0 ? OFFLOAD_OK : offload_refuse_stale_handle();
    if (answer == OFFLOAD_NO_LISTENER)
      return may_take ? take(address, number, descriptor) : offload_refuse_stale_handle();
    if (may_take && take(address, number, descriptor) == OFFLOAD_OK) return OFFLOAD_OK;
    OFFLOAD_TRY(offload_runtime_check_interrupt(runtime));
    offload_back_off(began);
  } while (offload_nanoseconds() - began < PATIENCE_SECONDS * UINT64_C(1000000000));
  return offload_fail(OFFLOAD_FAILED, "the exporter, process %u, has not answered for %d seconds",
                      address->process, PATIENCE_SECONDS);
}

offload_status offload_fetch_ledger(offload_runtime *runtime, const offload_export_address *address,
                                    int *descriptor) {
  /* A ledger also opens by name, for which no thread has to wake. */
  char path[PATH_BYTES];
  if (!route_is("socket") && !route_is("pidfd") && find_ledger(address, path) == OFFLOAD_OK) {
    *descriptor = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (*descriptor >= 0) return OFFLOAD_OK;
  }
  return fetch(runtime, address, OFFLOAD_WANTS_LEDGER, (int)address->descriptor, descriptor);
}

offload_status offload_fetch_native(offload_runtime *runtime, const offload_export_address *address,
                                    int number, int *descriptor) {
  return fetch(runtime, address, OFFLOAD_WANTS_NATIVE, number, descriptor);
}
