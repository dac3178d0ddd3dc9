#include "plugins/opencl/exit.h"

#include <unistd.h>

#include "base/list.h"
#include "base/system.h"

static const uint64_t PATIENCE_NANOSECONDS = 5000000000;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static OFFLOAD_LIST(cl_command_queue) queues;
static _Atomic pid_t process; /* that has the driver's threads, until they have settled */

static void await_queue(cl_command_queue queue, uint64_t since) {
  cl_event marker = NULL;
  if (offload_cl.EnqueueMarkerWithWaitList(queue, 0, NULL, &marker) != CL_SUCCESS) return;
  offload_cl.Flush(queue);
  cl_int state = CL_QUEUED;
  while (offload_cl.GetEventInfo(marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                                 NULL) == CL_SUCCESS &&
         state > CL_COMPLETE && offload_nanoseconds() - since < PATIENCE_NANOSECONDS)
    offload_back_off(since);
  offload_cl.ReleaseEvent(marker);
}

static void settle(void) {
  if (process != getpid() || pthread_mutex_trylock(&lock) != 0) return;
  process = -1;
  uint64_t since = offload_nanoseconds();
  for (size_t i = 0; i < queues.count; i++) await_queue(queues.items[i], since);
  pthread_mutex_unlock(&lock);
}

offload_status offload_cl_await_at_exit(cl_command_queue queue) {
  pthread_mutex_lock(&lock);
  static offload_exit_hook hook = {.run = settle};
  offload_before_exit(&hook);
  if (!process) process = getpid();
  offload_status status = OFFLOAD_APPEND(&queues, queue);
  pthread_mutex_unlock(&lock);
  return status;
}

void offload_cl_forget_at_exit(cl_command_queue queue) {
  pthread_mutex_lock(&lock);
  for (size_t i = 0; i < queues.count; i++) {
    if (queues.items[i] != queue) continue;
    queues.items[i] = queues.items[--queues.count];
    break;
  }
  pthread_mutex_unlock(&lock);
}
