#include "core/device/loan.h"

#include <pthread.h>

struct offload_loan {
  offload_runtime *runtime;
  offload_object *object;
  offload_loan *next;
  max_align_t space[];
};

/* Guards every runtime's `loans_out`, `returned_loans` and `finish_closing`. */
static pthread_mutex_t loans_lock = PTHREAD_MUTEX_INITIALIZER;

offload_status offload_lend(offload_runtime *runtime, void *object, size_t extra,
                            offload_loan **loan, void **space) {
  offload_loan *made = calloc(1, sizeof *made + extra);
  if (!made) return offload_out_of_memory();
  made->runtime = runtime;
  made->object = offload_retain(object);
  runtime->loan_count++;
  pthread_mutex_lock(&loans_lock);
  runtime->loans_out++;
  pthread_mutex_unlock(&loans_lock);
  *loan = made;
  *space = made->space;
  return OFFLOAD_OK;
}

void offload_return_loan(offload_loan *loan) {
  offload_runtime *runtime = loan->runtime;
  pthread_mutex_lock(&loans_lock);
  loan->next = runtime->returned_loans;
  runtime->returned_loans = loan;
  bool last = --runtime->loans_out == 0 && runtime->finish_closing;
  pthread_mutex_unlock(&loans_lock);
  if (last) runtime->finish_closing(runtime);
}

void offload_collect_loans(offload_runtime *runtime) {
  pthread_mutex_lock(&loans_lock);
  offload_loan *loan = runtime->returned_loans;
  runtime->returned_loans = NULL;
  pthread_mutex_unlock(&loans_lock);
  for (offload_loan *next; loan; loan = next) {
    next = loan->next;
    runtime->loan_count--;
    offload_release(loan->object);
    free(loan);
  }
}

bool offload_leave_to_loans(offload_runtime *runtime, void (*finish_closing)(offload_runtime *)) {
  pthread_mutex_lock(&loans_lock);
  bool left = runtime->loans_out > 0;
  if (left) runtime->finish_closing = finish_closing;
  pthread_mutex_unlock(&loans_lock);
  return left;
}
