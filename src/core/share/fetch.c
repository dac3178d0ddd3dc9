#include "core/share/fetch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/share/socket.h"
#include "core/system.h"

enum { PATIENCE_SECONDS = 10, PATH_BYTES = 64 };

/* ---- Taking: needs the right to trace the exporter, but nothing of the exporter ---- */

static offload_status refuse_taking(void) {
  if (errno == ESRCH || errno == EBADF || errno == ENOENT) return offload_refuse_stale_handle();
  return offload_fail_descriptor("cannot reach the exporter's socket, nor take its descriptors");
}

static offload_status take_descriptor(int process, int number, int *copy) {
  *copy = (int)syscall(SYS_pidfd_getfd, process, number, 0);
  return *copy >= 0 ? OFFLOAD_OK : refuse_taking();
}

static offload_status take_both(int process, const offload_export_address *address,
                                offload_ledger *ledger, int *native) {
  int descriptor = -1;
  OFFLOAD_TRY(take_descriptor(process, (int)address->descriptor, &descriptor));
  OFFLOAD_TRY(offload_ledger_join(descriptor, address->token, ledger));
  /* Now that the export cannot end, this number cannot come to mean something else. */
  int number = ledger->page->native.descriptor;
  *native = -1;
  offload_status status = number < 0 ? OFFLOAD_OK : take_descriptor(process, number, native);
  if (status != OFFLOAD_OK) offload_ledger_close(ledger);
  return status;
}

/* Numbers are reused, and merely closing a copy of another file would drop our locks on it. */
static offload_status find_ledger(const offload_export_address *address, char path[PATH_BYTES]) {
  struct stat file;
  snprintf(path, PATH_BYTES, "/proc/%u/fd/%u", address->process, address->descriptor);
  if (stat(path, &file) != 0) return refuse_taking();
  bool same = file.st_ino == address->inode && S_ISREG(file.st_mode);
  return same ? OFFLOAD_OK : offload_refuse_stale_handle();
}

/* Where the ledger is all there is to get, it opens by name, and no thread has to wake. */
static bool open_by_name(const offload_export_address *address, offload_ledger *ledger) {
  char path[PATH_BYTES];
  if (address->has_native || find_ledger(address, path) != OFFLOAD_OK) return false;
  int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  return descriptor >= 0 && offload_ledger_join(descriptor, address->token, ledger) == OFFLOAD_OK;
}

static offload_status take(const offload_export_address *address, offload_ledger *ledger,
                           int *native) {
  char path[PATH_BYTES];
  OFFLOAD_TRY(find_ledger(address, path));
  int process = (int)syscall(SYS_pidfd_open, (pid_t)address->process, 0);
  if (process < 0) return refuse_taking();
  offload_status status = take_both(process, address, ledger, native);
  close(process);
  return status;
}

/* ---- Asking ---- */

static offload_status accept_reply(offload_descriptors reply, offload_token token,
                                   offload_ledger *ledger, int *native) {
  if (reply.ledger < 0) return offload_refuse_stale_handle();
  offload_status status = offload_ledger_join(reply.ledger, token, ledger);
  if (status == OFFLOAD_OK)
    *native = reply.native;
  else if (reply.native >= 0)
    close(reply.native);
  return status;
}

static bool route_is(const char *name) {
  const char *route = getenv("OFFLOAD_SHARE_ROUTE");
  return route && strcmp(route, name) == 0;
}

offload_status offload_fetch_export(offload_runtime *runtime, const offload_export_address *address,
                                    offload_ledger *ledger, int *native) {
  if (route_is("pidfd")) return take(address, ledger, native);
  bool may_take = !route_is("socket");
  *native = -1;
  if (may_take && open_by_name(address, ledger)) return OFFLOAD_OK;
  uint64_t began = offload_nanoseconds();
  do {
    offload_answer answer;
    offload_descriptors reply;
    OFFLOAD_TRY(offload_socket_ask(address, &answer, &reply));
    if (answer == OFFLOAD_ANSWERED) return accept_reply(reply, address->token, ledger, native);
    if (answer == OFFLOAD_NO_LISTENER)
      return may_take ? take(address, ledger, native) : offload_refuse_stale_handle();
    if (may_take && take(address, ledger, native) == OFFLOAD_OK) return OFFLOAD_OK;
    OFFLOAD_TRY(offload_runtime_check_interrupt(runtime));
    offload_back_off(began);
  } while (offload_nanoseconds() - began < PATIENCE_SECONDS * UINT64_C(1000000000));
  return offload_fail(OFFLOAD_FAILED, "the exporter, process %u, has not answered for %d seconds",
                      address->process, PATIENCE_SECONDS);
}
