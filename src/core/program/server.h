/* A runtime's warm offload-cc. It is started by the first job, and again after it has left. */
#ifndef OFFLOAD_CORE_PROGRAM_SERVER_H
#define OFFLOAD_CORE_PROGRAM_SERVER_H

#include "base/process.h"
#include "core/device/runtime.h"

typedef struct offload_server offload_server;

/* It is borrowed, and lasts until offload_server_close. No process is started yet. */
offload_status offload_server_get(offload_runtime *runtime, offload_server **server);

/* Does what offload_run_process would, through the server; any thread may call it. A server that
 * was started for another `identity` is replaced. An interrupt kills the job. */
offload_status offload_server_run(offload_server *server, uint64_t identity,
                                  offload_process *process);

/* Returns when the server's processes have ended. The runtime has no jobs. */
void offload_server_close(offload_runtime *runtime);

#endif
