/* Memory that crosses to or from the application: wrapped by us, or lent by us. */
#ifndef OFFLOAD_CORE_FOREIGN_H
#define OFFLOAD_CORE_FOREIGN_H

#include "core/array.h"

/* `release` is called once nothing uses the memory, and never after a failure. */
offload_status offload_array_wrap(offload_device *device, const offload_view *view,
                                  void (*release)(void *context), void *context,
                                  offload_array **array);

offload_status offload_array_revoke(const offload_array *array);

/* From then on the array counts as one that others may write. */
offload_status offload_array_expose(const offload_array *array, offload_view *view);

/* A hold on an array that any thread may give up. While one is out, closing the runtime
 * is put off, and the last to come back closes it. */
typedef struct offload_loan offload_loan;

/* `space` gets `extra` zeroed bytes that last as long as the loan. */
offload_status offload_lend(offload_array *array, size_t extra, offload_loan **loan, void **space);
void offload_return_loan(offload_loan *loan);

/* Lets go of the loans that have come back. */
void offload_collect_loans(offload_runtime *runtime);

/* Hands a runtime that nothing else uses to its loans. False if none is out. */
bool offload_leave_to_loans(offload_runtime *runtime);

#endif
