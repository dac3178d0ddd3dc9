/* How generated source reports a fault, on any back end. It follows status_layout.h.
 *
 *   //! fault 1: heat.lua:5: index {1} is out of bounds for 'u', which has {2} rows
 *   kernel void k(global float *u, long rows, OFFLOAD_STATUS_PARAMETERS) {
 *     if (i > rows) { OFFLOAD_FAULT(1, i, rows); return; }
 *
 * The next wait raises the text of that comment, which must start a line. In it, {1} and {2} become
 * the two integers, {x}, {y} and {z} the work-item's global id counted from 1, and {{ a brace.
 * Launches do not pass the status parameters.
 *
 * A fault makes the launch's long loops give up, and so may leave its results unwritten. Source
 * that is sure to end, and must write them all, first defines OFFLOAD_RUNS_ON. */

#define OFFLOAD_STATUS_PARAMETERS                                                                  \
  volatile global offload_status_block *__offload_status, ulong __offload_launch
#define OFFLOAD_STATUS_ARGUMENTS __offload_status, __offload_launch

#define OFFLOAD_FAULT(message, first, second)                                                      \
  __offload_rare_message(OFFLOAD_STATUS_ARGUMENTS, OFFLOAD_FIRST_MESSAGE_SITE + (message), first,  \
                         second, get_global_id(0), get_global_id(1), get_global_id(2))

/* Its name tells offload-cc that it runs only after a fault, so a kernel is vectorised as if it
 * made no such call. */
static __attribute__((noinline, cold, unused)) void
__offload_rare_message(volatile global offload_status_block *status, ulong launch, ulong site,
                       long offset, ulong size, ulong x, ulong y, ulong z) {
#ifndef OFFLOAD_RUNS_ON
  status->failed_launch = launch;
#endif
  if (status->faulted || atomic_xchg(&status->faulted, 1U)) return;
  volatile global offload_fault_record *record = &status->record;
  if (status->record_address)
    record = (volatile global offload_fault_record *)status->record_address;
  record->site = site;
  record->offset = offset;
  record->size = size;
  record->item[0] = x;
  record->item[1] = y;
  record->item[2] = z;
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  record->launch = launch;
}
