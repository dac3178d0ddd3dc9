/* Staying warm between jobs, and keeping each job within its limits. */
#ifndef OFFLOAD_COMPILER_SERVER_H
#define OFFLOAD_COMPILER_SERVER_H

/* Serves the requests of language/protocol.h that arrive on standard input. It returns only in
 * the child that it forks for a job, with the job's streams as the standard ones, and gives the
 * job's arguments, which end in NULL. */
char **offload_cc_serve(void);

/* Caps the memory, processor time and stack of this process and of the programs that it runs.
 * Passing a cap ends the process with a message that names the cap. */
void offload_cc_set_limits(void);

_Noreturn void offload_cc_run_out_of_memory(void);

#endif
