#include "core/device/notifier.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/threads.h"

/* The longest that stopping takes. */
enum { SLICE_NANOSECONDS = 2000000 };

struct offload_notifier {
  const offload_plugin *plugin;
  void *event;
  uint64_t count;
  offload_queue *queue;
  int descriptor;
  pthread_t thread;
  bool watching;
  atomic_bool stopping;
};

offload_status offload_notifier_create(const offload_plugin *plugin, void *event,
                                       offload_notifier **notifier) {
  offload_notifier *made = calloc(1, sizeof *made);
  if (!made) return offload_out_of_memory();
  made->plugin = plugin;
  made->event = event;
  made->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (made->descriptor < 0) {
    bool exhausted = errno == EMFILE;
    offload_status status = offload_fail_errno("cannot make an event's descriptor");
    free(made);
    /* Events that wait to be collected hold descriptors too. */
    return exhausted ? OFFLOAD_NO_MEMORY : status;
  }
  *notifier = made;
  return OFFLOAD_OK;
}

int offload_notifier_descriptor(const offload_notifier *notifier) { return notifier->descriptor; }

static void *watch(void *argument) {
  offload_notifier *notifier = argument;
  for (bool done = notifier->count == 0; !done;) {
    if (notifier->stopping) return NULL;
    offload_status status =
        notifier->plugin->wait_event(notifier->event, notifier->count, SLICE_NANOSECONDS, &done);
    if (status == OFFLOAD_FAILED && done) offload_queue_keep_failure(notifier->queue);
    if (status != OFFLOAD_OK) break;
  }
  eventfd_write(notifier->descriptor, 1);
  return NULL;
}

offload_status offload_notifier_watch(offload_notifier *notifier, uint64_t count,
                                      offload_queue *queue) {
  if (notifier->watching && notifier->count == count) return OFFLOAD_OK;
  offload_notifier_stop(notifier);
  eventfd_t unused;
  eventfd_read(notifier->descriptor, &unused);
  notifier->count = count;
  notifier->queue = queue;
  notifier->stopping = false;
  OFFLOAD_TRY(offload_start_thread(&notifier->thread, 0, watch, notifier));
  notifier->watching = true;
  return OFFLOAD_OK;
}

void offload_notifier_stop(offload_notifier *notifier) {
  if (!notifier || !notifier->watching) return;
  notifier->stopping = true;
  pthread_join(notifier->thread, NULL);
  notifier->watching = false;
}

void offload_notifier_free(offload_notifier *notifier) {
  if (!notifier) return;
  offload_notifier_stop(notifier);
  close(notifier->descriptor);
  free(notifier);
}
