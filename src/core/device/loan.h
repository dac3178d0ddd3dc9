/* References that any thread may give up, such as an array that another library holds. */
#ifndef OFFLOAD_CORE_DEVICE_LOAN_H
#define OFFLOAD_CORE_DEVICE_LOAN_H

#include "core/device/runtime.h"

/* While a loan is out, closing its runtime is put off. The last to come back closes it. */
typedef struct offload_loan offload_loan;

/* Retains `object`. `space` gets `extra` zeroed bytes that last as long as the loan. */
offload_status offload_lend(offload_runtime *runtime, void *object, size_t extra,
                            offload_loan **loan, void **space);
void offload_return_loan(offload_loan *loan);

/* Releases the objects of the loans that have come back. */
void offload_collect_loans(offload_runtime *runtime);

/* Hands a runtime that nothing else uses to its loans, the last of which calls `finish_closing`.
 * Returns false if no loan is out. */
bool offload_leave_to_loans(offload_runtime *runtime, void (*finish_closing)(offload_runtime *));

#endif
