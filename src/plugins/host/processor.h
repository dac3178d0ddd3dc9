/* Which instruction sets this machine runs. */
#ifndef OFFLOAD_HOST_PROCESSOR_H
#define OFFLOAD_HOST_PROCESSOR_H

#include "base/error.h"

/* The best instruction set that this CPU runs and OFFLOAD_HOST_CPU allows. */
offload_status offload_host_processor(const char **name);

/* OFFLOAD_UNSUPPORTED unless code for `needed` runs here. */
offload_status offload_host_check_processor(const char *needed);

#endif
