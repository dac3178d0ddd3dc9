/* Building one version of a program. A job does the slow part, and the code is made from it. */
#ifndef OFFLOAD_CORE_PROGRAM_CODE_H
#define OFFLOAD_CORE_PROGRAM_CODE_H

#include "core/program/job.h"
#include "core/program/program.h"

/* Gives a new job. For a reload, `old` is the program's code: it supplies what `bytes` and
 * `options` leave unsaid, and the job also builds the variants that it has needed. Otherwise `old`
 * is NULL, and a job for the `background` builds every kernel. */
offload_status offload_code_plan(offload_device *device, const void *bytes, size_t size,
                                 const offload_program_options *options, const offload_code *old,
                                 bool background, offload_job **job);

/* The same for a fused kernel; see language/fusion.h. */
offload_status offload_code_plan_fusion(offload_device *device, const offload_buffer *fusion,
                                        offload_job **job);

/* Runs the job or waits for it, and takes its results. It succeeds at most once. */
offload_status offload_code_finish(offload_job *job, offload_code **code);

#endif
