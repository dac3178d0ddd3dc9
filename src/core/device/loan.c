#include "core/device/loan.h"

#include <pthread.h>

struct offload_loan {
  offload_runtime *runtime;
  offload_object *object;
  offload_loan *next;
  bool returned;
  max_align_t space[];
};

/* Guards every loan's `returned` and `next`, and every runtime's `finish_closing`. */
static pthread_mutex_t loans_lock = PTHREAD_MUTEX_INITIALIZER;

offload_status offload_lend(offload_runtime *runtime, void *object, size_t extra,
                            offload_loan **loan, void **space) {
  offload_loan *made = calloc(1, sizeof *made + extra);
  if (!made) return offload_out_of_memory();
  made->runtime = runtime;
  made->object = offload_retain(object);
  pthread_mutex_lock(&loans_lock);
  made->next = runtime->loans;
  runtime->loans = made;
  pthread_mutex_unlock(&loans_lock);
  *loan = made;
  *space = made->space;
  return OFFLOAD_OK;
}

static bool any_out(const offload_runtime *runtime) {
  for (const offload_loan *loan = runtime->loans; loan; loan = loan->next)
    if (!loan->returned) return true;
  return false;
}

void offload_return_loan(offload_loan *loan) {
  offload_runtime *runtime = loan->runtime;
  pthread_mutex_lock(&loans_lock);
  loan->returned = true;
  bool last = runtime->finish_closing && !any_out(runtime);
  pthread_mutex_unlock(&loans_lock);
  if (last) runtime->finish_closing(runtime);
}

void offload_collect_loans(offload_runtime *runtime) {
  pthread_mutex_lock(&loans_lock);
  for (offload_loan **link = &runtime->loans; *link;) {
    offload_loan *loan = *link;
    if (!loan->returned) {
      link = &loan->next;
      continue;
    }
    *link = loan->next;
    offload_release(loan->object);
    free(loan);
  }
  pthread_mutex_unlock(&loans_lock);
}

bool offload_leave_to_loans(offload_runtime *runtime, void (*finish_closing)(offload_runtime *)) {
  pthread_mutex_lock(&loans_lock);
  bool left = any_out(runtime);
  if (left) runtime->finish_closing = finish_closing;
  pthread_mutex_unlock(&loans_lock);
  return left;
}
