/* Starting threads, and the share of the machine that they may use. */
#ifndef OFFLOAD_BASE_THREADS_H
#define OFFLOAD_BASE_THREADS_H

#include <pthread.h>

#include "base/error.h"

/* Starts a thread that takes none of the application's signals. It has the process's processors
 * and scheduling class, not those of the calling thread. `stack` may be 0. */
offload_status offload_start_thread(pthread_t *thread, size_t stack, void *(*run)(void *),
                                    void *argument);

/* Processors that this process may use, by affinity, cgroup quota, OFFLOAD_THREADS
 * and offload_limit_threads. At least 1. */
uint32_t offload_thread_count(void);

/* Caps offload_thread_count for the process; 0 lifts the cap. */
void offload_limit_threads(uint32_t count);

/* Physical memory, or the cgroup's limit where that is lower. */
uint64_t offload_host_memory(void);

#endif
