/* Staying warm between jobs. */
#ifndef OFFLOAD_COMPILER_SERVER_H
#define OFFLOAD_COMPILER_SERVER_H

/* Serves the requests of language/protocol.h that arrive on standard input. It returns only in
 * the child that it forks for a job, with the job's streams as the standard ones, and gives the
 * job's arguments, which end in NULL. */
char **offload_cc_serve(void);

#endif
