/* Running a chain of a graph's steps tile by tile, so that each tile passes through all the steps
 * while its data is in one worker's cache. docs/internals/summaries.md has a picture. */
#ifndef OFFLOAD_HOST_TILES_H
#define OFFLOAD_HOST_TILES_H

#include "plugins/host/chain.h"
#include "plugins/host/run.h"

/* Runs as many of the first `count` stages as it pays to tile, and returns how many that was. It
 * may be none. The runner has a worker. */
uint32_t offload_host_run_tiles(const offload_host_runner *runner, offload_host_stage *stages,
                                uint32_t count);

#endif
